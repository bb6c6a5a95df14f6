//! Connects to a remote MCP server with its credentials, and offers the tools on its allow-list.

use std::{error::Error, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use backon::{ExponentialBuilder, Retryable};
use hyper::header::HeaderValue;
use rmcp::{
    RoleClient, ServiceError,
    model::{CallToolRequestParams, ProtocolVersion},
    service::{ClientInitializeError, ClientLifecycleMode, ClientServiceExt, RunningService},
    transport::{
        StreamableHttpClientTransport,
        streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError},
    },
};
use rondo_core::{
    definition::Remote,
    text::{self, mask::Mask},
};
use serde::{Serialize, de::DeserializeOwned};
use tokio::{sync::Mutex, time::timeout};

use super::{CallToolResult, JsonObject, Tool, Tools};
use crate::client;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const LONGEST_CALL: Duration = Duration::from_mins(5);
const LARGEST_REPLY: usize = 8 << 20;
const MAX_PAGES: usize = 20;

type Client = RunningService<RoleClient, ()>;

pub struct Connection {
    remote: Remote,
    http: reqwest::Client,
    client: Mutex<Arc<Client>>,
    tools: Vec<Tool>,
    /// The mask that hides the credentials, because some servers quote those that they were sent.
    mask: Mask,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unreachable(String);

impl Connection {
    pub async fn open(remote: Remote, may_be_private: bool) -> Result<Self, Unreachable> {
        let http =
            client::for_url(&remote.url, may_be_private).await.map_err(|error| Unreachable(error.to_string()))?;
        Self::through(http.clone(), remote).await
    }

    pub async fn through(http: reqwest::Client, remote: Remote) -> Result<Self, Unreachable> {
        let mask = Mask::new(remote.credentials().iter().map(|credential| ("credential", credential.as_str())));
        let open = async {
            let client = connect(&remote, &http).await?;
            let listed = timeout(CONNECT_TIMEOUT, client.list_all_tools_with_max_pages(MAX_PAGES)).await??;
            let tools: Vec<Tool> = listed.items.into_iter().filter(|tool| remote.allows(&tool.name)).collect();
            anyhow::Ok((client, masked(&mask, &tools)?))
        };
        let (client, tools) = open.await.map_err(|error| Unreachable(describe_error(&remote, &mask, &error)))?;
        Ok(Self { remote, http, client: Mutex::new(Arc::new(client)), tools, mask })
    }
}

#[async_trait]
impl Tools for Connection {
    fn list(&self) -> Vec<Tool> {
        self.tools.clone()
    }

    /// A call that was cut off is never sent again, because it may have had its effect.
    async fn call(&self, tool: &str, arguments: JsonObject) -> Result<CallToolResult> {
        let client = self.client.lock().await.clone();
        let call = client.call_tool(CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments));
        let error = match timeout(LONGEST_CALL, call).await.context("the connector did not answer in time")? {
            Ok(result) => return masked(&self.mask, &result),
            Err(ServiceError::McpError(refusal)) => anyhow!("the connector refused: {}", refusal.message),
            Err(_) => {
                let again = connect(&self.remote, &self.http).await;
                *self.client.lock().await =
                    Arc::new(again.map_err(|error| Unreachable(describe_error(&self.remote, &self.mask, &error)))?);
                anyhow!("the call was cut off, and may or may not have taken effect")
            }
        };
        Err(anyhow!(describe_error(&self.remote, &self.mask, &error)))
    }
}

/// Connects to the server. It tries three times, within a few seconds unless the server hangs.
async fn connect(remote: &Remote, http: &reqwest::Client) -> Result<Client> {
    let open = async |lifecycle| {
        let header = |(name, value): &(String, String)| {
            let mut value = HeaderValue::from_str(value)?;
            value.set_sensitive(true);
            anyhow::Ok((name.parse()?, value))
        };
        let config = StreamableHttpClientTransportConfig::with_uri(remote.url.as_str())
            .custom_headers(remote.headers.iter().map(header).collect::<Result<_>>()?)
            .max_json_response_size(LARGEST_REPLY)
            .max_sse_event_size(LARGEST_REPLY);
        let transport = StreamableHttpClientTransport::with_client(http.clone(), config);
        match timeout(CONNECT_TIMEOUT, ().serve_with_lifecycle(transport, lifecycle))
            .await
            .context("it did not answer in time")?
        {
            Ok(client) => Ok(client),
            // The transport error's own message is mostly the names of types.
            Err(ClientInitializeError::TransportError { error, .. }) => Err(anyhow!(root_cause(&*error.error))),
            Err(error) => Err(error.into()),
        }
    };
    // Nearly every server takes the older handshake, and its error says more.
    let once = || async {
        match open(ClientLifecycleMode::Initialize).await {
            Err(error) => open(ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] })
                .await
                .or(Err(error)),
            opened => opened,
        }
    };
    once.retry(ExponentialBuilder::new().with_min_delay(Duration::from_millis(500)).with_max_times(2)).await
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    match error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::Client(error)) => root_cause(error),
        _ => error.source().map_or_else(|| error.to_string(), root_cause),
    }
}

fn masked<T: Serialize + DeserializeOwned>(mask: &Mask, value: &T) -> Result<T> {
    let mut value = serde_json::to_value(value)?;
    mask.json(&mut value);
    Ok(serde_json::from_value(value)?)
}

/// Describes an error in one line, without credentials and without the URL's path, which for some servers is one.
fn describe_error(Remote { url, .. }: &Remote, mask: &Mask, error: &anyhow::Error) -> String {
    text::one_line(&mask.text(&format!("{error:#}").replace(url.as_str(), &url.origin().ascii_serialization())), 600)
}
