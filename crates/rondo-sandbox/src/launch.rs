//! Builds bubblewrap's command line from a sandbox's file system, and starts it.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    io,
    os::{fd::OwnedFd, unix::ffi::OsStringExt},
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result};
use rustix::termios::ttyname;
use tokio::{io::AsyncReadExt, net::UnixStream, process::Child, time::timeout};

use crate::{
    Mount,
    image::HostPrograms,
    init, process,
    spec::{Entry, PROGRAM},
};

pub(crate) const START_TIMEOUT: Duration = Duration::from_secs(30);

/// What decides bubblewrap's command line besides the file system.
#[derive(Clone)]
pub(crate) struct Launcher {
    pub(crate) bubblewrap: PathBuf,
    pub(crate) is_root: bool,
    pub(crate) has_image: bool,
}

/// A sandbox whose init has not been given its settings yet. Dropping it closes the socket, which ends it.
pub(crate) struct Launched {
    pub(crate) child: Child,
    pub(crate) socket: UnixStream,
    is_mounted: bool,
}

impl Launcher {
    pub(crate) fn launch(&self, entries: &[Entry], console: Option<&OwnedFd>) -> Result<Launched> {
        let (socket, sandbox_end) = UnixStream::pair()?;
        let sandbox_end = sandbox_end.into_std()?;
        sandbox_end.set_nonblocking(false)?;
        let child = process::command(&self.bubblewrap)
            .args(self.arguments(entries, console))
            .stdin(OwnedFd::from(sandbox_end))
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            // Killed while it sets up, bubblewrap strands its child. The socket's closing ends both.
            .kill_on_drop(false)
            .spawn()
            .context("cannot start bubblewrap")?;
        Ok(Launched { child, socket, is_mounted: false })
    }

    fn arguments(&self, entries: &[Entry], console: Option<&OwnedFd>) -> Vec<OsString> {
        let privileges = match self.is_root {
            true => "--cap-drop ALL --cap-add CAP_SETUID --cap-add CAP_SETGID",
            false => "--unshare-user",
        };
        let isolation =
            "--unshare-pid --unshare-net --unshare-ipc --unshare-uts --hostname rondo --as-pid-1 --new-session";
        let words = |text: &'static str| text.split(' ').map(OsString::from);
        let mut arguments: Vec<OsString> =
            [privileges, isolation, "--proc /proc --dev /dev"].into_iter().flat_map(words).collect();
        // Without a name in /dev, `tty` would take the terminal for none.
        if let Some(name) = console.and_then(|console| ttyname(console, Vec::new()).ok()) {
            arguments.extend(["--dev-bind".into(), OsString::from_vec(name.into_bytes()), "/dev/console".into()]);
        }
        let mut present: BTreeSet<&Path> = ["/", "/dev"].map(Path::new).into();
        for entry in entries {
            // Left to bubblewrap, a missing parent would be closed to the unprivileged user.
            let parents = entry.path().ancestors().skip(1);
            let missing: Vec<&Path> = parents.filter(|parent| !present.contains(parent)).collect();
            for parent in missing.into_iter().rev() {
                arguments.extend(words("--perms 0755 --dir").chain([parent.into()]));
            }
            present.extend(entry.path().ancestors());
            match entry {
                Entry::Mount(Mount { source, writable: true, .. }) => {
                    arguments.extend(["--bind".into(), source.into()])
                }
                Entry::Mount(Mount { source, .. }) => arguments.extend(["--ro-bind".into(), source.into()]),
                Entry::Symlink { target, .. } => arguments.extend(["--symlink".into(), target.into()]),
                Entry::EmptyFolder(_) => arguments.push("--tmpfs".into()),
            }
            arguments.push(entry.path().into());
        }
        for entry in entries.iter().filter(|entry| matches!(entry, Entry::EmptyFolder(_))) {
            arguments.extend(["--remount-ro".into(), entry.path().into()]);
        }
        // Those folders, `/dev` and `/` are kept in memory, so writing to them would be a way around the limits.
        arguments.extend(words("--remount-ro /dev --remount-ro / --"));
        match self.has_image {
            true => arguments.extend(HostPrograms::rondo().map(OsString::from)),
            false => arguments.push(PROGRAM.into()),
        }
        arguments.push(init::ARGUMENT.into());
        arguments
    }
}

impl Launched {
    /// Waits for the byte with which init says that it has started.
    pub(crate) async fn until_mounted(&mut self) -> io::Result<()> {
        if !self.is_mounted {
            timeout(START_TIMEOUT, self.socket.read_u8()).await??;
            self.is_mounted = true;
        }
        Ok(())
    }
}
