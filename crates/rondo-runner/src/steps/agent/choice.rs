//! Has the reviewer choose between the candidates that the checks, the evidence and the metric cannot tell apart.
//!
//! Invariant: the choice only breaks a tie. If the reviewer fails, or has no time or money left, the run goes on without
//! it.

use rondo_core::{
    catalog::resources::InstallSpec,
    definition::Reviewer,
    outcome::Reason,
    run::{BY_CANDIDATE, TRANSCRIPT, progress::Progress, prompt::choice_prompt, ranking::Choice},
};
use rondo_sandbox::Spec;
use tokio::time::Instant;

use super::{
    prompt::gather_briefing,
    review::{read_verdict, run_reviewer},
};
use crate::steps::{
    checks::{Tree, build_check_space},
    context::RunContext,
    error::StepError,
    stored_files::copy_artifacts,
};

const CANDIDATES: &str = "/rondo/candidates";

/// `finalists` holds the numbers of the candidates to choose between.
pub(crate) async fn choose(
    context: &RunContext<'_>,
    reviewer: &Reviewer,
    progress: &Progress,
    finalists: &[u64],
    deadline: Instant,
) -> anyhow::Result<Option<Choice>> {
    let (limited, _timer) = context.for_part(deadline, "its share of the run's time ran out");
    let ending = match ask(&limited, reviewer, progress, finalists).await {
        Ok(choice) => return Ok(choice),
        Err(error) => context.ending_of(error)?,
    };
    context.journal.note(format!("the reviewer made no choice between the candidates: {}", ending.detail));
    if ending.reason == Reason::StopUnconfirmed {
        context.control.halt(ending);
    }
    Ok(None)
}

async fn ask(
    context: &RunContext<'_>,
    reviewer: &Reviewer,
    progress: &Progress,
    finalists: &[u64],
) -> Result<Option<Choice>, StepError> {
    let workspace = &context.workspace;
    let name = InstallSpec::name_or_command(context.installed().agents.reviewer.as_ref());
    context.journal.step(&format!("Choosing between the candidates: {name}"));
    build_check_space(context, Tree::Base, progress).await?;
    context.runner.sandboxes.make_folder(&workspace.finalists())?;
    for number in finalists {
        let folder = format!("{BY_CANDIDATE}/{number}/");
        // A transcript would tell the reviewer whose work it is.
        let shown = |name: &str| name.strip_prefix(&folder).filter(|name| *name != TRANSCRIPT).map(str::to_owned);
        copy_artifacts(context, context.run.id, &workspace.finalists().join(number.to_string()), shown).await?;
    }
    let briefing = gather_briefing(context, progress).await?;
    let prompt = choice_prompt(&context.run.definition, reviewer, &briefing, progress, finalists);
    let with_work = |spec: Spec| spec.read_only(workspace.finalists(), CANDIDATES).env("RONDO_CANDIDATES", CANDIDATES);
    let turn = run_reviewer(context, reviewer, progress, &prompt, with_work).await?;
    let answer = read_verdict(context);

    let failed = |cause: String| Err(StepError::Ended(Reason::AgentError.because(cause)));
    match (turn.interruption, turn.outcome.failure, answer.choice) {
        (Some(ending), ..) => Err(StepError::Ended(ending)),
        (None, Some(failure), _) => failed(failure),
        (None, None, Some(other)) if !finalists.contains(&other) => failed(format!("{other} is not one of them")),
        (None, None, choice) => {
            Ok(choice.map(|candidate| Choice { candidate, reason: answer.summary.unwrap_or_default() }))
        }
    }
}
