//! Reads npm's settings. pnpm follows them by itself, and Yarn is told the same.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use rondo_core::catalog::resources::RegistryLogin;
use url::Url;

use super::settings::RegistrySettings;
use crate::{
    host::env::{Env, expand, path_in, read_text, with_prefix},
    spec::{HOME, gateway_url},
};

/// Yarn takes either case. In lower case, the host's setting can be told from a loop's own variable.
pub(crate) const YARN_REGISTRY: &str = "yarn_registry";
const LARGEST_SETTINGS: u64 = 1 << 20;

type Values = BTreeMap<String, String>;

pub(super) fn read(env: &Env, prefixes: &[PathBuf], settings: &mut RegistrySettings) {
    let values = values(env, prefixes);
    // Node's own folder is read-only, so global packages go to the home folder.
    let mut npmrc = format!("update-notifier=false\naudit=false\nfund=false\nprefix={HOME}/.local\n");
    for (key, value) in &values {
        let is_registry = key == "registry" || (key.starts_with('@') && key.ends_with(":registry"));
        if is_registry && let Some(url) = settings.add_url(value) {
            npmrc += &format!("{key}={url}\n");
            settings.npm_registry = settings.npm_registry.take().or((key == "registry").then_some(url));
        }
    }
    settings.certificate_files.extend(values.get("cafile").map(PathBuf::from));
    let logins: Vec<_> = values.keys().filter_map(|key| login(key, &values, &settings.urls)).collect();
    settings.logins.extend(logins);

    // Yarn 2 and later ignore the usual variables for a proxy.
    let mut yarnrc = format!("httpProxy: \"{0}\"\nhttpsProxy: \"{0}\"\n", gateway_url());
    if let Some(registry) = settings.npm_registry.clone() {
        yarnrc += &format!("npmRegistryServer: \"{registry}\"\n");
        settings.set_variable("COREPACK_NPM_REGISTRY", registry.as_str().trim_end_matches('/'));
        // Yarn 1 reads no file outside the project and the home folder.
        settings.set_variable(YARN_REGISTRY, registry);
    }
    settings.files.extend([("/etc/npmrc", npmrc), ("/etc/yarnrc.yml", yarnrc)]);
    settings.set_variable("NPM_CONFIG_GLOBALCONFIG", "/etc/npmrc");
}

/// Tells whether the project in a folder names its own registry, which [`YARN_REGISTRY`] would outrank. It reads what an
/// agent may have written, so call it only inside a sandbox.
pub(crate) fn names_own_registry(folder: &Path) -> bool {
    let files = folder.ancestors().flat_map(|folder| [".yarnrc", ".npmrc"].map(|name| folder.join(name)));
    let is_registry = |line: &str| line.trim_start().split([' ', '=']).next() == Some("registry");
    files.filter(|file| is_plain(file)).any(|file| read_text(&file).lines().any(is_registry))
}

/// Gives the variables that make node-gyp build with the headers of the first Node on `path`. It would otherwise
/// download them, or take those of the host's Node. Call it only inside a sandbox too.
pub(crate) fn node_headers(path: &str) -> Option<Vec<(&'static str, PathBuf)>> {
    let find = |program| which::which_in_global(program, Some(path)).ok()?.next();
    let node = find("node")?.canonicalize().ok()?;
    let prefix = node.parent()?.parent()?;
    let header = read_text(&Some(prefix.join("include/node/node_version.h")).filter(|file| is_plain(file))?);
    let major = header.lines().find_map(|line| line.strip_prefix("#define NODE_MAJOR_VERSION "))?;
    let names: &[&str] = if find("pnpm").is_some() {
        // pnpm keeps the newer name from a script, and some releases keep all that begin with `npm_` in lower case.
        &["npm_config_nodedir", "NPM_CONFIG_NODEDIR"]
    } else if major.parse::<u32>().ok()? >= 24 {
        // From Node 24 on, npm warns of the older name at every command.
        &["npm_package_config_node_gyp_nodedir"]
    } else {
        &["npm_config_nodedir"]
    };
    Some(names.iter().map(|name| (*name, prefix.to_owned())).collect())
}

fn is_plain(file: &Path) -> bool {
    file.metadata().is_ok_and(|file| file.is_file() && file.len() <= LARGEST_SETTINGS)
}

fn values(env: &Env, prefixes: &[PathBuf]) -> Values {
    let variables = with_prefix(env, "npm_config_");
    let global = prefixes.iter().find(|prefix| prefix.join("bin/node").exists()).map(|prefix| prefix.join("etc/npmrc"));
    let files = [
        variables.get("globalconfig").map(PathBuf::from).or(global),
        variables.get("userconfig").map(PathBuf::from).or(path_in(env, "HOME", ".npmrc")),
    ];
    // A scope's key holds a colon, which an INI reader takes for the end of the key.
    let text: String = files.iter().flatten().map(|file| read_text(file) + "\n").collect();
    let written = text
        .lines()
        .filter_map(|line| line.split_once('='))
        .map(|(key, value)| (key.trim().to_owned(), expand(env, value.trim().trim_matches(['"', '\'']), "${")));
    written.chain(variables).collect()
}

/// Reads the login of a key such as `//host/path/:_authToken`. The key has no scheme, so the login is only for HTTPS,
/// unless the settings name that registry with plain HTTP.
fn login(key: &str, values: &Values, registries: &[Url]) -> Option<RegistryLogin> {
    let (place, field) = key.strip_prefix("//")?.rsplit_once(':')?;
    let plain = Url::parse(&format!("http://{place}")).ok()?;
    let is_plain = registries.iter().any(|registry| registry.origin() == plain.origin());
    let url = if is_plain { plain } else { Url::parse(&format!("https://{place}")).ok()? };
    let value = &values[key];
    match field {
        "_authToken" => Some(RegistryLogin::new(&url, format!("Bearer {value}"))),
        "_auth" => Some(RegistryLogin::new(&url, format!("Basic {value}"))),
        "_password" => RegistryLogin::with_encoded_password(&url, values.get(&format!("//{place}:username"))?, value),
        _ => None,
    }
}
