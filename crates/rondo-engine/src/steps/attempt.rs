//! One pass of the agent.

use std::{fs, path::Path, sync::Arc};

use rondo_agents::{Installed, Reader, Turn, launch};
use rondo_core::{
    definition::{Agent, Builtin, Worker},
    progress::{Progress, Report},
    prompt::prompt,
    run::{Ending, Reason},
    units::show_duration,
};
use rondo_sandbox::{Spec, remove_tree};

use super::{Halt, Steps};
use crate::{
    ledger::RunLedger,
    outputs::RESULT,
    workspace::{OUT, PROMPT, Space},
};

impl Steps<'_> {
    pub(crate) async fn attempt(&self, progress: &Progress) -> Result<Report, Halt> {
        let definition = &self.run.definition;
        // The version that the run was prepared with, even if a newer one has come out since.
        let name = progress.prepared.as_ref().map_or("", |prepared| &prepared.agent);
        let exact: Option<Agent> = definition.worker.agent.as_ref().map(|_| name.parse()).transpose()?;
        let installed = self.install(exact.as_ref()).await?;

        let payloads = self.engine.store.payloads(self.run.id).await?;
        // An earlier attempt's claim says nothing about this one.
        remove_tree(&self.workspace.out().join(RESULT)).await?;
        self.engine
            .sandboxes
            .write_file(&self.workspace.prompt(), &prompt(definition, &payloads, progress, self.engine.clock.now()))?;
        self.journal.step(&format!("Attempt {} of {}: {name}", progress.attempts, definition.limits.run.attempts));

        let earlier = fs::read_to_string(self.workspace.conversation()).ok().filter(|id| !id.is_empty());
        let spec = self.with_prompt(self.sandbox_for(Space::Agent), &self.workspace.out());
        let (mut turn, mut interruption) =
            self.turn(spec.clone(), &definition.worker, installed.as_ref(), earlier.as_deref()).await?;
        if earlier.is_some() && turn.conversation.is_none() && interruption.is_none() {
            self.journal.step("Starting a new conversation, as the earlier one cannot be resumed");
            (turn, interruption) = self.turn(spec, &definition.worker, installed.as_ref(), None).await?;
        }
        let rejection = self.journal.rejection().map(|park| park.ending());
        let failure = match interruption {
            Some(Ending { reason: Reason::Stalled, detail }) if !turn.last_words.is_empty() => {
                Some(Reason::Stalled.because(format!("{detail}, after: {}", turn.last_words)))
            }
            Some(ending) => Some(ending),
            None => turn.failure.map(|failure| rejection.unwrap_or(Reason::AgentError.because(failure))),
        };
        Ok(Report::Attempted { summary: turn.summary, failure })
    }

    pub(super) fn with_prompt(&self, spec: Spec, out: &Path) -> Spec {
        let spec = spec.read_only(self.workspace.prompt(), PROMPT).writable(out, OUT);
        Spec { stdin: Some(PROMPT.into()), ..spec }.env("RONDO_PROMPT", PROMPT).env("RONDO_OUT", OUT)
    }

    /// Runs an agent once. Gives what it came to, and what ended it if it did not end by itself.
    pub(super) async fn turn(
        &self,
        spec: Spec,
        worker: &Worker,
        installed: Option<&Installed>,
        conversation: Option<&str>,
    ) -> Result<(Turn, Option<Ending>), Halt> {
        let (engine, journal, definition) = (self.engine, &self.journal, &self.run.definition);
        journal.set_rejection(None);
        let spec = launch(spec, worker, installed, conversation);
        // A reviewer begins afresh each time.
        let mut unsaved = std::ptr::eq(worker, &definition.worker).then(|| self.workspace.conversation());

        let (store, claims, clock) = (engine.store.clone(), engine.claims.clone(), engine.clock.clone());
        let ledger = RunLedger {
            store,
            claims,
            clock,
            run: self.run.clone(),
            journal: journal.clone(),
            vital: worker.driven().map(Builtin::provider),
        };
        let mut reader = Reader::new(worker);
        let output = |stream, bytes: &[u8]| {
            journal.mark_activity();
            reader.push(stream, bytes).for_each(|event| journal.record(event));
            if let Some((id, file)) = reader.conversation().and_then(|id| Some((id, unsaved.take()?))) {
                // Without it, an interrupted attempt only starts a new conversation.
                let _ = fs::write(file, id);
            }
        };
        let idle = definition.limits.run.idle;
        let stop = async {
            tokio::select! {
                () = self.control.halted() => {}
                () = journal.silence(idle) => {
                    self.control.halt(Reason::Stalled.because(format!("the agent was silent for {}", show_duration(idle))));
                }
            }
        };
        let exit = engine.gateway.run(spec, self.pass(Some(Arc::new(ledger))), output, stop).await?;
        let (events, turn) = reader.finish(exit.code);
        events.into_iter().for_each(|event| journal.record(event));
        Ok((turn, self.interruption(exit)))
    }
}
