//! Runs an agent or a reviewer once, with the gateway's models and tools, until it ends or must be ended.

use std::{
    future,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use futures_util::future::OptionFuture;
use rondo_agents::{AgentCommand, Permissions, TurnOutcome};
use rondo_app::{budget::RunBudget, resources::models};
use rondo_core::{
    definition::{AgentConfig, Builtin},
    ids::MessageId,
    outcome::{Ending, Reason},
    run::{Payer, progress::Progress},
    text,
    units::show_duration,
};
use rondo_gateway::{Grants, ModelAccess, UsageHistory};
use rondo_sandbox::Spec;
use tokio::{sync::watch, time::timeout};

use super::{dialogue::Dialogue, ledger::RunLedger, role::Role, servers::Servers};
use crate::steps::{commands::interruption_of, context::RunContext, error::StepError};

/// How long an agent that has given its result may wait for the commands that it left running. Claude Code takes up its
/// work again if one ends, but would wait ten minutes for a development server.
const LINGERING_TIME: Duration = Duration::from_secs(15);

/// The number of times in a row, with no progress in between, that a foreground run starts an agent again after a busy
/// provider has made it give up. A served run goes back to the queue instead.
const MOST_RESTARTS: u32 = 3;

/// How one turn ended. A turn lasts from the start of the agent's program to its end.
pub(super) struct Turn {
    pub(super) outcome: TurnOutcome,
    /// What ended the agent, if it did not end by itself.
    pub(super) interruption: Option<Ending>,
    /// Whether a model answered the agent at least once.
    pub(super) has_answer: bool,
    /// The messages that the agent took while it worked.
    pub(super) messages: Vec<MessageId>,
}

pub(super) async fn run_turn(
    context: &RunContext<'_>,
    progress: &Progress,
    spec: Spec,
    role: Role,
    command: AgentCommand<'_>,
    mut servers: Servers,
) -> Result<Turn, StepError> {
    let runner = context.runner;
    let journal = &context.journal;
    let definition = &context.run.definition;
    let config = command.config;
    journal.set_rejection(None);
    if config.builtin() == Some(Builtin::Claude) {
        servers.serve(Permissions::NAME, Permissions);
    }
    let mut spec = command.fill(spec, &servers.announced);

    let upstreams = models::upstreams(&runner.app, context.run.home).await?;
    let required_provider = config.builtin().map(Builtin::provider);
    required_provider.iter().try_for_each(|provider| models::require_key(&upstreams, context.run.home, *provider))?;
    let ledger = Arc::new(RunLedger {
        app: runner.app.clone(),
        budget: RunBudget::new(runner.app.clone(), context.run.clone())
            .for_payer(Payer::of(progress, role == Role::Reviewer))
            .with_own_keys(upstreams.of_the_org()),
        run_locks: runner.run_locks.clone(),
        run: context.run.clone(),
        journal: journal.clone(),
        upstreams: upstreams.clone(),
        required_provider,
        has_answer: false.into(),
    });
    let may_be_unpriced =
        config.model().is_none_or(|model| upstreams.price(&runner.app.prices, config, model).is_none());
    let models = ModelAccess {
        ledger: ledger.clone(),
        upstreams,
        usage_history: Arc::new(UsageHistory::open(context.workspace.usage_history())),
        may_be_unpriced,
    };
    let grants = Grants { models: Some(models), tools: servers.in_gateway, ..context.grants() };
    let dialogue = Dialogue::new(context, role, &command);
    let stdin = dialogue.connect(&mut spec, command.conversation)?;
    let takes_messages = stdin.is_some() && role == Role::Agent && progress.takes_messages(definition);
    let talk = async {
        let messages = OptionFuture::from(takes_messages.then(|| dialogue.pass_messages_on()));
        tokio::join!(OptionFuture::from(stdin.map(|stdin| dialogue.write(stdin))), messages, future::pending::<()>())
    };
    let idle = definition.limits.run.idle;
    let mut has_lingered = false;
    let stop = async {
        tokio::select! {
            _ = talk => {}
            () = context.control.halted() => {}
            () = lingering(dialogue.has_ended.subscribe(), LINGERING_TIME.min(idle / 2)) => has_lingered = true,
            () = journal.silence(idle) => {
                let detail = format!("the agent was silent for {}", show_duration(idle));
                context.control.halt(Reason::Stalled.because(detail));
            }
        }
    };
    let exit =
        runner.gateway.run_sandbox(spec, grants, |stream, bytes: &[u8]| dialogue.read(stream, bytes), stop).await?;
    let (mut outcome, messages) = dialogue.finish(if has_lingered { 0 } else { exit.code }).await?;
    if has_lingered {
        journal.note("the agent had finished, so the commands that it left running were ended".into());
    }
    let has_answer = ledger.has_answer.load(Ordering::Relaxed);
    if required_provider.is_some() && !has_answer {
        let said = text::one_line(&outcome.summary, 500);
        outcome.failure.get_or_insert(format!("the agent ended before any model had answered it: {said}"));
    }
    Ok(Turn { outcome, interruption: interruption_of(context, exit), has_answer, messages })
}

/// Tells whether to start an agent again because it gave up on a busy provider. If so, it first waits out the
/// provider's backoff.
pub(super) async fn wait_to_restart(
    context: &RunContext<'_>,
    config: &AgentConfig,
    turn: &Turn,
    restarts: u32,
) -> Result<bool, StepError> {
    let gave_up = turn.outcome.failure.is_some() && turn.interruption.is_none();
    let may_restart = gave_up && config.builtin().is_some() && !context.run.home.is_served();
    match context.journal.rejection().and_then(|rejection| rejection.backoff) {
        Some(backoff) if may_restart && restarts < MOST_RESTARTS && backoff.is_brief(context.runner.app.now()) => {
            context.wait_out(&backoff).await;
            context.unless_halted().map(|()| true)
        }
        _ => Ok(false),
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
