//! Reads the loop's metric, in a workspace that the agent has never touched.

use rondo_core::{
    definition::Metric,
    run::progress::{Progress, StepReport},
    text,
};

use super::{Halt, Steps, check::Tree};
use crate::workspace::Space;

impl Steps<'_> {
    pub(crate) async fn measure(&self, metric: &Metric, progress: &Progress) -> Result<StepReport, Halt> {
        let measured = match self.build_tree(Tree::Result, progress).await? {
            Some(failure) => {
                Err(format!("`{}` exited with {}", text::one_line(&failure.command, 200), failure.exit_code))
            }
            None => self.read_metric(metric).await?,
        };
        Ok(StepReport::Measured(measured))
    }

    /// The number, or why there is none.
    pub(super) async fn read_metric(&self, metric: &Metric) -> Result<Result<f64, String>, Halt> {
        let ran = self.strict_shell(self.sandbox_for(Space::Check), "Metric", &metric.command).await?;
        Ok(match ran.code {
            0 => Metric::number(&ran.stdout).map_err(|problem| format!("the metric's last line {problem}")),
            code => Err(format!(
                "the metric exited with {code}: {}",
                text::one_line(ran.output.lines().last().unwrap_or_default(), 300)
            )),
        })
    }
}
