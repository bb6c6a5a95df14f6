//! Reads the channels of conda, which mamba and micromamba use too.

use serde::{Deserialize, Serialize};

use super::settings::RegistrySettings;
use crate::host::env::{Env, expand, path_in, read_text};

const SYSTEM_FILE: &str = "/etc/conda/.condarc";

#[derive(Deserialize, Serialize)]
struct Condarc {
    #[serde(skip_serializing_if = "Option::is_none")]
    channels: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    default_channels: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    channel_alias: Option<String>,
}

pub(super) fn read(env: &Env, settings: &mut RegistrySettings) {
    let in_home = [".mambarc", ".condarc", ".conda/.condarc"].map(|name| path_in(env, "HOME", name));
    let files = [env.get("CONDARC").map(Into::into)].into_iter().chain(in_home).chain([Some(SYSTEM_FILE.into())]);
    let texts = files.flatten().map(|file| read_text(&file)).filter(|text| !text.is_empty());
    let condarc =
        texts.filter_map(|text| serde_saphyr::from_str::<Condarc>(&text).ok()).reduce(|first, next| Condarc {
            channels: first.channels.or(next.channels),
            default_channels: first.default_channels.or(next.default_channels),
            channel_alias: first.channel_alias.or(next.channel_alias),
        });
    let Some(mut condarc) = condarc else { return };
    let lists = condarc.channels.iter_mut().chain(&mut condarc.default_channels).flatten();
    for channel in lists.chain(&mut condarc.channel_alias) {
        *channel = settings.add_url_or_word(&without_token(&expand(env, channel, "${")));
    }
    let listed =
        condarc.channels.iter().flatten().find(|channel| channel.trim_end_matches('/').ends_with("/conda-forge"));
    let by_alias = condarc.channel_alias.as_ref().map(|alias| format!("{}/conda-forge", alias.trim_end_matches('/')));
    settings.conda_forge = listed.or(by_alias.as_ref()).and_then(|channel| channel.parse().ok());
    // JSON is YAML too.
    settings.files.extend(serde_json::to_string(&condarc).ok().map(|text| (SYSTEM_FILE, text)));
}

/// Removes the token that a channel may have in its path, as `/t/TOKEN`.
fn without_token(channel: &str) -> String {
    match channel.split_once("/t/") {
        Some((server, rest)) => format!("{server}/{}", rest.split_once('/').map_or("", |(_, name)| name)),
        None => channel.to_owned(),
    }
}
