//! Reads the sources of RubyGems.

use serde::Deserialize;

use super::settings::RegistrySettings;
use crate::host::env::{Env, path_in, read_text};

const SYSTEM_FILE: &str = "/etc/gemrc";

#[derive(Deserialize)]
struct Gemrc {
    #[serde(rename = ":sources", alias = "sources")]
    sources: Vec<String>,
}

pub(super) fn read(env: &Env, settings: &mut RegistrySettings) {
    let files = [path_in(env, "HOME", ".gemrc"), path_in(env, "HOME", ".config/gem/gemrc"), Some(SYSTEM_FILE.into())];
    let gemrc = files.iter().flatten().find_map(|file| serde_saphyr::from_str::<Gemrc>(&read_text(file)).ok());
    let Some(Gemrc { sources }) = gemrc else { return };
    let lines: String =
        sources.iter().filter_map(|url| settings.add_url(url)).map(|url| format!("- {url}\n")).collect();
    settings.files.push((SYSTEM_FILE, format!(":sources:\n{lines}")));
}
