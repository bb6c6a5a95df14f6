//! Installs an agent or a tool, once for each exact version.
//!
//! A package's install scripts are untrusted code, so they run in a sandbox that reaches only the registries and the
//! source, and holds no secret.

use std::{
    fs::{self, File},
    io::{Read, Write},
    path::{Path, PathBuf},
    pin::Pin,
    sync::Arc,
    time::Duration,
};

use anyhow::{Result, bail};
use flate2::read::MultiGzDecoder;
use rondo_core::{
    catalog::{
        registry::ObjectFormat,
        resources::{InstallSource, InstallSpec, RegistryAccess},
    },
    definition::{HostRule, Network, Package, Source},
    paths::file_name,
    problem::Problem,
    run::provisions::Provisions,
    text::{self, is_word},
    units::GIB,
};
use rondo_environments::{Draft, Installs, Reach, Toolchains, provide, short_digest};
use rondo_sandbox::Spec;
use sha2::{Digest, Sha256};

use crate::{
    archive::{self, Limits},
    request::{Purpose, Request},
    runtime,
};

pub(crate) const AGENT: &str = "/opt/agent";
pub const TOOLS: &str = "/opt/tools";
const SOURCE: &str = "/rondo/source";
const OBJECT_LIMITS: Limits = Limits { bytes: 4 * GIB, entries: 200_000 };

/// A function that opens the file of an uploaded object, by its name.
pub type Objects = Arc<dyn Fn(String) -> Pin<Box<dyn Future<Output = Result<File>> + Send>> + Send + Sync>;

#[derive(Clone)]
pub struct Installer {
    installs: Installs,
    objects: Objects,
    toolchains: Toolchains,
}

/// A finished install, and its folder on the host.
#[derive(Clone, Debug)]
pub struct Installed {
    /// The recipe that was installed, with its exact version or commit.
    pub recipe: InstallSpec,
    pub folder: PathBuf,
    /// The Node or Python that it runs on, where that is not the host's.
    pub runtime: Provisions,
}

/// An install in progress.
struct Job<'a> {
    draft: &'a Draft<'a>,
    request: Request<'a>,
    runtime: &'a Provisions,
}

impl Installer {
    pub fn new(installs: Installs, objects: Objects, toolchains: Toolchains) -> Self {
        Self { installs, objects, toolchains }
    }

    /// Installs a recipe unless it is installed already. A branch, a tag or a missing version is looked up first.
    pub async fn ensure(&self, recipe: &InstallSpec, request: Request<'_>) -> Result<Installed> {
        // The built-in agents are native programs, and need Node only while they are installed.
        let is_native = matches!(&recipe.origin, InstallSource::Package { package, .. } if package.builtin.is_some());
        let runtime = if is_native {
            Provisions::default()
        } else {
            runtime::for_recipe(&self.toolchains, recipe, request).await?
        };
        let suffix = self.login_suffix(request.registries) + &runtime::suffix(&runtime);
        let name = |recipe: &InstallSpec| folder_name(recipe, request.purpose) + &suffix;
        if is_exact(&recipe.origin)
            && let Some(folder) = self.installs.find(&name(recipe))
        {
            return Ok(Installed { recipe: recipe.clone(), folder, runtime });
        }
        let installed_with = match is_native {
            true => runtime::for_recipe(&self.toolchains, recipe, Request { is_for_image: false, ..request }).await?,
            false => runtime.clone(),
        };
        let install = |draft| async move {
            let job = Job { draft: &draft, request, runtime: &installed_with };
            let recipe = job.pin(recipe).await?;
            // Another run may have installed the recipe while this one waited for the lock.
            let folder = match self.installs.find(&name(&recipe)) {
                Some(folder) => folder,
                None => self.install(&recipe, &name(&recipe), &job).await?,
            };
            Ok(Installed { recipe, folder, runtime })
        };
        let family = folder_name(&with_version(recipe, None), request.purpose);
        self.installs.in_draft(&family, request.observer, install).await
    }

    /// Removes the installs that have gone unused for `age`.
    pub async fn remove_unused(&self, age: Duration) -> Result<()> {
        self.installs.remove_unused(age).await
    }

    /// Gives the end of a folder's name that stands for the logins. What they could fetch may be private, so it is only
    /// shared with runs that have the same ones.
    fn login_suffix(&self, registries: &RegistryAccess) -> String {
        let logins: Vec<_> = registries.all_logins(&self.installs.sandboxes.host().registries.logins).collect();
        match logins.is_empty() {
            true => String::new(),
            false => format!("-{}", hex::encode(&Sha256::digest(serde_json::json!(logins).to_string())[..8])),
        }
    }

    async fn install(&self, recipe: &InstallSpec, name: &str, job: &Job<'_>) -> Result<PathBuf> {
        job.draft.observer.step(&format!("Installing {}", recipe.origin));
        let mut log = File::create(self.installs.root.join(format!("logs/{name}.log")))?;
        writeln!(log, "Installing {}", recipe.origin)?;
        let installed = async {
            self.unpack(&recipe.origin, job.draft).await?;
            if matches!(recipe.origin, InstallSource::Git { .. }) {
                job.run_script("check_out", recipe, Some(&log)).await?;
            }
            job.run_script("install", recipe, Some(&log)).await
        };
        let installed = installed.await;
        writeln!(log, "{}", installed.as_ref().map_or_else(|error| format!("Failed: {error:#}"), |_| "Done".into()))?;
        installed?;
        job.draft.finish(name).await
    }

    async fn unpack(&self, origin: &InstallSource, draft: &Draft<'_>) -> Result<()> {
        let InstallSource::Object { file, name, packing, .. } = origin.clone() else { return Ok(()) };
        let file = draft.observer.until_halted((self.objects)(file)).await??;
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
        draft.observer.until_halted(tokio::task::spawn_blocking(unpack)).await??
    }
}

impl Job<'_> {
    /// Gives the recipe with an exact version or commit.
    async fn pin(&self, recipe: &InstallSpec) -> Result<InstallSpec> {
        if is_exact(&recipe.origin) {
            return Ok(recipe.clone());
        }
        self.draft.observer.step(&format!("Looking up {}", recipe.origin));
        let found = self.run_script("look_up", recipe, None).await?;
        let exact = with_version(recipe, Some(found).filter(|found| found.len() <= 200 && is_word(found, ".-+")));
        if !is_exact(&exact.origin) {
            bail!(Problem::new(format!("{} names no version", recipe.origin), "give one, like NAME@1.2.3"));
        }
        Ok(exact)
    }

    /// Runs one action of the install script, and gives its stdout.
    async fn run_script(&self, action: &str, recipe: &InstallSpec, log: Option<&File>) -> Result<String> {
        let reach = Reach {
            network: Network { hosts: Vec::from_iter(source_host(&recipe.origin)), ..Network::registries() },
            is_operators: recipe.is_operators,
            registries: self.request.registries.clone(),
        };
        Ok(self.draft.run(self.spec(action, recipe), reach, log).await?.map_err(|failure| {
            let remedy = match failure.refused_host {
                Some(host) => {
                    format!("{host} was refused: an install reaches the registries and its own source, if public")
                }
                None => remedy(&recipe.origin).to_owned(),
            };
            let message =
                format!("{} could not be installed ({}):\n    {}", recipe.origin, failure.ending, failure.output);
            Problem::new(message, remedy)
        })?)
    }

    fn spec(&self, action: &str, recipe: &InstallSpec) -> Spec {
        let name = recipe.short_name();
        let folder = &self.draft.folder;
        let prefix = if self.request.purpose == Purpose::Agent { AGENT.to_owned() } else { format!("{TOOLS}/{name}") };
        let spec = self.draft.spec(&["bash", "-c", include_str!("scripts/install.sh"), "bash", action], &prefix);
        let spec = provide(spec, self.runtime).env("NAME", name).env("INTO", prefix);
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
        InstallSource::Package { .. } => "check the name and version, and that this machine reaches the registry",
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
    format!("{name}-{}", short_digest(&identity.to_string()))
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
