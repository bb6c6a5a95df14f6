//! Finding and listing runs.

use rondo_core::{
    definition::{AgentConfig, Stage},
    identity::access::{Action, Caller, Denied, KeyScope},
    ids::RunId,
    page::{Listing, Page},
    run::{CandidateResult, Payer, Run, RunStatus, StageResult},
};
use rondo_store as store;
use rondo_store::runs::{
    StoredRun,
    history::{self, RunFilter},
};

use crate::{App, Error, Result, loops};

pub async fn find(app: &App, caller: &Caller, id: RunId) -> Result<Run> {
    caller.needs(KeyScope::Read)?;
    let run = view(app, id).await?;
    match loops::find_for(app, caller, run.loop_id, Action::ReadRuns).await {
        Ok(_) => Ok(run),
        Err(Error::Denied(_)) => Err(Denied::NotFound("run").into()),
        Err(error) => Err(error),
    }
}

pub async fn list(app: &App, caller: &Caller, filter: RunFilter<'_>, page: &Page) -> Result<Listing<Run>> {
    caller.needs(KeyScope::Read)?;
    if let Some(loop_id) = filter.loop_id {
        loops::find_for(app, caller, loop_id, Action::ReadRuns).await?;
    }
    let Listing { items: ids, has_more } = history::list(&mut app.read(), caller.into(), filter, page).await?;
    let mut items = Vec::new();
    for id in ids {
        items.push(view(app, id).await?);
    }
    Ok(Listing { items, has_more })
}

pub async fn is_finished(app: &App, id: RunId) -> Result<bool> {
    Ok(!store::runs::is_unfinished(&mut app.read(), id).await?)
}

/// Gives a run as the runner needs it.
pub async fn load(app: &App, id: RunId) -> Result<StoredRun> {
    Ok(store::runs::find(&mut app.read(), id).await?.ok_or(Denied::NotFound("run"))?)
}

/// Gives a run as users see it.
pub async fn view(app: &App, id: RunId) -> Result<Run> {
    let db = &mut app.read();
    let stored = load(app, id).await?;
    let continued_by = store::runs::continued_by(db, &stored).await?;
    let definition = &stored.definition;
    let progress = stored.progress;
    let spent = store::ledger::calls::spend_by_payer(db, id).await?;
    let stages = StageResult::list(definition, &progress, stored.status, &spent);
    let has_candidates = definition.stages.iter().any(Stage::has_candidates);
    let candidates = if has_candidates { store::runs::candidates::list(db, id).await? } else { Vec::new() };
    let candidates =
        candidates.into_iter().map(|it| CandidateResult::new(it, definition, &progress, stored.status, &spent));
    let candidates = candidates.collect();
    let attempts = progress.attempts_of_agents(definition);
    let agent = progress.latest_agent(definition).map(|agent| &agent.config);
    let ending = progress.ending.filter(|_| stored.status == RunStatus::Finished);
    let fire = store::runs::fires::first_of_run(db, id).await?;
    Ok(Run {
        id,
        loop_id: stored.loop_id,
        source: fire.as_ref().map(|fire| fire.source),
        trigger: fire.and_then(|fire| fire.trigger),
        continues: stored.continues,
        continued_by,
        status: stored.status,
        outcome: ending.as_ref().map(|ending| ending.reason.outcome()),
        reason: ending.as_ref().map(|ending| ending.reason),
        detail: ending.map(|ending| ending.detail),
        summary: progress.summary,
        choices: progress.choices,
        messages: store::runs::messages::of_run(db, id).await?,
        approval: progress.approval,
        inputs: stored.inputs,
        attempts,
        spend: Payer::total(&spent, |_| true),
        stages,
        candidates,
        limits_enforced_by: progress.prepared.as_ref().map(|prepared| prepared.enforcement),
        agent: progress.prepared.as_ref().zip(agent).map(|(it, agent)| it.installed.agents.name_of(agent, definition)),
        equipment: progress.prepared.map(|prepared| prepared.installed.used).unwrap_or_default(),
        worker: stored.last_worker.filter(|name| !name.is_empty()),
        model: agent.and_then(AgentConfig::model).map(str::to_owned),
        loop_name: definition.name.clone(),
        origin_commit: stored.base.as_ref().and_then(|base| base.origin.clone()),
        base_commit: stored.base.map(|base| base.commit),
        changes: progress.work.changes,
        checks: progress.checks,
        evidence: progress.evidence,
        metric: progress.metric,
        review: progress.review,
        backoff: stored.backoff,
        attention: stored.attention.lines().map(str::to_owned).collect(),
        requests: stored.requests,
        deliveries: progress.deliveries,
        artifacts: store::runs::artifacts::list(db, id).await?,
        refused_hosts: progress.refused_hosts,
        notes: [progress.notes, progress.work.notes].concat(),
        created_at: stored.created_at,
        started_at: stored.started_at,
        finished_at: stored.finished_at,
    })
}
