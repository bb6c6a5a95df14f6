//! Runs the owner's shell lines and Rondo's own script in sandboxes, with their output masked.

use rondo_agents::TOOLS;
use rondo_core::{
    outcome::{Ending, Reason},
    run::{event::Event, prompt::PREVIOUS},
    text::{self, Tail, error_lines::ErrorLines},
    units::show_size,
};
use rondo_environments::{
    provide, provide_runtime,
    services::{self, ServiceNeed},
};
use rondo_sandbox::{Exit, Limit, MaskedOutput, Spec, Stream};

use super::{context::RunContext, error::StepError};
use crate::workspace::{Space, specs};

/// How much of a command's output is kept for the next attempt and the run's record.
const OUTPUT_BYTES: usize = 16 * 1024;

/// The exit code and the output of a command that came to its own end.
pub(super) struct CommandOutput {
    pub(super) code: i32,
    /// The end of what the command printed on both streams.
    pub(super) output: String,
    /// The end of what the command printed on stdout alone.
    pub(super) stdout: String,
    pub(super) error_lines: ErrorLines,
}

pub(super) fn input_variables(context: &RunContext<'_>) -> impl Iterator<Item = (String, String)> {
    context.run.inputs.iter().map(|(name, value)| (format!("RONDO_INPUT_{}", name.replace('-', "_")), value.clone()))
}

/// Describes a sandbox with the run's inputs, variables, secrets, tools and services, and no program yet.
pub(super) fn sandbox_for(context: &RunContext<'_>, space: Space) -> Spec {
    sandbox_with(context, space, ServiceNeed::All)
}

/// Describes such a sandbox, with as many of the services as it needs.
pub(super) fn sandbox_with(context: &RunContext<'_>, space: Space, need: ServiceNeed) -> Spec {
    let installed = context.installed();
    let mut spec = context.with_layout(specs::for_user(&context.workspace, space, &context.run.definition.limits.run));
    spec.allows_user_namespaces = context.resources.user_namespaces;
    for (name, folder) in &installed.tools {
        spec.path
            .push(format!("{TOOLS}/{name}{}", if folder.join("bin").symlink_metadata().is_ok() { "/bin" } else { "" }));
        spec = spec.read_only(folder, &format!("{TOOLS}/{name}"));
    }
    spec = installed.runtimes.iter().fold(provide(spec, &installed.provisions), provide_runtime);
    spec.env.extend(input_variables(context));
    if let Some(first) = context.workspace.previous_runs().first() {
        spec =
            spec.read_only(context.workspace.previous(), PREVIOUS).env("RONDO_PREVIOUS", format!("{PREVIOUS}/{first}"));
    }
    for (name, value) in &context.resources.variables {
        if value.is_empty() && services::sets_variable(&context.resources.services, name) {
            spec.env.retain(|(other, _)| other != name);
        } else {
            spec.env.push((name.clone(), value.clone()));
        }
    }
    spec.env.extend(context.resources.secrets.iter().map(|secret| (secret.name.clone(), secret.value.clone())));
    services::start_in(spec, &installed.provisions.services, need)
}

/// Runs one of the owner's shell lines. The line has the loop's network, but no model.
pub(super) async fn run_shell(
    context: &RunContext<'_>,
    spec: Spec,
    purpose: &str,
    line: &str,
) -> Result<CommandOutput, StepError> {
    context.unless_halted()?;
    context.journal.step(&format!("{purpose}: {line}"));
    // In a script of several lines, an early failure must not be hidden by a later success.
    let strictness = if line.contains('\n') { "set -eo pipefail; " } else { "" };
    run_logged(context, spec.arg("bash").arg("-c").arg(format!("{strictness}{line}"))).await
}

/// Runs a shell line whose success is a verdict, so that no pipe in it may hide a failure.
pub(super) async fn run_strict_shell(
    context: &RunContext<'_>,
    spec: Spec,
    purpose: &str,
    line: &str,
) -> Result<CommandOutput, StepError> {
    context.unless_halted()?;
    context.journal.step(&format!("{purpose}: {line}"));
    run_logged(
        context,
        ["bash", "-c", include_str!("../scripts/strict.sh"), "bash", line].into_iter().fold(spec, Spec::arg),
    )
    .await
}

/// Runs a sandbox, with its output in the transcript.
pub(super) async fn run_logged(context: &RunContext<'_>, spec: Spec) -> Result<CommandOutput, StepError> {
    let mut printed = MaskedOutput::new(&context.journal.mask);
    let mut tail = Tail::new(OUTPUT_BYTES);
    let mut stdout = Tail::new(1024);
    let mut error_lines = ErrorLines::default();
    let mut record = |stream, lines: String| {
        error_lines.read(&lines);
        stdout.push(if stream == Stream::Stdout { &lines } else { "" });
        tail.push(&lines);
        context.journal.record(Event::Output(lines));
    };
    let output = |stream, bytes: &[u8]| {
        printed.push(stream, bytes).into_iter().for_each(|lines| record(stream, lines));
        context.journal.show_unfinished(&printed.unfinished_line(stream));
    };
    let exit = context.runner.gateway.run_sandbox(spec, context.grants(), output, context.control.halted()).await?;
    printed.finish().for_each(|(stream, line)| record(stream, line));
    interruption_of(context, exit).map_or(
        Ok(CommandOutput { code: exit.code, output: tail.into_text(), stdout: stdout.into_text(), error_lines }),
        |ending| Err(StepError::Ended(ending)),
    )
}

/// Tells what ended a sandbox, if its program did not end by itself.
pub(super) fn interruption_of(context: &RunContext<'_>, exit: Exit) -> Option<Ending> {
    let limits = &context.run.definition.limits.run;
    let passed = |key: &str, bytes: u64| format!("the sandbox passed limits.run.{key} of {}", show_size(bytes));
    context.control.ending().or(exit.limit.map(|limit| match limit {
        Limit::Memory => Reason::OutOfMemory.because(passed("memory", limits.memory)),
        Limit::Disk => Reason::OutOfDisk.because(passed("disk", limits.disk)),
    }))
}

/// Runs Rondo's own script, with no network at all.
pub(super) async fn run_script(
    context: &RunContext<'_>,
    spec: Spec,
    stop: impl Future,
) -> Result<CommandOutput, StepError> {
    let mut printed = MaskedOutput::new(&context.journal.mask);
    let mut tail = Tail::new(500);
    let mut stdout = Tail::new(4096);
    let output = |stream, bytes: &[u8]| match stream {
        Stream::Stdout => stdout.push(&printed.push(stream, bytes).unwrap_or_default()),
        Stream::Stderr => tail.push(&printed.push(stream, bytes).unwrap_or_default()),
    };
    let exit = context.runner.sandboxes.start(spec).await?.wait(output, stop).await?;
    // git does not say why it could not write its output, which the script only ever sends to the run's own folder.
    let output = tail.into_text().replace("unknown write failure on standard output", "the disk is full or failing");
    let output = text::one_line(&output, 500);
    Ok(CommandOutput { code: exit.code, output, stdout: stdout.into_text(), error_lines: ErrorLines::default() })
}

/// Runs a script that builds a workspace, and that a stop may cut short.
pub(super) async fn run_build_script(context: &RunContext<'_>, spec: Spec) -> Result<(), StepError> {
    script_answer(context, spec).await.map(drop)
}

/// Runs a script that a stop may cut short, and gives what it printed.
pub(super) async fn script_answer(context: &RunContext<'_>, spec: Spec) -> Result<String, StepError> {
    let finished = run_script(context, spec, context.control.halted()).await?;
    context.unless_halted()?;
    match finished.code {
        0 => Ok(finished.stdout),
        _ => Err(StepError::Ended(
            Reason::SetupFailed.because(format!("the workspace could not be made: {}", finished.output)),
        )),
    }
}
