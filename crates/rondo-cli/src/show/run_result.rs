//! How a run ended, for a person: the outcome, the changes, and what to do next.

use std::{fs, path::Path};

use console::{Style, measure_text_width, pad_str, style};
use rondo_core::{
    delivery::WriteRequest,
    outcome::Outcome,
    repository::Pointer,
    run::{
        self, Changes, Run, RunStatus,
        approval::Approval,
        evidence::{ONLY_BY_CHANGED_TESTS, OnBase},
        wording::with_choices,
    },
    text::{self, counted},
    units::show_duration,
};

use super::{
    endings::remedy_for_ending,
    output::{describe_spend, out, quoted},
    parts::stages_and_candidates,
};

const SUMMARY_LINES: usize = 20;
const CHECK_LINES: usize = 15;
const FILE_LINES: usize = 20;
const BAR_WIDTH: u64 = 30;

/// Prints the result. `folder` holds the artifacts, and `repo` is the repository unless that is the current folder.
pub(crate) fn run_result(run: &Run, folder: &Path, repo: Option<&Path>) {
    if run.evidence.relies_on_changed_tests() {
        out(format_args!("\n{}", style(format!("Read the tests first: {ONLY_BY_CHANGED_TESTS}.")).yellow().bold()));
    }
    if !run.summary.is_empty() {
        out(format_args!("\n{}", last_lines(&with_choices(&run.summary, &run.choices), SUMMARY_LINES)));
    }
    if let Some(check) = run.checks.iter().find(|check| !check.passed && !check.output.is_empty()) {
        out(format_args!("\nThe failing check printed:\n{}", style(last_lines(&check.output, CHECK_LINES)).dim()));
    }
    review(run, SUMMARY_LINES);
    stages_and_candidates(run);
    out(format_args!("\n{}\n  {}", headline(run), figures(run)));
    let on_base = run.checks.iter().find(|check| !check.passed).and_then(|check| check.on_base);
    for finding in on_base.map(OnBase::meaning).into_iter().chain(run.evidence.in_words()) {
        out(format_args!("  evidence: {finding}"));
    }
    if let Some(remedy) = run.reason.and_then(remedy_for_ending) {
        out(format_args!("  {} {remedy}", style("fix:").cyan()));
    }
    diffstat(&run.changes);

    let attention = run.attention.iter().map(|message| format!("the agent asks for attention: {message}"));
    let mut warnings: Vec<String> = attention.chain(run.notes.clone()).collect();
    if run.changes.touches_tests {
        warnings.insert(0, "the patch touches tests, so read those changes before you trust the checks".into());
    }
    if !run.refused_hosts.is_empty() {
        let hosts: Vec<&str> = run.refused_hosts.iter().map(|refused| refused.host.as_str()).take(10).collect();
        warnings.push(format!("refused by `network`, where you can add those that it needs: {}", hosts.join(", ")));
    }
    out("");
    warnings.iter().for_each(|warning| out(format_args!("{} {warning}", style("note:").yellow().bold())));

    let files = run.artifacts.iter().filter(|artifact| artifact.is_own_file()).count() as u64;
    if files > 0 {
        out(format_args!("Files:       {} in {}", counted(files, "file"), quoted(folder)));
    }
    out(format_args!("Transcript:  {}", quoted(&folder.join(run::TRANSCRIPT))));
    if run.changes.files_changed > 0 {
        // With `carry`, the run's own patch fits only the commit that it started from.
        let is_carried = run.artifacts.iter().any(|artifact| artifact.name == run::CARRIED);
        let patch = if is_carried { run::CARRIED } else { run::PATCH };
        // From a subfolder, `git apply` would silently skip the files outside it.
        let place = repo.map(|repo| format!(" -C {}", quoted(repo))).unwrap_or_default();
        // `git apply` would leave pointers of Git LFS with nothing behind them, and would pass over a submodule.
        let has_lfs_files = fs::read(folder.join(patch)).is_ok_and(|patch| !Pointer::oids_added_by(&patch).is_empty());
        let is_submodule = |path: &str| path == ".gitmodules" || repo.unwrap_or(Path::new(".")).join(path).is_dir();
        if !has_lfs_files && !run.changes.files.iter().any(|file| is_submodule(&file.path)) {
            out(format_args!(
                "Apply with:  {}",
                style(format!("git{place} apply {}", quoted(&folder.join(patch)))).bold()
            ));
        }
        if is_carried || run.origin_commit.is_none() {
            out(format_args!("As a branch: {}", style(format!("rondo checkout {}", run.id)).bold()));
        } else {
            out(format_args!("Look at it:  {}", style(format!("rondo shell {}", run.id)).bold()));
        }
    }
    let (label, command) = match (run.status, run.outcome) {
        (RunStatus::Waiting, _) => ("Decide with:", format!("rondo approve {} --show", run.id)),
        (_, Some(Outcome::NeedsInput)) => ("Answer with:", format!("rondo reply {} \"…\"", run.id)),
        _ if run.attempts > 0 => ("Go on with: ", format!("rondo reply {} \"…\"", run.id)),
        _ => return,
    };
    out(format_args!("{label} {}", style(command).bold()));
}

/// Prints all that approving a run would deliver or build on, and the commands that decide about exactly that. `texts`
/// holds the names and the texts of the files that are to be read, such as a plan.
pub(crate) fn waiting_result(run: &Run, approval: &Approval, patch: &[u8], texts: &[(String, String)]) {
    let whole = |text: &str| last_lines(text, usize::MAX);
    out(text::visible(&String::from_utf8_lossy(patch)));
    for (name, text) in texts {
        out(format_args!("{}:\n{}\n", text::one_line(name, 300), whole(&text::plain(text))));
    }
    if !run.summary.is_empty() {
        out(format_args!("The agent's summary:\n{}", whole(&text::plain(&run.summary))));
    }
    review(run, usize::MAX);
    for (place, body) in run.requests.iter().map(WriteRequest::describe) {
        out(format_args!("\n{}:\n{}", text::one_line(&place, 300), whole(&text::plain(&body))));
    }
    stages_and_candidates(run);
    out(format_args!("\n{}\n  {}", headline(run), figures(run)));
    for check in run.checks.iter().filter(|check| check.passed) {
        out(format_args!("  passed: {}", text::one_line(&check.command, 200)));
    }
    run.evidence.in_words().into_iter().for_each(|finding| out(format_args!("  evidence: {finding}")));
    for file in run.artifacts.iter().filter(|artifact| artifact.is_own_file()) {
        out(format_args!("  file: {}", text::one_line(&file.name, 300)));
    }
    for message in &run.attention {
        out(format_args!("  the agent asks for attention: {}", text::one_line(message, 500)));
    }
    run.notes.iter().for_each(|note| out(format_args!("  note: {}", text::one_line(note, 500))));
    let target = format!("{} --digest {}", run.id, text::one_line(&approval.digest, 64));
    let label = if run.waits_between_stages() { "Let it go on: " } else { "Deliver it:   " };
    out(format_args!("\n{label} rondo approve {target}"));
    out(format_args!("Send it back:  rondo reject {target} \"…\""));
    out(format_args!("End it:        rondo reject {target}"));
}

fn review(run: &Run, most_lines: usize) {
    if let Some(review) = &run.review {
        let verdict = review.verdict.map(|verdict| format!(" ({verdict})")).unwrap_or_default();
        let summary = last_lines(&text::plain(&review.summary), most_lines);
        out(format_args!("\nReview by {}{verdict}:\n{summary}", review.reviewer));
    }
}

fn headline(run: &Run) -> String {
    let (Some(outcome), Some(reason), Some(detail)) = (run.outcome, run.reason, &run.detail) else {
        let detail = run.approval.as_ref().map_or("", |approval| &approval.detail);
        return format!("{}: {}", style("• waiting for approval").yellow().bold(), text::one_line(detail, 1000));
    };
    let (mark, colour) = match outcome {
        Outcome::Verified => ('✓', Style::new().green()),
        Outcome::Unverified | Outcome::NeedsInput | Outcome::Stopped => ('•', Style::new().yellow()),
        Outcome::NothingToDo => ('•', Style::new()),
        Outcome::Failed => ('✗', Style::new().red()),
    };
    let reason = if outcome == Outcome::Failed { format!(" ({reason})") } else { String::new() };
    format!("{}: {}", colour.bold().apply_to(format!("{mark} {outcome}{reason}")), detail.replace('\n', "\n    "))
}

fn figures(run: &Run) -> String {
    let time = run.finished_at.map(|end| show_duration(end.duration_since(run.created_at).unsigned_abs()));
    let spend = if run.spend.calls == 0 { "no model call".to_owned() } else { describe_spend(&run.spend) };
    let limits = run.limits_enforced_by.map(|enforcement| format!("limits by {enforcement}"));
    let metric = run.metric.and_then(|metric| Some(format!("metric {} → {}", metric.before, metric.after?)));
    [Some(counted(run.attempts, "attempt")), metric, time, Some(spend), limits]
        .into_iter()
        .flatten()
        .collect::<Vec<_>>()
        .join(" · ")
}

fn diffstat(changes: &Changes) {
    if changes.files_changed == 0 {
        return;
    }
    let shown = &changes.files[..changes.files.len().min(FILE_LINES)];
    let width = shown.iter().map(|file| measure_text_width(&file.path)).max().unwrap_or(0).min(60);
    let largest = shown.iter().map(|file| file.insertions + file.deletions).max().unwrap_or(0).max(BAR_WIDTH);
    let bar = |sign: &str, lines: u64| sign.repeat((lines * BAR_WIDTH).div_ceil(largest) as usize);
    out("");
    for file in shown {
        let path = pad_str(&file.path, width, console::Alignment::Left, None);
        let lines = if file.binary { "bin".to_owned() } else { (file.insertions + file.deletions).to_string() };
        let added = style(bar("+", file.insertions)).green();
        let removed = style(bar("-", file.deletions)).red();
        out(format_args!("  {path} | {lines:>4} {added}{removed}"));
    }
    if changes.files_changed > shown.len() as u64 {
        out(format_args!("  … and {} more", changes.files_changed - shown.len() as u64));
    }
    out(format_args!(
        "  {} changed, {}(+), {}(-)",
        counted(changes.files_changed, "file"),
        counted(changes.insertions, "insertion"),
        counted(changes.deletions, "deletion")
    ));
}

/// Gives the end of a text behind a margin, so that nothing that an agent printed can pass for Rondo's own words.
pub(super) fn last_lines(text: &str, count: usize) -> String {
    let lines: Vec<&str> = text.lines().collect();
    let start = lines.len().saturating_sub(count);
    let shown = (start > 0).then_some("…").into_iter().chain(lines[start..].iter().copied());
    shown.map(|line| format!("  │ {line}")).collect::<Vec<_>>().join("\n")
}
