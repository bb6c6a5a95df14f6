//! The stylesheet, the script's modules and the icon. Their addresses hold a digest of them all, so a browser may keep
//! them for good.

use std::sync::LazyLock;

use axum::{
    extract::Path,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use sha2::{Digest, Sha256};

/// Later files override earlier ones.
const STYLES: &str = concat!(
    include_str!("styles/colors.css"),
    include_str!("styles/text.css"),
    include_str!("styles/layout.css"),
    include_str!("styles/cards.css"),
    include_str!("styles/charts.css"),
    include_str!("styles/forms.css"),
    include_str!("styles/editor.css"),
    include_str!("styles/run.css"),
    include_str!("styles/diff.css"),
    include_str!("styles/narrow.css"),
);
const SCRIPT: &str = "text/javascript";
/// The name, the media type and the text of each file.
const FILES: [(&str, &str, &str); 10] = [
    ("app.css", "text/css", STYLES),
    ("icon.svg", "image/svg+xml", include_str!("icon.svg")),
    ("app.js", SCRIPT, include_str!("app.js")),
    ("drafts.js", SCRIPT, include_str!("drafts.js")),
    ("editor.js", SCRIPT, include_str!("editor.js")),
    ("forms.js", SCRIPT, include_str!("forms.js")),
    ("keys.js", SCRIPT, include_str!("keys.js")),
    ("morph.js", SCRIPT, include_str!("morph.js")),
    ("page.js", SCRIPT, include_str!("page.js")),
    ("run.js", SCRIPT, include_str!("run.js")),
];

static VERSION: LazyLock<String> = LazyLock::new(|| {
    let digest = FILES.iter().fold(Sha256::new(), |digest, (_, _, text)| digest.chain_update(text));
    hex::encode(&digest.finalize()[..6])
});

pub(super) fn path(name: &str) -> String {
    format!("/assets/{}/{name}", *VERSION)
}

/// Lists the modules that the script imports, which a page asks for at once and not one after another.
pub(super) fn modules() -> impl Iterator<Item = String> {
    FILES.iter().filter(|(name, kind, _)| *kind == SCRIPT && *name != "app.js").map(|(name, _, _)| path(name))
}

/// While servers of two releases share an address, one may be asked for the other's files. It gives its own, which
/// the browser must then not keep.
pub(super) async fn serve(Path((version, name)): Path<(String, String)>) -> Response {
    let Some((_, media_type, text)) = FILES.into_iter().find(|(known, _, _)| *known == name) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let kept = if version == *VERSION { "max-age=31536000, immutable" } else { "no-store" };
    ([(header::CONTENT_TYPE, media_type), (header::CACHE_CONTROL, kept)], text).into_response()
}
