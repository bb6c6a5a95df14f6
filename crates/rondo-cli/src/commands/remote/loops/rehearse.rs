//! `rondo rehearse`: shows what a loop file would have done with past events and slots.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use console::style;
use reqwest::Method;
use rondo_api::NewRehearsal;
use rondo_core::{
    fire::Admission,
    rehearsal::{RehearsalReport, Tally},
    text::{counted, one_line},
    units::{self, show_duration},
};

use super::submission::Submission;
use crate::{
    commands::remote::{
        client::{Client, problems_of},
        print::{self, Printer},
    },
    show,
};

#[derive(clap::Args)]
#[command(
    after_help = "It changes nothing. The file is compared with the served loop that `apply` would update, if any."
)]
pub(crate) struct Args {
    /// The loop file
    file: PathBuf,
    /// How far back to go. Events are kept for 30 days
    #[arg(long, value_name = "DURATION", default_value = "30d", value_parser = |text: &str| units::duration(text).map(|_| text.to_owned()))]
    since: String,
}

pub(crate) async fn run(client: &Client, print: &Printer, Args { file, since }: &Args) -> Result<()> {
    let submission = Submission::prepare(client, file).await?;
    let loop_id = submission.existing.map(|id| id.to_string());
    let body = NewRehearsal { definition: submission.keys.clone(), loop_id, since: Some(since.clone()) };
    let report = client.call::<RehearsalReport>(Method::POST, "/rehearsals", &body).await;
    let in_the_file = problems_of(&report).into_iter().filter(|problem| problem.key.as_deref() != Some("since"));
    submission.fail_on(in_the_file.collect())?;
    if print.json {
        show::json(&report?);
    } else {
        describe(&submission.source.definition().name, &report?.read()?);
    }
    Ok(())
}

fn describe(name: &str, report: &RehearsalReport) {
    let RehearsalReport { proposed, current, .. } = report;
    let heading = |words: &str| show::out(format_args!("\n{}", style(words).bold()));
    let row = |label: &str, cell: &dyn Fn(&Tally) -> String| {
        let line = format!("  {label:<12}{:>10}{:>10}", cell(proposed), current.as_ref().map(cell).unwrap_or_default());
        show::out(line.trim_end());
    };
    show::out(format_args!("{}, since {}", style(one_line(name, 400)).bold(), report.from.strftime("%F %R UTC")));
    heading(&format!("  {:>22}{}", "this file", if current.is_some() { "   current" } else { "" }));
    for (index, (verdict, _)) in proposed.by_verdict().into_iter().enumerate() {
        row(&verdict.to_string(), &|tally| tally.by_verdict()[index].1.to_string());
    }
    row("worst case", &|tally| print::cost(tally.worst_case_usd));
    row("likely cost", &|tally| print::cost(tally.likely_usd));

    heading(if proposed.reasons.is_empty() { "No slot, event or call would have fired it." } else { "Why" });
    for reason in &proposed.reasons {
        show::out(format_args!("{:>8}  {}", reason.count, explain(Some(&reason.admission))));
    }
    if current.is_some() {
        heading(if report.changes.is_empty() {
            "The current revision decides every fire alike."
        } else {
            "What changes"
        });
    }
    for change in &report.changes {
        let before = change
            .current
            .as_ref()
            .map_or("no fire".into(), |current| format!("{} ({})", current.verdict, current.reason));
        show::out(format_args!("{:>8}  {before} → {}", change.count, explain(change.proposed.as_ref())));
    }
    let duration = show_duration(Duration::try_from_secs_f64(report.typical_run_seconds).unwrap_or_default());
    show::out(match report.past_runs {
        0 => format!("\nWith no real run to go by, each is taken to last {duration}."),
        runs => {
            format!("\nGoing by {}, one that never took place is taken to last {duration}.", counted(runs, "real run"))
        }
    });
}

fn explain(admission: Option<&Admission>) -> String {
    let Some(Admission { verdict, reason, detail }) = admission else { return "no fire".into() };
    detail.as_ref().map_or(verdict.to_string(), |detail| format!("{verdict} ({reason}): {}", one_line(detail, 200)))
}
