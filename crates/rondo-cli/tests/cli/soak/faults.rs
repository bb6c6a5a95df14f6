//! A clock that jumps, a disk that fills, and a model that stalls or cuts its stream.

use std::{
    fs, io,
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, Mutex},
};

use axum::{body::Body, http::StatusCode, response::IntoResponse};
use futures_util::{StreamExt, stream};
use serde_json::json;

use crate::support::{
    Project,
    model::{Model, event, message},
    packages::succeed,
    patience,
};

/// The tokens that each call really uses, whatever becomes of its reply.
pub const TOKENS_A_CALL: u64 = 109;

/// A file system in memory, whose size can be changed. Only root can mount one.
pub struct Disk(Option<PathBuf>);

pub fn flaky_model() -> Model {
    let rng = Arc::new(Mutex::new(fastrand::Rng::with_seed(9)));
    Model::new(move |request| {
        let start =
            stream::iter([Ok(event(&json!({"type": "message_start", "message": {"usage": {"input_tokens": 100}}})))]);
        let body = match rng.lock().unwrap().u8(..8) {
            _ if request.is_token_count() => return StatusCode::NOT_FOUND.into_response(),
            0 => Body::from_stream(start.chain(stream::pending())),
            1 => Body::from_stream(start.chain(stream::iter([Err(io::Error::other("cut"))]))),
            _ => return message(100, TOKENS_A_CALL - 100),
        };
        ([("content-type", "text/event-stream")], body).into_response()
    })
}

pub fn with_movable_clock(project: Project) -> Project {
    let library = succeed(Command::new("faketime").args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"]));
    let file = project.path("clock").display().to_string();
    set_clock(&project, 0);
    let project = project.env("LD_PRELOAD", library.trim()).env("FAKETIME_TIMESTAMP_FILE", file);
    project.env("FAKETIME_NO_CACHE", "1").env("FAKETIME_DONT_FAKE_MONOTONIC", "1").env("FAKETIME_DISABLE_SHM", "1")
}

/// Sets how far ahead of the real time the clock is. With random values it jumps back as often as forward.
pub fn set_clock(project: &Project, seconds: u32) {
    fs::rename(project.write("clock.new", format!("+{seconds}")), project.path("clock")).unwrap();
}

impl Disk {
    pub fn below(folder: &Path) -> Self {
        if !rustix::process::geteuid().is_root() {
            // This write goes past the test's own capture, so that the note is always seen.
            io::Write::write_all(
                &mut io::stderr(),
                b"note: the campaign has no full disk, as only root can mount one\n",
            )
            .unwrap();
            return Self(None);
        }
        succeed(Command::new("mount").args(["-t", "tmpfs", "-o", "size=4G,mode=755", "soak"]).arg(folder));
        Self(Some(folder.to_owned()))
    }

    pub fn is_full(folder: &Path) -> bool {
        rondo_sandbox::free_bytes(folder) < 1 << 30
    }

    /// Acts while the disk is full, and tells whether the disk could be filled and freed again.
    pub fn while_full(&self, act: impl FnOnce()) -> bool {
        let Some(folder) = &self.0 else { return false };
        let resize =
            |bytes: u64| Command::new("mount").arg(format!("-oremount,size={bytes}")).arg(folder).output().unwrap();
        // The new size is refused if more has been written meanwhile.
        let shrink = || resize((4 << 30) - rondo_sandbox::free_bytes(folder));
        patience::FLOOD.spin_until("the disk has shrunk", shrink, |mount| mount.status.success());
        act();
        resize(4 << 30).status.success()
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        self.0.iter().for_each(|folder| drop(Command::new("umount").arg("--lazy").arg(folder).status()));
    }
}
