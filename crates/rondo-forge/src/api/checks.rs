//! This module reads what CI says about a commit: its statuses, and on GitHub also its check runs and their logs.

use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::Method;
use rondo_core::{
    delivery::pulls::{Check, CheckState},
    text::{self, Tail},
};
use serde::Deserialize;
use url::Url;

use super::repository::Repository;
use crate::{
    error::status_of,
    http::{self, header},
    reply::{Reply, nullable},
};

const MAX_OUTPUT_BYTES: usize = 8 * 1024;
/// How much of the end of a job's log is searched for its last error.
const SEARCHED_LOG_BYTES: usize = 256 * 1024;
const LOG_TIMEOUT: Duration = Duration::from_mins(1);

#[derive(Deserialize)]
struct CommitStatus {
    context: String,
    /// The result, which Gitea calls `status`.
    #[serde(alias = "status")]
    state: String,
    #[serde(deserialize_with = "nullable")]
    target_url: Option<String>,
    #[serde(deserialize_with = "nullable")]
    description: Option<String>,
}

#[derive(Deserialize)]
struct CheckRun {
    id: u64,
    name: String,
    status: String,
    /// The result, which is `null` until the run has completed.
    #[serde(deserialize_with = "nullable")]
    conclusion: Option<String>,
    #[serde(deserialize_with = "nullable")]
    html_url: Option<String>,
    output: CheckOutput,
    #[serde(deserialize_with = "nullable")]
    app: Option<App>,
}

#[derive(Deserialize)]
struct CheckOutput {
    title: Option<String>,
    summary: Option<String>,
    text: Option<String>,
}

/// The GitHub App that made a check run.
#[derive(Deserialize)]
pub(super) struct App {
    pub(super) slug: Option<String>,
}

impl From<CommitStatus> for Check {
    fn from(status: CommitStatus) -> Self {
        Self {
            name: text::one_line(&status.context, 200),
            state: match status.state.as_str() {
                "pending" => CheckState::Pending,
                "failure" | "error" => CheckState::Failed,
                _ => CheckState::Passed,
            },
            url: status.target_url.unwrap_or_default(),
            output: text::head(&status.description.unwrap_or_default(), MAX_OUTPUT_BYTES),
            job: None,
        }
    }
}

impl From<CheckRun> for Check {
    fn from(run: CheckRun) -> Self {
        let CheckOutput { title, summary, text: details } = run.output;
        let output = [title, summary, details].map(Option::unwrap_or_default).join("\n");
        let is_actions_job = run.app.is_some_and(|app| app.slug.as_deref() == Some("github-actions"));
        Self {
            name: text::one_line(&run.name, 200),
            state: match (run.status.as_str(), run.conclusion.as_deref()) {
                ("waiting", _) | (_, Some("action_required")) => CheckState::Held,
                ("completed", Some("failure" | "timed_out")) => CheckState::Failed,
                ("completed", Some("success" | "neutral" | "skipped")) => CheckState::Passed,
                // A job is `cancelled` both if it hung and if a person ended it. The latter must not cost a round.
                ("completed", _) => CheckState::Held,
                _ => CheckState::Pending,
            },
            url: run.html_url.unwrap_or_default(),
            output: text::head(output.trim(), MAX_OUTPUT_BYTES),
            job: is_actions_job.then_some(run.id),
        }
    }
}

impl Repository {
    /// Gives the latest result of each status and check run on a commit.
    pub async fn checks(&self, commit: &str) -> Result<Vec<Check>> {
        let mut checks = Vec::new();
        for status in self.list_under(&format!("/commits/{commit}/status"), "statuses").await? {
            checks.push(status.parse::<CommitStatus>()?.into());
        }
        match self.check_runs(commit).await {
            // A fine-grained token cannot read check runs, and that must not hold up the reviews.
            Err(error) if status_of(&error) == Some(403) => checks.push(Check {
                name: "check runs, which the connection may not read".to_owned(),
                state: CheckState::Held,
                url: String::new(),
                output: String::new(),
                job: None,
            }),
            runs => {
                for run in runs? {
                    checks.push(run.parse::<CheckRun>()?.into());
                }
            }
        }
        Ok(checks)
    }

    /// Lists a commit's check runs. Gitea has none.
    pub(super) async fn check_runs(&self, commit: &str) -> Result<Vec<Reply>> {
        if !self.is_github() {
            return Ok(Vec::new());
        }
        self.list_under(&format!("/commits/{commit}/check-runs"), "check_runs").await
    }

    /// Gives the end of what a job of GitHub Actions printed, up to its last error.
    pub async fn job_log(&self, job: u64) -> Result<String> {
        let route = format!("repos/{}/actions/jobs/{job}/logs", self.name);
        let redirect = http::send(self.request(Method::GET, &route, &self.token().await?).await?).await?;
        let url: Url = header(redirect.headers(), "location").context("the forge gave no log")?.parse()?;
        // The address itself grants access to the log, so this request is neither logged nor given the token.
        let download = (self.client_factory)(url.clone()).await?.get(url).timeout(LOG_TIMEOUT);
        let mut response = download.send().await?.error_for_status()?;
        let mut tail = Tail::new(SEARCHED_LOG_BYTES);
        while let Some(chunk) = response.chunk().await? {
            tail.push(&String::from_utf8_lossy(&chunk));
        }
        let log = tail.into_text();
        let end = log.rfind("##[error]").and_then(|error| Some(error + log[error..].find('\n')?));
        let mut shown = Tail::new(MAX_OUTPUT_BYTES);
        shown.push(&text::plain(&log[..end.unwrap_or(log.len())]));
        Ok(shown.into_text())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::reply::samples::{assert_required, reply};

    #[test]
    fn a_status_without_a_state_is_an_error_and_not_a_pass() {
        let sample = json!({"context": "ci", "state": "failure", "target_url": null, "description": null});
        assert_required(&sample, &["/context", "/state"], Reply::parse::<CommitStatus>);
    }

    #[test]
    fn giteas_name_for_the_state_is_read() {
        let sample = json!({"context": "ci", "status": "failure", "target_url": "", "description": "too long"});
        let check = Check::from(reply(sample).parse::<CommitStatus>().unwrap());
        assert_eq!((check.state, check.output.as_str()), (CheckState::Failed, "too long"));
    }

    #[test]
    fn a_queued_check_run_has_nulls_but_no_missing_fields() {
        let sample = json!({
            "id": 9, "name": "test", "status": "queued", "conclusion": null, "html_url": null, "app": null,
            "output": {"title": null, "summary": null, "text": null},
        });
        assert_required(&sample, &["/id", "/name", "/status", "/conclusion", "/output"], Reply::parse::<CheckRun>);
        let check = Check::from(reply(sample).parse::<CheckRun>().unwrap());
        assert_eq!((check.state, check.output.as_str(), check.job), (CheckState::Pending, "", None));
    }
}
