//! Implements init, the first process inside a sandbox.
//!
//! Init is process 1 of the namespace, so nothing inside can signal it, and when it exits the kernel kills everything
//! else. It exits when the program does, when the host's end of the socket closes, or at its deadline. That holds from
//! its first instruction, which bubblewrap's `--die-with-parent` does not.

use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, IsTerminal, Read, Write},
    net::{Ipv4Addr, TcpListener},
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    process::{self, Stdio},
    sync::mpsc,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use rustix::{
    fs::Mode,
    process::{DumpableBehavior, Gid, Pid, PidfdFlags, Resource, Rlimit, Signal, Uid, WaitOptions},
    thread,
};

use crate::{
    host::{YARN_REGISTRY, names_own_registry, node_headers},
    protocol::{self, ControlMessage, InitConfig},
    seccomp, uptime,
};

/// The first argument with which the `rondo` binary must call [`main`], before it starts any thread.
pub const ARGUMENT: &str = "__sandbox-init";

/// The code with which a shell exits when it cannot start a program.
const CANNOT_START: i32 = 127;
/// How much nicer than Rondo a sandbox is. At 10, it gets about a tenth of the share of a processor that Rondo gets.
const ADDED_NICENESS: i32 = 10;
/// How much more the out-of-memory killer holds against a sandbox. At 500, that is half of the machine's memory.
const ADDED_OOM_SCORE: i32 = 500;
const HIGHEST_OOM_SCORE: i32 = 1000;
const DEADLINE_CHECKED_EVERY: Duration = Duration::from_millis(200);

pub fn main() -> ! {
    process::exit(supervise().unwrap_or_else(|error| {
        eprintln!("rondo: {error:#}");
        CANNOT_START
    }))
}

fn supervise() -> Result<i32> {
    ensure!(rustix::process::getpid() == Pid::INIT, "this is only for use inside a sandbox");
    // Whatever Rondo's own parent left open would otherwise reach the agent.
    close_fds::set_fds_cloexec(3, &[]);
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    socket.write_all(&[0])?;
    let mut files = protocol::receive_files(&socket)?;
    let mut socket = BufReader::new(socket);
    let mut line = String::new();
    socket.read_line(&mut line)?;
    let config: InitConfig = serde_json::from_str(&line)?;
    let console = files.pop_if(|_| config.has_console);
    for cgroup in files {
        File::from(cgroup).write_all(b"0").context("cannot join the cgroup")?;
    }
    ensure!(config.deadline.is_none_or(|deadline| uptime() < deadline), "the worker's lease has lapsed");
    yield_to_the_host()?;
    confine(&config)?;

    let listen = |port: &u16| {
        TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).with_context(|| format!("cannot forward the port {port}"))
    };
    let listeners = config.ports.iter().map(listen).collect::<Result<Vec<_>>>()?;
    let own_pidfd =
        rustix::process::pidfd_open(Pid::INIT, PidfdFlags::empty()).context("Linux 5.3 or later is needed")?;
    let files: Vec<_> = [own_pidfd.as_fd()].into_iter().chain(listeners.iter().map(AsFd::as_fd)).collect();
    protocol::send_files(socket.get_ref(), &files)?;
    drop((own_pidfd, listeners));

    // The thread comes first, because the program could use up the processes that the sandbox may have.
    let mut to_host = socket.get_ref().try_clone()?;
    let (started, program) = mpsc::sync_channel(1);
    std::thread::Builder::new()
        .stack_size(64 * 1024)
        .spawn(move || apply_control_messages(socket, config.deadline, &program))?;
    if !config.prelude.is_empty() {
        let prelude = command(&config, &config.prelude)?.stderr(Stdio::inherit()).output()?;
        if !prelude.status.success() {
            to_host.write_all(&prelude.stdout[..prelude.stdout.len().min(protocol::LONGEST_FAILURE)])?;
            return Ok(CANNOT_START);
        }
    }
    let program = start(&config, console)?;
    started.send(config.ends_its_children.then_some(program))?;
    reap_until(program)
}

/// Puts the sandbox behind Rondo for the processor, and ahead of it for the kernel's out-of-memory killer.
fn yield_to_the_host() -> Result<()> {
    const OOM_SCORE: &str = "/proc/self/oom_score_adj";
    let niceness = rustix::process::nice(ADDED_NICENESS)?;
    // Some kernels share the processor among sessions first, and this file, which the others lack, sets that share.
    let _ = fs::write("/proc/self/autogroup", niceness.to_string());
    let score: i32 = fs::read_to_string(OOM_SCORE)?.trim().parse()?;
    Ok(fs::write(OOM_SCORE, (score + ADDED_OOM_SCORE).min(HIGHEST_OOM_SCORE).to_string())?)
}

/// Drops this process's privileges, and sets the resource limits and the filter that the program inherits.
fn confine(config: &InitConfig) -> Result<()> {
    if let Some(id) = config.become_user {
        let user = Uid::from_raw(id);
        let group = Gid::from_raw(id);
        thread::set_thread_groups(&[])
            .and_then(|()| thread::set_thread_res_gid(group, group, group))
            .and_then(|()| thread::set_thread_res_uid(user, user, user))
            .with_context(|| format!("cannot become the unprivileged user {id}"))?;
    }
    ensure!(!rustix::process::geteuid().is_root(), "an agent never runs as root");
    // The program has the same uid, and must not trace this process or take its socket.
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    rustix::process::umask(Mode::from_raw_mode(0o022));

    let (memory, processes) = config.rlimits.unzip();
    // Memory is held by the data limit, because runtimes with a garbage collector reserve far more address space than
    // they use.
    let limits = [
        (Resource::Core, Some(0)),
        (Resource::Nice, Some(0)),
        (Resource::Rtprio, Some(0)),
        (Resource::Fsize, config.largest_file),
        (Resource::Data, memory),
        (Resource::Nproc, processes),
    ];
    for (resource, wanted) in limits {
        let limit = wanted.into_iter().chain(rustix::process::getrlimit(resource).maximum).min();
        if wanted.is_some() {
            rustix::process::setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
        }
    }
    seccomp::apply(config.allows_user_namespaces).context("cannot filter system calls")
}

/// Applies the host's control messages, and exits when the socket closes or the deadline passes. `stop_target` gives
/// the one process that is to get SIGTERM, or `None` for all.
fn apply_control_messages(
    mut socket: BufReader<UnixStream>,
    mut deadline: Option<Duration>,
    stop_target: &mpsc::Receiver<Option<Pid>>,
) -> ! {
    // A socket's timer stands still while the machine is suspended, so the clock is read again and again.
    let _ = socket.get_ref().set_read_timeout(deadline.map(|_| DEADLINE_CHECKED_EVERY));
    let mut message = [0; 8];
    while deadline.is_none_or(|deadline| uptime() < deadline) {
        match socket.read_exact(&mut message).map(|()| ControlMessage::from_bytes(message)) {
            Ok(ControlMessage::ExtendDeadline(later)) => deadline = Some(later),
            Ok(ControlMessage::Terminate) => {
                let _ = match stop_target.try_recv() {
                    Ok(Some(program)) => rustix::process::kill_process(program, Signal::TERM),
                    // A signal to "group 1" goes to every process in the namespace but this one.
                    _ => rustix::process::kill_process_group(Pid::INIT, Signal::TERM),
                };
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(_) => break,
        }
    }
    process::exit(128 + Signal::KILL.as_raw())
}

fn start(config: &InitConfig, console: Option<OwnedFd>) -> Result<Pid> {
    let mut command = command(config, &config.argv)?;
    if let Some(file) = &config.stdin {
        command.stdin(File::open(file)?);
    }
    if let Some(console) = console {
        if console.is_terminal() {
            // Init leads the sandbox's session, so the program inherits this as its controlling terminal.
            rustix::process::ioctl_tiocsctty(&console).context("cannot take the terminal")?;
            command.stdout(console.try_clone()?).stderr(console.try_clone()?);
        }
        command.stdin(console);
    }
    let child = command.spawn().with_context(|| format!("cannot start {}", command.get_program().display()))?;
    Ok(Pid::from_child(&child))
}

fn command(config: &InitConfig, argv: &[String]) -> Result<process::Command> {
    let (program, arguments) = argv.split_first().context("there is no program to start")?;
    #[expect(clippy::disallowed_methods)]
    let mut command = process::Command::new(program);
    let path = config.env.iter().rev().find(|(name, _)| name == "PATH");
    command.env_clear().envs(path.and_then(|(_, path)| node_headers(path)).unwrap_or_default());
    command.args(arguments).envs(config.env.iter().cloned()).current_dir(&config.cwd).stdin(Stdio::null());
    let has_hosts_registry = config.env.iter().any(|(name, _)| name == YARN_REGISTRY);
    if has_hosts_registry && names_own_registry(config.cwd.as_ref()) {
        command.env_remove(YARN_REGISTRY);
    }
    Ok(command)
}

/// Waits for the program, and gives its exit code. Orphans become this process's children, so it reaps them too.
fn reap_until(program: Pid) -> Result<i32> {
    loop {
        let reaped = rustix::io::retry_on_intr(|| rustix::process::wait(WaitOptions::empty()))?;
        if let Some((_, status)) = reaped.filter(|(pid, _)| *pid == program) {
            return Ok(status.exit_status().unwrap_or_else(|| 128 + status.terminating_signal().unwrap_or(0)));
        }
    }
}
