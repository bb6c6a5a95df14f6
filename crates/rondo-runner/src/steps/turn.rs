//! Runs an agent or a reviewer once, with the gateway's models and tools, until it ends or must be ended.

use std::{
    fs,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use rondo_agents::{AgentCommand, Permissions, Reader, TurnOutcome};
use rondo_app::{budget::RunBudget, resources::models};
use rondo_core::{
    definition::{AgentConfig, Builtin},
    outcome::{Ending, Reason},
    text,
    units::show_duration,
};
use rondo_gateway::{Grants, ModelAccess, UsageHistory};
use rondo_sandbox::Spec;
use tokio::{sync::watch, time::timeout};

use super::{Halt, Steps, connect::Servers};
use crate::ledger::RunLedger;

/// How long an agent that has given its result may wait for the commands that it left running. Claude Code takes up its
/// work again if one ends, but would wait ten minutes for a development server.
const LINGERING_TIME: Duration = Duration::from_secs(15);

/// How often in a row, with no progress in between, a foreground run starts an agent again after a busy provider has made
/// it give up. A served run goes back to the queue instead.
const MOST_RESTARTS: u32 = 3;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Agent,
    Reviewer,
}

pub(super) struct Finished {
    pub(super) turn: TurnOutcome,
    /// What ended the agent, if it did not end by itself.
    pub(super) interruption: Option<Ending>,
    /// Whether a model answered it at least once.
    pub(super) has_answer: bool,
}

impl Steps<'_> {
    pub(super) async fn turn(
        &self,
        spec: Spec,
        role: Role,
        launch: AgentCommand<'_>,
        mut servers: Servers,
    ) -> Result<Finished, Halt> {
        let runner = self.runner;
        let journal = &self.journal;
        let definition = &self.run.definition;
        let config = launch.config;
        journal.set_rejection(None);
        if config.builtin() == Some(Builtin::Claude) {
            servers.serve(Permissions::NAME, Permissions);
        }
        let spec = launch.fill(spec, &servers.told);
        // A reviewer begins afresh each time.
        let mut unsaved = (role == Role::Agent).then(|| self.workspace.conversation());

        let upstreams = models::upstreams(&runner.app, self.run.home).await?;
        let vital = config.builtin().map(Builtin::provider);
        vital.iter().try_for_each(|provider| upstreams.check(*provider))?;
        let ledger = Arc::new(RunLedger {
            app: runner.app.clone(),
            budget: RunBudget::new(runner.app.clone(), self.run.clone()),
            claims: runner.claims.clone(),
            run: self.run.clone(),
            journal: journal.clone(),
            upstreams: upstreams.clone(),
            vital,
            has_answer: false.into(),
        });
        let may_be_unpriced =
            config.model().is_none_or(|model| upstreams.price(&runner.app.prices, config, model).is_none());
        let models = ModelAccess {
            ledger: ledger.clone(),
            upstreams,
            recall: Arc::new(UsageHistory::open(self.workspace.recall())),
            may_be_unpriced,
        };
        let pass = Grants { models: Some(models), tools: servers.served, ..self.pass() };
        let mut reader = Reader::new(config, &journal.mask);
        let has_ended = watch::Sender::new(false);
        let output = |stream, bytes: &[u8]| {
            journal.mark_activity();
            reader.push(stream, bytes).for_each(|event| journal.record(event));
            has_ended.send_replace(reader.has_ended());
            if let Some((id, file)) = reader.conversation().and_then(|id| Some((id, unsaved.take()?))) {
                // Without it, an interrupted attempt only starts a new conversation.
                let _ = fs::write(file, id);
            }
        };
        let idle = definition.limits.run.idle;
        let mut has_lingered = false;
        let stop = async {
            tokio::select! {
                () = self.control.halted() => {}
                () = lingering(has_ended.subscribe(), LINGERING_TIME.min(idle / 2)) => has_lingered = true,
                () = journal.silence(idle) => {
                    self.control.halt(Reason::Stalled.because(format!("the agent was silent for {}", show_duration(idle))));
                }
            }
        };
        let exit = runner.gateway.run(spec, pass, output, stop).await?;
        let (events, mut turn) = reader.finish(if has_lingered { 0 } else { exit.code });
        events.into_iter().for_each(|event| journal.record(event));
        if has_lingered {
            journal.note("the agent had finished, so the commands that it left running were ended".into());
        }
        let has_answer = ledger.has_answer.load(Ordering::Relaxed);
        if vital.is_some() && !has_answer {
            let said = text::one_line(&turn.summary, 500);
            turn.failure.get_or_insert(format!("the agent ended before any model had answered it: {said}"));
        }
        Ok(Finished { turn, interruption: self.interruption(exit), has_answer })
    }

    /// Whether to start an agent again because it gave up on a busy provider. If so, the provider's wait is over.
    pub(super) async fn wait_to_restart(
        &self,
        config: &AgentConfig,
        pass: &Finished,
        restarts: u32,
    ) -> Result<bool, Halt> {
        let gave_up = pass.turn.failure.is_some() && pass.interruption.is_none();
        let may_restart = gave_up && config.builtin().is_some() && !self.run.home.is_served();
        match self.journal.rejection().and_then(|rejection| rejection.park) {
            Some(park) if may_restart && restarts < MOST_RESTARTS && park.is_brief(self.runner.app.now()) => {
                self.sit_out(&park).await;
                self.unless_halted().map(|()| true)
            }
            _ => Ok(false),
        }
    }
}

/// Completes once the agent's result has stood for `time`.
async fn lingering(mut has_ended: watch::Receiver<bool>, time: Duration) {
    loop {
        let _ = has_ended.wait_for(|has_ended| *has_ended).await;
        if timeout(time, has_ended.wait_for(|has_ended| !has_ended)).await.is_err() {
            return;
        }
    }
}
