//! Discovers the hosts that `network: registries` stands for.
//!
//! Rondo knows no registry by name. On first use it asks the host's npm, pip and cargo where they would go, and follows
//! one well-known package of each to see where its files come from.

use std::{fs, sync::Arc, time::Duration};

use anyhow::Result;
use futures_util::{StreamExt, stream::FuturesUnordered};
use hyper::header::{ACCEPT, LOCATION};
use rondo_core::definition::HostRule;
use rondo_sandbox::{Sandboxes, process};
use serde_json::Value;
use tokio::{process::Command, sync::OnceCell, time::timeout};
use tracing::Instrument;
use url::Url;

use crate::client;

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 5;

pub(crate) struct Registries {
    /// The hosts that the package managers' settings spell out, which need no look-up.
    pub(crate) named: Vec<HostRule>,
    discovery: Arc<Discovery>,
}

#[derive(Clone, Copy)]
enum PackageManager {
    Npm,
    Pip,
    Cargo,
}

struct Discovery {
    sandboxes: Arc<Sandboxes>,
    /// The hosts that have been discovered, indexed by [`PackageManager`].
    found: [OnceCell<Vec<HostRule>>; 3],
}

impl Registries {
    pub(crate) fn new(sandboxes: Arc<Sandboxes>) -> Self {
        let named = sandboxes.host().registries.urls().iter().filter_map(HostRule::of).collect();
        Self { named, discovery: Arc::new(Discovery { sandboxes, found: Default::default() }) }
    }

    /// Whether a host belongs to a registry. The answer comes as soon as one package manager claims the host. A look-up
    /// that fails is tried again by the next request.
    pub(crate) async fn covers(&self, host: &str, port: u16) -> bool {
        let covers = |rules: &[HostRule]| rules.iter().any(|rule| rule.covers(host, port));
        if covers(&self.named) || self.discovery.found.iter().filter_map(OnceCell::get).any(|rules| covers(rules)) {
            return true;
        }
        // The look-ups run as tasks, so that the slower ones are not abandoned half done.
        let look_up = |manager| tokio::spawn(self.discovery.clone().hosts(manager).in_current_span());
        let lookups: FuturesUnordered<_> =
            [PackageManager::Npm, PackageManager::Pip, PackageManager::Cargo].into_iter().map(look_up).collect();
        lookups.any(|rules| std::future::ready(rules.is_ok_and(|rules| covers(&rules)))).await
    }
}

impl Discovery {
    async fn hosts(self: Arc<Self>, manager: PackageManager) -> Vec<HostRule> {
        let look_up = || async {
            let urls = match manager {
                PackageManager::Npm => self.npm().await?,
                PackageManager::Pip => self.pip().await?,
                PackageManager::Cargo => self.cargo().await?,
            };
            anyhow::Ok(urls.iter().filter_map(HostRule::of).collect())
        };
        match timeout(LOOKUP_TIMEOUT, self.found[manager as usize].get_or_try_init(look_up)).await {
            Ok(Ok(rules)) => rules.clone(),
            _ => Vec::new(),
        }
    }

    /// Makes a command that runs outside any project, whose own settings must not widen what is allowed.
    fn command(&self, program: &str) -> Command {
        let mut command = process::command(program);
        let inherited = process::inherited(&["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY"]);
        let in_lower_case = process::inherited(&["https_proxy", "http_proxy", "all_proxy", "no_proxy"]);
        command
            .current_dir("/")
            .envs(process::inherited(&["HOME"]))
            .envs(inherited)
            .envs(in_lower_case)
            .envs(self.sandboxes.host().env.clone());
        command
    }

    async fn npm(&self) -> Result<Vec<Url>> {
        let registry = match self.sandboxes.host().registries.npm.get("registry") {
            Some(named) => Some(named.clone()),
            None => process::output(self.command("npm").args(["config", "get", "registry"])).await.ok(),
        };
        let Some(registry) = registry else { return Ok(Vec::new()) };
        let (mut urls, page) = fetch(join_url(&registry, "ms")?, "application/vnd.npm.install-v1+json").await?;
        let page: Value = serde_json::from_str(&page).unwrap_or_default();
        let newest = page["versions"].as_object().and_then(|versions| versions.values().next_back());
        urls.extend(download_hosts(newest.and_then(|version| version["dist"]["tarball"].as_str()?.parse().ok())).await);
        Ok(urls)
    }

    async fn pip(&self) -> Result<Vec<Url>> {
        let settings = &self.sandboxes.host().registries.pip;
        let index = match settings.get("index-url") {
            Some(named) => Some(named.clone()),
            None => self.default_pip_index().await,
        };
        let extra = settings.get("extra-index-url").into_iter().flat_map(|urls| urls.split(' '));
        let mut urls = Vec::new();
        for index in index.as_deref().into_iter().chain(extra) {
            let (visited, page) = fetch(join_url(index, "six/")?, "text/html").await?;
            let link =
                page.rsplit_once("href=\"").and_then(|(_, rest)| visited.last()?.join(rest.split('"').next()?).ok());
            urls.extend(visited.into_iter().chain(download_hosts(link).await));
        }
        Ok(urls)
    }

    /// Asks pip for its default index. Where a system has no pip of its own, a virtual environment still gets the one
    /// that `ensurepip` carries.
    async fn default_pip_index(&self) -> Option<String> {
        const SCRIPT: &str = "\
import glob, os, sys
for folder in (os.path.dirname(os.__file__) + '/ensurepip/_bundled', '/usr/share/python-wheels'):
    sys.path += glob.glob(folder + '/pip-*.whl')
from pip._internal.models.index import PyPI
print(PyPI.simple_url)";
        process::output(self.command("python3").args(["-c", SCRIPT])).await.ok()
    }

    /// Gives the URLs that cargo uses. Cargo will not print its default index, but it names a cache folder after the
    /// host of each that it reads.
    async fn cargo(&self) -> Result<Vec<Url>> {
        if process::output(self.command("cargo").arg("--version")).await.is_err() {
            return Ok(Vec::new());
        }
        let scratch = tempfile::tempdir()?;
        let home = scratch.path();
        let manifest = "[package]\nname = 'probe'\nversion = '0.0.0'\n[lib]\npath = 'lib.rs'\n[dependencies]\ncfg-if = '1'\n[workspace]";
        fs::write(home.join("Cargo.toml"), manifest)?;
        fs::write(home.join("config.toml"), self.sandboxes.host().registries.cargo.to_string())?;
        let mut resolve = self.command("cargo");
        resolve.env("CARGO_HOME", home).arg("generate-lockfile").arg("--manifest-path").arg(home.join("Cargo.toml"));
        process::output(&mut resolve).await?;

        let mut urls = Vec::new();
        for index in fs::read_dir(home.join("registry/index"))? {
            let index = index?;
            let host = index.file_name().display().to_string();
            urls.extend(host.rsplit_once('-').and_then(|(host, _)| Url::parse(&format!("https://{host}")).ok()));
            let config: Value = serde_json::from_slice(&fs::read(index.path().join("config.json")).unwrap_or_default())
                .unwrap_or_default();
            let file = config["dl"].as_str().and_then(|download| match download.contains('{') {
                true => download.replace("{crate}", "cfg-if").replace("{version}", "1.0.0").parse().ok(),
                false => join_url(download, "cfg-if/1.0.0/download").ok(),
            });
            urls.extend(download_hosts(file).await);
        }
        Ok(urls)
    }
}

fn join_url(base: &str, path: &str) -> Result<Url> {
    Ok(format!("{}/{path}", base.trim_end_matches('/')).parse()?)
}

/// Gives a file's URL, and those to which it redirects.
async fn download_hosts(file: Option<Url>) -> Vec<Url> {
    let Some(file) = file else { return Vec::new() };
    fetch(file.clone(), "*/*").await.map_or_else(|_| vec![file], |(visited, _)| visited)
}

/// Follows redirects, and gives every URL that was visited and the text of the last page.
async fn fetch(url: Url, accept: &str) -> Result<(Vec<Url>, String)> {
    let mut visited = vec![url];
    loop {
        let url = &visited[visited.len() - 1];
        let response = client::unrestricted()?.get(url.clone()).header(ACCEPT, accept).send().await?;
        match response.headers().get(LOCATION).and_then(|location| url.join(location.to_str().ok()?).ok()) {
            Some(next) if visited.len() <= MAX_REDIRECTS => visited.push(next),
            _ => return Ok((visited, response.text().await?)),
        }
    }
}
