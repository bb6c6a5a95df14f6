//! Starts the activity of each run that needs a worker.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use async_trait::async_trait;
use rondo_app::cluster::handover::Handover;
use rondo_core::{cluster::Task, ids::RunId};
use temporalio_client::{
    grpc::WorkflowService,
    tonic::{Code, Request},
};
use temporalio_common::protos::temporal::api::{
    common::v1::{ActivityType, RetryPolicy},
    workflowservice::v1::StartActivityExecutionRequest,
};
use uuid::Uuid;

use crate::connection::{Temporal, answer, plain};

const ACTIVITY: &str = "rondo.run";
/// The time limit of an activity. A run outlasts it, and gets another if it needs a worker after that.
const LONGEST_ACTIVITY: Duration = Duration::from_hours(24);
const PAUSE_BEFORE_RETRY: Duration = Duration::from_millis(200);

impl Temporal {
    pub fn into_handover(self) -> Arc<dyn Handover> {
        Arc::new(self)
    }
}

#[async_trait]
impl Handover for Temporal {
    async fn hand_over(&self, task: &Task) -> Result<()> {
        // The database counts a run's interruptions and ends it, so Temporal tries for as long as it takes.
        let retry_policy = RetryPolicy {
            initial_interval: Some(PAUSE_BEFORE_RETRY.try_into()?),
            backoff_coefficient: 1.0,
            ..Default::default()
        };
        let request = StartActivityExecutionRequest {
            namespace: self.namespace.clone(),
            request_id: Uuid::new_v4().to_string(),
            activity_id: format!("{}/{}", task.run, task.epoch + 1),
            activity_type: Some(ActivityType { name: ACTIVITY.to_owned() }),
            task_queue: Some(self.task_queue(task.label.as_deref())),
            schedule_to_close_timeout: Some(LONGEST_ACTIVITY.try_into()?),
            heartbeat_timeout: Some(task.heartbeat_timeout.try_into()?),
            retry_policy: Some(retry_policy),
            ..Default::default()
        };
        match answer(self.service().start_activity_execution(Request::new(request))).await {
            Err(status) if status.code() != Code::AlreadyExists => {
                Err(plain(status).context("cannot start an activity in Temporal"))
            }
            Ok(_) | Err(_) => Ok(()),
        }
    }

    async fn check(&self) -> Result<()> {
        self.describe_namespace().await.map(drop).context("Temporal is down, so fires queue")
    }
}

/// Gives the run that an activity is for.
pub(crate) fn run_of(activity_id: &str) -> Option<RunId> {
    activity_id.split_once('/')?.0.parse().ok()
}
