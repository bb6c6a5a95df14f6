//! Starts sandboxes with bubblewrap.
//!
//! Started by root, bubblewrap gets no user namespace and the first process changes its real uid: a user namespace
//! would only relabel root. Started by anyone else, the sandbox keeps that user's uid in a new user namespace.

use std::{
    fs,
    io::{self, IsTerminal},
    os::{
        fd::{AsFd, OwnedFd},
        unix::fs::{PermissionsExt, chown, fchown},
    },
    path::{Path, PathBuf},
    sync::OnceLock,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use rondo_core::{problem::Problem, run::Enforcement};
use tokio::{
    io::{AsyncWriteExt, Interest},
    process::Child,
    sync::{OnceCell, watch},
};

use crate::{
    Mount, Sandbox, Spec,
    ahead::{Ahead, LaunchedAhead},
    cgroup::{Cgroup, Cgroups},
    denial::Machine,
    host::{self, Host},
    image::{self, HostPrograms},
    launch::{Launched, Launcher, START_TIMEOUT},
    process,
    program::Program,
    protocol::{self, InitConfig},
    ready::{ReadyPlace, Shape},
    spec::{Entry, HOME, PROGRAM},
};

/// The uid and gid of a sandbox that root starts. It lies outside the ranges that distributions and systemd hand out,
/// and is not `nobody`, which daemons share.
const UNPRIVILEGED_ID: u32 = 65_530;
/// The size limit of a spec's variables. The kernel starts no program with over 2 MiB, arguments included.
const LARGEST_ENVIRONMENT: usize = 1536 * 1024;
const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The launcher of sandboxes, with what it has found out about the host.
pub struct Sandboxes {
    bubblewrap: PathBuf,
    program: Program,
    host: Host,
    /// What images are given of the host. It is looked for when the first one is used.
    host_programs: OnceCell<HostPrograms>,
    become_user: Option<u32>,
    cgroups: Option<Cgroups>,
    deadline: watch::Sender<Option<Duration>>,
    /// The folder for what is generated for sandboxes.
    folder: PathBuf,
    ready: OnceLock<ReadyPlace>,
    ahead: LaunchedAhead,
}

impl Sandboxes {
    /// Inspects the host. `data` is Rondo's own folder, which no sandbox may see.
    pub fn new(data: &Path) -> Result<Self> {
        let bubblewrap = which::which("bwrap").map_err(|_| {
            let remedy = "install it, for example with `apt-get install bubblewrap` or `dnf install bubblewrap`";
            Problem::new("bubblewrap is missing, and Rondo runs nothing without a sandbox", remedy)
        })?;
        let uid = rustix::process::geteuid();
        let gid = rustix::process::getegid();
        let become_user = uid.is_root().then_some(UNPRIVILEGED_ID);
        let ids = become_user.map_or((uid.as_raw(), gid.as_raw()), |id| (id, id));
        let host = Host::discover(data, ids)?;
        Ok(Self {
            bubblewrap,
            program: Program::running(data.join(host::FOLDER))?,
            host,
            host_programs: OnceCell::new(),
            become_user,
            cgroups: Cgroups::discover(),
            deadline: watch::Sender::default(),
            folder: data.join(host::FOLDER),
            ready: OnceLock::new(),
            ahead: LaunchedAhead::default(),
        })
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    pub fn enforcement(&self) -> Enforcement {
        if self.cgroups.is_some() { Enforcement::Cgroups } else { Enforcement::Rlimits }
    }

    /// Removes the cgroups of Rondo processes that were killed. Call it a while after the start, when their sandboxes
    /// have had time to die.
    pub fn remove_orphaned_cgroups(&self) {
        self.cgroups.iter().for_each(Cgroups::remove_orphans);
    }

    /// Keeps a sandbox ready from now on. That only pays in a process that goes on to further runs.
    pub fn keep_one_ready(&self) {
        self.ready.get_or_init(|| ReadyPlace::new(self.folder.clone()));
    }

    /// Makes every sandbox end itself at this uptime, unless this is called again before.
    pub fn end_all_at(&self, deadline: Duration) {
        self.deadline.send_replace(Some(deadline));
    }

    /// Makes a folder that a sandbox can write to.
    pub fn make_folder(&self, path: &Path) -> io::Result<()> {
        fs::create_dir_all(path)?;
        chown(path, self.become_user, self.become_user)?;
        fs::set_permissions(path, fs::Permissions::from_mode(0o755))
    }

    /// Writes a file that a sandbox can read, in a folder that no sandbox can write to.
    pub fn write_file(&self, path: &Path, contents: &str) -> io::Result<()> {
        fs::write(path, contents)?;
        chown(path, self.become_user, self.become_user)
    }

    /// Copies a file so that a sandbox can read it, into a folder that no running sandbox can write to.
    pub fn copy_file(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::copy(from, to)?;
        chown(to, self.become_user, self.become_user)
    }

    pub async fn start(&self, spec: Spec) -> Result<Sandbox> {
        let variables = spec.env.iter().map(|(name, value)| name.len() + value.len());
        ensure!(
            variables.sum::<usize>() <= LARGEST_ENVIRONMENT,
            Problem::new("the variables, secrets and inputs are over 1.5 MiB together", "pass long text as a file")
        );
        let program = self.program.path().await?;
        match self.start_from(&program, spec.clone()).await {
            // An upgrade replaced the file at the very moment when bubblewrap mounted it.
            Err(_) if self.program.path().await? != program => self.start_from(&self.program.path().await?, spec).await,
            started => started,
        }
    }

    async fn start_from(&self, program: &Path, spec: Spec) -> Result<Sandbox> {
        let entries = self.entries(program, &spec).await?;
        let waiting = if spec.console.is_none() { self.take_waiting(&entries, &spec).await } else { None };
        // Someone may have ended a sandbox while it waited.
        let launched = match waiting.and_then(|mut it| it.child.try_wait().ok()?.is_none().then_some(it)) {
            Some(launched) => launched,
            None => self.launcher(&spec).launch(&entries, spec.console.as_deref())?,
        };
        self.configure(launched, spec).await
    }

    /// Launches a sandbox with the spec's file system, which [`Self::start`] uses for as long as the result is held. If that
    /// fails, `start` launches its own and reports why.
    pub async fn launch_ahead(&self, spec: &Spec) -> Option<Ahead> {
        let entries = self.entries(&self.program.path().await.ok()?, spec).await.ok()?;
        let (shape, _) = Shape::of(&entries, None)?;
        Some(self.ahead.add(shape, self.launcher(spec).launch(&entries, None).ok()?))
    }

    /// Gives a sandbox with this file system that has been launched already, if there is one.
    async fn take_waiting(&self, entries: &[Entry], spec: &Spec) -> Option<Launched> {
        let Some((place, own_folder)) = self.ready.get().zip(spec.own_folder.as_deref()) else {
            return self.ahead.take(&Shape::of(entries, None)?.0);
        };
        let (shape, own) = Shape::of(entries, Some(own_folder))?;
        let ready = place.take(&shape, &own).await;
        place.refill(shape, self.launcher(spec));
        ready
    }

    fn launcher(&self, spec: &Spec) -> Launcher {
        Launcher {
            bubblewrap: self.bubblewrap.clone(),
            is_root: self.become_user.is_some(),
            has_image: spec.image.is_some(),
        }
    }

    /// Gives a launched sandbox its limits and its program.
    async fn configure(&self, mut launched: Launched, spec: Spec) -> Result<Sandbox> {
        let cgroup = self.cgroups.as_ref().map(|cgroups| cgroups.create(&spec.resources)).transpose()?;
        let disk = spec.resources.disk.clone();
        let deadline = self.deadline.subscribe();
        let handshake = tokio::time::timeout(START_TIMEOUT, self.handshake(&mut launched, cgroup.as_ref(), spec));
        let answered = handshake.await.context("the sandbox did not start in time")?;
        let Launched { child, socket, .. } = launched;
        match answered {
            Ok(files) => {
                tracing::debug!(pid = child.id(), has_cgroup = cgroup.is_some(), "a sandbox started");
                Sandbox::new(child, socket, files, cgroup, disk, deadline)
            }
            Err(_) => {
                drop(socket);
                Err(self.explain_failure(child).await?.into())
            }
        }
    }

    /// Sends init its cgroup files and its settings, and gives the pidfd and the listeners with which it answers.
    async fn handshake(&self, launched: &mut Launched, cgroup: Option<&Cgroup>, spec: Spec) -> Result<Vec<OwnedFd>> {
        launched.until_mounted().await?;
        let Launched { child, socket, .. } = launched;
        // Only the owner of a pipe or a terminal can open it again as /dev/stdout.
        let terminal = spec.console.iter().map(AsFd::as_fd).filter(IsTerminal::is_terminal);
        let pipes = child.stdout.iter().map(AsFd::as_fd).chain(child.stderr.iter().map(AsFd::as_fd));
        for file in pipes.chain(terminal) {
            fchown(file, self.become_user, self.become_user)?;
        }
        let cgroup_procs_files = cgroup.map(Cgroup::cgroup_procs_files).transpose()?.unwrap_or_default();
        let files: Vec<_> =
            cgroup_procs_files.iter().map(AsFd::as_fd).chain(spec.console.iter().map(AsFd::as_fd)).collect();
        socket.async_io(Interest::WRITABLE, || protocol::send_files(&*socket, &files)).await?;
        socket.write_all(format!("{}\n", serde_json::to_string(&self.init_config(spec))?).as_bytes()).await?;
        Ok(socket.async_io(Interest::READABLE, || protocol::receive_files(&*socket)).await?)
    }

    fn init_config(&self, spec: Spec) -> InitConfig {
        let (system_env, system_path) = match &spec.image {
            Some(image) => {
                let path = image.env.iter().filter(|(name, _)| name == "PATH").map(|(_, path)| path.clone());
                (&image.env, path.chain([USUAL_PATH, image::STAND_INS].map(str::to_owned)).collect())
            }
            None => (&self.host.toolchain_env, self.host.path.clone()),
        };
        let path = [spec.path, system_path, spec.fallback_path].concat().join(":");
        let fixed = [
            ("PATH", path.as_str()),
            ("HOME", HOME),
            ("USER", "rondo"),
            ("LOGNAME", "rondo"),
            ("LANG", "C.UTF-8"),
            ("TERM", "dumb"),
            ("GIT_CONFIG_SYSTEM", "/etc/gitconfig"),
        ];
        let fixed = fixed.map(|(name, value)| (name.to_owned(), value.to_owned()));
        InitConfig {
            argv: spec.argv,
            prelude: spec.prelude,
            env: [&system_env[..], &fixed, &self.host.env, &spec.env].concat(),
            cwd: spec.cwd,
            stdin: spec.stdin,
            has_console: spec.console.is_some(),
            ports: spec.ports,
            ends_its_children: spec.ends_its_children,
            allows_user_namespaces: spec.allows_user_namespaces,
            become_user: self.become_user,
            deadline: *self.deadline.borrow(),
            largest_file: spec.resources.disk.map(|disk| disk.bytes),
            rlimits: self.cgroups.is_none().then_some((spec.resources.memory, spec.resources.processes)),
        }
    }

    /// Gives all parts of the sandbox's file system. Outer folders come first, so that none hides another.
    async fn entries(&self, program: &Path, spec: &Spec) -> Result<Vec<Entry>> {
        let mounts = spec.mounts.iter().cloned().map(Entry::Mount);
        let mut entries = match &spec.image {
            Some(image) => {
                let host_programs = self.host_programs.get_or_try_init(|| HostPrograms::discover(program)).await?;
                let mut own = [self.host.view_in_image(), host_programs.entries(program, &image.root)].concat();
                own.extend(mounts);
                [image::entries_around(&image.root, &own)?, own].concat()
            }
            None => {
                let init = Entry::Mount(Mount { source: program.to_owned(), target: PROGRAM.into(), writable: false });
                self.host.view(spec).into_iter().chain(mounts).chain([init]).collect()
            }
        };
        entries.sort_by_key(|entry| entry.path().components().count());
        Ok(entries)
    }

    /// Reads why a sandbox did not start from bubblewrap's stderr, and suggests a remedy.
    async fn explain_failure(&self, child: Child) -> Result<Problem> {
        let output = tokio::time::timeout(START_TIMEOUT, child.wait_with_output()).await??;
        let message = process::failure_message(&output.stderr, output.status);
        let remedy = Machine { root: Path::new("/"), program: &self.program.installed_at }.remedy(&message);
        Ok(Problem::new(format!("the sandbox could not start ({message})"), remedy))
    }
}
