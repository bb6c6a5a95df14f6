//! The first process inside a sandbox.
//!
//! It is process 1 of the namespace, so nothing inside can signal it, and when it exits the kernel kills everything
//! else. It exits when the program does, when the host's end of the socket closes, or at its deadline. That holds from
//! its first instruction, which bubblewrap's `--die-with-parent` does not.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Write},
    net::{Ipv4Addr, TcpListener},
    os::{fd::AsFd, unix::net::UnixStream},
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
    link::{self, Orders, Word},
    uptime,
};

/// The first argument with which the `rondo` binary must call [`main`], before it starts any thread.
pub const ARGUMENT: &str = "__sandbox-init";

/// As a shell exits when it cannot start a program.
const CANNOT_START: i32 = 127;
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
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    for cgroup in link::receive_files(&socket)? {
        File::from(cgroup).write_all(b"0").context("cannot join the cgroup")?;
    }
    let mut socket = BufReader::new(socket);
    let mut line = String::new();
    socket.read_line(&mut line)?;
    let orders: Orders = serde_json::from_str(&line)?;
    ensure!(orders.deadline.is_none_or(|deadline| uptime() < deadline), "the worker's lease has lapsed");
    confine(&orders)?;

    let listen = |port: &u16| {
        TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).with_context(|| format!("cannot forward the port {port}"))
    };
    let listeners = orders.ports.iter().map(listen).collect::<Result<Vec<_>>>()?;
    let myself = rustix::process::pidfd_open(Pid::INIT, PidfdFlags::empty()).context("Linux 5.3 or later is needed")?;
    let files: Vec<_> = [myself.as_fd()].into_iter().chain(listeners.iter().map(AsFd::as_fd)).collect();
    link::send_files(socket.get_ref(), &files)?;
    drop((myself, listeners));

    // The thread comes first, because the program could use up the processes that the sandbox may have.
    let (started, program) = mpsc::sync_channel(1);
    std::thread::Builder::new().stack_size(64 * 1024).spawn(move || obey(socket, orders.deadline, &program))?;
    let program = start(&orders)?;
    started.send(orders.ends_its_children.then_some(program))?;
    reap_until(program)
}

fn confine(orders: &Orders) -> Result<()> {
    if let Some(id) = orders.become_user {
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

    let (memory, processes) = orders.rlimits.unzip();
    // The data limit, because runtimes with a garbage collector reserve far more address space than they use.
    let limits = [
        (Resource::Core, Some(0)),
        (Resource::Fsize, orders.largest_file),
        (Resource::Data, memory),
        (Resource::Nproc, processes),
    ];
    for (resource, wanted) in limits {
        let limit = wanted.into_iter().chain(rustix::process::getrlimit(resource).maximum).min();
        if wanted.is_some() {
            rustix::process::setrlimit(resource, Rlimit { current: limit, maximum: limit })?;
        }
    }
    Ok(())
}

/// `only` gives the one process that is to be asked to end, or none for all.
fn obey(mut socket: BufReader<UnixStream>, mut deadline: Option<Duration>, only: &mpsc::Receiver<Option<Pid>>) -> ! {
    // A socket's timer stands still while the machine is suspended, so the clock is read again and again.
    let _ = socket.get_ref().set_read_timeout(deadline.map(|_| DEADLINE_CHECKED_EVERY));
    let mut word = [0; 8];
    while deadline.is_none_or(|deadline| uptime() < deadline) {
        match socket.read_exact(&mut word).map(|()| Word::from_bytes(word)) {
            Ok(Word::PutOff(later)) => deadline = Some(later),
            Ok(Word::EndPolitely) => {
                let _ = match only.try_recv() {
                    Ok(Some(program)) => rustix::process::kill_process(program, Signal::TERM),
                    // To "group 1" means to every process in the namespace but this one.
                    _ => rustix::process::kill_process_group(Pid::INIT, Signal::TERM),
                };
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(_) => break,
        }
    }
    process::exit(128 + Signal::KILL.as_raw())
}

fn start(orders: &Orders) -> Result<Pid> {
    let (program, arguments) = orders.argv.split_first().context("there is no program to start")?;
    let stdin = orders.stdin.as_ref().map(File::open).transpose()?.map_or_else(Stdio::null, Stdio::from);
    #[expect(clippy::disallowed_methods)]
    let mut command = process::Command::new(program);
    command.args(arguments).env_clear().envs(orders.env.iter().cloned()).current_dir(&orders.cwd).stdin(stdin);
    Ok(Pid::from_child(&command.spawn().with_context(|| format!("cannot start {program}"))?))
}

/// Orphans become this process's children, so it waits for all of them.
fn reap_until(program: Pid) -> Result<i32> {
    loop {
        let reaped = rustix::io::retry_on_intr(|| rustix::process::wait(WaitOptions::empty()))?;
        if let Some((_, status)) = reaped.filter(|(pid, _)| *pid == program) {
            return Ok(status.exit_status().unwrap_or_else(|| 128 + status.terminating_signal().unwrap_or(0)));
        }
    }
}
