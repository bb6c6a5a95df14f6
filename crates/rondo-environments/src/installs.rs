//! Keeps a folder of installs, and runs the sandboxes that make them.
//!
//! An install is made in a draft and gets its final name by one rename, so a folder with that name is always whole.

use std::{
    fs::{self, File},
    io::Write,
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use rondo_core::{
    catalog::resources::RegistryAccess,
    definition::Network,
    problem::Problem,
    run::event::Event,
    text::Tail,
    units::{GIB, MIB, show_duration, show_size},
};
use rondo_gateway::{Gateway, GatewayEvent, Grants};
use rondo_sandbox::{
    DiskLimit, HOME, Limit, MaskedOutput, Resources, Sandboxes, Spec, Stream, lock, process, remove_tree,
    time_since_change,
};
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use crate::expiry::{self, ANSWERS};

const HALTED: &str = "the install was stopped";
const LONGEST_INSTALL: Duration = Duration::from_mins(15);
pub(crate) const LARGEST_INSTALL: u64 = 20 * GIB;
const LARGEST_LOG: u64 = 8 * MIB;
const LONGEST_ANSWER: usize = 64 * 1024;

#[derive(Clone)]
pub struct Installs {
    pub root: PathBuf,
    pub sandboxes: Arc<Sandboxes>,
    pub gateway: Arc<Gateway>,
}

/// Whoever waits for an install. It is told of the progress, and can stop it.
#[derive(Clone, Copy)]
pub struct Observer<'a> {
    pub on_event: &'a (dyn Fn(Event) + Sync),
    /// Once this is cancelled, the install fails as soon as its sandbox has ended.
    pub halted: &'a CancellationToken,
}

/// An install in progress.
#[derive(Clone)]
pub struct Draft<'a> {
    installs: &'a Installs,
    pub folder: PathBuf,
    /// The lock on the draft. Work that cannot be cancelled shares it, so that the next install waits for that too.
    pub lock: Arc<File>,
    pub observer: Observer<'a>,
}

/// The hosts that an install's sandbox may reach.
#[derive(Clone, Default)]
pub struct Reach {
    pub network: Network,
    /// Whether the operator named the hosts, which may then be at private addresses.
    pub is_operators: bool,
    pub registries: RegistryAccess,
}

/// What a registry has said.
pub(crate) enum Answer {
    Current(String),
    /// An older answer than was wanted, because asking again has failed.
    Outdated(String),
}

/// How an install's sandbox failed.
pub struct Failure {
    /// How it ended, such as `exit 1`.
    pub ending: String,
    /// The end of what it printed.
    pub output: String,
    pub refused_host: Option<String>,
}

/// Gives a digest that is short enough for a folder's name, and long enough that nobody can match it on purpose.
pub fn short_digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..16])
}

impl Observer<'_> {
    pub fn step(&self, title: &str) {
        (self.on_event)(Event::step(title));
    }

    pub async fn until_halted<T>(&self, work: impl Future<Output = T>) -> Result<T> {
        self.halted.run_until_cancelled(work).await.context(HALTED)
    }
}

impl Installs {
    /// Gives the folder of a finished install, and records that it is in use.
    pub fn find(&self, name: &str) -> Option<PathBuf> {
        Some(self.root.join(name)).filter(|folder| folder.exists()).inspect(|folder| expiry::record_use(folder))
    }

    /// Gives the folder of an install. If there is none yet, `make` fills a draft, which then gets the name.
    pub(crate) async fn ensure<'a, F: Future<Output = Result<()>>>(
        &'a self,
        family: &str,
        name: &str,
        observer: Observer<'a>,
        make: impl FnOnce(Draft<'a>) -> F,
    ) -> Result<PathBuf> {
        if let Some(folder) = self.find(name) {
            return Ok(folder);
        }
        self.in_draft(family, observer, |draft| async move {
            // Another run may have made the install while this one waited for the lock.
            if let Some(folder) = self.find(name) {
                return Ok(folder);
            }
            make(draft.clone()).await?;
            draft.finish(name).await
        })
        .await
    }

    /// Waits until no other install of the same `family` is under way, and does work in a new draft. What the work
    /// leaves there is removed, and so is what an interrupted install has left.
    pub async fn in_draft<'a, T, F: Future<Output = Result<T>>>(
        &'a self,
        family: &str,
        observer: Observer<'a>,
        work: impl FnOnce(Draft<'a>) -> F,
    ) -> Result<T> {
        fs::create_dir_all(self.root.join("logs"))?;
        let lock = Arc::new(observer.until_halted(lock::acquire(&self.root.join(format!(".{family}.lock")))).await??);
        let folder = self.root.join(format!(".{family}.draft"));
        remove_tree(&folder).await?;
        ["made", "home", "tmp"].iter().try_for_each(|part| self.sandboxes.make_folder(&folder.join(part)))?;
        let result = work(Draft { installs: self, folder: folder.clone(), lock: lock.clone(), observer }).await;
        remove_tree(&folder).await?;
        result
    }

    /// Gives the saved answer to a question while it is younger than `kept_for`, and otherwise waits for `ask`.
    pub(crate) async fn answer(
        &self,
        question: &str,
        kept_for: Duration,
        ask: impl Future<Output = Result<String>>,
    ) -> Result<Answer> {
        let earlier = match self.saved_answer(question) {
            Some((answer, age)) if age < kept_for => return Ok(Answer::Current(answer)),
            saved => saved.map(|(answer, _)| answer),
        };
        match (ask.await, earlier) {
            (Ok(answer), _) => self.save_answer(question, &answer).map(|()| Answer::Current(answer)),
            (Err(error), Some(earlier)) if error.is::<Problem>() => Ok(Answer::Outdated(earlier)),
            (Err(error), _) => Err(error),
        }
    }

    /// Gives the answer that was saved for a question, and how long ago that was.
    pub(crate) fn saved_answer(&self, question: &str) -> Option<(String, Duration)> {
        let file = self.root.join(ANSWERS).join(short_digest(question));
        fs::read_to_string(&file).ok().zip(time_since_change(&file))
    }

    pub(crate) fn save_answer(&self, question: &str, answer: &str) -> Result<()> {
        let folder = self.root.join(ANSWERS);
        fs::create_dir_all(&folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(answer.as_bytes())?;
        file.as_file().sync_data()?;
        Ok(file.persist(folder.join(short_digest(question))).map(drop)?)
    }

    /// Removes the installs that have gone unused for `age`.
    pub async fn remove_unused(&self, age: Duration) -> Result<()> {
        expiry::remove_unused(&self.root, age).await
    }
}

impl Draft<'_> {
    /// Describes a sandbox that sees what is being made at `path`.
    pub fn spec(&self, argv: &[&str], path: &str) -> Spec {
        let disk = Some(DiskLimit { folder: self.folder.clone(), bytes: LARGEST_INSTALL, room: None });
        let resources = Resources { disk, ..Resources::housekeeping() };
        let spec = Spec::new(argv.iter().copied(), resources).writable(self.folder.join("made"), path);
        spec.writable(self.folder.join("home"), HOME).scratch(&self.folder.join("tmp"))
    }

    /// Runs a sandbox with its output as progress, and gives its stdout.
    pub async fn run(&self, spec: Spec, reach: Reach, mut log: Option<&File>) -> Result<Result<String, Failure>> {
        let refused = Arc::new(Mutex::new(None));
        let last_refused = refused.clone();
        let on_gateway_event = move |event| {
            if let GatewayEvent::RefusedHost(host) = event {
                *last_refused.lock().unwrap_or_else(PoisonError::into_inner) = Some(host);
            }
        };
        let grants = Grants::new(reach.network, reach.is_operators, reach.registries, Arc::new(on_gateway_event));

        let mut printed = MaskedOutput::default();
        let mut stdout = Tail::new(LONGEST_ANSWER);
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
            (self.observer.on_event)(Event::Output(lines));
        };
        let mut is_late = false;
        let stop =
            async { is_late = tokio::time::timeout(LONGEST_INSTALL, self.observer.halted.cancelled()).await.is_err() };
        let exit = self.installs.gateway.run_sandbox(spec, grants, output, stop).await?;
        ensure!(!self.observer.halted.is_cancelled(), HALTED);
        let ending = match exit.limit {
            Some(Limit::Disk) => format!("it takes over {}", show_size(LARGEST_INSTALL)),
            Some(Limit::Memory) => "it ran out of memory".to_owned(),
            None if is_late => format!("it takes over {}", show_duration(LONGEST_INSTALL)),
            None if exit.code != 0 => format!("exit {}", exit.code),
            None => return Ok(Ok(stdout.into_text())),
        };
        let refused_host = refused.lock().unwrap_or_else(PoisonError::into_inner).take();
        Ok(Err(Failure { ending, output: all.into_text().replace('\n', "\n    "), refused_host }))
    }

    /// Gives what was made its final name.
    pub async fn finish(&self, name: &str) -> Result<PathBuf> {
        let folder = self.installs.root.join(name);
        process::rename_synced(&self.folder.join("made"), &folder).await?;
        expiry::record_use(&folder);
        Ok(folder)
    }
}
