//! Reads from `.netrc` the logins for those hosts that the other settings name as registries.

use rondo_core::catalog::resources::RegistryLogin;

use super::settings::RegistrySettings;
use crate::host::env::{Env, path_in, read_text};

pub(super) fn read(env: &Env, settings: &mut RegistrySettings) {
    let file = env.get("NETRC").map(Into::into).or(path_in(env, "HOME", ".netrc"));
    let text = file.map(|file| read_text(&file)).unwrap_or_default();
    let words: Vec<&str> = text.split_whitespace().collect();
    for entry in words.split(|word| ["machine", "default"].contains(word)) {
        let Some((host, fields)) = entry.split_first() else { continue };
        let field = |name: &str| fields.chunks_exact(2).find(|pair| pair[0] == name).map(|pair| pair[1]);
        let Some((user, password)) = field("login").zip(field("password")) else { continue };
        let registries =
            settings.urls.iter().filter(|url| url.host_str().is_some_and(|own| own.eq_ignore_ascii_case(host)));
        settings.logins.extend(registries.map(|url| RegistryLogin::basic(url, user, password)));
    }
}
