//! Takes a worker's tasks from Temporal while it has a free slot, and sends their heartbeats.

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::Result;
use futures_util::future::{LocalBoxFuture, select_all};
use rondo_runner::{TaskEnd, Worker};
use temporalio_client::{
    grpc::WorkflowService,
    tonic::{Code, Request, Status},
};
use temporalio_common::protos::temporal::api::{
    failure::v1::{ApplicationFailureInfo, Failure, failure::FailureInfo},
    workflowservice::v1::{
        PollActivityTaskQueueRequest, PollActivityTaskQueueResponse as ActivityTask,
        RecordActivityTaskHeartbeatRequest, RespondActivityTaskCompletedRequest, RespondActivityTaskFailedRequest,
    },
};
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;

use crate::{
    connection::{CALL_TIMEOUT, Temporal, answer},
    handover::run_of,
};

/// Temporal answers a poll after a minute even if it has no task.
const LONGEST_POLL: Duration = Duration::from_secs(70);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
const HEARTBEATS_IN_A_TIMEOUT: u32 = 3;
/// The longest time that a drained worker stays to say how its last tasks have ended.
const LONGEST_EXIT: Duration = Duration::from_secs(1);

impl Temporal {
    /// Gives a worker its runs until it has drained. The future is boxed so that it is compiled in this crate.
    #[inline(never)]
    pub fn drive<'a>(&'a self, worker: &'a Arc<Worker>) -> LocalBoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let tasks = TaskTracker::new();
            let labels = worker.labels().iter().map(|label| Some(label.as_str())).chain([None]);
            let pollers = labels.map(|label| Box::pin(self.poll_continuously(worker, label, &tasks)));
            tokio::select! {
                (never, ..) = select_all(pollers) => match never {},
                never = self.watch_health(worker) => match never {},
                worked = Box::pin(worker.work()) => worked?,
            }
            tasks.close();
            let _ = timeout(LONGEST_EXIT, tasks.wait()).await;
            Ok(())
        })
    }

    /// A poll is never cancelled, since a task could be on its way. If the last slot has gone to another queue's task
    /// meanwhile, the worker hands this one back.
    async fn poll_continuously(&self, worker: &Arc<Worker>, label: Option<&str>, tasks: &TaskTracker) -> Infallible {
        loop {
            worker.until_free().await;
            let mut request = Request::new(PollActivityTaskQueueRequest {
                namespace: self.namespace.clone(),
                task_queue: Some(self.task_queue(label)),
                identity: worker.name().to_owned(),
                ..Default::default()
            });
            request.set_timeout(LONGEST_POLL);
            match self.service().poll_activity_task_queue(request).await {
                Ok(response) => {
                    let task = response.into_inner();
                    // A poll that has found nothing gives an empty task.
                    if let Some(run) = run_of(&task.activity_id) {
                        tasks.spawn(self.clone().report_on(task, worker.name().to_owned(), worker.take(run)));
                    }
                }
                Err(status) => {
                    tracing::debug!("cannot poll Temporal: {}", status.message());
                    sleep(PAUSE_AFTER_FAILURE).await;
                }
            }
        }
    }

    /// Only a stop in Rondo ends a run, so the work goes on whatever Temporal answers. If Temporal does not hear how the
    /// task has ended, it tries again, and the retry finds that out from the database.
    async fn report_on(self, task: ActivityTask, identity: String, work: impl Future<Output = TaskEnd>) {
        let heartbeats = async {
            self.send_heartbeats(&task, &identity).await;
            std::future::pending().await
        };
        let end = tokio::select! {
            end = work => end,
            never = heartbeats => never,
        };
        if let Err(status) = self.respond(&task, identity, end).await {
            tracing::debug!(task.activity_id, "Temporal has not heard how the task ended: {}", status.message());
        }
    }

    /// Returns once Temporal no longer knows this attempt.
    async fn send_heartbeats(&self, task: &ActivityTask, identity: &str) {
        let Some(heartbeat_timeout) = task.heartbeat_timeout.and_then(|time| Duration::try_from(time).ok()) else {
            return;
        };
        loop {
            sleep(heartbeat_timeout / HEARTBEATS_IN_A_TIMEOUT).await;
            let request = RecordActivityTaskHeartbeatRequest {
                task_token: task.task_token.clone(),
                identity: identity.to_owned(),
                namespace: self.namespace.clone(),
                ..Default::default()
            };
            let recorded = answer(self.service().record_activity_task_heartbeat(Request::new(request))).await;
            if recorded.is_err_and(|status| status.code() == Code::NotFound) {
                return;
            }
        }
    }

    async fn respond(&self, task: &ActivityTask, identity: String, end: TaskEnd) -> Result<(), Status> {
        let task_token = task.task_token.clone();
        let namespace = self.namespace.clone();
        match end {
            TaskEnd::Done => {
                let request =
                    RespondActivityTaskCompletedRequest { task_token, identity, namespace, ..Default::default() };
                answer(self.service().respond_activity_task_completed(Request::new(request))).await.map(drop)
            }
            TaskEnd::HandedBack => {
                let failure = Some(Failure {
                    message: "the worker has no free slot, is draining, or has lost its lease".to_owned(),
                    failure_info: Some(FailureInfo::ApplicationFailureInfo(ApplicationFailureInfo::default())),
                    ..Default::default()
                });
                let request =
                    RespondActivityTaskFailedRequest { task_token, failure, identity, namespace, ..Default::default() };
                answer(self.service().respond_activity_task_failed(Request::new(request))).await.map(drop)
            }
        }
    }

    async fn watch_health(&self, worker: &Worker) -> Infallible {
        loop {
            sleep(CALL_TIMEOUT).await;
            worker.set_temporal_reachable(self.describe_namespace().await.is_ok());
        }
    }
}
