//! Reads what an agent prints during one turn, and writes to the stdin of one that listens there: its prompt, the
//! answers that its protocol needs, and each message that comes while it works.

use std::{
    fs, io,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::Result;
use rondo_agents::{AgentCommand, Reader, TurnOutcome};
use rondo_core::{ids::MessageId, run::event::Event};
use rondo_sandbox::{Spec, Stream};
use rondo_store as store;
use tokio::{
    io::AsyncWriteExt,
    net::unix::pipe,
    sync::{Notify, watch},
};

use super::{messages, role::Role};
use crate::steps::context::RunContext;

/// The interval at which a working agent's run is asked for new messages, which any process may have stored.
const LOOKED_FOR_EVERY: Duration = Duration::from_millis(250);

pub(super) struct Dialogue<'a> {
    context: &'a RunContext<'a>,
    role: Role,
    state: Mutex<State>,
    has_input: Notify,
    /// Whether the agent has given its result.
    pub(super) has_ended: watch::Sender<bool>,
}

struct State {
    reader: Reader,
    is_conversation_saved: bool,
    /// The messages that the agent has taken in mid-turn.
    taken: Vec<MessageId>,
}

impl<'a> Dialogue<'a> {
    pub(super) fn new(context: &'a RunContext<'a>, role: Role, command: &AgentCommand<'_>) -> Self {
        let reader = Reader::new(command.config, &context.journal.mask);
        let state = Mutex::new(State { reader, is_conversation_saved: false, taken: Vec::new() });
        Self { context, role, state, has_input: Notify::new(), has_ended: watch::Sender::new(false) }
    }

    /// Gives the sandbox a pipe as its stdin, and gives the other end of that, if the agent listens there.
    pub(super) fn connect(&self, spec: &mut Spec, conversation: Option<&str>) -> io::Result<Option<pipe::Sender>> {
        if !self.state().reader.begin(&fs::read_to_string(self.context.workspace.prompt())?, conversation) {
            return Ok(None);
        }
        let (stdin, to_stdin) = io::pipe()?;
        spec.console = Some(Arc::new(stdin.into()));
        pipe::Sender::from_owned_fd(to_stdin.into()).map(Some)
    }

    pub(super) fn read(&self, stream: Stream, bytes: &[u8]) {
        self.context.journal.mark_activity();
        let State { reader, is_conversation_saved, taken } = &mut *self.state();
        record(self.context, reader.push(stream, bytes), taken);
        self.context.journal.show_unfinished(&reader.unfinished_line(stream));
        self.has_ended.send_replace(reader.has_ended());
        self.has_input.notify_one();
        // A reviewer begins afresh each time.
        if let Some(id) = reader.conversation().filter(|_| self.role == Role::Agent && !*is_conversation_saved) {
            *is_conversation_saved = true;
            // If this write fails, an interrupted attempt only starts a new conversation.
            let _ = fs::write(self.context.workspace.conversation(), id);
        }
    }

    /// Writes to the agent's stdin until that is to be closed, and closes it.
    pub(super) async fn write(&self, mut stdin: pipe::Sender) {
        loop {
            let Some(input) = self.state().reader.take_input() else { return };
            // A write fails only if the agent has ended.
            if stdin.write_all(input.as_bytes()).await.is_err() {
                return;
            }
            self.has_input.notified().await;
        }
    }

    /// Offers the agent each new message, and stores which it has taken. It never completes.
    pub(super) async fn pass_messages_on(&self) {
        let mut stored = 0;
        loop {
            tokio::time::sleep(LOOKED_FOR_EVERY).await;
            // A database that fails is reported at the end of the turn, and the messages wait there.
            let taken = self.state().taken[stored..].to_vec();
            if store_as_taken(self.context, &taken).await.is_ok() {
                stored += taken.len();
            }
            let untaken =
                store::runs::messages::untaken(&mut self.context.runner.app.read(), self.context.run.id).await;
            for message in untaken.into_iter().flatten().filter(|_| self.context.control.ending().is_none()) {
                self.state().reader.steer(message);
                self.has_input.notify_one();
            }
        }
    }

    /// Gives the outcome of the turn, and the messages that the agent has taken in it.
    pub(super) async fn finish(self, exit_code: i32) -> Result<(TurnOutcome, Vec<MessageId>)> {
        let State { reader, mut taken, .. } = self.state.into_inner().unwrap_or_else(PoisonError::into_inner);
        let (events, outcome) = reader.finish(exit_code);
        record(self.context, events, &mut taken);
        store_as_taken(self.context, &taken).await.map(|()| (outcome, taken))
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn record(context: &RunContext<'_>, events: impl IntoIterator<Item = Event>, taken: &mut Vec<MessageId>) {
    for event in events {
        match event {
            Event::FromPerson(message) => {
                taken.push(message.id);
                messages::show_as_taken(context, *message);
            }
            other => context.journal.record(other),
        }
    }
}

async fn store_as_taken(context: &RunContext<'_>, ids: &[MessageId]) -> Result<()> {
    for id in ids {
        messages::store_as_taken(context, *id).await?;
    }
    Ok(())
}
