//! Reads where the host's npm, pip and cargo are set to get packages, and which certificates they trust.
//!
//! The settings are copied from an allow-list, and a URL loses its user and password, so no credential reaches a
//! sandbox. The files are read directly, because asking the tools would add most of a second to every run.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use ini::{Ini, ParseOption};
use rondo_core::text;
use toml::{Table, Value};
use url::Url;

use super::env::Env;

#[rustfmt::skip]
const CERTIFICATE_VARIABLES: [&str; 7] = [
    "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
];
const NPM_KEYS: [&str; 3] = ["registry", "cafile", "nodedir"];
const PIP_KEYS: [&str; 5] = ["index-url", "extra-index-url", "trusted-host", "cert", "timeout"];

#[derive(Clone, Debug, Default)]
pub struct RegistrySettings {
    pub npm: BTreeMap<String, String>,
    pub pip: BTreeMap<String, String>,
    pub cargo: Table,
    certificates: Vec<(String, String)>,
    /// The certificate files that the settings name.
    pub(super) files_named: Vec<PathBuf>,
}

impl RegistrySettings {
    /// Reads the settings. `prefixes` are the folders that may hold a Node installation, the first of which counts.
    pub(super) fn discover(env: &Env, prefixes: &[PathBuf]) -> Self {
        let npm = npm(env, prefixes);
        let pip = pip(env);
        let cargo = cargo(env);
        let cainfo = cargo.get("http").and_then(|http| http.get("cainfo")?.as_str());
        let has_own_setting = |variable: &str| match variable {
            "CARGO_HTTP_CAINFO" => cainfo.is_some(),
            "REQUESTS_CA_BUNDLE" | "CURL_CA_BUNDLE" => pip.contains_key("cert"),
            _ => false,
        };
        // Most tools read only a variable of their own, so each that is not set follows the general one.
        let general =
            |name: &str| env.get("SSL_CERT_FILE").filter(|_| name != "SSL_CERT_DIR" && !has_own_setting(name));
        let set = |name: &&str| Some((name.to_string(), env.get(*name).or(general(name))?.clone()));
        let certificates: Vec<_> = CERTIFICATE_VARIABLES.iter().filter_map(set).collect();
        let named = certificates.iter().map(|(_, path)| path).chain(npm.get("cafile")).chain(pip.get("cert"));
        let files_named =
            named.map(String::as_str).chain(cainfo).map(PathBuf::from).filter(|path| path.is_absolute()).collect();
        Self { npm, pip, cargo, certificates, files_named }
    }

    /// Gives every URL that the settings name.
    pub fn urls(&self) -> Vec<Url> {
        let sources = self.cargo.values().filter_map(Value::as_table).flat_map(Table::values);
        let cargo = sources.filter_map(Value::as_table).flat_map(Table::values).filter_map(Value::as_str);
        let words = self.npm.values().chain(self.pip.values()).flat_map(|value| value.split_whitespace()).chain(cargo);
        words.filter_map(web_url).collect()
    }

    /// Gives the settings as files, by their path from the sandbox's root. Cargo looks in every folder above the
    /// workspace.
    pub(super) fn files(&self) -> Vec<(&'static str, String)> {
        let lines = |settings: &BTreeMap<String, String>| {
            settings.iter().map(|(key, value)| format!("{key}={value}\n")).collect::<String>()
        };
        vec![
            ("etc/npmrc", format!("update-notifier=false\naudit=false\nfund=false\n{}", lines(&self.npm))),
            ("etc/pip.conf", format!("[global]\ndisable-pip-version-check=true\n{}", lines(&self.pip))),
            ("etc/cargo/config.toml", self.cargo.to_string()),
        ]
    }

    pub(super) fn env(&self) -> Vec<(String, String)> {
        let npm = ("NPM_CONFIG_GLOBALCONFIG".to_owned(), "/etc/npmrc".to_owned());
        // Neither uv nor Poetry reads pip's settings.
        let from_pip = [("UV_DEFAULT_INDEX", "index-url"), ("REQUESTS_CA_BUNDLE", "cert")];
        let from_pip =
            from_pip.into_iter().filter_map(|(name, key)| Some((name.to_owned(), self.pip.get(key)?.clone())));
        [npm].into_iter().chain(from_pip).chain(self.certificates.clone()).collect()
    }
}

fn npm(env: &Env, prefixes: &[PathBuf]) -> BTreeMap<String, String> {
    let variables = variables(env, "npm_config_");
    let global = prefixes.iter().find(|prefix| prefix.join("bin/node").exists()).map(|prefix| prefix.join("etc/npmrc"));
    let files = [
        variables.get("globalconfig").map(PathBuf::from).or(global),
        variables.get("userconfig").map(PathBuf::from).or(path_in(env, "HOME", ".npmrc")),
    ];
    // A scope's key holds a colon, which an INI reader takes for the end of the key.
    let text: String = files.iter().flatten().map(|file| read(file) + "\n").collect();
    let written = text
        .lines()
        .filter_map(|line| line.split_once('='))
        .map(|(key, value)| (key.trim().to_owned(), value.to_owned()));
    let is_wanted = |key: &str| NPM_KEYS.contains(&key) || (key.starts_with('@') && key.ends_with(":registry"));
    written
        .chain(variables)
        .filter(|(key, _)| is_wanted(key))
        .map(|(key, value)| (key, without_credentials(&value)))
        .collect()
}

fn pip(env: &Env) -> BTreeMap<String, String> {
    let files = [
        Some("/etc/xdg/pip/pip.conf".into()),
        Some("/etc/pip.conf".into()),
        path_in(env, "HOME", ".pip/pip.conf"),
        path_in(env, "XDG_CONFIG_HOME", "pip/pip.conf").or(path_in(env, "HOME", ".config/pip/pip.conf")),
        env.get("PIP_CONFIG_FILE").map(PathBuf::from),
    ];
    let options =
        || ParseOption { enabled_escape: false, enabled_indented_mutiline_value: true, ..ParseOption::default() };
    let files: Vec<Ini> =
        files.iter().flatten().filter_map(|file| Ini::load_from_str_opt(&read(file), options()).ok()).collect();
    let sections = ["global", "install"]
        .into_iter()
        .flat_map(|name| files.iter().filter_map(move |file| file.section(Some(name))));
    let written =
        sections.flat_map(|section| section.iter()).map(|(key, value)| (key.to_lowercase(), value.to_owned()));
    let settings =
        written.chain(variables(env, "pip_")).map(|(key, value)| (key.replace('_', "-"), without_credentials(&value)));
    let spelt_alike = settings.map(|(key, value)| (key.replace("default-timeout", "timeout"), value));
    spelt_alike.filter(|(key, _)| PIP_KEYS.contains(&key.as_str())).collect()
}

fn cargo(env: &Env) -> Table {
    let home = path_in(env, "CARGO_HOME", "").or(path_in(env, "HOME", ".cargo")).unwrap_or_default();
    let file = ["config", "config.toml"]
        .map(|name| home.join(name))
        .into_iter()
        .find(|file| file.is_absolute() && file.exists());
    let mut settings: Table = file.and_then(|file| read(&file).parse().ok()).unwrap_or_default();
    settings.retain(|key, _| ["source", "registries", "http"].contains(&key));
    remove_credentials(&mut settings);
    settings
}

fn remove_credentials(table: &mut Table) {
    table.retain(|key, value| match value {
        Value::Table(inner) => {
            remove_credentials(inner);
            true
        }
        Value::String(text) => {
            *text = without_credentials(text);
            ["registry", "replace-with", "index", "cainfo"].contains(&key)
        }
        _ => false,
    });
}

/// Gives the value on one line, with no user, password or query in its URLs.
fn without_credentials(value: &str) -> String {
    let clean = |word: &str| match web_url(word) {
        Some(mut url) => {
            let _ = url.set_username("");
            let _ = url.set_password(None);
            url.set_query(None);
            format!("{}{url}", if word.starts_with("sparse+") { "sparse+" } else { "" })
        }
        None => word.to_owned(),
    };
    value.trim().trim_matches(['"', '\'']).split_whitespace().map(clean).collect::<Vec<_>>().join(" ")
}

fn web_url(word: &str) -> Option<Url> {
    Url::parse(word.trim_start_matches("sparse+")).ok().filter(|url| url.scheme().starts_with("http"))
}

/// Gives the variables that start with `prefix` in either letter case, by the rest of their name.
fn variables(env: &Env, prefix: &str) -> BTreeMap<String, String> {
    env.iter()
        .filter_map(|(name, value)| Some((name.to_lowercase().strip_prefix(prefix)?.to_owned(), value.clone())))
        .collect()
}

fn path_in(env: &Env, variable: &str, path: &str) -> Option<PathBuf> {
    env.get(variable).map(|folder| Path::new(folder).join(path))
}

fn read(file: &Path) -> String {
    fs::read(file).ok().and_then(|bytes| text::decode(&bytes).ok()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_copied_and_credentials_are_not() {
        let home = tempfile::tempdir().unwrap();
        let files = [
            (
                ".npmrc",
                "\u{feff}registry = https://u:SECRET@npm.example/\r\n@co:registry=\"https://co.example\"\r\n//npm.example/:_authToken=SECRET\r\n; registry=https://old.example\r\n",
            ),
            (
                ".pip/pip.conf",
                "[global]\nindex_url = https://old.example\nextra-index-url =\n  https://a.example/s\n  https://SECRET@b.example:8/s\nproxy = http://u:SECRET@p\n",
            ),
            (
                ".cargo/config.toml",
                "[source.crates-io]\nreplace-with = 'm'\n[registries.m]\nindex = 'sparse+https://c.example/i/'\ntoken = 'SECRET'\n[env]\nA = 'SECRET'\n",
            ),
        ];
        for (name, contents) in files {
            fs::create_dir_all(home.path().join(name).parent().unwrap()).unwrap();
            fs::write(home.path().join(name), contents).unwrap();
        }
        let env = [("HOME", home.path().to_str().unwrap()), ("PIP_INDEX_URL", "https://u:SECRET@pip.example/s")];
        let settings = RegistrySettings::discover(&env.map(|(name, value)| (name.into(), value.into())).into(), &[]);

        let written = format!("{:?}", settings.files());
        assert!(!written.contains("SECRET") && written.contains("sparse+https://c.example/i/"), "{written}");
        let urls = settings.urls().iter().map(Url::as_str).collect::<Vec<_>>().join(" ");
        let expected = "https://co.example/ https://npm.example/ https://a.example/s https://b.example:8/s \
                        https://pip.example/s https://c.example/i/";
        assert_eq!(urls, expected);
    }
}
