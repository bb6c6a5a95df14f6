//! The server's figures, for Prometheus.

use prometheus::{Gauge, IntCounterVec, IntGaugeVec, Opts, Registry, TextEncoder};
use rondo_core::{identity::access::Caller, run::RunStatus};
use rondo_store as store;
use rondo_store::{ledger, runs::queue};
use serde_json::json;

use crate::{App, Result, base::metrics::register};

/// Gives the figures in Prometheus's text format.
pub async fn render(app: &App, caller: &Caller) -> Result<String> {
    caller.needs_operator()?;
    let families = [stored(app).await?.gather(), app.metrics.registry.gather()].concat();
    Ok(TextEncoder::new().encode_to_string(&families).map_err(anyhow::Error::from)?)
}

/// Reads the figures that come from the database. They cover every server, and a restart resets none.
async fn stored(app: &App) -> anyhow::Result<Registry> {
    let db = &mut app.read();
    let registry = Registry::new();
    let gauge =
        |name: &str, help: &str, value: f64| register(&registry, Gauge::new(name, help)).map(|gauge| gauge.set(value));
    let by_status = |name: &str, help: &str| register(&registry, IntGaugeVec::new(Opts::new(name, help), &["status"]));

    let loops = by_status("rondo_loops", "The loops of all projects.")?;
    for (status, count) in store::loops::count_by_status(db).await? {
        loops.with_label_values(&[status.to_string()]).set(count.cast_signed());
    }
    let unfinished = by_status("rondo_runs_unfinished", "The runs that are queued, running or waiting.")?;
    for status in [RunStatus::Queued, RunStatus::Running, RunStatus::Waiting] {
        unfinished.with_label_values(&[status.to_string()]).set(queue::count(db, status).await?.cast_signed());
    }
    let finished = Opts::new("rondo_runs_finished_total", "The runs that have finished.");
    let finished = register(&registry, IntCounterVec::new(finished, &["outcome"]))?;
    for (outcome, count) in ledger::daily_counts::runs_by_outcome(db).await? {
        finished.with_label_values(&[outcome.to_string()]).inc_by(count);
    }
    let longest_wait =
        queue::oldest_queued_at(db).await?.map_or(0.0, |since| app.now().duration_since(since).as_secs_f64());
    gauge("rondo_queue_oldest_age_seconds", "The age of the oldest run in the queue.", longest_wait)?;
    let spend = ledger::tallies::total_spend(db).await?;
    gauge("rondo_spend_tokens", "The tokens that all served loops have used.", spend.tokens as f64)?;
    gauge(
        "rondo_spend_usd",
        "The dollars that all served loops have spent.",
        json!(spend.usd).as_f64().unwrap_or_default(),
    )?;
    Ok(registry)
}
