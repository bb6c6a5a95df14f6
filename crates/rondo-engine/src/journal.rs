//! Gathers what happens during a run, from its steps and from the gateway's tasks.

use std::{
    io,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use rondo_core::{
    definition::Provider,
    event::Event,
    progress::Progress,
    run::{Ending, Reason, RefusedHost},
    text,
};
use rondo_gateway::Signal;
use tokio::time::Instant;

use crate::{Control, transcript::Transcript};

const MOST_HOSTS: usize = 100;
const MOST_NOTES: usize = 20;
const TIME_TO_LEAVE: Duration = Duration::from_secs(1);

pub(crate) struct Journal {
    control: Control,
    /// The provider without which the agent cannot work, where that is known.
    provider: Option<Provider>,
    entries: Mutex<Entries>,
}

struct Entries {
    transcript: Transcript,
    refused_hosts: Vec<RefusedHost>,
    notes: Vec<String>,
    last_activity: Instant,
    /// Set while a provider's latest answer is a rejection that explains an agent's failure.
    rejection: Option<Ending>,
}

impl Journal {
    pub(crate) fn new(
        control: Control,
        transcript: Transcript,
        provider: Option<Provider>,
        progress: &Progress,
    ) -> Self {
        let (refused_hosts, notes) = (progress.refused_hosts.clone(), progress.notes.clone());
        let entries = Entries { transcript, refused_hosts, notes, last_activity: Instant::now(), rejection: None };
        Self { control, provider, entries: Mutex::new(entries) }
    }

    pub(crate) fn record(&self, event: Event) {
        self.entries().transcript.push(&event.transcript());
        self.control.publish(event);
    }

    pub(crate) fn step(&self, title: &str) {
        self.record(Event::step(title));
    }

    pub(crate) fn hear(&self, signal: Signal) {
        match signal {
            Signal::Activity => self.mark_activity(),
            Signal::Answered(provider, status) => self.answered(provider, status),
            Signal::Halt(ending) => self.control.halt_after(ending, TIME_TO_LEAVE),
            Signal::RefusedHost(host) => self.refused(host),
            Signal::Notice(words) => self.note(words),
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

    pub(crate) fn take_rejection(&self) -> Option<Ending> {
        self.entries().rejection.take()
    }

    pub(crate) fn copy_to(&self, progress: &mut Progress) {
        let entries = self.entries();
        (progress.refused_hosts, progress.notes) = (entries.refused_hosts.clone(), entries.notes.clone());
    }

    pub(crate) fn close(&self, last_line: &str) -> io::Result<()> {
        let transcript = &mut self.entries().transcript;
        transcript.push(last_line);
        transcript.flush()
    }

    fn answered(&self, provider: Provider, status: u16) {
        let key = provider.key_variable();
        let rejection = match status {
            401 => Some(
                Reason::KeyRejected.because(format!("the provider answered 401; check that {key} holds a live key")),
            ),
            429 => Some(
                Reason::RateLimited.because(format!("the provider answered 429; wait, or raise the quota of {key}")),
            ),
            _ => None,
        };
        // The built-in agents would retry a dead key for minutes.
        if let Some(ending) = rejection.clone().filter(|_| status == 401 && self.provider == Some(provider)) {
            self.control.halt(ending);
        }
        self.entries().rejection = rejection;
    }

    fn refused(&self, host: String) {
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

    fn note(&self, words: String) {
        let words = text::one_line(&words, 500);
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
