//! Reads the loop's metric, in a workspace that the agent has never touched.

use rondo_core::{
    definition::Metric,
    run::progress::{Progress, StepReport},
    text,
};

use super::trees::{Built, Purpose, Tree, broken_service, build_tree};
use crate::{
    steps::{
        commands::{run_strict_shell, sandbox_for},
        context::RunContext,
        error::StepError,
    },
    workspace::Space,
};

pub(crate) async fn measure(
    context: &RunContext<'_>,
    metric: &Metric,
    progress: &Progress,
) -> Result<StepReport, StepError> {
    let measured = async {
        match build_tree(context, Tree::Result, Purpose::Metric, progress).await? {
            Built::Ready(_first_sandbox) => read_metric(context, metric).await,
            Built::Failed(failure) => {
                Ok(Err(format!("`{}` exited with {}", text::one_line(&failure.command, 200), failure.exit_code)))
            }
        }
    };
    match measured.await {
        Err(StepError::ServiceFailed(log)) => {
            let failure = broken_service(context, &log, progress).await?;
            Ok(StepReport::Measured(Err(text::one_line(&failure.output, 1000))))
        }
        measured => measured.map(StepReport::Measured),
    }
}

/// Runs the metric's command, and gives its number or the reason why there is none.
pub(crate) async fn read_metric(context: &RunContext<'_>, metric: &Metric) -> Result<Result<f64, String>, StepError> {
    let finished = run_strict_shell(context, sandbox_for(context, Space::Check), "Metric", &metric.command).await?;
    Ok(match finished.code {
        0 => Metric::number(&finished.stdout).map_err(|problem| format!("the metric's last line {problem}")),
        code => Err(format!(
            "the metric exited with {code}: {}",
            text::one_line(finished.output.lines().last().unwrap_or_default(), 300)
        )),
    })
}
