//! Checks a definition against what the project has and what this server allows. Its keys have been checked already.

use std::sync::Arc;

use jiff::Timestamp;
use rondo_core::{
    catalog::resources::ResolvedResources,
    definition::{Definition, Place},
    identity::access::Denied,
    ids::{Home, ProjectId},
    loops::Loop,
    problem::Problem,
};
use rondo_gateway::Upstreams;
use rondo_store::Conn;

use crate::{
    App, Result,
    resources::{connections, host, models, resolve, roles},
};

pub(crate) struct Validator<'a> {
    app: &'a App,
    upstreams: Arc<Upstreams>,
}

#[derive(Default)]
pub(crate) struct Findings {
    /// These must be mended in the loop itself.
    pub(crate) faults: Vec<Problem>,
    /// These name what the project lacks, and could still be given.
    pub(crate) missing: Vec<Problem>,
}

impl<'a> Validator<'a> {
    pub(crate) async fn new(app: &'a App, project: ProjectId) -> Result<Self> {
        Ok(Self { app, upstreams: models::upstreams(app, Home::Served(project)).await? })
    }

    /// It also arms the loop's schedules, since only the time shows whether they will ever fire.
    pub(crate) async fn check(&self, db: &mut Conn, loop_: &mut Loop, now: Timestamp) -> Result<Findings> {
        let mut found = Findings::default();
        match roles::apply(db, loop_).await? {
            Ok(whole) => {
                let resources = resolve::look_up(db, loop_.home, &whole, now).await?.unwrap_or_else(|missing| {
                    found.missing = missing;
                    // Whether a repository is allowed is judged only once all else has been found.
                    let connected = whole.repos.iter().map(|it| it.repo.clone()).filter(|it| it.contains("://"));
                    ResolvedResources { connected: connected.collect(), ..ResolvedResources::default() }
                });
                found.faults = self.beyond_this_server(loop_.home, &whole, resources);
                found.missing.extend(resolve::private_environment(db, loop_, &whole).await?);
            }
            Err(problems) => found.missing = problems,
        }
        found.missing.extend(connections::missing_for(db, loop_).await?);
        found.faults.extend(loop_.state.cursors.arm(&loop_.definition, now).err());
        Ok(found)
    }

    fn beyond_this_server(
        &self,
        home: Home,
        definition: &Definition,
        mut resources: ResolvedResources,
    ) -> Vec<Problem> {
        let mut unconnected = definition.repos.iter().filter(|it| !resources.connected.contains(&it.repo));
        let forbidden_repo = unconnected.find_map(|it| host::repo(self.app, &it.repo).err());
        [
            definition.unavailable(if self.app.settings.has_workers { Place::Workers } else { Place::Server }),
            self.upstreams.unenforceable(&self.app.prices, definition),
            Vec::from_iter(forbidden_repo),
            host::check_folders(self.app, home, &mut resources),
        ]
        .concat()
    }
}

impl Findings {
    /// A lenient edit may name what the project lacks.
    pub(super) fn refuse(self, is_lenient: bool) -> Result<(), Denied> {
        let problems = if is_lenient { self.faults } else { [self.faults, self.missing].concat() };
        if problems.is_empty() { Ok(()) } else { Err(Denied::Invalid(problems)) }
    }
}
