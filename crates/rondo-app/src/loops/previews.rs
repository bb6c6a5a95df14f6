//! Definitions that are not saved yet: what saving one would meet, and those that wait to be confirmed. Nothing here
//! starts a sandbox or calls a model.

use jiff::SignedDuration;
use rondo_core::{
    definition::{AgentConfig, Builtin, Definition},
    identity::access::{Caller, Denied, KeyScope},
    ids::{Home, ProposalId},
    loops::{Loop, forecast::Forecast},
    problem::Problem,
};
use rondo_store as store;
use uuid::Uuid;

use super::{edit::name_is_taken, validate::Validator};
use crate::{
    App, Result,
    resources::{models, roles},
};

const PROPOSAL_LIFE: SignedDuration = SignedDuration::from_hours(1);

pub struct Preview {
    /// The loop as it would be, with its roles filled in and its schedules armed.
    pub loop_: Loop,
    pub problems: Vec<Problem>,
}

/// `replaced` is the loop that the definition is an edit of.
pub async fn preview(app: &App, caller: &Caller, definition: Definition, replaced: Option<&Loop>) -> Result<Preview> {
    caller.needs(KeyScope::Read)?;
    let now = app.now();
    let db = &mut app.read();
    let mut loop_ = match replaced {
        Some(replaced) => Loop { definition, ..replaced.clone() },
        None => Loop::new(store::ids::next(), Home::Served(caller.project), definition, now),
    };
    loop_.state.ownership.owner.get_or_insert(caller.actor);
    let found = Validator::new(app, caller.project).await?.check(db, &mut loop_, now).await?;
    let mut problems = [found.faults, found.missing].concat();
    if name_is_taken(db, &loop_).await? {
        problems.push(Problem::new("another loop has this name", "choose another").at_key("name"));
    }
    if let Ok(whole) = roles::apply(db, &loop_).await? {
        loop_.definition = whole;
    }
    Ok(Preview { loop_, problems })
}

pub async fn forecast(app: &App, Preview { loop_, .. }: &Preview) -> Result<Forecast> {
    let upstreams = models::upstreams(app, loop_.home).await?;
    let mut providers = loop_.definition.agents().filter_map(AgentConfig::builtin).map(Builtin::provider);
    // A server cannot see the keys of its workers.
    let lacks_key = providers.find(|provider| !app.settings.has_workers && upstreams.check(*provider).is_err());
    let warning = lacks_key.map(|provider| {
        format!("its runs will fail until there is a model key; save one as the secret `{}`", provider.key_variable())
    });
    let is_priced = upstreams.unpriced_model(&app.prices, &loop_.definition).is_none();
    let mut forecast = Forecast::of_loop(loop_, is_priced, app.now());
    forecast.warnings.extend(warning);
    Ok(forecast)
}

pub async fn propose(app: &App, caller: &Caller, definition: &Definition) -> Result<ProposalId> {
    caller.needs(KeyScope::Write)?;
    let id = ProposalId::from(Uuid::new_v4());
    store::loops::proposals::insert(&app.store, id, caller.key, definition, app.now() + PROPOSAL_LIFE).await?;
    Ok(id)
}

/// A proposal can be taken only by the key that made it, and only once.
pub async fn take_proposal(app: &App, caller: &Caller, id: ProposalId) -> Result<Definition> {
    caller.needs(KeyScope::Write)?;
    let taken = store::loops::proposals::take(&app.store, id, caller.key, app.now()).await?;
    Ok(taken.ok_or(Denied::NotFound("proposal; it has expired or been confirmed"))?)
}
