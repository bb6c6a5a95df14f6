//! Reads the sources of RubyGems, and the logins of Bundler.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::settings::RegistrySettings;
use crate::host::env::{Env, path_in, read_text};

const SYSTEM_FILE: &str = "/etc/gemrc";
/// The first words of Bundler's keys that have a dot and are no hosts.
const BUNDLER_SETTINGS: [&str; 4] = ["build", "gem", "local", "mirror"];

#[derive(Deserialize)]
struct Gemrc {
    #[serde(rename = ":sources", alias = "sources")]
    sources: Vec<String>,
}

pub(super) fn read(env: &Env, settings: &mut RegistrySettings) {
    read_bundler_logins(env, settings);
    let files = [path_in(env, "HOME", ".gemrc"), path_in(env, "HOME", ".config/gem/gemrc"), Some(SYSTEM_FILE.into())];
    let gemrc = files.iter().flatten().find_map(|file| serde_saphyr::from_str::<Gemrc>(&read_text(file)).ok());
    let Some(Gemrc { sources }) = gemrc else { return };
    let lines: String =
        sources.iter().filter_map(|url| settings.add_url(url)).map(|url| format!("- {url}\n")).collect();
    settings.files.push((SYSTEM_FILE, format!(":sources:\n{lines}")));
    // A Ruby that is not the system's looks for this file below its own prefix.
    settings.set_variable("GEMRC", SYSTEM_FILE);
}

/// Bundler keeps a source's login under its host or its address, with `__` for a dot and `___` for a dash.
fn read_bundler_logins(env: &Env, settings: &mut RegistrySettings) {
    let text = path_in(env, "HOME", ".bundle/config").map(|file| read_text(&file)).unwrap_or_default();
    let written: BTreeMap<String, String> = serde_saphyr::from_str(&text).unwrap_or_default();
    for (key, login) in written.iter().chain(env) {
        let Some(place) = key.strip_prefix("BUNDLE_") else { continue };
        let place = place.to_lowercase().replace("___", "-").replace("__", ".");
        if place.split_once('.').is_some_and(|(first, _)| !BUNDLER_SETTINGS.contains(&first)) && login.contains(':') {
            let (scheme, rest) = place.split_once("://").unwrap_or(("https", &place));
            settings.add_url(&format!("{scheme}://{login}@{rest}"));
        }
    }
}
