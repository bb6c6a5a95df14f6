//! Installs an agent once for each version.
//!
//! A package's install scripts are a stranger's code, so they run in a sandbox that reaches only the registries and
//! holds no secret. The result gets its final name by one rename, so a folder with that name is always whole.

use std::{fs, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use rondo_core::{
    definition::{Agent, Network, Source, is_word},
    event::Event,
    problem::Problem,
    text::{self, Tail},
    units::GIB,
};
use rondo_gateway::{Gateway, Pass};
use rondo_sandbox::{HOME, Printed, Resources, Sandboxes, Spec, Stream, lock, process, remove_tree};

/// The same while installing as when running, because scripts hold absolute paths.
pub(crate) const AGENT: &str = "/opt/agent";
const LONGEST_INSTALL: Duration = Duration::from_mins(15);
const LARGEST_INSTALL: u64 = 20 * GIB;

pub struct Installer {
    root: PathBuf,
    sandboxes: Arc<Sandboxes>,
    gateway: Arc<Gateway>,
}

#[derive(Clone, Debug)]
pub struct Installed {
    /// With its exact version.
    pub agent: Agent,
    pub(crate) folder: PathBuf,
}

type OnEvent<'a> = &'a (dyn Fn(Event) + Sync);

impl Installer {
    pub fn new(root: PathBuf, sandboxes: Arc<Sandboxes>, gateway: Arc<Gateway>) -> Self {
        Self { root, sandboxes, gateway }
    }

    /// Installs the agent unless it is there. One with no version is the registry's newest. Safe to cancel.
    pub async fn ensure(&self, agent: &Agent, on_event: OnEvent<'_>) -> Result<Installed> {
        if let Some(installed) = self.find(agent) {
            return Ok(installed);
        }
        fs::create_dir_all(&self.root)?;
        let name = Agent { version: None, ..agent.clone() }.to_string().replace('/', "+");
        let _lock = lock::acquire(&self.root.join(format!(".{name}.lock"))).await?;
        let draft = self.root.join(format!(".{name}.draft"));
        remove_tree(&draft).await?;
        ["agent", "home", "tmp"].iter().try_for_each(|part| self.sandboxes.make_folder(&draft.join(part)))?;
        let installed = self.install(agent.clone(), &Draft { folder: draft.clone(), on_event }).await;
        remove_tree(&draft).await?;
        installed
    }

    fn find(&self, agent: &Agent) -> Option<Installed> {
        let installed = Installed { agent: agent.clone(), folder: self.folder(agent) };
        (agent.version.is_some() && installed.folder.exists()).then_some(installed)
    }

    fn folder(&self, agent: &Agent) -> PathBuf {
        self.root.join(agent.to_string().replace('/', "+"))
    }

    async fn install(&self, mut agent: Agent, draft: &Draft<'_>) -> Result<Installed> {
        if agent.version.is_none() {
            (draft.on_event)(Event::step(&format!("Looking up {agent}")));
            let newest = self.script(&format!("newest-{}", agent.source), &agent, draft).await?;
            if !is_word(&newest, ".-+") {
                bail!(Problem::new(format!("the registry names no version of {agent}"), "give one, like NAME@1.2.3"));
            }
            agent.version = Some(newest);
        }
        // Another run may have installed it while this one waited for the lock.
        if let Some(installed) = self.find(&agent) {
            return Ok(installed);
        }
        (draft.on_event)(Event::step(&format!("Installing {agent}")));
        let action = agent.builtin.map_or(agent.source.to_string(), |builtin| builtin.to_string());
        self.script(&action, &agent, draft).await?;

        // Or a power cut could leave the final name on empty files.
        process::output(process::command("sync").arg("-f").arg(&draft.folder)).await?;
        let folder = self.folder(&agent);
        fs::rename(draft.folder.join("agent"), &folder)?;
        Ok(Installed { agent, folder })
    }

    /// Runs one action of the install script, and gives the end of its stdout.
    async fn script(&self, action: &str, agent: &Agent, draft: &Draft<'_>) -> Result<String> {
        let resources = Resources { disk: Some((draft.folder.clone(), LARGEST_INSTALL)), ..Resources::housekeeping() };
        let spec = Spec::bash(include_str!("scripts/install.sh"), resources)
            .arg(action)
            .arg(&agent.package)
            .arg(agent.version.clone().unwrap_or_default())
            .writable(draft.folder.join("agent"), AGENT)
            .writable(draft.folder.join("home"), HOME)
            .scratch(&draft.folder.join("tmp"));
        let pass =
            Pass { network: Network::registries(), is_operators: false, ledger: None, on_signal: Arc::new(drop) };

        let (mut printed, mut stdout, mut all) = (Printed::default(), Tail::new(200), Tail::new(1200));
        let output = |stream, bytes: &[u8]| {
            if let Some(lines) = printed.push(stream, bytes) {
                all.push(&lines);
                stdout.push(if stream == Stream::Stdout { &lines } else { "" });
                (draft.on_event)(Event::Output(lines));
            }
        };
        let exit = self.gateway.run(spec, pass, output, tokio::time::sleep(LONGEST_INSTALL)).await?;
        if exit.code != 0 || exit.limit.is_some() {
            let tool = match agent.source {
                Source::Npm => "Node.js and npm",
                Source::Pip => "Python with its venv module",
            };
            let said = all.into_text().replace('\n', "\n    ");
            let remedy =
                format!("check the name and version, and that this machine has {tool} and reaches the registry");
            bail!(Problem::new(format!("{agent} could not be installed (exit {}):\n    {said}", exit.code), remedy));
        }
        Ok(stdout.into_text())
    }
}

struct Draft<'a> {
    folder: PathBuf,
    on_event: OnEvent<'a>,
}

impl Installed {
    /// Checks that there is a program to start when the loop gives no `command`.
    pub fn check_default_program(&self) -> Result<(), Problem> {
        if self.folder.join("main").symlink_metadata().is_ok() {
            return Ok(());
        }
        let bin = Some(self.folder.join("bin")).filter(|bin| !bin.is_symlink());
        let entries = bin.and_then(|bin| fs::read_dir(bin).ok()).into_iter().flatten().flatten().take(20);
        let programs: Vec<String> = entries.map(|entry| entry.file_name().display().to_string()).collect();
        let message = match programs.as_slice() {
            [] => format!("{} installs no program", self.agent),
            _ => format!("{} installs several programs: {}", self.agent, text::one_line(&programs.join(", "), 300)),
        };
        Err(Problem::new(message, "add a `command` that says what to start"))
    }
}
