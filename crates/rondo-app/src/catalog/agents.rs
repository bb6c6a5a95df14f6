//! The agents that an org has registered.

use std::collections::BTreeMap;

use rondo_core::{
    catalog::registry::{AgentFilter, AgentSource, RegisteredAgent},
    identity::access::{Caller, Denied, KeyScope},
    ids::AgentId,
    page::{Counted, Page},
    run::{
        ResourceKind,
        progress::{Progress, Step},
    },
};
use rondo_store as store;
use rondo_store::{Conn, catalog::agents};

use super::idempotency::{WriteContext, begin_or_replay};
use crate::{App, Result, loops::needs};

pub async fn register(
    app: &App,
    context: &WriteContext,
    name: String,
    version: Option<String>,
    source: Option<AgentSource>,
) -> Result<RegisteredAgent> {
    let mut write = begin_or_replay!(app, context, "agent.create", &name);
    let is_operators = context.caller.is_operator();
    let agent = RegisteredAgent { id: store::ids::next(), name, version, source, is_operators, created_at: write.now };
    agent.check().map_err(Denied::from)?;
    check_right_to_name(&mut write.tx, &context.caller, &agent.name).await?;
    let is_awaited =
        needs::is_awaited_by_another(&mut write.tx, &context.caller, "agent", &agent.name, write.now).await?;
    context.caller.needs_to_own(!is_awaited, &format!("the agent `{}`, which another's loop names", agent.name))?;
    agents::insert(&mut write.tx, &context.caller.org, &agent, context.caller.actor).await?;
    needs::review_org(&mut write.tx, &context.caller.org, true, write.now).await?;
    write.commit(agent.id, agent).await
}

pub async fn delete(app: &App, context: &WriteContext, id: AgentId) -> Result<()> {
    let mut write = begin_or_replay!(app, context, "agent.delete", &id.to_string());
    let caller = &context.caller;
    let agent =
        agents::newest(&mut write.tx, &caller.org, &id.to_string(), None).await?.ok_or(Denied::NotFound("agent"))?;
    check_right_to_name(&mut write.tx, caller, &agent.name).await?;
    agents::delete(&mut write.tx, &caller.org, id).await?;
    needs::review_org(&mut write.tx, &caller.org, false, write.now).await?;
    write.commit(id, ()).await
}

pub async fn find(app: &App, caller: &Caller, id: AgentId) -> Result<RegisteredAgent> {
    caller.needs(KeyScope::Read)?;
    Ok(agents::newest(&mut app.read(), &caller.org, &id.to_string(), None).await?.ok_or(Denied::NotFound("agent"))?)
}

pub async fn list(app: &App, caller: &Caller, filter: &AgentFilter, page: &Page) -> Result<Counted<RegisteredAgent>> {
    caller.needs(KeyScope::Read)?;
    Ok(agents::list(&mut app.read(), &caller.org, filter, page).await?)
}

/// Counts, for each installed agent, the org's sandboxes in which it is at work.
pub async fn count_at_work(app: &App, caller: &Caller) -> Result<BTreeMap<String, u64>> {
    caller.needs(KeyScope::Read)?;
    let mut counts = BTreeMap::new();
    for Progress { step, prepared, .. } in store::runs::history::running_in_org(&mut app.read(), &caller.org).await? {
        for used in prepared.into_iter().flat_map(|prepared| prepared.installed.used) {
            if matches!(
                (step, used.kind),
                (Step::Attempt, ResourceKind::Agent) | (Step::Review, ResourceKind::Reviewer)
            ) {
                *counts.entry(used.name).or_default() += 1;
            }
        }
    }
    Ok(counts)
}

/// Loops name an agent, so whoever can register or delete a record of that name decides what they run.
async fn check_right_to_name(db: &mut Conn, caller: &Caller, name: &str) -> Result<()> {
    let is_taken = agents::is_registered_by_another(db, &caller.org, name, caller.actor).await?;
    Ok(caller.needs_to_own(!is_taken, &format!("the agent `{name}`"))?)
}
