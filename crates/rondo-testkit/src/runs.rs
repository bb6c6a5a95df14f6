//! Plays the parts of the runner and the gateway: it spends for a run and ends it, with no sandbox and no model.

use std::sync::Arc;

use rondo_app::{budget::RunBudget, runs};
use rondo_core::{
    budget::{BudgetRequest, Decision, charge::Charge},
    ids::{CallId, RunId},
    models::{provider::Provider, usage::Usage},
    money::Usd,
    outcome::Reason,
    prices::Price,
    run::{Artifact, ArtifactKind, Run, SUMMARY, progress::Progress},
};
use rondo_store::runs::{StoredRun, artifacts};

use crate::app::TestApp;

/// A price of one dollar for a million tokens of any kind.
pub const PRICE: Price = Price {
    input: Usd::dollars(1),
    output: Usd::dollars(1),
    cache_read: None,
    cache_write: None,
    long_cache_write: None,
    max_output: None,
    large: None,
    estimated: false,
    retired: false,
};

/// Gives a request at [`PRICE`] that needs exactly so many tokens.
pub fn model_request(input: u64, output: u64) -> BudgetRequest {
    BudgetRequest {
        provider: Provider::Openai,
        model: "m".into(),
        price: Some(PRICE),
        input,
        input_is_tight: true,
        may_cache_long: false,
        output,
        least_output: output,
    }
}

#[track_caller]
pub fn granted(decision: Decision<(CallId, u64)>) -> CallId {
    let Decision::Grant((call, _)) = decision else { panic!("the request was not granted: {decision:?}") };
    call
}

/// Gives the progress of a run that has come to an end. Its summary would break a query that did not bind it.
pub fn ended(reason: Reason) -> Progress {
    Progress { summary: "naïve '; --".into(), ending: Some(reason.because("so")), ..Progress::default() }
}

impl TestApp {
    /// Gives a run as users see it.
    pub async fn run(&self, run: RunId) -> Run {
        runs::view(self, run).await.expect("the run should be readable")
    }

    /// Gives a run as the runner sees it.
    pub async fn stored_run(&self, run: RunId) -> StoredRun {
        runs::load(self, run).await.expect("the run should be readable")
    }

    pub async fn finish(&self, run: RunId, reason: Reason) {
        runs::finish(self, &self.stored_run(run).await, &ended(reason), &[]).await.expect("the run should finish");
    }

    /// Finishes a run with the ending that it must have been told to come to.
    pub async fn finish_halted(&self, run: RunId) {
        let halt = rondo_store::runs::halt_of(&mut self.read(), run).await.expect("the run should be readable");
        let progress = Progress { ending: Some(halt.expect("the run should have been halted")), ..Progress::default() };
        runs::finish(self, &self.stored_run(run).await, &progress, &[]).await.expect("the run should finish");
    }

    /// Finishes a run whose agent has left a summary, which becomes the run's one artifact.
    pub async fn finish_with_summary(&self, run: RunId, reason: Reason, summary: &str) {
        let progress = Progress { summary: summary.into(), ..ended(reason) };
        self.finish_with_artifact(run, progress, ArtifactKind::Summary, SUMMARY).await;
    }

    /// Finishes a run with one artifact, which holds the text of its summary.
    pub async fn finish_with_artifact(&self, run: RunId, progress: Progress, kind: ArtifactKind, name: &str) {
        let key = format!("{}/{name}", artifacts::folder(&self.store, run));
        let bytes = self.blobs.put(&key, progress.summary.as_bytes()).expect("the artifact should be stored");
        let made = [Artifact::new(name, kind, bytes, "agent")];
        runs::finish(self, &self.stored_run(run).await, &progress, &made).await.expect("the run should finish");
    }

    pub async fn budget(&self, run: RunId) -> RunBudget {
        RunBudget::new(self.app.clone(), Arc::new(self.stored_run(run).await))
    }

    /// Books one model call of so many tokens at [`PRICE`]. The run's caps must have room for it.
    pub async fn spend(&self, run: RunId, tokens: u64) {
        let budget = self.budget(run).await;
        let decision = budget.reserve(&model_request(0, tokens)).await.expect("the request should be decided");
        let charge = Charge::of_usage(Usage { output: tokens, ..Usage::default() }, Some(PRICE));
        budget.settle(granted(decision), charge).await.expect("the call should be settled");
    }
}
