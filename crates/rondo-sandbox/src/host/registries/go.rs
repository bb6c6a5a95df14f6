//! Reads Go's settings, from its variables and from the file that `go env -w` writes.

use super::settings::RegistrySettings;
use crate::host::env::{Env, path_in, read_text};

const COPIED: [&str; 5] = ["GOPROXY", "GOSUMDB", "GOPRIVATE", "GONOPROXY", "GONOSUMDB"];
/// Proxies are set apart by a comma or a bar, and a checksum database's name from its address by a space.
const SEPARATORS: [char; 3] = [',', '|', ' '];

pub(super) fn read(env: &Env, settings: &mut RegistrySettings) {
    let usual = path_in(env, "XDG_CONFIG_HOME", "go/env").or(path_in(env, "HOME", ".config/go/env"));
    let text = env.get("GOENV").map(Into::into).or(usual).map(|file| read_text(&file)).unwrap_or_default();
    for name in COPIED {
        let in_file = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
        let Some(value) = env.get(name).map(String::as_str).or(in_file) else { continue };
        let copy_part = |part: &str| {
            let word = part.trim_end_matches(SEPARATORS);
            // Go takes a proxy with no scheme for one that speaks HTTPS.
            let lacks_scheme = name == "GOPROXY" && word.contains(['.', ':']) && !word.contains(":/");
            let scheme = if lacks_scheme { "https://" } else { "" };
            settings.add_url_or_word(&format!("{scheme}{word}")) + &part[word.len()..]
        };
        let copy: String = value.split_inclusive(SEPARATORS).map(copy_part).collect();
        settings.set_variable(name, copy);
    }
}
