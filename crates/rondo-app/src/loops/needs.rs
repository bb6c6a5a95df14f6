//! Notices when a loop has lost something that it needs, such as its connection, its source or a secret.
//!
//! A loop that waits for events would otherwise fall silent, since no fire comes that could be refused.

use jiff::Timestamp;
use rondo_core::{
    definition::{AgentConfig, Builtin},
    ids::ProjectId,
    loops::Loop,
    models::provider::Provider,
};
use rondo_store::{self as store, Conn, Tx};

use super::status;
use crate::{
    App, Result,
    resources::{connections, models, resolve, roles},
};

/// Looks at every loop of a project after something has been removed from it, or narrowed.
pub(crate) async fn review_all(tx: &mut Tx, project: ProjectId, now: Timestamp) -> Result<()> {
    let loops = store::loops::live(tx, project, false).await?;
    review(tx, loops, now).await
}

/// Looks at the loops that lack something, after their project has gained something.
pub(crate) async fn review_lacking(tx: &mut Tx, project: ProjectId, now: Timestamp) -> Result<()> {
    let mut loops = store::loops::live(tx, project, true).await?;
    loops.retain(|loop_| loop_.state.lacks.is_some());
    review(tx, loops, now).await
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
        let lack = first_lack(tx, &loop_, now).await?;
        if lack != loop_.state.lacks {
            loop_.set_lack(lack);
            status::update(tx, &mut loop_, now).await?;
        }
    }
    Ok(())
}

pub(super) async fn first_lack(db: &mut Conn, loop_: &Loop, now: Timestamp) -> Result<Option<String>> {
    let mut missing = connections::missing_for(db, loop_).await?;
    missing.extend(match roles::apply(db, loop_).await? {
        Ok(whole) => resolve::look_up(db, loop_.home, &whole, now).await?.err().unwrap_or_default(),
        Err(problems) => problems,
    });
    Ok(missing.first().map(ToString::to_string))
}
