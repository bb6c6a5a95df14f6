//! Reads pip's settings, and passes them on to uv.

use std::{collections::BTreeMap, path::PathBuf};

use ini::{Ini, ParseOption};

use super::settings::RegistrySettings;
use crate::host::env::{Env, path_in, read_text, with_prefix};

pub(super) fn read(env: &Env, settings: &mut RegistrySettings) {
    let values = values(env);
    let words = |key: &str| values.get(key).into_iter().flat_map(|value| value.split_whitespace());
    settings.pip_index = words("index-url").next().and_then(|url| settings.add_url(url));
    settings.pip_extra_indexes = words("extra-index-url").filter_map(|url| settings.add_url(url)).collect();
    settings.unverified_hosts = words("trusted-host").map(str::to_owned).collect();
    settings.certificate_files.extend(values.get("cert").map(PathBuf::from));

    let index = settings.pip_index.as_ref().map(ToString::to_string).unwrap_or_default();
    let extra_indexes = settings.pip_extra_indexes.iter().map(url::Url::as_str).collect::<Vec<_>>().join(" ");
    let copied = [
        ("index-url", index.as_str()),
        ("extra-index-url", &extra_indexes),
        ("trusted-host", &settings.unverified_hosts.join(" ")),
        ("timeout", words("timeout").next().unwrap_or_default()),
    ];
    let lines: String =
        copied.iter().filter(|(_, value)| !value.is_empty()).map(|(key, value)| format!("{key}={value}\n")).collect();
    settings.files.push(("/etc/pip.conf", format!("[global]\ndisable-pip-version-check=true\n{lines}")));
    if !index.is_empty() {
        // A variable would outrank the project's own index, and so rewrite its lock file.
        settings.files.push(("/etc/uv/uv.toml", format!("[[index]]\nurl = \"{index}\"\ndefault = true\n")));
    }
}

fn values(env: &Env) -> BTreeMap<String, String> {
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
        files.iter().flatten().filter_map(|file| Ini::load_from_str_opt(&read_text(file), options()).ok()).collect();
    let sections = ["global", "install"]
        .into_iter()
        .flat_map(|name| files.iter().filter_map(move |file| file.section(Some(name))));
    let written =
        sections.flat_map(|section| section.iter()).map(|(key, value)| (key.to_lowercase(), value.to_owned()));
    let usual_spelling = |key: String| key.replace('_', "-").replace("default-timeout", "timeout");
    written.chain(with_prefix(env, "pip_")).map(|(key, value)| (usual_spelling(key), value)).collect()
}
