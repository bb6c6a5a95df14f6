//! The steps of a run, and what they share. Each step is safe to repeat after a crash.

mod attempt;
mod check;
mod collect;
mod connect;
mod equip;
mod evidence;
mod finish;
mod layout;
mod measure;
mod moving;
mod prepare;
mod review;
mod setup;
mod turn;

use std::{
    fs::File,
    path::PathBuf,
    sync::{Arc, LazyLock, OnceLock},
};

use anyhow::Context;
use rondo_agents::TOOLS;
use rondo_app::is_cut_off;
use rondo_core::{
    catalog::resources::{InstallSpec, ResolvedResources},
    outcome::{Ending, Reason},
    problem::Problem,
    run::{backoff::Backoff, event::Event, progress::InstalledResources},
    text::{self, Tail, clues::ErrorLines},
    units::{show_duration, show_size},
};
use rondo_gateway::Grants;
use rondo_sandbox::{Exit, KillTimedOut, Limit, MaskedOutput, Spec, Stream};
use rondo_store::runs::StoredRun;

use crate::{
    Control, Runner,
    journal::Journal,
    workspace::{Space, Workspace},
};

/// How much of a command's output is kept for the next attempt and the run's record.
const OUTPUT_BYTES: usize = 16 * 1024;

pub(crate) struct Steps<'a> {
    pub(crate) runner: &'a Runner,
    pub(crate) run: Arc<StoredRun>,
    pub(crate) kit: ResolvedResources,
    /// Set while the run is prepared.
    pub(crate) outfit: OnceLock<InstalledResources>,
    pub(crate) setup_hold: OnceLock<File>,
    pub(crate) workspace: Workspace,
    pub(crate) control: Control,
    pub(crate) journal: Arc<Journal>,
}

/// What ends a step early.
pub(crate) enum Halt {
    /// A limit, a stop, or a fault of Rondo's own.
    Ended(Ending),
    /// The store is out of reach. That ends no run: the step is taken again.
    CutOff(anyhow::Error),
}

impl<E: Into<anyhow::Error>> From<E> for Halt {
    fn from(error: E) -> Self {
        let error = error.into();
        if is_cut_off(&error) {
            return Self::CutOff(error);
        }
        // A problem has a remedy, so it lies with the host and not with Rondo.
        let reason = if error.is::<Problem>() {
            Reason::SetupFailed
        } else if error.is::<KillTimedOut>() {
            Reason::StopUnconfirmed
        } else {
            Reason::InternalError
        };
        Self::Ended(reason.because(text::one_line(&format!("{error:#}"), 1000)))
    }
}

/// A command that came to its own end.
struct Ran {
    code: i32,
    /// The end of both streams, and of stdout alone.
    output: String,
    stdout: String,
    clues: ErrorLines,
}

fn agent_name(recipe: Option<&InstallSpec>) -> String {
    recipe.map_or("command".to_owned(), InstallSpec::to_string)
}

impl Steps<'_> {
    pub(crate) fn unless_halted(&self) -> Result<(), Halt> {
        self.control.ending().map_or(Ok(()), |ending| Err(Halt::Ended(ending)))
    }

    pub(crate) fn ending_of(&self, halt: Halt) -> anyhow::Result<Ending> {
        match halt {
            Halt::Ended(ending) => Ok(ending.reason.because(self.journal.mask.text(&ending.detail))),
            Halt::CutOff(error) => Err(error),
        }
    }

    /// Waits until a provider or a forge may be asked again, or the run is halted.
    pub(crate) async fn sit_out(&self, park: &Backoff) {
        let wait = park.until.duration_since(self.runner.app.now()).try_into().unwrap_or_default();
        self.journal.record(Event::notice(&format!(
            "trying again in {}: {}",
            show_duration(wait),
            park.ending().detail
        )));
        self.control.token().run_until_cancelled(tokio::time::sleep(wait)).await;
    }

    async fn until_halted<T>(&self, work: impl Future<Output = T>) -> Result<T, Halt> {
        let done = tokio::select! {
            done = work => Some(done),
            () = self.control.halted() => None,
        };
        self.unless_halted()?;
        Ok(done.context("a halted run has no ending")?)
    }

    /// Waits for something without which the run cannot begin.
    async fn needed<T>(&self, work: impl Future<Output = anyhow::Result<T>>) -> Result<T, Halt> {
        self.prepared(self.until_halted(work).await?)
    }

    /// Takes the result of work that has watched for a halt itself, because it had sandboxes to see the end of.
    fn prepared<T>(&self, result: anyhow::Result<T>) -> Result<T, Halt> {
        match result {
            Err(error) if error.is::<KillTimedOut>() || is_cut_off(&error) => Err(error.into()),
            result => self
                .unless_halted()
                .and(result.map_err(|error| Halt::Ended(Reason::SetupFailed.because(format!("{error:#}"))))),
        }
    }

    pub(crate) fn outfit(&self) -> &InstalledResources {
        static NOTHING: LazyLock<InstalledResources> = LazyLock::new(InstalledResources::default);
        self.outfit.get().unwrap_or(&NOTHING)
    }

    fn cached_setup(&self) -> Option<PathBuf> {
        self.runner.setups.made(self.outfit().setup.as_ref()?)
    }

    fn pass(&self) -> Grants {
        let journal = self.journal.clone();
        let kit = &self.kit;
        Grants::new(kit.network.clone(), kit.network_is_operators, Arc::new(move |signal| journal.hear(signal)))
    }

    fn sandbox_for(&self, space: Space) -> Spec {
        let mut spec = self.with_layout(self.workspace.for_user(space, &self.run.definition.limits.run));
        let variable = |name: &str| format!("RONDO_INPUT_{}", name.replace('-', "_"));
        spec.env.extend(self.run.inputs.iter().map(|(name, value)| (variable(name), value.clone())));
        spec.env.extend(self.kit.variables.iter().cloned());
        spec.env.extend(self.kit.secrets.iter().map(|secret| (secret.name.clone(), secret.value.clone())));
        for (name, folder) in &self.outfit().tools {
            spec.path.push(format!(
                "{TOOLS}/{name}{}",
                if folder.join("bin").symlink_metadata().is_ok() { "/bin" } else { "" }
            ));
            spec = spec.read_only(folder, &format!("{TOOLS}/{name}"));
        }
        spec
    }

    /// Runs one of the owner's shell lines. It has the loop's network, but no model.
    async fn shell(&self, spec: Spec, purpose: &str, line: &str) -> Result<Ran, Halt> {
        self.unless_halted()?;
        self.journal.step(&format!("{purpose}: {line}"));
        // In a script of several lines, an early failure must not be hidden by a later success.
        let strictness = if line.contains('\n') { "set -eo pipefail; " } else { "" };
        self.watch(spec.arg("bash").arg("-c").arg(format!("{strictness}{line}"))).await
    }

    /// The same for a line whose success is a verdict, in which no pipe may hide a failure.
    async fn strict_shell(&self, spec: Spec, purpose: &str, line: &str) -> Result<Ran, Halt> {
        self.unless_halted()?;
        self.journal.step(&format!("{purpose}: {line}"));
        self.watch(["bash", "-c", include_str!("../scripts/strict.sh"), "bash", line].into_iter().fold(spec, Spec::arg))
            .await
    }

    /// Runs a sandbox, with its output in the transcript.
    async fn watch(&self, spec: Spec) -> Result<Ran, Halt> {
        let mut printed = MaskedOutput::new(&self.journal.mask);
        let mut tail = Tail::new(OUTPUT_BYTES);
        let mut stdout = Tail::new(1024);
        let mut clues = ErrorLines::default();
        let mut record = |stream, lines: String| {
            clues.read(&lines);
            stdout.push(if stream == Stream::Stdout { &lines } else { "" });
            tail.push(&lines);
            self.journal.record(Event::Output(lines));
        };
        let output =
            |stream, bytes: &[u8]| printed.push(stream, bytes).into_iter().for_each(|lines| record(stream, lines));
        let exit = self.runner.gateway.run(spec, self.pass(), output, self.control.halted()).await?;
        printed.finish().for_each(|(stream, line)| record(stream, line));
        self.interruption(exit).map_or(
            Ok(Ran { code: exit.code, output: tail.into_text(), stdout: stdout.into_text(), clues }),
            |ending| Err(Halt::Ended(ending)),
        )
    }

    /// What ended a sandbox, if its program did not.
    fn interruption(&self, exit: Exit) -> Option<Ending> {
        let limits = &self.run.definition.limits.run;
        let passed = |key: &str, bytes: u64| format!("the sandbox passed limits.run.{key} of {}", show_size(bytes));
        self.control.ending().or(exit.limit.map(|limit| match limit {
            Limit::Memory => Reason::OutOfMemory.because(passed("memory", limits.memory)),
            Limit::Disk => Reason::OutOfDisk.because(passed("disk", limits.disk)),
        }))
    }

    /// Runs Rondo's own script, with no network at all.
    async fn script(&self, spec: Spec, stop: impl Future) -> Result<Ran, Halt> {
        let mut printed = MaskedOutput::new(&self.journal.mask);
        let mut tail = Tail::new(500);
        let mut stdout = Tail::new(4096);
        let output = |stream, bytes: &[u8]| match stream {
            Stream::Stdout => stdout.push(&printed.push(stream, bytes).unwrap_or_default()),
            Stream::Stderr => tail.push(&printed.push(stream, bytes).unwrap_or_default()),
        };
        let exit = self.runner.sandboxes.start(spec).await?.wait(output, stop).await?;
        let output = text::one_line(&tail.into_text(), 500);
        Ok(Ran { code: exit.code, output, stdout: stdout.into_text(), clues: ErrorLines::default() })
    }

    /// Runs a script that builds a workspace, and that a stop may cut short.
    async fn build(&self, spec: Spec) -> Result<(), Halt> {
        self.ask_script(spec).await.map(drop)
    }

    /// The same for a script that prints an answer.
    async fn ask_script(&self, spec: Spec) -> Result<String, Halt> {
        let ran = self.script(spec, self.control.halted()).await?;
        self.unless_halted()?;
        match ran.code {
            0 => Ok(ran.stdout),
            _ => Err(Halt::Ended(
                Reason::SetupFailed.because(format!("the workspace could not be made: {}", ran.output)),
            )),
        }
    }
}
