//! A process for an agent to start, by which a test sees whether the agent's sandbox is alive.

use std::{
    fs,
    sync::atomic::{AtomicU32, Ordering},
};

use rondo_testkit::Patience;

/// A long `sleep` that can be told from every other process on the host.
pub struct Sleeper {
    /// The argument of `sleep`, which no other sleeper has.
    seconds: String,
    patience: Patience,
}

impl Sleeper {
    pub fn new() -> Self {
        Self::with_patience(Patience::USUAL)
    }

    pub fn with_patience(patience: Patience) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        Self { seconds: format!("900.{}{:04}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed)), patience }
    }

    /// Gives a shell line that starts the sleeper and waits until it runs. The sleeper has a session of its own, so a
    /// signal to the process group misses it.
    pub fn detach(&self) -> String {
        format!("setsid sleep {} & until grep -qx sleep /proc/$!/comm; do :; done", self.seconds)
    }

    pub fn is_alive(&self) -> bool {
        self.count() > 0
    }

    pub fn count(&self) -> usize {
        let lines =
            fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| fs::read(entry.path().join("cmdline")).ok());
        lines.filter(|line| line == format!("sleep\0{}\0", self.seconds).as_bytes()).count()
    }

    #[track_caller]
    pub fn wait_until_alive(&self) {
        self.patience.wait_until("the agent has started its sleeper", || self.count(), |count| *count > 0);
    }

    #[track_caller]
    pub fn wait_until_gone(&self) {
        self.patience.wait_until("no sleeper of the agent is left", || self.count(), |count| *count == 0);
    }
}
