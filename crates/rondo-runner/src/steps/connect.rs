//! Gives a pass of an agent its MCP servers: Rondo's own, and the loop's connectors.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use anyhow::Result;
use async_trait::async_trait;
use rondo_agents::{Server, probe};
use rondo_app::{App, resources::forges::ForgeClient, runs::requests};
use rondo_core::{
    catalog::resources::ResolvedConnector,
    definition::{Connector, Remote},
    outcome::{Ending, Reason},
    run::event::Event,
    text,
};
use rondo_gateway::mcp::{self, CallToolResult, Connection, JsonObject, Tool, Tools, Unreachable};
use rondo_store::runs::StoredRun;

use super::{Halt, Steps};
use crate::{
    Control,
    journal::Journal,
    tools::{self, OwnTools},
    workspace::Space,
};

/// What the agent is told of, and those of them that the gateway serves.
#[derive(Clone, Default)]
pub(super) struct Servers {
    pub(super) told: BTreeMap<String, Server>,
    pub(super) served: BTreeMap<String, Arc<dyn Tools>>,
}

/// A remote connector whose calls are on record before they leave.
struct Recorded {
    name: String,
    connection: Connection,
    run: Arc<StoredRun>,
    app: App,
    journal: Arc<Journal>,
    control: Control,
}

impl Servers {
    pub(super) fn serve(&mut self, name: &str, tools: impl Tools + 'static) {
        self.told.insert(name.to_owned(), Server::Http { url: mcp::url(name) });
        self.served.insert(name.to_owned(), Arc::new(tools));
    }
}

impl Steps<'_> {
    pub(super) async fn own_tools(&self, is_reviewer: bool, report: PathBuf) -> Result<Servers> {
        let mut repositories = Vec::new();
        for part in self.run.base.iter().flat_map(|base| &base.parts) {
            repositories.extend(
                ForgeClient::find(&self.runner.app, self.run.home.project(), &part.repo).await?.map(|reach| reach.api),
            );
        }
        let app = self.runner.app.clone();
        let run = self.run.clone();
        let journal = self.journal.clone();
        let mut servers = Servers::default();
        servers.serve(tools::NAME, OwnTools { app, run, journal, is_reviewer, report, repositories, writes: 0.into() });
        Ok(servers)
    }

    /// Each must answer before the agent starts, or it would spend money on work that it cannot finish.
    pub(super) async fn add_connectors(&self, servers: &mut Servers) -> Result<(), Halt> {
        for ResolvedConnector { name, connector, is_operators } in &self.kit.connectors {
            match connector {
                Connector::Remote(remote) => servers.serve(name, self.open(name, remote, *is_operators).await?),
                Connector::Stdio { command, .. } => {
                    let ran = self.watch(probe(self.sandbox_for(Space::Agent), command)).await?;
                    if ran.code != 0 {
                        return Err(Halt::Ended(unreachable(name, &text::one_line(&ran.output, 500))));
                    }
                    servers.told.insert(name.clone(), Server::shell(command));
                }
            }
        }
        Ok(())
    }

    async fn open(&self, name: &str, remote: &Remote, is_operators: bool) -> Result<Recorded, Halt> {
        let runner = self.runner;
        let open = Connection::open(remote.clone(), is_operators || runner.app.allowed.has_url(&remote.url));
        let connection = self.until_halted(open).await?.map_err(|cause| Halt::Ended(unreachable(name, &cause)))?;
        let offered = connection.list();
        for pattern in
            remote.tools.iter().filter(|pattern| !offered.iter().any(|tool| Remote::matches(pattern, &tool.name)))
        {
            self.journal.note(format!("the connector `{name}` has no tool like `{pattern}`"));
        }
        Ok(Recorded {
            name: name.to_owned(),
            connection,
            run: self.run.clone(),
            app: runner.app.clone(),
            journal: self.journal.clone(),
            control: self.control.clone(),
        })
    }
}

#[async_trait]
impl Tools for Recorded {
    fn list(&self) -> Vec<Tool> {
        self.connection.list()
    }

    async fn call(&self, tool: &str, arguments: JsonObject) -> Result<CallToolResult> {
        requests::before_outside_write(&self.app, &self.run, "", &[]).await?;
        self.journal.record(Event::notice(&format!("the gateway passes {tool} on to the connector `{}`", self.name)));
        let answer = self.connection.call(tool, arguments).await;
        self.journal.mark_activity();
        if let Some(cause) = answer.as_ref().err().and_then(|error| error.downcast_ref::<Unreachable>()) {
            self.control.halt(unreachable(&self.name, cause));
        }
        answer
    }
}

fn unreachable(name: &str, cause: &impl std::fmt::Display) -> Ending {
    Reason::ConnectorUnreachable.because(format!("the connector `{name}` cannot be reached: {cause}"))
}
