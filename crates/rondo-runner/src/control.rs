//! Lets a caller watch a run or end it.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use jiff::Timestamp;
use rondo_core::{
    outcome::Ending,
    run::{backoff::Backoff, event::Event},
    units::show_duration,
};
use tokio::{sync::broadcast, time::Instant};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

/// The number of events by which a watcher may fall behind before it misses some. A watcher never holds the run back,
/// and the transcript misses nothing.
const EVENTS_IN_FLIGHT: usize = 128;

/// A handle on one run, which passes on its events and can halt it.
#[derive(Clone)]
pub struct Control {
    ending: Arc<OnceLock<Ending>>,
    halted: CancellationToken,
    events: broadcast::Sender<Event>,
    /// The control of the whole, if this is that of a part.
    whole: Option<Arc<Control>>,
}

impl Default for Control {
    fn default() -> Self {
        Self {
            ending: Arc::default(),
            halted: CancellationToken::new(),
            events: broadcast::Sender::new(EVENTS_IN_FLIGHT),
            whole: None,
        }
    }
}

impl Control {
    pub fn subscribe(&self) -> broadcast::Receiver<Event> {
        self.events.subscribe()
    }

    /// Ends the run, keeping its work. The first reason given is the one that counts.
    pub fn halt(&self, ending: Ending) {
        let _ = self.ending.set(self.ending().unwrap_or(ending));
        self.halted.cancel();
    }

    /// Fixes the ending at once, but leaves the agent a moment to read its refusal and exit by itself.
    pub(crate) fn halt_after(&self, ending: Ending, delay: Duration) {
        if self.ending.set(ending).is_ok() {
            let halted = self.halted.clone();
            tokio::spawn(async move {
                tokio::time::sleep(delay).await;
                halted.cancel();
            });
        }
    }

    /// Gives the reason for which the run was halted, if it was.
    pub fn ending(&self) -> Option<Ending> {
        self.ending.get().cloned().or_else(|| self.whole.as_ref()?.ending())
    }

    pub async fn halted(&self) {
        self.halted.cancelled().await;
    }

    /// Waits until a provider or a forge may be asked again, or the run is halted. It tells `show` of the wait.
    pub(crate) async fn wait_out(&self, backoff: &Backoff, now: Timestamp, show: impl Fn(Event)) {
        let wait = backoff.until.duration_since(now).try_into().unwrap_or_default();
        show(Event::notice(&format!("trying again in {}: {}", show_duration(wait), backoff.ending().detail)));
        self.halted.run_until_cancelled(tokio::time::sleep(wait)).await;
    }

    /// Gives a control for a part of the work, with the same watchers. It halts with this one, and can also halt alone.
    pub(crate) fn for_part(&self) -> Self {
        Self {
            ending: Arc::default(),
            halted: self.halted.child_token(),
            events: self.events.clone(),
            whole: Some(Arc::new(self.clone())),
        }
    }

    /// Halts the work at `deadline`, unless the handle has been dropped by then.
    pub(crate) fn halt_at(&self, deadline: Instant, ending: Ending) -> AbortOnDropHandle<()> {
        if deadline <= Instant::now() {
            self.halt(ending.clone());
        }
        let control = self.clone();
        AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::time::sleep_until(deadline).await;
            control.halt(ending);
        }))
    }

    pub(crate) fn token(&self) -> &CancellationToken {
        &self.halted
    }

    pub(crate) fn publish(&self, event: Event) {
        // Sending fails only when nobody is watching.
        let _ = self.events.send(event);
    }
}
