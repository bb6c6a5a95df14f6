//! Joins the user's terminal to a new one, which a sandbox gets in its place.
//!
//! The sandbox never holds the user's own terminal, so it can neither read it nor change it once the shell has ended.

use std::{
    fs::File,
    io::{self, IsTerminal, Read, Write},
    os::fd::{AsFd, OwnedFd},
    thread,
};

use anyhow::Result;
use rustix::{
    pty::{self, OpenptFlags},
    termios::{self, OptionalActions, Termios},
};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::task::AbortOnDropHandle;

/// A running relay. Dropping it puts the user's terminal back as it was.
pub(crate) struct Relay {
    settings: Termios,
    output: Option<thread::JoinHandle<()>>,
    _resizes: AbortOnDropHandle<()>,
}

/// Gives the file that is to be a shell's stdin, with a relay if the user is at a terminal.
pub(crate) fn connect() -> Result<(OwnedFd, Option<Relay>)> {
    if !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
        let (reader, writer) = io::pipe()?;
        thread::spawn(move || relay(io::stdin(), writer));
        return Ok((reader.into(), None));
    }
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let outer = File::from(pty::openpt(flags)?);
    pty::unlockpt(&outer)?;
    let inner = pty::ioctl_tiocgptpeer(&outer, flags)?;
    let settings = termios::tcgetattr(io::stdin())?;
    termios::tcsetattr(&inner, OptionalActions::Now, &settings)?;
    copy_size(&outer);

    let [keys, screen] = [outer.try_clone()?, outer.try_clone()?];
    let mut resized = signal(SignalKind::window_change())?;
    let resizes = tokio::spawn(async move {
        while resized.recv().await.is_some() {
            copy_size(&outer);
        }
    });
    let mut raw = settings.clone();
    raw.make_raw();
    termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
    thread::spawn(move || relay(io::stdin(), keys));
    let output = Some(thread::spawn(move || relay(screen, io::stdout())));
    Ok((inner, Some(Relay { settings, output, _resizes: AbortOnDropHandle::new(resizes) })))
}

fn copy_size(to: impl AsFd) {
    // A terminal that has gone has no size, and needs none.
    let _ = termios::tcgetwinsize(io::stdout()).and_then(|size| termios::tcsetwinsize(to, size));
}

/// Passes bytes on as they come, until either end is closed.
fn relay(mut from: impl Read, mut to: impl Write) {
    let mut buffer = [0; 4096];
    while let Ok(length @ 1..) = from.read(&mut buffer) {
        if to.write_all(&buffer[..length]).and_then(|()| to.flush()).is_err() {
            return;
        }
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        // The sandbox has ended by now, so the thread ends once it has shown the last output.
        let _ = self.output.take().map(thread::JoinHandle::join);
        let _ = termios::tcsetattr(io::stdin(), OptionalActions::Flush, &self.settings);
    }
}
