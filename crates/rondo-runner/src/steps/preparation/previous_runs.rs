//! Gives a run of a chain the artifacts of the runs whose end has started it.

use std::path::Path;

use anyhow::Result;
use rondo_app::chains;
use rondo_core::{
    events::{self, chain::RUN_FINISHED},
    run::BY_CANDIDATE,
};

use crate::steps::{context::RunContext, stored_files::copy_artifacts};

/// The number of runs whose artifacts are copied, where the fires of several have joined one run.
const MOST_RUNS: usize = 10;

pub(super) async fn copy_in(context: &RunContext<'_>) -> Result<()> {
    let matching = events::patterns_of(RUN_FINISHED);
    let mut awaited = context.run.definition.triggers.iter().flat_map(|trigger| trigger.patterns());
    if !awaited.any(|pattern| matching.contains(pattern)) {
        return Ok(());
    }
    let previous = chains::previous_runs(&context.runner.app, &context.run).await?;
    if previous.len() > MOST_RUNS {
        context.journal.note(format!("the run has the artifacts of only the first {MOST_RUNS} runs that started it"));
    }
    for (run, may_read) in previous.into_iter().take(MOST_RUNS) {
        if !may_read {
            context
                .journal
                .note(format!("the run {run} has expired or is someone else's, so its artifacts are missing"));
            continue;
        }
        context.runner.sandboxes.make_folder(&context.workspace.previous())?;
        let of_result = |name: &str| (!Path::new(name).starts_with(BY_CANDIDATE)).then(|| name.to_owned());
        copy_artifacts(context, run, &context.workspace.previous().join(run.to_string()), of_result).await?;
    }
    Ok(())
}
