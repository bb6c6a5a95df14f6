//! Gathers what happens during a run, from its steps and from the gateway's tasks.

use std::{
    io,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use rondo_core::{
    outcome::Ending,
    run::{RefusedHost, backoff::Backoff, event::Event, progress::Progress},
    text::{self, mask::Mask},
};
use rondo_gateway::GatewayEvent;
use tokio::time::Instant;

use crate::{Control, transcript::Transcript};

const MOST_HOSTS: usize = 100;
const MOST_NOTES: usize = 20;
const TIME_TO_LEAVE: Duration = Duration::from_secs(1);

pub(crate) struct Journal {
    pub(crate) mask: Mask,
    control: Control,
    entries: Mutex<Entries>,
}

struct Entries {
    transcript: Transcript,
    refused_hosts: Vec<RefusedHost>,
    notes: Vec<String>,
    last_activity: Instant,
    /// Set while a provider's latest answer is a rejection that explains an agent's failure.
    rejection: Option<Rejected>,
}

/// How a run ends if its agent gives up after a provider's rejection.
#[derive(Clone)]
pub(crate) struct Rejected {
    pub(crate) ending: Ending,
    /// The wait after which it may go on instead, if one would help.
    pub(crate) park: Option<Backoff>,
}

impl Journal {
    pub(crate) fn new(control: Control, transcript: Transcript, mask: Mask, progress: &Progress) -> Self {
        let refused_hosts = progress.refused_hosts.clone();
        let notes = progress.notes.clone();
        let entries = Entries { transcript, refused_hosts, notes, last_activity: Instant::now(), rejection: None };
        Self { mask, control, entries: Mutex::new(entries) }
    }

    /// Output is masked where it is read, before any of it is cut off. This catches what came another way.
    pub(crate) fn record(&self, event: Event) {
        let text = event.transcript();
        let masked = self.mask.text(&text);
        self.entries().transcript.push(&masked);
        let event = if masked == text { event } else { Event::Output(masked.into_owned()) };
        self.control.publish(event);
    }

    pub(crate) fn step(&self, title: &str) {
        self.record(Event::step(title));
    }

    pub(crate) fn hear(&self, signal: GatewayEvent) {
        match signal {
            GatewayEvent::Activity => self.mark_activity(),
            GatewayEvent::Halt(ending) => self.control.halt_after(ending, TIME_TO_LEAVE),
            GatewayEvent::RefusedHost(host) => self.refused(host),
            GatewayEvent::Notice(words) => self.note(words),
        }
    }

    pub(crate) fn mark_activity(&self) {
        self.entries().last_activity = Instant::now();
    }

    /// Completes once nothing has happened for `idle`.
    pub(crate) async fn silence(&self, idle: Duration) {
        self.mark_activity();
        loop {
            let deadline = self.entries().last_activity + idle;
            if deadline <= Instant::now() {
                return;
            }
            tokio::time::sleep_until(deadline).await;
        }
    }

    /// Once the run is halted, a call that was already on its way changes nothing.
    pub(crate) fn set_rejection(&self, rejection: Option<Rejected>) {
        if self.control.ending().is_none() {
            self.entries().rejection = rejection;
        }
    }

    pub(crate) fn rejection(&self) -> Option<Rejected> {
        self.entries().rejection.clone()
    }

    pub(crate) fn halt(&self, rejection: Rejected) {
        let ending = rejection.ending.clone();
        self.set_rejection(Some(rejection));
        self.control.halt(ending);
    }

    pub(crate) fn copy_to(&self, progress: &mut Progress) {
        let entries = self.entries();
        progress.refused_hosts = entries.refused_hosts.clone();
        progress.notes = entries.notes.clone();
    }

    pub(crate) fn close(&self, last_line: &str) -> io::Result<()> {
        let transcript = &mut self.entries().transcript;
        transcript.push(last_line);
        transcript.flush()
    }

    fn refused(&self, host: String) {
        let host = self.mask.text(&host).into_owned();
        let mut entries = self.entries();
        let hosts = &mut entries.refused_hosts;
        let is_listed = hosts.len() < MOST_HOSTS || hosts.iter().any(|refused| refused.host == host);
        let host = if is_listed { host } else { "(others)".to_owned() };
        if let Some(refused) = hosts.iter_mut().find(|refused| refused.host == host) {
            refused.count += 1;
            return;
        }
        hosts.push(RefusedHost { host: host.clone(), count: 1 });
        drop(entries);
        self.record(Event::notice(&format!("`network` does not allow {host}")));
    }

    pub(crate) fn note(&self, words: String) {
        let words = text::one_line(&self.mask.text(&words), 500);
        let mut entries = self.entries();
        if entries.notes.len() < MOST_NOTES && !entries.notes.contains(&words) {
            entries.notes.push(words.clone());
            drop(entries);
            self.record(Event::Notice(words));
        }
    }

    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
