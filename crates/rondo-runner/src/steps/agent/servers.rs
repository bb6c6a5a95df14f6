//! Gives an agent its MCP servers: Rondo's own, and the loop's connectors.

use std::{collections::BTreeMap, sync::Arc};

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
use rondo_sandbox::Spec;
use rondo_store::runs::StoredRun;

use super::role::Role;
use crate::{
    Control,
    logs::Journal,
    steps::{commands::run_logged, context::RunContext, error::StepError},
    tools::{self, OwnTools},
};

/// The MCP servers of one turn.
#[derive(Clone, Default)]
pub(super) struct Servers {
    /// Every server that the agent is told of.
    pub(super) announced: BTreeMap<String, Server>,
    /// The servers that the gateway serves. The others run inside the sandbox.
    pub(super) in_gateway: BTreeMap<String, Arc<dyn Tools>>,
}

/// A remote connector whose calls are on record before they leave.
struct RecordedConnector {
    name: String,
    connection: Connection,
    run: Arc<StoredRun>,
    app: App,
    journal: Arc<Journal>,
    control: Control,
}

impl Servers {
    pub(super) fn serve(&mut self, name: &str, tools: impl Tools + 'static) {
        self.announced.insert(name.to_owned(), Server::Http { url: mcp::url(name) });
        self.in_gateway.insert(name.to_owned(), Arc::new(tools));
    }
}

pub(super) async fn own_servers(context: &RunContext<'_>, role: Role) -> Result<Servers> {
    let mut servers = Servers::default();
    servers.serve(tools::NAME, own_tools(context, role).await?);
    Ok(servers)
}

/// Makes the writes to the context and the findings that a candidate has asked for, now that it is chosen. Gives a
/// note on each that fails.
pub(crate) async fn make_held_writes(candidate: &RunContext<'_>) -> Result<Vec<String>> {
    own_tools(candidate, Role::Agent).await?.make_held_writes().await
}

async fn own_tools(context: &RunContext<'_>, role: Role) -> Result<OwnTools> {
    let is_reviewer = role == Role::Reviewer;
    let report = if is_reviewer { context.workspace.verdict() } else { context.workspace.report() };
    let mut repositories = Vec::new();
    for part in context.run.base.iter().flat_map(|base| &base.parts) {
        repositories.extend(
            ForgeClient::find(&context.runner.app, context.run.home.project(), &part.repo)
                .await?
                .map(|forge| forge.api),
        );
    }
    let app = context.runner.app.clone();
    let run = context.run.clone();
    let journal = context.journal.clone();
    let candidate = context.workspace.candidate;
    let held_writes = context.workspace.held_writes();
    Ok(OwnTools { app, run, candidate, held_writes, journal, is_reviewer, report, repositories, writes: 0.into() })
}

/// Adds the loop's connectors. Each one must answer before the agent starts, or the agent would spend money on work
/// that it cannot finish.
pub(super) async fn add_connectors(
    context: &RunContext<'_>,
    servers: &mut Servers,
    sandbox: &Spec,
) -> Result<(), StepError> {
    for ResolvedConnector { name, connector, is_operators } in &context.resources.connectors {
        match connector {
            Connector::Remote(remote) => {
                servers.serve(name, open_connector(context, name, remote, *is_operators).await?)
            }
            Connector::Stdio { command, .. } => {
                let finished = run_logged(context, probe(sandbox.clone(), command)).await?;
                if finished.code != 0 {
                    return Err(StepError::Ended(unreachable(name, &text::one_line(&finished.output, 500))));
                }
                servers.announced.insert(name.clone(), Server::shell(command));
            }
        }
    }
    Ok(())
}

async fn open_connector(
    context: &RunContext<'_>,
    name: &str,
    remote: &Remote,
    is_operators: bool,
) -> Result<RecordedConnector, StepError> {
    let runner = context.runner;
    let open = Connection::open(remote.clone(), is_operators || runner.app.allowed.has_url(&remote.url));
    let connection = context.until_halted(open).await?.map_err(|cause| StepError::Ended(unreachable(name, &cause)))?;
    let offered = connection.list();
    for pattern in
        remote.tools.iter().filter(|pattern| !offered.iter().any(|tool| Remote::matches(pattern, &tool.name)))
    {
        context.journal.note(format!("the connector `{name}` has no tool like `{pattern}`"));
    }
    Ok(RecordedConnector {
        name: name.to_owned(),
        connection,
        run: context.run.clone(),
        app: runner.app.clone(),
        journal: context.journal.clone(),
        control: context.control.clone(),
    })
}

#[async_trait]
impl Tools for RecordedConnector {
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
