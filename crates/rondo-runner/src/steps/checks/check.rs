//! Runs the owner's checks as CI would: on a commit of the exact result, in a workspace that the agent has never
//! touched.

use rondo_core::run::{
    evidence::CheckResult,
    progress::{Progress, StepReport},
};
use tokio::time::Instant;

use super::{
    evidence::compare_with_base,
    trees::{Built, Purpose, Tree, broken_service, build_tree, run_checks},
};
use crate::steps::{context::RunContext, error::StepError};

/// Runs the checks on the result, and compares a failure with the base. `deadline` is when the run's time is up.
pub(crate) async fn check(
    context: &RunContext<'_>,
    progress: &Progress,
    deadline: Instant,
) -> Result<StepReport, StepError> {
    match check_result(context, progress, deadline).await {
        Err(StepError::ServiceFailed(log)) => {
            Ok(StepReport::Checked(vec![broken_service(context, &log, progress).await?]))
        }
        results => results.map(StepReport::Checked),
    }
}

async fn check_result(
    context: &RunContext<'_>,
    progress: &Progress,
    deadline: Instant,
) -> Result<Vec<CheckResult>, StepError> {
    let began = Instant::now();
    let first_sandbox = match build_tree(context, Tree::Result, Purpose::Checks, progress).await? {
        Built::Ready(first_sandbox) => first_sandbox,
        Built::Failed(failure) => return Ok(vec![failure]),
    };
    let lines = progress.due_checks(&context.run.definition);
    let mut results = run_checks(context, Tree::Result, &lines, progress, first_sandbox).await?;
    if context.run.definition.evidence && !progress.base_is_unknown && results.iter().any(|check| !check.passed) {
        compare_with_base(context, &mut results, progress, began.elapsed(), deadline).await?;
    }
    Ok(results)
}
