//! Defines the messages on the unix socket between the host and init, a sandbox's first process.
//!
//! 1. Init sends one byte, which says that bubblewrap has made all mounts.
//! 2. The host sends the [`InitConfig`], with the files through which to join the cgroups, and any console.
//! 3. Init answers with a pidfd of itself, and a listener for each port. Then it starts the program.
//! 4. The host sends [`ControlMessage`]s. The socket's closing ends everything at once.
//! 5. If the prelude fails, init sends what it printed, and exits.

use std::{
    io::{self, IoSlice, IoSliceMut},
    mem::MaybeUninit,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    time::Duration,
};

use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};
use serde::{Deserialize, Serialize};

/// The size limit of what a failed prelude printed.
pub(crate) const LONGEST_FAILURE: usize = 16 * 1024;
const MAX_FILES: usize = 128;

/// The settings with which init starts the program. They travel on the socket, so that no secret shows in the host's
/// process list.
#[derive(Serialize, Deserialize)]
pub(crate) struct InitConfig {
    pub(crate) argv: Vec<String>,
    pub(crate) prelude: Vec<String>,
    pub(crate) env: Vec<(String, String)>,
    pub(crate) cwd: String,
    pub(crate) stdin: Option<String>,
    /// Whether the last of the files that came with these settings is the console.
    pub(crate) has_console: bool,
    pub(crate) ports: Vec<u16>,
    pub(crate) ends_its_children: bool,
    pub(crate) allows_user_namespaces: bool,
    pub(crate) become_user: Option<u32>,
    pub(crate) largest_file: Option<u64>,
    /// The limits on memory and on processes, where no cgroup enforces them.
    pub(crate) rlimits: Option<(u64, u64)>,
    /// The uptime at which to end everything, unless it is extended.
    pub(crate) deadline: Option<Duration>,
}

/// A message from the host to a running sandbox.
pub(crate) enum ControlMessage {
    /// Asks init to send SIGTERM to the program, or to every process.
    Terminate,
    /// Moves the deadline to this uptime.
    ExtendDeadline(Duration),
}

impl ControlMessage {
    pub(crate) fn to_bytes(&self) -> [u8; 8] {
        match self {
            Self::Terminate => [0; 8],
            Self::ExtendDeadline(deadline) => (deadline.as_millis() as u64).to_le_bytes(),
        }
    }

    pub(crate) fn from_bytes(bytes: [u8; 8]) -> Self {
        match u64::from_le_bytes(bytes) {
            0 => Self::Terminate,
            millis => Self::ExtendDeadline(Duration::from_millis(millis)),
        }
    }
}

/// Sends one byte that carries open files.
pub(crate) fn send_files(socket: impl AsFd, files: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FILES))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !control.push(SendAncillaryMessage::ScmRights(files)) {
        return Err(io::Error::other("too many ports"));
    }
    rustix::net::sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

pub(crate) fn receive_files(socket: impl AsFd) -> io::Result<Vec<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FILES))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    if rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?.bytes == 0
    {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let files = control.drain().filter_map(|message| match message {
        RecvAncillaryMessage::ScmRights(files) => Some(files),
        _ => None,
    });
    Ok(files.flatten().collect())
}
