//! Notices when a loop has lost something that it needs, such as its connection, its source or a secret.
//!
//! A loop that waits for events would otherwise fall silent, since no fire comes that could be refused.

use jiff::Timestamp;
use rondo_core::{
    definition::{AgentConfig, Builtin},
    identity::access::Caller,
    ids::ProjectId,
    loops::Loop,
    models::provider::Provider,
    problem::Problem,
};
use rondo_store::{self as store, Conn, Tx};

use super::status;
use crate::{
    App, Error, Result,
    resources::{connections, models, resolve, roles},
};

/// Looks at every loop of a project after something has been removed from it, or narrowed.
pub(crate) async fn review_all(tx: &mut Tx, project: ProjectId, now: Timestamp) -> Result<()> {
    let loops = store::loops::live(tx, project, false).await?;
    review(tx, loops, now).await
}

/// Looks at the loops of all of an org's projects, after one of its agents or skills has come or gone.
pub(crate) async fn review_org(tx: &mut Tx, org: &str, has_gained: bool, now: Timestamp) -> Result<()> {
    for project in store::identity::projects::list(tx, org).await? {
        match has_gained {
            true => review_lacking(tx, project.id, now).await?,
            false => review_all(tx, project.id, now).await?,
        }
    }
    Ok(())
}

/// Tells whether a loop of someone else in the caller's org names something that is not there. `kind` is `agent` or
/// `skill`. Whoever saved it would decide what that loop runs.
pub(crate) async fn is_awaited_by_another(
    db: &mut Conn,
    caller: &Caller,
    kind: &str,
    name: &str,
    now: Timestamp,
) -> Result<bool> {
    let is_about_it = |problem: &Problem| resolve::is_lack_of(problem, kind, name);
    for project in store::identity::projects::list(db, &caller.org).await? {
        for loop_ in lacking(db, project.id).await? {
            if loop_.state.ownership.owner != Some(caller.actor)
                && all_lacks(db, &loop_, now).await?.iter().any(is_about_it)
            {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

/// Looks at the loops that lack something, after their project has gained something.
pub(crate) async fn review_lacking(tx: &mut Tx, project: ProjectId, now: Timestamp) -> Result<()> {
    let loops = lacking(tx, project).await?;
    review(tx, loops, now).await
}

async fn lacking(db: &mut Conn, project: ProjectId) -> Result<Vec<Loop>> {
    let mut loops = store::loops::live(db, project, true).await?;
    loops.retain(|loop_| loop_.state.lacks.is_some());
    Ok(loops)
}

/// The providers for which an org had a model key before a change.
pub(crate) struct ModelKeys {
    projects: Vec<ProjectId>,
    providers: Vec<Provider>,
}

impl ModelKeys {
    pub(crate) async fn of_org(app: &App, db: &mut Conn, org: &str) -> Result<Self> {
        let projects: Vec<ProjectId> = store::identity::projects::list(db, org).await?.iter().map(|it| it.id).collect();
        // All of an org's projects have the same keys.
        let providers = match projects.first() {
            Some(project) => models::providers_with_a_key(app, db, *project).await?,
            None => Vec::new(),
        };
        Ok(Self { projects, providers })
    }

    /// Tells the owner of each loop whose agent the change has left without a key.
    pub(crate) async fn report_lost(self, app: &App, tx: &mut Tx, org: &str, now: Timestamp) -> Result<()> {
        let left = Self::of_org(app, tx, org).await?.providers;
        let lost: Vec<Provider> = self.providers.into_iter().filter(|provider| !left.contains(provider)).collect();
        for project in self.projects.into_iter().filter(|_| !lost.is_empty()) {
            for mut loop_ in store::loops::live(tx, project, false).await? {
                let Ok(whole) = roles::apply(tx, &loop_).await? else { continue };
                let used: Vec<_> = whole.agents().filter_map(AgentConfig::builtin).map(Builtin::provider).collect();
                if let Some(provider) = used.into_iter().find(|provider| lost.contains(provider)) {
                    loop_.notify_of_lost_key(provider);
                    status::update(tx, &mut loop_, now).await?;
                }
            }
        }
        Ok(())
    }
}

async fn review(tx: &mut Tx, loops: Vec<Loop>, now: Timestamp) -> Result<()> {
    for mut loop_ in loops {
        let lack = match first_lack(tx, &loop_, now).await {
            // One loop's damaged entry must not keep the rest of the project from being changed.
            Err(Error::Internal(_) | Error::Denied(_)) => Some("something that it names cannot be read".into()),
            lack => lack?,
        };
        if lack != loop_.state.lacks {
            loop_.set_lack(lack);
            status::update(tx, &mut loop_, now).await?;
        }
    }
    Ok(())
}

pub(super) async fn first_lack(db: &mut Conn, loop_: &Loop, now: Timestamp) -> Result<Option<String>> {
    Ok(all_lacks(db, loop_, now).await?.first().map(ToString::to_string))
}

pub(crate) async fn all_lacks(db: &mut Conn, loop_: &Loop, now: Timestamp) -> Result<Vec<Problem>> {
    let mut missing = connections::missing_for(db, loop_).await?;
    missing.extend(match roles::apply(db, loop_).await? {
        Ok(whole) => resolve::look_up(db, loop_.home, &whole, now).await?.err().unwrap_or_default(),
        Err(problems) => problems,
    });
    Ok(missing)
}
