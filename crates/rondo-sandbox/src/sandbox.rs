//! Follows a live sandbox: passes on its output, ends it, and proves that it has ended.

use std::{os::fd::OwnedFd, process::ExitStatus, time::Duration};

use anyhow::{Context, Result, bail};
use futures_util::future::OptionFuture;
use rondo_core::text;
use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    net::RecvFlags,
    process::Signal,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, UnixStream},
    process::Child,
    sync::watch,
    time::timeout,
};

use crate::{
    DiskLimit, Stream,
    cgroup::Cgroup,
    disk,
    protocol::{ControlMessage, LONGEST_FAILURE},
};

/// The time from SIGTERM to SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
/// The longest wait for a killed sandbox to be empty. Only a process stuck in the kernel outlives SIGKILL for this
/// long.
const KILL_TIMEOUT: Duration = Duration::from_secs(30);
const CHUNK: usize = 32 * 1024;

/// A running sandbox. Dropping it closes the socket, which kills everything inside.
pub struct Sandbox {
    /// The listeners, one for each port of the spec, which are bound inside the sandbox's network namespace.
    pub listeners: Vec<TcpListener>,
    bubblewrap: Child,
    socket: UnixStream,
    /// A pidfd of init, which cannot come to mean another process. It turns readable when the namespace is empty.
    init: OwnedFd,
    cgroup: Option<Cgroup>,
    disk: Option<DiskLimit>,
    deadline: watch::Receiver<Option<Duration>>,
}

/// The way in which a sandbox ended. A value exists only once the kernel has confirmed that no process is left.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Exit {
    /// The exit code as a shell gives it, which for a program that was killed is 128 plus the signal.
    pub code: i32,
    /// The limit that made the program fail.
    pub limit: Option<Limit>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    Memory,
    Disk,
}

/// The error for a sandbox that still held a process long after it was killed.
#[derive(Debug, thiserror::Error)]
#[error("a process outlived SIGKILL in the sandbox")]
pub struct KillTimedOut;

/// The error for a sandbox whose prelude failed, with what that printed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct PreludeFailed(pub String);

impl Sandbox {
    pub(crate) fn new(
        bubblewrap: Child,
        socket: UnixStream,
        files: Vec<OwnedFd>,
        cgroup: Option<Cgroup>,
        disk: Option<DiskLimit>,
        deadline: watch::Receiver<Option<Duration>>,
    ) -> Result<Self> {
        let mut files = files.into_iter();
        let init = files.next().context("the sandbox sent no handle")?;
        let listen = |file| {
            let listener = std::net::TcpListener::from(file);
            listener.set_nonblocking(true)?;
            TcpListener::from_std(listener)
        };
        Ok(Self {
            listeners: files.map(listen).collect::<Result<_, _>>()?,
            bubblewrap,
            socket,
            init,
            cgroup,
            disk,
            deadline,
        })
    }

    /// Passes on the output until the program ends, the disk limit is passed or `stop` completes.
    pub async fn wait(mut self, mut output: impl FnMut(Stream, &[u8]), stop: impl Future) -> Result<Exit> {
        // The id is read first, because a child that has been waited for has none.
        let pid = self.bubblewrap.id();
        let mut stdout = self.bubblewrap.stdout.take().context("the sandbox has no stdout")?;
        let mut stderr = self.bubblewrap.stderr.take().context("the sandbox has no stderr")?;
        let pump = async {
            let mut out = vec![0; CHUNK];
            let mut err = vec![0; CHUNK];
            let mut out_is_open = true;
            let mut err_is_open = true;
            loop {
                tokio::select! {
                    read = stdout.read(&mut out), if out_is_open => match read {
                        Ok(length @ 1..) => output(Stream::Stdout, &out[..length]),
                        _ => out_is_open = false,
                    },
                    read = stderr.read(&mut err), if err_is_open => match read {
                        Ok(length @ 1..) => output(Stream::Stderr, &err[..length]),
                        _ => err_is_open = false,
                    },
                    else => break,
                }
                // A flood of output must not delay the limits and the stop, which share this task.
                tokio::task::yield_now().await;
            }
            anyhow::Ok(())
        };
        let exit = tokio::try_join!(pump, self.end(stop)).map(|((), exit)| exit);
        match &exit {
            Ok(exit) => tracing::debug!(pid, code = exit.code, limit = ?exit.limit, "a sandbox ended"),
            Err(error) => tracing::debug!(pid, %error, "a sandbox did not end cleanly"),
        }
        exit
    }

    async fn end(&mut self, stop: impl Future) -> Result<Exit> {
        let monitor = self.disk.clone().map(|disk| disk::Monitor::new(disk, self.bubblewrap.id()));
        let mut was_stopped = false;
        let mut is_full = tokio::select! {
            _ = self.bubblewrap.wait() => false,
            Some(()) = OptionFuture::from(monitor.as_ref().map(disk::Monitor::until_full)) => true,
            () = forward_deadlines(&mut self.socket, &mut self.deadline) => false,
            _ = stop => {
                was_stopped = true;
                // A write fails only if the sandbox has just ended by itself.
                let _ = self.socket.write_all(&ControlMessage::Terminate.to_bytes()).await;
                let _ = timeout(GRACE, self.bubblewrap.wait()).await;
                false
            }
        };
        let _ = rustix::process::pidfd_send_signal(&self.init, Signal::KILL);
        let status = timeout(KILL_TIMEOUT, self.until_empty()).await.context(KillTimedOut)??;

        let code = status.code().unwrap_or(128 + Signal::KILL.as_raw());
        if let Some(monitor) = monitor.filter(|_| !is_full) {
            is_full = code == 128 + Signal::XFSZ.as_raw() || (!monitor.is_far_from_full() && monitor.is_full().await);
        }
        let was_killed_for_memory = code != 0 && self.cgroup.as_ref().is_some_and(Cgroup::ran_out_of_memory);
        let limit = is_full.then_some(Limit::Disk).or(was_killed_for_memory.then_some(Limit::Memory));
        if code != 0 && limit.is_none() && !was_stopped {
            let mut failure = vec![0; LONGEST_FAILURE];
            if let Ok((length @ 1.., _)) = rustix::net::recv(&self.socket, &mut failure[..], RecvFlags::DONTWAIT) {
                bail!(PreludeFailed(text::plain(String::from_utf8_lossy(&failure[..length]).trim_end())));
            }
        }
        Ok(Exit { code, limit })
    }

    async fn until_empty(&mut self) -> Result<ExitStatus> {
        let status = self.bubblewrap.wait().await?;
        // bubblewrap outlives the namespace unless someone killed it, so this seldom has to look twice.
        while poll(&mut [PollFd::new(&self.init, PollFlags::IN)], Some(&Timespec::default()))? == 0 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        Ok(status)
    }
}

/// Passes each new deadline on, and never completes.
async fn forward_deadlines(socket: &mut UnixStream, deadline: &mut watch::Receiver<Option<Duration>>) {
    while deadline.changed().await.is_ok() {
        let later = deadline.borrow_and_update().unwrap_or_default();
        // A write fails only if the sandbox has just ended by itself.
        let _ = socket.write_all(&ControlMessage::ExtendDeadline(later).to_bytes()).await;
    }
    std::future::pending().await
}
