//! Runs other people's code in bubblewrap, under limits, and proves afterwards that nothing of it is left.
//!
//! A sandbox has its own mount, process, network and IPC namespaces. Its first process is Rondo itself ([`init`]), tied
//! to the host by one unix socket. There is no way to run without a sandbox. The crate is internal and offers no Rust
//! API.

mod ahead;
mod bubblewrap;
mod cgroup;
mod deadline;
mod denial;
mod disk;
pub mod host;
mod image;
pub mod init;
mod launch;
mod lines;
pub mod lock;
mod memory;
pub mod process;
mod program;
mod protocol;
mod ready;
mod sandbox;
mod seccomp;
mod spec;

pub use self::{
    ahead::Ahead,
    bubblewrap::Sandboxes,
    deadline::uptime,
    disk::{bytes_on_disk, free_bytes, time_since_change},
    image::resolve_within,
    lines::{MaskedOutput, Stream, WholeLines},
    memory::usable_memory,
    process::remove_tree,
    sandbox::{Exit, KillTimedOut, Limit, PreludeFailed, Sandbox},
    spec::{DiskLimit, GATEWAY_PORT, HOME, Image, LFS_FILTER, Mount, PROGRAM, Resources, Spec, WORK, gateway_url},
};
