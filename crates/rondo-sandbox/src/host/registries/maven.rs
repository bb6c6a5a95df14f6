//! Reads Maven's mirrors, repositories and logins. Maven ignores the usual variables for a proxy and for certificates,
//! so it is told of both in files of its own. So is Gradle, in a variable.

use std::path::PathBuf;

use quick_xml::escape::escape;
use rondo_core::catalog::resources::RegistryLogin;
use serde::Deserialize;

use super::settings::RegistrySettings;
use crate::{
    host::{
        env::{Env, expand, path_in, read_text},
        trust::JAVA_BUNDLE,
    },
    spec::GATEWAY_PORT,
};

const SETTINGS: &str = "/etc/maven/settings.xml";

#[derive(Default, Deserialize)]
#[serde(default)]
struct File {
    mirrors: List<Repository>,
    profiles: List<Profile>,
    servers: List<Server>,
    #[serde(rename = "activeProfiles")]
    active_profiles: List<String>,
}

#[derive(Default, Deserialize)]
struct List<T> {
    #[serde(rename = "$value", default = "Vec::new")]
    items: Vec<T>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Profile {
    id: String,
    activation: Activation,
    repositories: List<Repository>,
    plugin_repositories: List<Repository>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Activation {
    active_by_default: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Repository {
    id: String,
    url: String,
    mirror_of: String,
    blocked: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Server {
    id: String,
    username: String,
    password: String,
}

pub(super) fn read(env: &Env, settings: &mut RegistrySettings) {
    let paths = [path_in(env, "HOME", ".m2/settings.xml"), Some(PathBuf::from(SETTINGS))];
    let files: Vec<File> =
        paths.iter().flatten().filter_map(|path| quick_xml::de::from_str(&read_text(path)).ok()).collect();
    let mut copy = |tag: &str, repositories: &mut dyn Iterator<Item = &Repository>| -> String {
        repositories.filter_map(|repository| copy_repository(env, &files, tag, repository, settings)).collect()
    };
    let profiles = || {
        let is_listed = |id: &String| files.iter().any(|file| file.active_profiles.items.contains(id));
        let all = files.iter().flat_map(|file| &file.profiles.items);
        all.filter(move |profile| profile.activation.active_by_default || is_listed(&profile.id))
    };
    let mirrors = copy("mirror", &mut files.iter().flat_map(|file| &file.mirrors.items));
    let repositories = copy("repository", &mut profiles().flat_map(|profile| &profile.repositories.items));
    let for_plugins = copy("pluginRepository", &mut profiles().flat_map(|profile| &profile.plugin_repositories.items));

    let proxy = |protocol: &str| {
        format!(
            "<proxy><id>{protocol}</id><protocol>{protocol}</protocol><host>127.0.0.1</host><port>{GATEWAY_PORT}</port>\
             <nonProxyHosts>localhost|127.0.0.1</nonProxyHosts></proxy>"
        )
    };
    let proxies = proxy("http") + &proxy("https");
    let xml = format!(
        "<settings>\n<proxies>{proxies}</proxies>\n<mirrors>{mirrors}</mirrors>\n\
         <profiles><profile><id>rondo</id><repositories>{repositories}</repositories>\
         <pluginRepositories>{for_plugins}</pluginRepositories></profile></profiles>\n\
         <activeProfiles><activeProfile>rondo</activeProfile></activeProfiles>\n</settings>\n"
    );
    // The `mvn` script runs this file, wherever Maven is installed.
    let mavenrc = format!(
        "MAVEN_OPTS=\"-Djavax.net.ssl.trustStore={JAVA_BUNDLE} -Djavax.net.ssl.trustStoreType=JKS $MAVEN_OPTS\"\n\
         set -- \"$@\" --global-settings {SETTINGS}\n"
    );
    let proxy = |protocol: &str| format!("-D{protocol}.proxyHost=127.0.0.1 -D{protocol}.proxyPort={GATEWAY_PORT}");
    let trust = format!("-Djavax.net.ssl.trustStore={JAVA_BUNDLE} -Djavax.net.ssl.trustStoreType=JKS");
    settings.set_variable("GRADLE_OPTS", format!("{} {} {trust}", proxy("http"), proxy("https")));
    settings.files.extend([(SETTINGS, xml), ("/etc/mavenrc", mavenrc)]);
}

/// Records a mirror or a repository with its login, and gives its XML for a sandbox.
fn copy_repository(
    env: &Env,
    files: &[File],
    tag: &str,
    repository: &Repository,
    settings: &mut RegistrySettings,
) -> Option<String> {
    let expand = |text: &str| expand(env, text.trim(), "${env.");
    let Repository { id, url, mirror_of, blocked } = repository;
    let url = (!blocked).then(|| settings.add_url(&expand(url)))??;
    let server = files.iter().flat_map(|file| &file.servers.items).find(|server| server.id == *id);
    let login = server.map(|server| RegistryLogin::basic(&url, &expand(&server.username), &expand(&server.password)));
    settings.logins.extend(login);
    let mirror_of = if tag == "mirror" { format!("<mirrorOf>{}</mirrorOf>", escape(mirror_of)) } else { String::new() };
    Some(format!("<{tag}><id>{}</id><url>{}</url>{mirror_of}</{tag}>", escape(id), escape(url.as_str())))
}
