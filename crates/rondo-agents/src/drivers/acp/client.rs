//! The ACP client takes an agent through one turn, with the prompt from stdin. It runs inside the sandbox.

use std::{
    env, io,
    process::Stdio,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use agent_client_protocol::{
    Agent, ByteStreams, Client, on_receive_notification, on_receive_request,
    schema::ProtocolVersion,
    v1::{
        ConnectionTo,
        schema::{
            AgentCapabilities, CancelNotification, EnvVariable, InitializeRequest, LoadSessionRequest, McpServer,
            McpServerHttp, McpServerStdio, NewSessionRequest, PermissionOptionKind, PromptRequest,
            RequestPermissionOutcome, RequestPermissionRequest, RequestPermissionResponse, ResumeSessionRequest,
            SelectedPermissionOutcome, SessionId, SessionNotification, StopReason,
        },
    },
};
use anyhow::{Context, Result};
use rondo_sandbox::{PROGRAM, process};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt};

use super::{line::Line, reporter::Reporter};
use crate::drivers::servers::{self, Server, Servers};

/// The hidden commands of the `rondo` program that call [`take_turn`], and that relay an MCP server to stdio.
pub const COMMAND: &str = "__acp";
pub const RELAY_COMMAND: &str = "__mcp";
/// The time that the agent gets to save its session once its stdin has closed.
const EXIT_TIMEOUT: Duration = Duration::from_millis(1500);

#[derive(Clone, Default)]
struct SharedReporter(Arc<Mutex<Reporter>>);

struct Turn {
    prompt: String,
    earlier: Option<SessionId>,
    servers: Servers,
    stop: Signal,
    reporter: SharedReporter,
}

/// Starts the agent with `command`, and sends it the prompt. It resumes the session `earlier`, if there is one.
pub async fn take_turn(command: &str, earlier: Option<String>) -> Result<()> {
    let reporter = SharedReporter::default();
    let turn = Turn {
        stop: signal(SignalKind::terminate())?,
        prompt: io::read_to_string(io::stdin())?,
        earlier: earlier.map(SessionId::new),
        servers: servers::from_env()?,
        reporter: reporter.clone(),
    };
    let mut agent = process::command("bash");
    let mut agent =
        agent.envs(env::vars_os()).args(["-c", command]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (stdin, stdout) = agent.stdin.take().zip(agent.stdout.take()).context("the agent has no pipes")?;

    let listener = reporter.clone();
    let ended = Client
        .v1()
        .on_receive_notification(
            async move |notification: SessionNotification, _| {
                listener.lock().on_update(notification.update);
                Ok(())
            },
            on_receive_notification!(),
        )
        .on_receive_request(
            async |request: RequestPermissionRequest, responder, _| responder.respond(grant_permission(&request)),
            on_receive_request!(),
        )
        .connect_with(ByteStreams::new(stdin.compat_write(), stdout.compat()), |agent| turn.take(agent))
        .await;
    let exit = tokio::time::timeout(EXIT_TIMEOUT, agent.wait()).await.ok().and_then(Result::ok);
    let failure = match (ended, exit.filter(|exit| !exit.success())) {
        (Ok(StopReason::EndTurn), _) => None,
        (Ok(reason), _) => Some(format!("it ended its turn with {}", serde_json::json!(reason))),
        (Err(_), Some(exit)) => Some(format!("it ended with {exit} before its turn did")),
        (Err(error), None) => Some(error.to_string()),
    };
    reporter.lock().report(Line::End(failure));
    Ok(())
}

/// Grants a permission request, because the sandbox is the boundary and nobody is there to ask.
fn grant_permission(request: &RequestPermissionRequest) -> RequestPermissionResponse {
    let offered = |kind| request.options.iter().find(|option| option.kind == kind);
    let chosen = offered(PermissionOptionKind::AllowOnce).or_else(|| offered(PermissionOptionKind::AllowAlways));
    RequestPermissionResponse::new(chosen.map_or(RequestPermissionOutcome::Cancelled, |option| {
        RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option.option_id.clone()))
    }))
}

impl Turn {
    async fn take(mut self, agent: ConnectionTo<Agent>) -> agent_client_protocol::Result<StopReason> {
        let initialized = agent.send_request(InitializeRequest::new(ProtocolVersion::V1)).block_task().await?;
        let session = self.open_session(&agent, &initialized.agent_capabilities).await?;
        self.reporter.lock().report(Line::Session(session.to_string()));
        self.reporter.lock().is_live = true;

        let answer = agent.send_request(PromptRequest::new(session.clone(), vec![self.prompt.into()])).block_task();
        let cancel = async {
            self.stop.recv().await;
            agent.send_notification(CancelNotification::new(session))?;
            std::future::pending().await
        };
        tokio::select! {
            answer = answer => Ok(answer?.stop_reason),
            failed = cancel => failed,
        }
    }

    async fn open_session(
        &self,
        agent: &ConnectionTo<Agent>,
        capabilities: &AgentCapabilities,
    ) -> agent_client_protocol::Result<SessionId> {
        let offer = |(name, server): (&String, &Server)| match server {
            Server::Http { url } if capabilities.mcp_capabilities.http => {
                McpServer::Http(McpServerHttp::new(name, url))
            }
            Server::Http { .. } => {
                McpServer::Stdio(McpServerStdio::new(name, PROGRAM).args(vec![RELAY_COMMAND.into(), name.clone()]))
            }
            Server::Stdio { command, args } => {
                let env = env::vars().map(|(name, value)| EnvVariable::new(name, value));
                McpServer::Stdio(McpServerStdio::new(name, command).args(args.clone()).env(env.collect()))
            }
        };
        let servers = self.servers.iter().map(offer).collect::<Vec<_>>();
        let folder = env::current_dir().unwrap_or_default();
        if let Some(id) = &self.earlier {
            let is_resumed = if capabilities.session_capabilities.resume.is_some() {
                let resume = ResumeSessionRequest::new(id.clone(), &folder).mcp_servers(servers.clone());
                agent.send_request(resume).block_task().await.is_ok()
            } else {
                let load = LoadSessionRequest::new(id.clone(), &folder).mcp_servers(servers.clone());
                capabilities.load_session && agent.send_request(load).block_task().await.is_ok()
            };
            // A new session needs another prompt, which only the host can write.
            let refusal = || agent_client_protocol::Error::internal_error().data("it cannot resume its conversation");
            return is_resumed.then(|| id.clone()).ok_or_else(refusal);
        }
        Ok(agent.send_request(NewSessionRequest::new(folder).mcp_servers(servers)).block_task().await?.session_id)
    }
}

impl SharedReporter {
    fn lock(&self) -> MutexGuard<'_, Reporter> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
