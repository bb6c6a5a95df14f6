//! Reads cargo's settings and tokens.

use std::path::Path;

use rondo_core::catalog::resources::RegistryLogin;
use toml::{Table, Value};

use super::settings::RegistrySettings;
use crate::host::env::{Env, path_in, read_text};

/// Cargo does not ask a registry that wants a login until it has a token. So it gets a stand-in, which the gateway
/// replaces. The last provider is tried first, which keeps a token that the loop has set.
const STAND_IN_TOKEN: &str =
    "[registry]\nglobal-credential-providers = ['cargo:token-from-stdout echo rondo', 'cargo:token']\n";

pub(super) fn read(env: &Env, settings: &mut RegistrySettings) {
    let home = path_in(env, "CARGO_HOME", "").or(path_in(env, "HOME", ".cargo")).unwrap_or_default();
    let config = read_table(&home, "config");
    let credentials = read_table(&home, "credentials");
    let token_of = |registry: &str| {
        let variable = format!("CARGO_REGISTRIES_{}_TOKEN", registry.to_uppercase().replace('-', "_"));
        let in_file = |file: &Table| Some(file.get("registries")?.get(registry)?.get("token")?.as_str()?.to_owned());
        env.get(&variable).cloned().or_else(|| in_file(&credentials)).or_else(|| in_file(&config))
    };

    for (section, address_key) in [("source", "registry"), ("registries", "index")] {
        let mut copied = Table::new();
        for (name, entry) in config.get(section).and_then(Value::as_table).into_iter().flatten() {
            let mut kept =
                Table::from_iter(entry.get("replace-with").map(|other| ("replace-with".into(), other.clone())));
            if let Some(address) = entry.get(address_key).and_then(Value::as_str) {
                kept.insert(address_key.into(), add_index(address, token_of(name), settings).into());
            }
            copied.insert(name.clone(), kept.into());
        }
        settings.cargo.insert(section.into(), copied.into());
    }
    let certificates = config.get("http").and_then(|http| http.get("cainfo")?.as_str());
    settings.certificate_files.extend(certificates.map(Into::into));
    settings.files.push(("/etc/cargo/config.toml", format!("{}\n{STAND_IN_TOKEN}", settings.cargo)));
}

/// Records an index, and gives its address as a sandbox may see it.
fn add_index(address: &str, token: Option<String>, settings: &mut RegistrySettings) -> String {
    let Some(url) = address.strip_prefix("sparse+").and_then(|url| settings.add_url(url)) else {
        return settings.add_url_or_word(address);
    };
    // Cargo sends a token as it is, with no scheme of its own before it.
    settings.logins.extend(token.map(|token| RegistryLogin::new(&url, token)));
    settings.cargo_sparse_indexes.push(url.clone());
    format!("sparse+{url}")
}

fn read_table(home: &Path, name: &str) -> Table {
    let mut files = [home.join(name), home.join(name).with_extension("toml")].into_iter();
    let file = files.find(|file| file.is_absolute() && file.exists());
    file.and_then(|file| read_text(&file).parse().ok()).unwrap_or_default()
}
