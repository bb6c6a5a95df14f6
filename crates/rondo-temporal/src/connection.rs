//! Connects to Temporal. Servers start activities through the connection, and workers poll it.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use futures_util::future::LocalBoxFuture;
use rondo_core::{problem::Problem, text};
use temporalio_client::{
    Connection, ConnectionOptions, RetryOptions,
    grpc::WorkflowService,
    tonic::{Request, Response, Status},
};
use temporalio_common::{
    envconfig::{ConfigError, LoadClientConfigProfileOptions, load_client_config_profile},
    protos::temporal::api::{
        enums::v1::TaskQueueKind,
        taskqueue::v1::TaskQueue,
        workflowservice::v1::{DescribeNamespaceRequest, DescribeNamespaceResponse},
    },
};
use tokio::time::timeout;

pub(crate) const CALL_TIMEOUT: Duration = Duration::from_secs(5);

/// A connection to one namespace of Temporal, for one installation of Rondo.
#[derive(Clone)]
pub struct Temporal {
    connection: Connection,
    pub(crate) namespace: String,
    /// The installation's id, which keeps apart the task queues of installations that share a namespace.
    installation: String,
}

impl Temporal {
    /// Connects to a namespace. TLS and the API key come from the variables that Temporal's own tools read.
    ///
    /// `installation` is awaited only after that, or a process that fails to start could create the installation.
    pub async fn connect(
        address: &str,
        namespace: &str,
        installation: impl Future<Output = Result<String>>,
    ) -> Result<Self> {
        let connecting = timeout(CALL_TIMEOUT, Self::connect_to_namespace(address, namespace));
        let (connected, described) = connecting.await.unwrap_or_else(|_| Err(no_answer())).map_err(|error| {
            let message = format!("cannot use Temporal at {address}: {}", text::one_line(&causes(&error), 600));
            let remedy = "check --temporal HOST:PORT and --namespace, and for a secured cluster TEMPORAL_API_KEY or TEMPORAL_TLS";
            Problem::new(message, remedy)
        })?;
        let capabilities = described.namespace_info.and_then(|info| info.capabilities);
        ensure!(
            capabilities.is_some_and(|capabilities| capabilities.standalone_activities),
            Problem::new(
                format!("the namespace {namespace} of Temporal at {address} has no standalone activities"),
                "use Temporal 1.31 or later, with `activity.enableStandalone` set to true in its dynamic configuration"
            )
        );
        Ok(Self { installation: installation.await?, ..connected })
    }

    /// The future is boxed so that Temporal's large client is compiled in this crate, and not in the caller's.
    #[inline(never)]
    fn connect_to_namespace<'a>(
        address: &'a str,
        namespace: &'a str,
    ) -> LocalBoxFuture<'a, Result<(Self, DescribeNamespaceResponse)>> {
        Box::pin(async move {
            let mut options = settings(address).map_err(|error| anyhow!("{error}"))?;
            // The reconcilers try again, and know when to.
            options.retry_options = RetryOptions::no_retries();
            let connection = Connection::connect(options).await?;
            let temporal = Self { connection, namespace: namespace.to_owned(), installation: String::new() };
            temporal.describe_namespace().await.map(|described| (temporal, described))
        })
    }

    pub(crate) fn service(&self) -> impl WorkflowService + use<> {
        self.connection.clone()
    }

    pub(crate) async fn describe_namespace(&self) -> Result<DescribeNamespaceResponse> {
        let request = DescribeNamespaceRequest { namespace: self.namespace.clone(), ..Default::default() };
        answer(self.service().describe_namespace(Request::new(request))).await.map_err(plain)
    }

    /// Gives the queue of the runs that need a label, or of those that need none.
    pub(crate) fn task_queue(&self, label: Option<&str>) -> TaskQueue {
        let name = format!("rondo-{}{}", self.installation, label.map(|label| format!("/{label}")).unwrap_or_default());
        TaskQueue { name, kind: TaskQueueKind::Normal.into(), ..Default::default() }
    }
}

/// Waits a few seconds for the answer to a call.
pub(crate) async fn answer<T>(call: impl Future<Output = Result<Response<T>, Status>>) -> Result<T, Status> {
    let answered = timeout(CALL_TIMEOUT, call).await.map_err(|_| Status::deadline_exceeded(no_answer().to_string()))?;
    answered.map(Response::into_inner)
}

/// Leaves out of an error the headers and the details that gRPC adds to it.
pub(crate) fn plain(status: Status) -> anyhow::Error {
    anyhow!("{}", status.message())
}

fn no_answer() -> anyhow::Error {
    anyhow!("it does not answer")
}

fn settings(address: &str) -> Result<ConnectionOptions, ConfigError> {
    let mut profile =
        load_client_config_profile(LoadClientConfigProfileOptions::builder().disable_file(true).build(), None)?;
    profile.address = Some(address.to_owned());
    profile.try_into()
}

/// Describes an error by its first and last cause. The causes in between only repeat one or the other.
fn causes(error: &anyhow::Error) -> String {
    match error.chain().len() {
        1 => error.to_string(),
        _ => format!("{} ({})", error.to_string().split(':').next().unwrap_or_default(), error.root_cause()),
    }
}
