//! Defines the workflow and its one activity.
//!
//! Runs in flight are replayed against this code after an upgrade, so it must fit each history in `histories/`.

use std::{pin::pin, sync::Arc, time::Duration};

use anyhow::anyhow;
use rondo_core::cluster::Assignment;
use rondo_runner::Worker;
use temporalio_common::RetryPolicy;
use temporalio_macros::{activities, workflow, workflow_methods};
use temporalio_sdk::{
    ActivityOptions, WorkflowContext, WorkflowResult,
    activities::{ActivityContext, ActivityError},
};

/// The time limit of a workflow. One that has timed out is started again, and finds its run as it is.
pub(crate) const LONGEST_WORKFLOW: Duration = Duration::from_hours(24);
/// The timeout of an activity's heartbeat. It can be short, because a retry only waits for the step that is under way.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(15);
const HEARTBEAT_EVERY: Duration = Duration::from_secs(3);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// The workflow of one assignment, which asks for step after step until the run has no more to do on its worker.
#[workflow]
#[derive(Default)]
pub(crate) struct RunWorkflow;

/// The activity that lets a run take a step on this worker.
pub(crate) struct StepActivity {
    pub(crate) worker: Arc<Worker>,
}

#[workflow_methods]
impl RunWorkflow {
    #[run(name = "rondo.run")]
    pub(crate) async fn run(context: &mut WorkflowContext<Self>, assignment: Assignment) -> WorkflowResult<()> {
        let mut next = Some("begin".to_owned());
        while let Some(step) = next {
            // The database counts a run's interruptions and ends it, so Temporal need not.
            let options = ActivityOptions::with_start_to_close_timeout(LONGEST_WORKFLOW)
                .heartbeat_timeout(HEARTBEAT_TIMEOUT)
                .retry_policy(RetryPolicy::builder().maximum_interval(LONGEST_PAUSE).build())
                .summary(step);
            next = context.execute_activity(StepActivity::take, assignment, options.build()).await?;
        }
        Ok(())
    }
}

#[activities]
impl StepActivity {
    /// Lets the run take one step, and gives the name of the next, if it has one.
    #[activity(name = "rondo.step")]
    pub(crate) async fn take(
        self: Arc<Self>,
        context: ActivityContext,
        assignment: Assignment,
    ) -> Result<Option<String>, ActivityError> {
        let mut step = pin!(self.worker.step(assignment));
        loop {
            tokio::select! {
                next = &mut step => return Ok(next?.map(|next| next.to_string())),
                () = tokio::time::sleep(HEARTBEAT_EVERY) => context.record_heartbeat(()).await?,
                // Only a stop in Rondo ends a run.
                () = context.cancelled() => return Err(anyhow!("the step goes on, and a retry waits for it").into()),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use temporalio_client::WorkflowHistory;
    use temporalio_sdk::workflow_replayer::{WorkflowReplayer, WorkflowReplayerOptions};

    use super::*;

    async fn replay(history: &str) -> Result<(), String> {
        let options = WorkflowReplayerOptions::new().register_workflow::<RunWorkflow>().unwrap().build();
        let history = WorkflowHistory::from_json(history.as_bytes()).unwrap();
        WorkflowReplayer::new(options).unwrap().replay_workflow(history).await.map_err(|error| error.to_string())
    }

    #[tokio::test]
    async fn every_recorded_history_replays_and_one_from_other_code_does_not() {
        let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/histories")).unwrap();
        let histories: Vec<String> = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap()).collect();
        for history in &histories {
            assert_eq!(replay(history).await, Ok(()));
        }
        assert!(replay(&histories[0].replace("rondo.step", "rondo.other")).await.is_err());
    }
}
