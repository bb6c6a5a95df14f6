//! Runs a reconciler again and again, and reports on its health.

use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use tracing::Instrument;

use crate::{App, Wakeup};

/// A reconciler looks this often even with no wake-up, in case the clock has jumped or a pass has failed.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);
const LONGEST_PASS: Duration = Duration::from_mins(5);

/// `pass` does what is due, and gives the time at which it next has work, if it knows one. It is run again at that time,
/// at each `wakeup`, and at least once a second.
/// A pass that hangs is ended and begun again, and the server's health shows a reconciler that has stopped succeeding.
pub fn spawn<Pass>(app: &App, name: &'static str, wakeup: Option<Wakeup>, pass: impl Fn(App) -> Pass + Send + 'static)
where
    Pass: Future<Output = anyhow::Result<Option<Timestamp>>> + Send + 'static,
{
    app.last_successes.record(name);
    spawn_unhurried(app, name, wakeup, move |app| {
        let pass = tokio::time::timeout(LONGEST_PASS, pass(app.clone()));
        async move { pass.await.context("the pass has hung")?.inspect(|_| app.last_successes.record(name)) }
    });
}

/// Does what [`spawn`] does, for a pass that may take any time because it listens, or because no run waits for it.
pub(super) fn spawn_unhurried<Pass>(
    app: &App,
    name: &'static str,
    wakeup: Option<Wakeup>,
    pass: impl Fn(App) -> Pass + Send + 'static,
) where
    Pass: Future<Output = anyhow::Result<Option<Timestamp>>> + Send + 'static,
{
    let app = app.clone();
    let mut woken = wakeup.map(|wakeup| app.wakeups.sender(wakeup).subscribe());
    let reconcile = async move {
        loop {
            // Each pass is a task of its own, so that a panic ends only that pass.
            let passed = tokio::spawn(pass(app.clone()).in_current_span()).await.map_err(Into::into).flatten();
            let next = report(&app, name, passed).flatten();
            let until_next = next.map(|next| next.duration_since(app.now()).try_into().unwrap_or_default());
            let sleep = until_next.unwrap_or(LONGEST_SLEEP).min(LONGEST_SLEEP);
            match &mut woken {
                Some(woken) => drop(tokio::time::timeout(sleep, woken.changed()).await),
                None => tokio::time::sleep(sleep).await,
            }
        }
    };
    tokio::spawn(reconcile.instrument(tracing::info_span!("reconciler", reconciler = name)));
}

pub(super) fn report<T>(app: &App, name: &'static str, passed: anyhow::Result<T>) -> Option<T> {
    match &passed {
        Ok(_) => {
            app.metrics.reconciler_last_success.with_label_values(&[name]).set(app.now().as_duration().as_secs_f64())
        }
        Err(error) => {
            app.metrics.reconciler_failures.with_label_values(&[name]).inc();
            tracing::error!(reconciler = name, "{error:#}");
        }
    }
    passed.ok()
}
