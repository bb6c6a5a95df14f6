//! The commands about runs: `runs`, `logs`, `artifacts`, `cancel` and `redeliver`.

use std::{pin::pin, time::Duration};

use anyhow::{Result, bail};
use futures_util::TryStreamExt;
use reqwest::Method;
use rondo_api::{RunList, RunQuery};
use rondo_core::{
    ids::RunId,
    outcome::Outcome,
    problem::Problem,
    run::{Artifact, Run, RunStatus, TRANSCRIPT},
    text::{self, in_url},
};
use serde_json::json;
use sse_stream::SseByteStream;

use super::{
    client::{Answer, Client, send},
    print::{self, Printer, columns},
};
use crate::show;

/// The pause after which a live run's transcript is taken to be whole, unless `--follow` is given.
const CAUGHT_UP: Duration = Duration::from_millis(80);
/// How long a transcript that is being followed may be silent before the command asks what its run is waiting for.
const LOOK_AT_STATUS_AFTER: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub(crate) struct LogsArgs {
    /// A run's id, or a loop's name for its live or latest run
    pub(super) run: String,
    /// Go on until the run has finished
    #[arg(short, long)]
    pub(super) follow: bool,
}

#[derive(clap::Args)]
pub(crate) struct ArtifactsArgs {
    /// A run's id, or a loop's name for its live or latest run
    pub(super) run: String,
    /// The artifact to print, such as changes.patch
    pub(super) name: Option<String>,
}

pub(super) async fn list(client: &Client, print: &Printer, loop_name: &str) -> Result<()> {
    let query = RunQuery { loop_id: Some(client.loop_id(loop_name).await?), status: None };
    let runs = client.get_with::<RunList>("/runs", &query).await?.items("runs")?;
    print_runs(print, &runs)
}

pub(super) fn print_artifacts(print: &Printer, run: &Answer<Run>) -> Result<()> {
    print.table(&run.items("artifacts")?, columns!(artifact: Artifact => name, kind, bytes, made_by))
}

pub(super) fn print_runs(print: &Printer, runs: &[Answer<Run>]) -> Result<()> {
    print
        .table(runs, columns!(run: Run => id, created_at, status, outcome, detail, attention, awaits = run.backoff))?;
    if let Some(latest) = runs.first().filter(|_| !print.json)
        && let Some(remedy) = latest.read()?.reason.and_then(show::remedy_for_ending)
    {
        show::note(&format!("the latest run has failed; {remedy}"));
    }
    Ok(())
}

pub(super) async fn logs(client: &Client, print: &Printer, args: &LogsArgs) -> Result<()> {
    let run = client.find_run(&args.run).await?.read()?;
    let has_transcript = run.artifacts.iter().any(|artifact| artifact.name == TRANSCRIPT);
    if !args.follow && !has_transcript {
        match run.status {
            RunStatus::Queued => show::note("the run is in the queue"),
            RunStatus::Running | RunStatus::Waiting => {}
            RunStatus::Finished => show::note("the run never began, or its transcript has expired"),
        }
    }
    if run.status == RunStatus::Waiting && !args.follow && !print.json {
        return print::body(
            send(client.request(Method::GET, &format!("/runs/{}/artifacts/{TRANSCRIPT}", run.id))).await?,
        )
        .await;
    }
    let waits = args.follow || run.status == RunStatus::Finished;
    let timeout = if waits { LOOK_AT_STATUS_AFTER } else { CAUGHT_UP };
    let response = send(client.request(Method::GET, &format!("/runs/{}/events", run.id))).await?;
    let mut events = pin!(SseByteStream::new(response.bytes_stream()));
    let mut known_status = RunStatus::Running;
    loop {
        let event = match tokio::time::timeout(timeout, events.try_next()).await {
            Ok(event) => event,
            Err(_) if !waits => break,
            Err(_) => {
                known_status = explain_silence(client, run.id, known_status).await;
                continue;
            }
        };
        let Some(event) = event? else {
            let remedy = format!("once the server answers again, run `rondo logs {} --follow`", run.id);
            bail!(Problem::new("the server hung up before the run had finished", remedy))
        };
        match event.event.as_deref() {
            Some("end") => {
                // The transcript's last line says that the agent has a question, and not what it is.
                let ended: Run = serde_json::from_str(&event.data.unwrap_or_default())?;
                if ended.outcome == Some(Outcome::NeedsInput) && ended.continued_by.is_none() && !print.json {
                    show::note(&format!("the agent asks: {}", ended.summary));
                    show::fix(&format!("answer with `rondo reply {} TEXT`", ended.id));
                }
                break;
            }
            Some("log") if print.json => show::out(json!({"log": event.data})),
            Some("log") if print::write(text::plain(&event.data.unwrap_or_default()).as_bytes()).is_err() => break,
            _ => {}
        }
    }
    Ok(())
}

/// Says why a transcript is not growing, if the run's status has changed to one that explains it. Gives that status.
async fn explain_silence(client: &Client, id: RunId, known: RunStatus) -> RunStatus {
    // If the server is gone, the stream of the transcript reports that.
    let run = client.get::<Run>(&format!("/runs/{id}")).await.and_then(|answer| answer.read());
    let status = run.map_or(known, |run| run.status);
    match status {
        _ if status == known => {}
        RunStatus::Queued => show::note("the run is in the queue"),
        RunStatus::Waiting => show::note(&format!(
            "the run waits for approval; press Ctrl-C, and read its result with `rondo approve {id} --show`"
        )),
        RunStatus::Running | RunStatus::Finished => {}
    }
    status
}

pub(super) async fn artifacts(client: &Client, print: &Printer, args: &ArtifactsArgs) -> Result<()> {
    let run = client.find_run(&args.run).await?;
    let Some(name) = &args.name else {
        return print_artifacts(print, &run);
    };
    let path = format!("/runs/{}/artifacts/{}", run.id()?, in_url(name));
    print::body(send(client.request(Method::GET, &path)).await?).await
}

/// Cancels a run and waits for its end, so that what is printed is what happened.
pub(super) async fn cancel(client: &Client, print: &Printer, run: &str) -> Result<()> {
    let path = format!("/runs/{}", client.find_run(run).await?.id()?);
    send(client.request(Method::POST, &format!("{path}/cancel"))).await?;
    let mut events = send(client.request(Method::GET, &format!("{path}/events"))).await?;
    while events.chunk().await?.is_some() {}
    print.row(&client.get(&path).await?, columns!(run: Run => id, status, outcome, detail))
}

/// Starts the delivery again, and tells whether it succeeded.
pub(super) async fn redeliver(client: &Client, print: &Printer, run: &str) -> Result<bool> {
    let path = format!("/runs/{}", client.find_run(run).await?.id()?);
    send(client.request(Method::POST, &format!("{path}/redeliver"))).await?;
    report_delivery(client, print, &path).await
}

/// Waits until the delivery of the run at `path` has ended or has to wait for the forge. Tells whether it succeeded.
pub(super) async fn report_delivery(client: &Client, print: &Printer, path: &str) -> Result<bool> {
    loop {
        let answer = client.get::<Run>(path).await?;
        let Run { status, outcome, backoff, .. } = answer.read()?;
        if status != RunStatus::Running {
            match backoff {
                Some(_) => print.row(&answer, columns!(run: Run => id, status, awaits = run.backoff))?,
                None => print.row(&answer, columns!(run: Run => id, outcome, detail))?,
            }
            return Ok(status == RunStatus::Finished && !matches!(outcome, Some(Outcome::Failed | Outcome::Stopped)));
        }
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
