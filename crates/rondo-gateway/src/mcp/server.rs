//! Offers a set of tools as an MCP server, over HTTP or on stdio. It keeps nothing between requests.

use std::{convert::Infallible, fmt::Display, sync::Arc};

use anyhow::Result;
use async_trait::async_trait;
use bytes::Bytes;
use http_body_util::combinators::BoxBody;
use hyper::{Request, Response, body::Body};
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, JsonObject,
        ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
    },
    service::RequestContext,
    transport::{
        StreamableHttpServerConfig, StreamableHttpService, streamable_http_server::session::never::NeverSessionManager,
    },
};
use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::json;
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::{Instrument, Span};

use crate::reply::Refusal;

const LARGEST_REQUEST: usize = 1 << 20;

#[async_trait]
pub trait Tools: Send + Sync {
    fn list(&self) -> Vec<Tool>;

    /// Calls a tool, which is always one that `list` gives. The agent is told of an error, and can go on.
    async fn call(&self, tool: &str, arguments: JsonObject) -> Result<CallToolResult>;
}

#[derive(Clone)]
pub struct Server {
    tools: Arc<dyn Tools>,
    revoked: CancellationToken,
    /// The tool calls in progress. A sandbox has not ended until they have.
    calls: TaskTracker,
    /// The span in which tools are called. The MCP library calls them from tasks of its own, which inherit none.
    span: Span,
}

/// Describes a tool. Its schema holds no references, because not every model follows them.
pub fn tool<Arguments: JsonSchema>(name: impl Display, description: &'static str) -> Tool {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<Arguments>();
    schema.remove("title");
    schema.ensure_object().entry("properties").or_insert(json!({}));
    Tool::new(name.to_string(), description, std::mem::take(schema.ensure_object()))
}

/// Makes a successful result that holds one text.
pub fn text_result(text: impl Into<String>) -> CallToolResult {
    CallToolResult::success(vec![ContentBlock::text(text)])
}

impl Server {
    pub fn new(tools: impl Tools + 'static) -> Self {
        Self {
            tools: Arc::new(tools),
            revoked: CancellationToken::new(),
            calls: TaskTracker::new(),
            span: Span::none(),
        }
    }

    /// Makes a server whose calls run in the current span, are tracked by `calls`, and end when `revoked` is cancelled.
    pub(crate) fn for_sandbox(tools: Arc<dyn Tools>, revoked: CancellationToken, calls: TaskTracker) -> Self {
        Self { tools, revoked, calls, span: Span::current() }
    }

    pub async fn on_stdio(self) -> Result<()> {
        Ok(self.serve(rmcp::transport::stdio()).await?.waiting().await.map(drop)?)
    }

    /// Answers one HTTP request. It accepts any `Host` header, so the caller must know who is asking.
    pub async fn answer(
        self,
        request: Request<impl Body<Data: Send, Error: Display> + Send + 'static>,
    ) -> Response<BoxBody<Bytes, Infallible>> {
        let config = StreamableHttpServerConfig::default()
            .disable_allowed_hosts()
            .with_legacy_session_mode(false)
            .with_json_response(true)
            .with_max_request_body_bytes(LARGEST_REQUEST);
        StreamableHttpService::new(move || Ok(self.clone()), Arc::new(NeverSessionManager::default()), config)
            .handle(request)
            .await
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("rondo", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.list()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        if !self.tools.list().iter().any(|tool| tool.name == request.name) {
            return Err(ErrorData::invalid_params("there is no such tool, or the connector does not allow it", None));
        }
        let call = self.tools.call(&request.name, request.arguments.unwrap_or_default()).instrument(self.span.clone());
        let failure = match self.calls.track_future(self.revoked.run_until_cancelled(call)).await {
            Some(Ok(result)) => return Ok(result.into()),
            Some(Err(error)) => format!("{error:#}"),
            None => Refusal::revoked().message,
        };
        Ok(CallToolResult::error(vec![ContentBlock::text(failure)]).into())
    }
}
