//! What a new loop can start from, each with what it does.

use maud::{Markup, html};
use rondo_app::{App, Repo};
use rondo_core::{
    catalog::templates::{self, FIRST_TASK},
    definition::write_file,
    problem::Problem,
};
use serde_json::json;

use crate::web::shared::{components::sentence, navigation::with_query, words::capitalised};

const FIRST: &str = "fix-one-bug";
const FIRST_DESCRIPTION: &str = "Mends failing tests, or else one small bug, and gives you a patch. It needs no forge.";

/// Gives the text that a new loop starts from. The empty name stands for a blank loop.
pub(super) fn text_of(app: &App, name: &str) -> Result<String, Problem> {
    match (name, &app.allowed.repos[..]) {
        ("", _) => write_file(&json!({"name": "", "agent": "claude"})),
        (FIRST, [Repo::Folder(only)]) if only.join(".git").exists() => {
            write_file(&json!({"name": FIRST, "agent": "claude", "repos": [only], "instructions": FIRST_TASK}))
        }
        (FIRST, _) => write_file(&json!({"name": FIRST, "agent": "claude", "instructions": FIRST_TASK})),
        _ => templates::file(name),
    }
}

/// Renders a card for each template. `back` is where the editor is to lead once the loop is made.
pub(crate) fn gallery(chosen: &str, back: &str) -> Markup {
    let described = |(name, _): (&'static str, _)| {
        let keys = templates::keys(name).unwrap_or_default();
        (name, keys["description"].as_str().unwrap_or_default().to_owned())
    };
    let all = [(FIRST, FIRST_DESCRIPTION.to_owned())].into_iter().chain(templates::ALL.map(described));
    html! {
        nav.gallery aria-label="Templates" {
            @for (name, description) in all {
                a href=(with_query("/loops/new", &[("template", name), ("back", back)]))
                    aria-current=[(name == chosen).then_some("true")] {
                    span.title { (capitalised(&name.replace('-', " "))) } small { (sentence(&description)) }
                }
            }
        }
    }
}
