//! `rondo rehearse`: what a loop file would have done.

use std::{path::PathBuf, time::Duration};

use anyhow::Result;
use console::style;
use reqwest::Method;
use rondo_core::{
    fire::Admission,
    money::Usd,
    rehearsal::{RehearsalReport, Tally},
    text::{counted, one_line},
    units::{self, show_duration},
};
use serde_json::json;

use super::{
    apply::served_keys,
    client::{Client, problems_of},
    print::Printer,
};
use crate::{loop_source::Invalid, show};

#[derive(clap::Args)]
#[command(after_help = "It changes nothing. The file is compared with the served loop of its name, if there is one.")]
pub(crate) struct Args {
    file: PathBuf,
    /// How far back to go. Events are kept for 30 days
    #[arg(long, value_name = "DURATION", default_value = "30d", value_parser = |text: &str| units::duration(text).map(|_| text.to_owned()))]
    since: String,
}

pub(super) async fn run(client: &Client, print: &Printer, Args { file, since }: &Args) -> Result<()> {
    let (read, _, keys) = served_keys(client, file).await?;
    let answer = client.call(Method::POST, "/rehearsals", json!({"definition": keys, "since": since})).await;
    let in_the_file = problems_of(&answer).into_iter().filter(|problem| problem.key.as_deref() != Some("since"));
    Invalid::unless_empty(file, read.locate(in_the_file.collect()))?;
    if print.json {
        show::json(&answer?);
    } else {
        describe(&read.definition.name, &serde_json::from_value(answer?)?);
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
    let usd = |usd: Option<Usd>| usd.map_or("unknown".into(), |usd| usd.to_string());
    show::out(format_args!("{}, since {}", style(one_line(name, 400)).bold(), report.from.strftime("%F %R UTC")));
    heading(&format!("  {:>22}{}", "this file", if current.is_some() { "   current" } else { "" }));
    for (index, (verdict, _)) in proposed.by_verdict().into_iter().enumerate() {
        row(&verdict.to_string(), &|tally| tally.by_verdict()[index].1.to_string());
    }
    row("worst case", &|tally| usd(tally.worst_case_usd));
    row("likely cost", &|tally| usd(tally.likely_usd));

    heading(if proposed.reasons.is_empty() { "No slot, event or call would have fired it." } else { "Why" });
    for reason in &proposed.reasons {
        show::out(format_args!("{:>8}  {}", reason.count, explained(Some(&reason.admission))));
    }
    if current.is_some() {
        heading(if report.changes.is_empty() {
            "The current revision decides every fire alike."
        } else {
            "What changes"
        });
    }
    for change in &report.changes {
        let before = change.current.as_ref().map_or("no fire".into(), |it| format!("{} ({})", it.verdict, it.reason));
        show::out(format_args!("{:>8}  {before} → {}", change.count, explained(change.proposed.as_ref())));
    }
    let length = show_duration(Duration::try_from_secs_f64(report.typical_run_seconds).unwrap_or_default());
    show::out(match report.past_runs {
        0 => format!("\nWith no real run to go by, each is taken to last {length}."),
        runs => {
            format!("\nGoing by {}, one that never took place is taken to last {length}.", counted(runs, "real run"))
        }
    });
}

fn explained(admission: Option<&Admission>) -> String {
    let Some(Admission { verdict, reason, detail }) = admission else { return "no fire".into() };
    detail.as_ref().map_or(verdict.to_string(), |detail| format!("{verdict} ({reason}): {}", one_line(detail, 200)))
}
