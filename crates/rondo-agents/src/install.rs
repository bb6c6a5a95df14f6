//! Installs an agent or a tool, once for each exact version.
//!
//! A package's install scripts are untrusted code, so they run in a sandbox that reaches only the registries and the
//! source, and holds no secret. The result gets its final name by one rename, so a folder with that name is always
//! whole.

use std::{
    fs::{self, File},
    io::{Read, Write},
    path::{Path, PathBuf},
    pin::Pin,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use flate2::read::MultiGzDecoder;
use rondo_core::{
    catalog::{
        registry::ObjectFormat,
        resources::{InstallSource, InstallSpec, RegistryAccess},
    },
    definition::{HostRule, Network, Package, Source},
    paths::file_name,
    problem::Problem,
    run::event::Event,
    text::{self, Tail, is_word},
    units::{GIB, MIB},
};
use rondo_gateway::{Gateway, GatewayEvent, Grants};
use rondo_sandbox::{HOME, MaskedOutput, Resources, Sandboxes, Spec, Stream, lock, process, remove_tree};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use crate::{
    archive::{self, Limits},
    expiry,
};

pub(crate) const AGENT: &str = "/opt/agent";
pub const TOOLS: &str = "/opt/tools";
const HALTED: &str = "the install was stopped";
const SOURCE: &str = "/rondo/source";
const LONGEST_INSTALL: Duration = Duration::from_mins(15);
const LARGEST_INSTALL: u64 = 20 * GIB;
const LARGEST_LOG: u64 = 8 * MIB;
const OBJECT_LIMITS: Limits = Limits { bytes: 4 * GIB, entries: 200_000 };

/// A function that opens the file of an uploaded object, by its name.
pub type Objects = Arc<dyn Fn(String) -> Pin<Box<dyn Future<Output = Result<File>> + Send>> + Send + Sync>;

#[derive(Clone)]
pub struct Installer {
    root: PathBuf,
    objects: Objects,
    sandboxes: Arc<Sandboxes>,
    gateway: Arc<Gateway>,
}

/// The role of an install, which decides where a sandbox sees it. The path is the same while installing, because
/// scripts hold absolute paths.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Agent,
    Tool,
}

/// A finished install, and its folder on the host.
#[derive(Clone, Debug)]
pub struct Installed {
    /// The recipe that was installed, with its exact version or commit.
    pub recipe: InstallSpec,
    pub folder: PathBuf,
}

type OnEvent<'a> = &'a (dyn Fn(Event) + Sync);

/// An install in progress.
struct Draft<'a> {
    folder: PathBuf,
    purpose: Purpose,
    registries: &'a RegistryAccess,
    /// The lock on all versions of this recipe. It is shared with work that cannot be cancelled, so that the next
    /// install waits for that too.
    lock: Arc<File>,
    on_event: OnEvent<'a>,
    halted: &'a CancellationToken,
}

impl Installer {
    pub fn new(root: PathBuf, objects: Objects, sandboxes: Arc<Sandboxes>, gateway: Arc<Gateway>) -> Self {
        Self { root, objects, sandboxes, gateway }
    }

    /// Installs a recipe unless it is installed already. A branch, a tag or a missing version is looked up first. Once
    /// `halted` is cancelled, the call fails as soon as its sandbox has ended.
    pub async fn ensure(
        &self,
        recipe: &InstallSpec,
        purpose: Purpose,
        registries: &RegistryAccess,
        on_event: OnEvent<'_>,
        halted: &CancellationToken,
    ) -> Result<Installed> {
        if let Some(installed) = self.find(recipe, purpose, registries) {
            return Ok(installed);
        }
        fs::create_dir_all(self.root.join("logs"))?;
        let family = folder_name(&with_version(recipe, None), purpose);
        let lock = self.root.join(format!(".{family}.lock"));
        let lock = Arc::new(halted.run_until_cancelled(lock::acquire(&lock)).await.context(HALTED)??);
        let draft =
            Draft { folder: self.root.join(format!(".{family}.draft")), purpose, registries, lock, on_event, halted };
        remove_tree(&draft.folder).await?;
        ["agent", "home", "tmp"].iter().try_for_each(|part| self.sandboxes.make_folder(&draft.folder.join(part)))?;
        let installed = self.install(recipe.clone(), &draft).await;
        remove_tree(&draft.folder).await?;
        installed
    }

    /// Removes the installs that have gone unused for `age`.
    pub async fn remove_unused(&self, age: Duration) -> Result<()> {
        expiry::remove_unused(&self.root, age).await
    }

    fn find(&self, recipe: &InstallSpec, purpose: Purpose, registries: &RegistryAccess) -> Option<Installed> {
        let folder = self.root.join(folder_name(recipe, purpose) + &self.login_suffix(registries));
        let is_installed = is_exact(&recipe.origin) && folder.exists();
        is_installed
            .then(|| Installed { recipe: recipe.clone(), folder })
            .inspect(|found| expiry::record_use(&found.folder))
    }

    /// Gives the end of a folder's name that stands for the logins. What they could fetch may be private, so it is only
    /// shared with runs that have the same ones.
    fn login_suffix(&self, registries: &RegistryAccess) -> String {
        let logins: Vec<_> = registries.all_logins(&self.sandboxes.host().registries.logins).collect();
        match logins.is_empty() {
            true => String::new(),
            false => format!("-{}", hex::encode(&Sha256::digest(serde_json::json!(logins).to_string())[..8])),
        }
    }

    async fn install(&self, mut recipe: InstallSpec, draft: &Draft<'_>) -> Result<Installed> {
        if !is_exact(&recipe.origin) {
            (draft.on_event)(Event::step(&format!("Looking up {}", recipe.origin)));
            let found = self.run_script("look_up", &recipe, draft, None).await?;
            let exact = with_version(&recipe, Some(found).filter(|found| is_word(found, ".-+")));
            if !is_exact(&exact.origin) {
                bail!(Problem::new(format!("{} names no version", recipe.origin), "give one, like NAME@1.2.3"));
            }
            recipe = exact;
        }
        // Another run may have installed the recipe while this one waited for the lock.
        if let Some(installed) = self.find(&recipe, draft.purpose, draft.registries) {
            return Ok(installed);
        }
        (draft.on_event)(Event::step(&format!("Installing {}", recipe.origin)));
        let name = folder_name(&recipe, draft.purpose) + &self.login_suffix(draft.registries);
        let mut log = File::create(self.root.join(format!("logs/{name}.log")))?;
        writeln!(log, "Installing {}", recipe.origin)?;
        let installed = async {
            self.unpack(&recipe.origin, draft).await?;
            if matches!(recipe.origin, InstallSource::Git { .. }) {
                self.run_script("check_out", &recipe, draft, Some(&log)).await?;
            }
            self.run_script("install", &recipe, draft, Some(&log)).await
        };
        let installed = installed.await;
        writeln!(log, "{}", installed.as_ref().map_or_else(|error| format!("Failed: {error:#}"), |_| "Done".into()))?;
        installed?;

        let folder = self.root.join(name);
        process::rename_synced(&draft.folder.join("agent"), &folder).await?;
        expiry::record_use(&folder);
        Ok(Installed { recipe, folder })
    }

    async fn unpack(&self, origin: &InstallSource, draft: &Draft<'_>) -> Result<()> {
        let InstallSource::Object { file, name, packing, .. } = origin.clone() else { return Ok(()) };
        let file = draft.halted.run_until_cancelled((self.objects)(file)).await.context(HALTED)??;
        let folder = draft.folder.join("source");
        let lock = draft.lock.clone();
        let unpack = move || {
            let _lock = lock;
            let is_gzip = matches!(packing, ObjectFormat::Gzip | ObjectFormat::Tgz);
            let bytes: Box<dyn Read> = if is_gzip { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) };
            if matches!(packing, ObjectFormat::Tar | ObjectFormat::Tgz) {
                return archive::unpack(bytes, &folder, OBJECT_LIMITS);
            }
            archive::make_folder(&folder)?;
            let name = file_name(name.strip_suffix(".gz").filter(|_| is_gzip).unwrap_or(&name));
            archive::write_program(bytes, &folder.join(name), OBJECT_LIMITS.bytes)
        };
        draft.halted.run_until_cancelled(tokio::task::spawn_blocking(unpack)).await.context(HALTED)??
    }

    /// Runs one action of the install script, and gives the end of its stdout.
    async fn run_script(
        &self,
        action: &str,
        recipe: &InstallSpec,
        draft: &Draft<'_>,
        mut log: Option<&File>,
    ) -> Result<String> {
        let refused = Arc::new(Mutex::new(None));
        let last_refused = refused.clone();
        let on_gateway_event = move |event| {
            if let GatewayEvent::RefusedHost(host) = event {
                *last_refused.lock().unwrap_or_else(PoisonError::into_inner) = Some(host);
            }
        };
        let network = Network { hosts: Vec::from_iter(source_host(&recipe.origin)), ..Network::registries() };
        let grants = Grants::new(network, recipe.is_operators, draft.registries.clone(), Arc::new(on_gateway_event));

        let mut printed = MaskedOutput::default();
        let mut stdout = Tail::new(200);
        let mut all = Tail::new(1200);
        let mut logged = 0;
        let output = |stream, bytes: &[u8]| {
            let Some(lines) = printed.push(stream, bytes) else { return };
            all.push(&lines);
            stdout.push(if stream == Stream::Stdout { &lines } else { "" });
            logged += lines.len() as u64;
            if let Some(log) = log.as_mut().filter(|_| logged <= LARGEST_LOG) {
                // A full disk fails the install itself.
                let _ = log.write_all(lines.as_bytes());
            }
            (draft.on_event)(Event::Output(lines));
        };
        let stop = tokio::time::timeout(LONGEST_INSTALL, draft.halted.cancelled());
        let exit = self.gateway.run_sandbox(spec(action, recipe, draft), grants, output, stop).await?;
        ensure!(!draft.halted.is_cancelled(), HALTED);
        if exit.code != 0 || exit.limit.is_some() {
            let output_tail = all.into_text().replace('\n', "\n    ");
            let remedy = match refused.lock().unwrap_or_else(PoisonError::into_inner).take() {
                Some(host) => {
                    format!("{host} was refused: an install reaches the registries and its own source, if public")
                }
                None => remedy(&recipe.origin).to_owned(),
            };
            let message = format!("{} could not be installed (exit {}):\n    {output_tail}", recipe.origin, exit.code);
            bail!(Problem::new(message, remedy));
        }
        Ok(stdout.into_text())
    }
}

fn spec(action: &str, recipe: &InstallSpec, draft: &Draft<'_>) -> Spec {
    let resources = Resources { disk: Some((draft.folder.clone(), LARGEST_INSTALL)), ..Resources::housekeeping() };
    let name = recipe.short_name();
    let folder = &draft.folder;
    let prefix = if draft.purpose == Purpose::Agent { AGENT.to_owned() } else { format!("{TOOLS}/{name}") };
    let spec = Spec::bash(include_str!("scripts/install.sh"), resources)
        .arg(action)
        .env("NAME", name)
        .writable(folder.join("agent"), &prefix)
        .env("INTO", prefix)
        .writable(folder.join("home"), HOME)
        .scratch(&folder.join("tmp"));
    let spec = recipe.setup.iter().fold(spec, Spec::arg);
    match &recipe.origin {
        InstallSource::Package { package, registry } => spec
            .env("KIND", package.builtin.map_or(package.source.to_string(), |builtin| builtin.to_string()))
            .env("FROM", &package.name)
            .env("EXACT", package.version.clone().unwrap_or_default())
            .env("REGISTRY", registry.as_ref().map_or("", |url| url.as_str())),
        InstallSource::Git { repository, reference } => {
            let spec = spec.env("KIND", "git").env("EXACT", reference);
            match repository.starts_with('/') {
                // A checkout has files that are in no commit, which `agent_setup` must not see.
                true if action == "install" => spec.env("FROM", SOURCE),
                true => spec.read_only(repository, SOURCE).env("FROM", SOURCE),
                false => spec.env("FROM", repository),
            }
        }
        InstallSource::Object { .. } => {
            spec.env("KIND", "object").read_only(folder.join("source"), SOURCE).env("FROM", SOURCE)
        }
    }
}

fn source_host(origin: &InstallSource) -> Option<HostRule> {
    match origin {
        InstallSource::Package { registry, .. } => HostRule::of(registry.as_ref()?),
        InstallSource::Git { repository, .. } => HostRule::of(&repository.parse().ok()?),
        InstallSource::Object { .. } => None,
    }
}

fn remedy(origin: &InstallSource) -> &'static str {
    match origin {
        InstallSource::Package { package, .. } if package.source == Source::Npm => {
            "check the name and version, and that this machine has Node.js and npm and reaches the registry"
        }
        InstallSource::Package { .. } => {
            "check the name and version, and that this machine has Python with its venv module and reaches the registry"
        }
        InstallSource::Git { .. } => "check the repository, its ref and `agent_setup`",
        InstallSource::Object { .. } => {
            "check `agent_setup`, which starts at the top of the archive and not inside a folder that it holds"
        }
    }
}

/// Whether an origin names one version or commit, and so needs no look-up.
fn is_exact(origin: &InstallSource) -> bool {
    match origin {
        // To npm, `1`, `1.x` and `next` each mean whatever is newest.
        InstallSource::Package { package: Package { source: Source::Npm, version: Some(version), .. }, .. } => {
            version.splitn(3, '.').filter(|part| part.starts_with(|c: char| c.is_ascii_digit())).count() == 3
        }
        InstallSource::Package { package, .. } => package.version.is_some(),
        InstallSource::Git { reference, .. } => [40, 64].contains(&reference.len()) && hex::decode(reference).is_ok(),
        InstallSource::Object { .. } => true,
    }
}

fn with_version(recipe: &InstallSpec, version: Option<String>) -> InstallSpec {
    let mut recipe = recipe.clone();
    match &mut recipe.origin {
        InstallSource::Package { package, .. } => package.version = version,
        InstallSource::Git { reference, .. } => *reference = version.unwrap_or_default(),
        InstallSource::Object { .. } => {}
    }
    recipe
}

/// Gives the name of an install's folder. It is equal for all recipes that install the same way, whoever registered
/// them.
fn folder_name(recipe: &InstallSpec, purpose: Purpose) -> String {
    let name = recipe.short_name();
    let origin = match &recipe.origin {
        InstallSource::Package { package, .. } if recipe.registered.is_none() && purpose == Purpose::Agent => {
            return package.to_string().replace('/', "+");
        }
        InstallSource::Package { package, registry } => {
            format!("{package} {}", registry.as_ref().map_or("", |url| url.as_str()))
        }
        InstallSource::Object { digest, name, packing, .. } => format!("{digest} {packing} {name}"),
        git @ InstallSource::Git { .. } => git.to_string(),
    };
    let identity = serde_json::json!([origin, recipe.setup, recipe.is_operators, purpose == Purpose::Tool]);
    format!("{name}-{}", hex::encode(&Sha256::digest(identity.to_string())[..16]))
}

impl Installed {
    /// Checks that there is a program to start when the loop gives no `command`.
    pub fn check_default_program(&self) -> Result<(), Problem> {
        if self.folder.join("main").symlink_metadata().is_ok() {
            return Ok(());
        }
        let message = match programs(&self.folder.join("bin")).as_slice() {
            [] => format!("{} installs no program", self.recipe),
            all => format!("{} installs several programs: {}", self.recipe, text::one_line(&all.join(", "), 300)),
        };
        Err(Problem::new(message, "add a `command` that says what to start"))
    }
}

fn programs(bin: &Path) -> Vec<String> {
    let entries = Some(bin).filter(|bin| !bin.is_symlink()).and_then(|bin| fs::read_dir(bin).ok());
    entries.into_iter().flatten().flatten().take(20).map(|entry| entry.file_name().display().to_string()).collect()
}
