//! Discovers the hosts that `network: registries` stands for.
//!
//! Rondo knows no registry by name. On first use it asks the host's package managers where they would go. For npm,
//! pip and cargo it also follows one well-known package, because their indexes name other hosts for the files.
//! A package manager that Rondo has installed is asked in a sandbox, and its answer is passed in.

use std::{
    collections::BTreeMap,
    fs,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Result, ensure};
use futures_util::{StreamExt, stream::FuturesUnordered};
use hyper::header::{ACCEPT, AUTHORIZATION};
use rondo_core::definition::HostRule;
use rondo_sandbox::{Sandboxes, process};
use serde_json::Value;
use tokio::{process::Command, sync::OnceCell, time::timeout};
use tracing::Instrument;
use url::Url;

use super::clients::{Clients, MAX_REDIRECTS, redirect_of};

const LOOKUP_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct Registries {
    /// The hosts that the package managers' settings spell out, which need no look-up.
    pub(crate) named: Vec<HostRule>,
    pub(crate) clients: Arc<Clients>,
    discovery: Arc<Discovery>,
    /// A discovery for each package manager that Rondo has installed, by its program and what that has answered.
    installed: Mutex<BTreeMap<String, (PackageManager, Arc<Discovery>)>>,
}

#[derive(Clone, Copy)]
enum PackageManager {
    Npm,
    Pip,
    Cargo,
    Yarn,
    Go,
    Maven,
    RubyGems,
    Conda,
}

impl PackageManager {
    const ALL: [Self; 8] =
        [Self::Npm, Self::Pip, Self::Cargo, Self::Yarn, Self::Go, Self::Maven, Self::RubyGems, Self::Conda];
}

struct Discovery {
    sandboxes: Arc<Sandboxes>,
    clients: Arc<Clients>,
    /// What an installed package manager has answered. If this is set, no program of the host is asked.
    answer: Option<String>,
    /// The hosts that have been discovered, indexed by [`PackageManager`].
    found: [OnceCell<Vec<HostRule>>; PackageManager::ALL.len()],
}

impl Registries {
    pub(crate) fn new(sandboxes: Arc<Sandboxes>) -> Self {
        let named = sandboxes.host().registries.urls.iter().filter_map(HostRule::of).collect();
        let clients = Arc::new(Clients::new(sandboxes.clone()));
        Self {
            named,
            clients: clients.clone(),
            discovery: Arc::new(Discovery { sandboxes, clients, answer: None, found: Default::default() }),
            installed: Mutex::default(),
        }
    }

    /// Adds the registries of a package manager that Rondo has installed.
    pub(crate) fn add(&self, program: &str, answer: &str) {
        let manager = match program {
            "npm" => PackageManager::Npm,
            "python3" => PackageManager::Pip,
            "cargo" => PackageManager::Cargo,
            "go" => PackageManager::Go,
            "mvn" => PackageManager::Maven,
            "gem" => PackageManager::RubyGems,
            _ => return,
        };
        let discovery = Discovery {
            sandboxes: self.discovery.sandboxes.clone(),
            clients: self.clients.clone(),
            answer: Some(answer.trim().to_owned()),
            found: Default::default(),
        };
        let mut installed = self.installed.lock().unwrap_or_else(PoisonError::into_inner);
        installed.entry(format!("{program} {answer}")).or_insert((manager, Arc::new(discovery)));
    }

    /// Gets a file from a registry, with the machine's login for it.
    pub(crate) async fn download(&self, url: Url, largest: u64) -> Result<Vec<u8>> {
        let mut response = self.discovery.follow(url, "*/*").await?.1.error_for_status()?;
        let mut bytes = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            bytes.extend(chunk);
            ensure!(bytes.len() as u64 <= largest, "the file is too large");
        }
        Ok(bytes)
    }

    /// Whether a host belongs to a registry. The answer comes as soon as one package manager claims the host. A look-up
    /// that fails is tried again by the next request.
    pub(crate) async fn covers(&self, host: &str, port: u16) -> bool {
        let covers = |rules: &[HostRule]| rules.iter().any(|rule| rule.covers(host, port));
        let installed: Vec<_> =
            self.installed.lock().unwrap_or_else(PoisonError::into_inner).values().cloned().collect();
        let discoveries = installed.iter().map(|(_, discovery)| discovery).chain([&self.discovery]);
        let mut found = discoveries.flat_map(|discovery| &discovery.found).filter_map(OnceCell::get);
        if covers(&self.named) || found.any(|rules| covers(rules)) {
            return true;
        }
        // The look-ups run as tasks, so that the slower ones are not abandoned half done.
        let look_up = |(manager, discovery): (PackageManager, Arc<Discovery>)| {
            tokio::spawn(discovery.hosts(manager).in_current_span())
        };
        // The rarer tools are slow to start, and are only asked about a host that none of the usual ones claims.
        let of_host = PackageManager::ALL.map(|manager| (manager, self.discovery.clone()));
        let (usual, rarer) = of_host.split_at(3);
        for managers in [[usual, &installed].concat(), rarer.to_vec()] {
            let lookups: FuturesUnordered<_> = managers.into_iter().map(look_up).collect();
            if lookups.any(|rules| std::future::ready(rules.is_ok_and(|rules| covers(&rules)))).await {
                return true;
            }
        }
        false
    }
}

impl Discovery {
    async fn hosts(self: Arc<Self>, manager: PackageManager) -> Vec<HostRule> {
        let look_up = || async {
            let urls = match manager {
                PackageManager::Npm => self.npm().await?,
                PackageManager::Pip => self.pip().await?,
                PackageManager::Cargo => self.cargo().await?,
                PackageManager::Yarn => self.urls_printed_by("yarn", &["config", "get", "registry"]).await,
                PackageManager::Go => self.go().await,
                PackageManager::Maven => self.maven().await?,
                PackageManager::RubyGems => self.rubygems().await,
                PackageManager::Conda => self.conda().await,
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
            .envs(self.sandboxes.host().tool_env.clone())
            // Corepack would otherwise download Yarn and run it on the host.
            .env("COREPACK_ENABLE_NETWORK", "0");
        command
    }

    async fn npm(&self) -> Result<Vec<Url>> {
        let registry = match self.sandboxes.host().registries.npm_registry {
            Some(ref named) => Some(named.to_string()),
            None => self.urls_printed_by("npm", &["config", "get", "registry"]).await.first().map(Url::to_string),
        };
        let Some(registry) = registry else { return Ok(Vec::new()) };
        let (visited, page) = self.fetch(join_url(&registry, "ms")?, "application/vnd.npm.install-v1+json").await?;
        let page: Value = serde_json::from_str(&page).unwrap_or_default();
        let newest = page["versions"].as_object().and_then(|versions| versions.values().next_back());
        let file = newest.and_then(|version| version["dist"]["tarball"].as_str()?.parse().ok());
        Ok(visited.into_iter().chain(self.download_hosts(file).await).collect())
    }

    async fn pip(&self) -> Result<Vec<Url>> {
        let settings = &self.sandboxes.host().registries;
        let index = match &settings.pip_index {
            Some(named) => Some(named.to_string()),
            None => self.default_pip_index().await,
        };
        let extra = settings.pip_extra_indexes.iter().map(Url::as_str);
        let mut urls = Vec::new();
        for index in index.as_deref().into_iter().chain(extra) {
            let (visited, page) = self.fetch(join_url(index, "six/")?, "text/html").await?;
            let link =
                page.rsplit_once("href=\"").and_then(|(_, rest)| visited.last()?.join(rest.split('"').next()?).ok());
            urls.extend(visited.into_iter().chain(self.download_hosts(link).await));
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
        self.urls_printed_by("python3", &["-c", SCRIPT]).await.first().map(Url::to_string)
    }

    /// Gives the indexes that cargo uses, and the addresses from which it downloads.
    async fn cargo(&self) -> Result<Vec<Url>> {
        let settings = &self.sandboxes.host().registries;
        let is_default_replaced = settings.cargo["source"].get("crates-io").is_some();
        let default = if is_default_replaced { None } else { self.default_cargo_index().await? };
        let mut urls = Vec::new();
        for index in settings.cargo_sparse_indexes.iter().chain(&default) {
            let (visited, config) = self.fetch(join_url(index.as_str(), "config.json")?, "*/*").await?;
            let config: Value = serde_json::from_str(&config).unwrap_or_default();
            let file = config["dl"].as_str().and_then(|download| match download.contains('{') {
                true => download.replace("{crate}", "cfg-if").replace("{version}", "1.0.0").parse().ok(),
                false => join_url(download, "cfg-if/1.0.0/download").ok(),
            });
            urls.extend(visited.into_iter().chain(self.download_hosts(file).await));
        }
        Ok(urls)
    }

    /// Cargo will not print its default index, but it names a cache folder after that index's host.
    async fn default_cargo_index(&self) -> Result<Option<Url>> {
        if let Some(answer) = &self.answer {
            return Ok(urls_in(answer).pop());
        }
        if process::output(self.command("cargo").arg("--version")).await.is_err() {
            return Ok(None);
        }
        let scratch = tempfile::tempdir()?;
        let home = scratch.path();
        let manifest = "[package]\nname = 'probe'\nversion = '0.0.0'\n[lib]\npath = 'lib.rs'\n[dependencies]\ncfg-if = '1'\n[workspace]";
        fs::write(home.join("Cargo.toml"), manifest)?;
        let certificates = home.join("certificates.pem");
        fs::write(&certificates, &self.sandboxes.host().certificates)?;
        let mut resolve = self.command("cargo");
        resolve.envs((certificates.metadata()?.len() > 0).then_some(("CARGO_HTTP_CAINFO", &certificates)));
        resolve.env("CARGO_HOME", home).arg("generate-lockfile").arg("--manifest-path").arg(home.join("Cargo.toml"));
        process::output(&mut resolve).await?;
        let folder = fs::read_dir(home.join("registry/index"))?.flatten().next().map(|folder| folder.file_name());
        Ok(folder.and_then(|name| format!("https://{}", name.to_str()?.rsplit_once('-')?.0).parse().ok()))
    }

    /// Gives Go's proxies, and its checksum database, which is named as `HOST` or `HOST+KEY`.
    async fn go(&self) -> Vec<Url> {
        let printed = self.printed_by("go", &["env", "GOPROXY", "GOSUMDB"]).await;
        let database = printed.lines().nth(1).and_then(|line| line.split(['+', ' ']).next());
        let database =
            database.filter(|name| name.contains('.')).and_then(|name| format!("https://{name}").parse().ok());
        urls_in(&printed).into_iter().chain(database).collect()
    }

    /// Maven names its repositories when it is asked, while offline, for a plugin that it does not have.
    async fn maven(&self) -> Result<Vec<Url>> {
        let scratch = tempfile::tempdir()?;
        let cache = format!("-Dmaven.repo.local={}", scratch.path().display());
        let printed = self.printed_by("mvn", &["--batch-mode", "--offline", &cache, "probe:probe:1:probe"]).await;
        Ok(printed.lines().filter(|line| line.contains("in offline mode")).flat_map(urls_in).collect())
    }

    /// Gives the sources of RubyGems. It and Bundler may ask for a source's index at the subdomain `index`.
    async fn rubygems(&self) -> Vec<Url> {
        let sources = self.urls_printed_by("gem", &["sources", "--list"]).await;
        let indexes =
            sources.iter().filter_map(|url| format!("{}://index.{}", url.scheme(), url.domain()?).parse().ok());
        indexes.chain(sources.iter().cloned()).collect()
    }

    async fn conda(&self) -> Vec<Url> {
        let mut urls = Vec::new();
        for program in ["conda", "mamba", "micromamba"] {
            let info: Value =
                serde_json::from_str(&self.printed_by(program, &["info", "--json"]).await).unwrap_or_default();
            urls.extend(urls_in(&info["channels"].to_string()));
        }
        urls
    }

    async fn urls_printed_by(&self, program: &str, arguments: &[&str]) -> Vec<Url> {
        urls_in(&self.printed_by(program, arguments).await)
    }

    /// Gives what a tool prints, however it ends. A tool that the host lacks prints nothing.
    async fn printed_by(&self, program: &str, arguments: &[&str]) -> String {
        if let Some(answer) = &self.answer {
            return answer.clone();
        }
        let output = self.command(program).args(arguments).output().await;
        output.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default()
    }

    /// Gives a file's URL, and those to which it redirects.
    async fn download_hosts(&self, file: Option<Url>) -> Vec<Url> {
        let Some(file) = file else { return Vec::new() };
        self.fetch(file.clone(), "*/*").await.map_or_else(|_| vec![file], |(visited, _)| visited)
    }

    /// Follows redirects, and gives every URL that was visited and the text of the last page.
    async fn fetch(&self, url: Url, accept: &str) -> Result<(Vec<Url>, String)> {
        let (visited, response) = self.follow(url, accept).await?;
        Ok((visited, response.text().await?))
    }

    async fn follow(&self, url: Url, accept: &str) -> Result<(Vec<Url>, reqwest::Response)> {
        let mut visited = vec![url];
        loop {
            let url = &visited[visited.len() - 1];
            let mut request = self.clients.for_url(url, true).await?.get(url.clone()).header(ACCEPT, accept);
            if let Some(login) = self.sandboxes.host().registries.logins.iter().find(|login| login.covers(url)) {
                request = request.header(AUTHORIZATION, &login.authorization);
            }
            let response = request.send().await?;
            match redirect_of(&response) {
                Some(next) if visited.len() <= MAX_REDIRECTS => visited.push(next),
                _ => return Ok((visited, response)),
            }
        }
    }
}

fn join_url(base: &str, path: &str) -> Result<Url> {
    Ok(format!("{}/{path}", base.trim_end_matches('/')).parse()?)
}

fn urls_in(text: &str) -> Vec<Url> {
    let words = text.split(|c: char| c.is_whitespace() || ",|\"()".contains(c));
    words.filter(|word| word.starts_with("http")).filter_map(|word| word.parse().ok()).collect()
}
