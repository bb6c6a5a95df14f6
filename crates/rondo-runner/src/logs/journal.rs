//! Gathers what happens during a run, from its steps and from the gateway's tasks.

use std::{
    io,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use rondo_core::{
    outcome::Ending,
    run::{RefusedHost, advice::Advice, backoff::Backoff, event::Event, progress::Progress},
    text::{self, mask::Mask},
};
use rondo_gateway::GatewayEvent;
use tokio::time::Instant;

use super::transcript::Transcript;
use crate::Control;

const MOST_HOSTS: usize = 100;
const MOST_NOTES: usize = 20;
/// The time that an agent gets to exit by itself after the gateway has refused it.
const TIME_TO_EXIT: Duration = Duration::from_secs(1);

/// A run's transcript, notes and refused hosts. Secrets are masked in all of them.
pub(crate) struct Journal {
    pub(crate) mask: Mask,
    control: Control,
    entries: Arc<Mutex<Entries>>,
    /// For a candidate's journal, the run's journal and the candidate's number.
    of_run: Option<(Arc<Journal>, u64)>,
}

struct Entries {
    transcript: Transcript,
    refused_hosts: Vec<RefusedHost>,
    notes: Vec<String>,
    last_activity: Instant,
    /// The provider's latest answer, for as long as that is a rejection which would explain the agent's failure.
    rejection: Option<Rejected>,
}

/// How a run ends if its agent gives up after a provider's rejection.
#[derive(Clone)]
pub(crate) struct Rejected {
    pub(crate) ending: Ending,
    /// The wait after which the run may go on instead, if waiting would help.
    pub(crate) backoff: Option<Backoff>,
}

impl Journal {
    pub(crate) fn new(control: Control, transcript: Transcript, mask: Mask, progress: &Progress) -> Self {
        let refused_hosts = progress.refused_hosts.clone();
        let notes = progress.notes.clone();
        let entries = Entries { transcript, refused_hosts, notes, last_activity: Instant::now(), rejection: None };
        Self { mask, control, entries: Arc::new(Mutex::new(entries)), of_run: None }
    }

    /// Makes this a candidate's journal, which also gives the run's journal a line for each step and tool call.
    pub(crate) fn within(self, of_run: Arc<Self>, candidate: u64) -> Self {
        Self { of_run: Some((of_run, candidate)), ..self }
    }

    /// Gives the same journal, in which the gateway and the providers halt `control` instead.
    pub(crate) fn with_control(&self, control: Control) -> Self {
        Self { mask: self.mask.clone(), control, entries: self.entries.clone(), of_run: self.of_run.clone() }
    }

    /// Adds an event to the transcript and sends it to the watchers. Output is masked where it is read, before any of
    /// it is cut off, so the masking here catches only what came another way.
    pub(crate) fn record(&self, event: Event) {
        let text = event.transcript();
        let masked = self.mask.text(&text);
        self.entries().transcript.push(&masked);
        let event = if masked == text { event } else { Event::Output(masked.into_owned()) };
        match &self.of_run {
            Some((of_run, candidate)) => event.of_candidate(*candidate).into_iter().for_each(|it| of_run.record(it)),
            None => self.control.publish(event),
        }
    }

    /// Writes the start of a line of output, which has been masked, to the transcript before the line has ended.
    pub(crate) fn show_unfinished(&self, line: &str) {
        // Whether such a line must be kept from passing for one of Rondo's own only shows once it is whole.
        if !line.is_empty() && !line.starts_with(['=', '>', '!']) {
            self.entries().transcript.push_unfinished(line);
        }
    }

    pub(crate) fn step(&self, title: &str) {
        self.record(Event::step(title));
    }

    pub(crate) fn handle_gateway_event(&self, event: GatewayEvent) {
        match event {
            GatewayEvent::Activity => self.mark_activity(),
            GatewayEvent::Halt(ending) => self.control.halt_after(ending, TIME_TO_EXIT),
            GatewayEvent::RefusedHost(host) => self.refused(host),
            GatewayEvent::Notice(note) => self.note(note),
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

    /// Records or clears the latest rejection. Once the run is halted, a call that was already on its way changes
    /// nothing.
    pub(crate) fn set_rejection(&self, rejection: Option<Rejected>) {
        if self.control.ending().is_none() {
            self.entries().rejection = rejection;
        }
    }

    pub(crate) fn rejection(&self) -> Option<Rejected> {
        self.entries().rejection.clone()
    }

    /// Halts the run because of a provider's rejection.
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
        if let Some((of_run, _)) = &self.of_run {
            return of_run.refused(host);
        }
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

    /// Adds a note to the run's record, unless it is a repeat or there are too many.
    pub(crate) fn note(&self, note: String) {
        let note = text::one_line(&self.mask.text(&note), 500);
        let mut entries = self.entries();
        if entries.notes.len() < MOST_NOTES && !entries.notes.contains(&note) {
            entries.notes.push(note.clone());
            drop(entries);
            self.record(Event::Notice(note));
        }
    }

    /// Notes the likely causes, if there are any, of a failure that printed `output` with no change by the agent.
    pub(crate) fn advise(&self, output: &str) {
        Advice::find(output, &[]).iter().for_each(|advice| self.note(advice.as_note()));
    }

    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.entries.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
