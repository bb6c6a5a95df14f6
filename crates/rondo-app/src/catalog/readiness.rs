//! What would keep a loop from running now. It is worked out when it is asked for, because the operator's keys and
//! folders change without a word to the database.

use rondo_core::{
    definition::{AgentConfig, Builtin},
    identity::access::{Caller, KeyScope},
    loops::{Loop, uses::UseKind},
    models::provider::Provider,
    problem::Problem,
};
use rondo_store as store;

use super::dependents::Graph;
use crate::{
    App, Result,
    loops::needs,
    resources::{host, models, roles},
};

pub enum Lack {
    ModelKey(Provider),
    Other(Problem),
}

/// The model keys of a project, which are read once for any number of its loops.
pub struct Readiness<'a> {
    app: &'a App,
    caller: &'a Caller,
    pub providers_with_a_key: Vec<Provider>,
}

impl<'a> Readiness<'a> {
    pub async fn of(app: &'a App, caller: &'a Caller) -> Result<Self> {
        caller.needs(KeyScope::Read)?;
        let providers_with_a_key = models::providers_with_a_key(app, &mut app.read(), caller.project).await?;
        Ok(Self { app, caller, providers_with_a_key })
    }

    /// Lists all that a loop lacks.
    pub async fn lacks(&self, loop_: &Loop) -> Result<Vec<Lack>> {
        let problems = needs::all_lacks(&mut self.app.read(), loop_, self.app.now()).await?;
        Ok(self.quick_lack(loop_).await?.into_iter().chain(problems.into_iter().map(Lack::Other)).collect())
    }

    /// Finds a missing key or folder, which is quick enough to do for each loop of a list.
    pub async fn quick_lack(&self, loop_: &Loop) -> Result<Option<Lack>> {
        let mut folders = loop_.definition.repos.iter().filter(|it| !it.repo.contains("://"));
        let folder = folders.find_map(|it| host::repo(self.app, &it.repo).err());
        Ok(self.missing_key(loop_).await?.map(Lack::ModelKey).or(folder.map(Lack::Other)))
    }

    /// Gives a provider that one of the loop's agents needs, and for which there is no key.
    pub async fn missing_key(&self, loop_: &Loop) -> Result<Option<Provider>> {
        let Ok(whole) = roles::apply(&mut self.app.read(), loop_).await? else { return Ok(None) };
        let mut used = whole.agents().filter_map(AgentConfig::builtin).map(Builtin::provider);
        Ok(used.find(|provider| !self.providers_with_a_key.contains(provider)))
    }

    /// Lists, for each provider that has no key, some of the active loops that need one.
    pub async fn loops_without_a_key(&self, limit: usize) -> Result<Vec<(Provider, Vec<Loop>)>> {
        let db = &mut self.app.read();
        let graph = Graph::of_roles(db, self.caller).await?;
        let mut found = Vec::new();
        for agent in Builtin::ALL.into_iter().filter(|agent| !self.providers_with_a_key.contains(&agent.provider())) {
            let mut loops = Vec::new();
            for (id, _) in graph.users(db, vec![(UseKind::Builtin, agent.to_string())], true, limit).await? {
                let loop_ = store::loops::load(db, id).await?;
                // A loop may have an agent of its own in place of its role's.
                if self.missing_key(&loop_).await?.is_some() {
                    loops.push(loop_);
                }
            }
            found.extend((!loops.is_empty()).then(|| (agent.provider(), loops)));
        }
        Ok(found)
    }
}
