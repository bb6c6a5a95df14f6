//! Reads a repository's `devcontainer.json` for its image.
//!
//! Nothing else of the file takes effect. Parts of it, such as `initializeCommand` and `${localEnv:NAME}`, are meant to
//! act on the host.

use serde_json::Value;

use crate::text;

/// The places where the file may be, with the one that counts first.
pub const FILES: [&str; 2] = [".devcontainer/devcontainer.json", ".devcontainer.json"];

/// The keys that need a container engine, each with what it asks for.
const FOR_DOCKER: [(&str, &str); 4] = [
    ("build", "is built from a Dockerfile"),
    ("dockerFile", "is built from a Dockerfile"),
    ("dockerComposeFile", "is started by Docker Compose"),
    ("features", "adds `features` to its image"),
];

/// Gives the image that the file names, or else a note that says why it cannot be used.
pub fn image(path: &str, bytes: &[u8]) -> Result<String, String> {
    let text = text::decode(bytes).map_err(|problem| unused(path, &problem.message))?;
    let file: Value = jsonc_parser::parse_to_serde_value(&text, &jsonc_parser::ParseOptions::default())
        .map_err(|error| unused(path, &format!("it is malformed ({})", text::one_line(&error.to_string(), 100))))?;
    let is_set = |key: &str| !file[key].is_null() && file[key].as_object().is_none_or(|keys| !keys.is_empty());
    if let Some((_, what)) = FOR_DOCKER.iter().find(|(key, _)| is_set(key)) {
        return Err(unused(path, &format!("its container {what}, which needs Docker")));
    }
    match file["image"].as_str().map(str::trim) {
        Some(image) if image.contains("${") => Err(unused(path, "its image is named through a variable")),
        Some(image) => Ok(image.to_owned()),
        None => Err(unused(path, "it names no image")),
    }
}

/// Gives the note for a file that is passed over.
pub fn unused(path: &str, cause: &str) -> String {
    format!(
        "{path} is not used, so the run has the host's system and the repository's pins; set `environment.image` to a \
         built image, or to `host`. The cause: {cause}"
    )
}
