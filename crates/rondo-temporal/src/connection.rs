//! Connects to Temporal. Servers start workflows through the connection, and workers poll it.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};
use async_trait::async_trait;
use futures_util::future::LocalBoxFuture;
use rondo_app::cluster::placement::Handover;
use rondo_core::{
    cluster::{Assignment, Placement},
    problem::Problem,
    text,
};
use rondo_runner::Worker;
use temporalio_client::{
    Client, ClientOptions, Connection, ConnectionOptions, RetryOptions, WorkflowStartOptions, WorkflowTerminateOptions,
    errors::WorkflowStartError, tonic::Request,
};
use temporalio_common::{
    envconfig::{ConfigError, LoadClientConfigProfileOptions, load_client_config_profile},
    protos::temporal::api::workflowservice::v1::DescribeNamespaceRequest,
    worker::WorkerDeploymentOptions,
};
use temporalio_sdk::{
    Runtime, WorkerOptions,
    runtime::worker_tuner::{FixedSizeSlotSupplier, TunerHolder},
};
use tokio::time::{sleep, timeout};

use crate::workflow::{LONGEST_WORKFLOW, RunWorkflow, StepActivity};

const CALL_TIMEOUT: Duration = Duration::from_secs(5);
/// The time that a drained worker stays, so that the last workflow can be told that its run is over.
const EXIT_DELAY: Duration = Duration::from_secs(1);
/// The number of tasks that Temporal may give a worker at once. The database limits a worker's runs and an activity
/// only waits for one of them, so an activity must never lack a slot.
const SLOTS: usize = 100_000;

/// A connection to one namespace of Temporal, for one installation of Rondo.
#[derive(Clone)]
pub struct Temporal {
    client: Client,
    namespace: String,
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
        let connected = with_timeout(Self::connect_to_namespace(address, namespace)).await.map_err(|error| {
            let message = format!("cannot use Temporal at {address}: {}", text::one_line(&causes(&error), 600));
            let remedy = "check --temporal HOST:PORT and --namespace, and for a secured cluster TEMPORAL_API_KEY or TEMPORAL_TLS";
            Problem::new(message, remedy)
        })?;
        Ok(Self { installation: installation.await?, ..connected })
    }

    /// The future is boxed so that Temporal's large client is compiled in this crate, and not in the caller's.
    #[inline(never)]
    fn connect_to_namespace<'a>(address: &'a str, namespace: &'a str) -> LocalBoxFuture<'a, Result<Self>> {
        Box::pin(async move {
            let mut options = settings(address).map_err(|error| anyhow!("{error}"))?;
            // The reconcilers try again, and know when to.
            options.retry_options = RetryOptions::no_retries();
            let client = Client::new(Connection::connect(options).await?, ClientOptions::new(namespace).build())?;
            let temporal = Self { client, namespace: namespace.to_owned(), installation: String::new() };
            temporal.describe_namespace().await.map(|()| temporal)
        })
    }

    pub fn into_handover(self) -> Arc<dyn Handover> {
        Arc::new(self)
    }

    /// Takes the steps of a worker's runs, until it has drained. The future is boxed so that it is compiled in this crate.
    #[inline(never)]
    pub fn drive<'a>(&'a self, worker: &'a Arc<Worker>) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(self.take_tasks(worker))
    }

    async fn take_tasks(&self, worker: &Arc<Worker>) -> Result<()> {
        let slots = || FixedSizeSlotSupplier::new(SLOTS);
        let tuner = TunerHolder::builder()
            .workflow_task_slot_supplier(slots())
            .activity_task_slot_supplier(slots())
            .local_activity_task_slot_supplier(slots())
            .nexus_task_slot_supplier(slots());
        let options = WorkerOptions::new(self.task_queue(worker.name()))
            .deployment_options(WorkerDeploymentOptions::from_build_id(env!("CARGO_PKG_VERSION").to_owned()))
            .client_identity_override(worker.name().to_owned())
            .tuner(tuner.build())
            .register_workflow::<RunWorkflow>()?
            .register_activities(StepActivity { worker: worker.clone() });
        let runtime = Runtime::from_current_tokio(Default::default())?;
        let mut poller = temporalio_sdk::Worker::new(&runtime, self.client.clone(), options.build())?;
        let work = async {
            Box::pin(worker.work()).await?;
            sleep(EXIT_DELAY).await;
            Ok(())
        };
        let watch_health = async {
            loop {
                sleep(CALL_TIMEOUT).await;
                worker.set_temporal_reachable(self.check().await.is_ok());
            }
        };
        tokio::select! {
            never = watch_health => never,
            worked = work => worked,
            polled = Box::pin(poller.run()) => polled.context("cannot take tasks from Temporal"),
        }
    }

    async fn describe_namespace(&self) -> Result<()> {
        let request = DescribeNamespaceRequest { namespace: self.namespace.clone(), ..Default::default() };
        let described = self.client.connection().workflow_service().describe_namespace(Request::new(request)).await;
        described.map(drop).map_err(|status| anyhow!("{}", status.message()))
    }

    fn task_queue(&self, worker: &str) -> String {
        format!("rondo-{}-{worker}", self.installation)
    }
}

#[async_trait]
impl Handover for Temporal {
    async fn hand_over(&self, Placement { assignment, worker }: &Placement) -> Result<()> {
        let options = WorkflowStartOptions::new(self.task_queue(worker), workflow_id(*assignment));
        let start = async {
            match self
                .client
                .start_workflow(RunWorkflow::run, *assignment, options.execution_timeout(LONGEST_WORKFLOW).build())
                .await
            {
                Err(WorkflowStartError::AlreadyStarted { .. }) => Ok(false),
                started => Ok(started.map(|_| true)?),
            }
        };
        if with_timeout(start).await.context("cannot start a workflow in Temporal")? && assignment.epoch > 1 {
            // A lost worker's workflow would only wait for that worker until it timed out. Any other earlier workflow
            // has ended, so terminating it fails harmlessly.
            let earlier = self.client.get_workflow_handle::<RunWorkflow>(workflow_id(Assignment {
                epoch: assignment.epoch - 1,
                ..*assignment
            }));
            let why = WorkflowTerminateOptions::builder().reason("the run has been placed anew".to_owned()).build();
            let _ = timeout(CALL_TIMEOUT, earlier.terminate(why)).await;
        }
        Ok(())
    }

    async fn check(&self) -> Result<()> {
        with_timeout(self.describe_namespace()).await.context("Temporal is down, so fires queue")
    }
}

fn settings(address: &str) -> Result<ConnectionOptions, ConfigError> {
    let mut profile =
        load_client_config_profile(LoadClientConfigProfileOptions::builder().disable_file(true).build(), None)?;
    profile.address = Some(address.to_owned());
    profile.try_into()
}

fn workflow_id(Assignment { run, epoch }: Assignment) -> String {
    format!("{run}/{epoch}")
}

async fn with_timeout<T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(CALL_TIMEOUT, call).await.unwrap_or_else(|_| Err(anyhow!("it does not answer")))
}

/// Describes an error by its first and last cause. The causes in between only repeat one or the other.
fn causes(error: &anyhow::Error) -> String {
    match error.chain().len() {
        1 => error.to_string(),
        _ => format!("{} ({})", error.to_string().split(':').next().unwrap_or_default(), error.root_cause()),
    }
}
