//! What Rondo asks a forge: about a repository, a sender, and a pull request's checks and reviews.

use anyhow::{Context, Result};
use reqwest::Method;
use rondo_core::{
    events::{Trust, slim},
    pulls::{Check, CheckState, PullState},
    text::{self, Tail},
};
use serde_json::{Value, json};
use url::Url;

use super::{Refused, Repository, request::header, status_of, word};

const LONGEST_OUTPUT: usize = 8 * 1024;
const LOG_SEARCHED: usize = 256 * 1024;

#[derive(Clone, Debug)]
pub struct PullInfo {
    pub number: u64,
    pub url: String,
    pub state: PullState,
    pub head: String,
    /// None if it is in a fork.
    pub branch: Option<String>,
    pub target: String,
}

/// What an agent may read. Lists come a page at a time.
#[derive(Clone, Copy, Debug)]
pub enum Reading {
    Issues,
    PullRequests,
    Labels,
    Issue(u64),
    Comments(u64),
    PullRequest(u64),
    Reviews(u64),
    Checks(u64),
}

impl PullInfo {
    pub(super) fn of(pull: &Value) -> Result<Self> {
        let head = &pull["head"];
        let base = &pull["base"];
        Ok(Self {
            number: pull["number"].as_u64().context("the forge gave a pull request with no number")?,
            url: text::one_line(word(&pull["html_url"]), 500),
            state: match word(&pull["state"]) {
                "open" => PullState::Open,
                _ if pull["merged"] == true || pull["merged_at"].is_string() => PullState::Merged,
                _ => PullState::Closed,
            },
            head: word(&head["sha"]).to_owned(),
            branch: Some(word(&head["ref"]).to_owned()).filter(|_| head["repo"]["id"] == base["repo"]["id"]),
            target: word(&base["ref"]).to_owned(),
        })
    }
}

impl Repository {
    pub async fn default_branch(&self) -> Result<String> {
        Ok(word(&self.get("").await?["default_branch"]).to_owned())
    }

    pub async fn pull(&self, number: u64) -> Result<PullInfo> {
        PullInfo::of(&self.get(&format!("/pulls/{number}")).await?)
    }

    /// The branch of the open pull request whose head is this commit, unless that is in a fork.
    pub async fn branch_at(&self, commit: &str) -> Result<Option<String>> {
        let open = self.list("/pulls?state=open").await?;
        Ok(open.iter().flat_map(PullInfo::of).filter(|pull| pull.head == commit).find_map(|pull| pull.branch))
    }

    pub async fn trust(&self, login: &str) -> Result<Trust> {
        let judged = |can_write: bool| if can_write { Trust::Writer } else { Trust::Outsider };
        let route = format!("/collaborators/{}/permission", text::in_url(login));
        match self.find(&route).await {
            Ok(found) => {
                Ok(judged(found.is_some_and(|it| ["write", "admin", "owner"].contains(&word(&it["permission"])))))
            }
            Err(error) if status_of(&error) == Some(403) && !self.is_github() => self.trust_as_assignee(login).await,
            Err(error) => Err(error),
        }
    }

    /// Gitea tells only a repository's admin who may write. Its possible assignees are the writers, and also the
    /// members of any team that can only read.
    async fn trust_as_assignee(&self, login: &str) -> Result<Trust> {
        let assignees = self.get("/assignees").await?;
        if !assignees.as_array().into_iter().flatten().any(|user| word(&user["login"]).eq_ignore_ascii_case(login)) {
            return Ok(Trust::Outsider);
        }
        let writes = |team: &Value| ["write", "admin", "owner"].contains(&word(&team["units_map"]["repo.code"]));
        let only_writers = match self.get("/teams").await {
            Ok(teams) => teams.as_array().is_some_and(|teams| teams.iter().all(writes)),
            // A person's repository has no teams.
            Err(error) => status_of(&error).ok_or(error)? == 405,
        };
        let remedy = format!("make the user of the connection `{}` an admin of the repository", self.connection);
        Ok(if only_writers { Trust::Writer } else { Trust::Unknown(remedy) })
    }

    /// The latest result of each check and status on a commit.
    pub async fn checks(&self, commit: &str) -> Result<Vec<Check>> {
        let of_status = |status: &Value| Check {
            name: text::one_line(word(&status["context"]), 200),
            state: match word(status.get("state").unwrap_or(&status["status"])) {
                "pending" => CheckState::Pending,
                "failure" | "error" => CheckState::Failed,
                _ => CheckState::Passed,
            },
            url: word(&status["target_url"]).to_owned(),
            output: text::head(word(&status["description"]), LONGEST_OUTPUT),
            job: None,
        };
        let of_run = |run: &Value| Check {
            name: text::one_line(word(&run["name"]), 200),
            state: match (word(&run["status"]), word(&run["conclusion"])) {
                ("waiting", _) | (_, "action_required") => CheckState::Held,
                ("completed", "failure" | "timed_out") => CheckState::Failed,
                ("completed", "success" | "neutral" | "skipped") => CheckState::Passed,
                // A job that hung is `cancelled`, and so is one that a person ended, which no round should be paid for.
                ("completed", _) => CheckState::Held,
                _ => CheckState::Pending,
            },
            url: word(&run["html_url"]).to_owned(),
            output: text::head(
                ["title", "summary", "text"].map(|key| word(&run["output"][key])).join("\n").trim(),
                LONGEST_OUTPUT,
            ),
            job: run["id"].as_u64().filter(|_| run["app"]["slug"] == "github-actions"),
        };
        let statuses = self.list(&format!("/commits/{commit}/status")).await?;
        let runs = match self.check_runs(commit).await {
            // A fine-grained token cannot read them, which must not hold up the reviews.
            Err(error) if error.downcast_ref().is_some_and(|Refused { status, .. }| *status == 403) => {
                vec![json!({"name": "check runs, which the connection may not read", "status": "waiting"})]
            }
            runs => runs?,
        };
        Ok(statuses.iter().map(of_status).chain(runs.iter().map(of_run)).collect())
    }

    pub(super) async fn check_runs(&self, commit: &str) -> Result<Vec<Value>> {
        if self.is_github() { self.list(&format!("/commits/{commit}/check-runs")).await } else { Ok(Vec::new()) }
    }

    /// What a job of GitHub Actions printed, up to its last error.
    pub async fn job_log(&self, job: u64) -> Result<String> {
        let route = format!("repos/{}/actions/jobs/{job}/logs", self.name);
        let moved = self.request(Method::GET, &route, &self.token().await?).await?.send().await?;
        let url: Url = header(moved.headers(), "location").context("the forge gave no log")?.parse()?;
        let download = (self.dial)(url.clone()).await?.get(url).timeout(std::time::Duration::from_mins(1));
        let mut log = download.send().await?.error_for_status()?;
        let mut tail = Tail::new(LOG_SEARCHED);
        while let Some(chunk) = log.chunk().await? {
            tail.push(&String::from_utf8_lossy(&chunk));
        }
        let log = tail.into_text();
        let mut shown = Tail::new(LONGEST_OUTPUT);
        let end = log.rfind("##[error]").and_then(|error| Some(error + log[error..].find('\n')?));
        shown.push(&text::plain(&log[..end.unwrap_or(log.len())]));
        Ok(shown.into_text())
    }

    /// The submitted reviews, with GitHub's words for their states.
    pub async fn reviews(&self, number: u64) -> Result<Vec<Value>> {
        let mut reviews = self.list(&format!("/pulls/{number}/reviews")).await?;
        reviews.retain_mut(|review| {
            review["state"] = json!(match word(&review["state"]) {
                _ if review["dismissed"] == true => "dismissed",
                "APPROVED" => "approved",
                "CHANGES_REQUESTED" | "REQUEST_CHANGES" => "changes_requested",
                "COMMENTED" | "COMMENT" => "commented",
                "DISMISSED" => "dismissed",
                _ => return false,
            });
            true
        });
        Ok(reviews)
    }

    pub async fn review_comments(&self, number: u64, review: &Value) -> Result<Vec<Value>> {
        self.list(&format!("/pulls/{number}/reviews/{}/comments", review["id"].as_u64().unwrap_or(0))).await
    }

    /// In Gitea, an org's labels serve all its repositories.
    pub async fn label_names(&self) -> Result<Vec<String>> {
        let mut labels = self.list("/labels").await?;
        if !self.is_github() {
            let route = format!("orgs/{}/labels?limit=50", self.name.split('/').next().unwrap_or_default());
            let of_org = self.exchange(Method::GET, &route, &self.token().await?, None).await;
            labels.extend(of_org.ok().and_then(|answer| answer.body.as_array().cloned()).unwrap_or_default());
        }
        Ok(labels.iter().map(|label| word(&label["name"]).to_owned()).collect())
    }

    pub async fn read(&self, reading: Reading, page: u64) -> Result<Value> {
        let paged = format!("{}=30&page={page}", if self.is_github() { "per_page" } else { "limit" });
        Ok(slim(&match reading {
            Reading::Issues => self.get(&format!("/issues?{paged}")).await?,
            Reading::PullRequests => self.get(&format!("/pulls?{paged}")).await?,
            Reading::Labels => self.label_names().await?.into(),
            Reading::Issue(number) => self.get(&format!("/issues/{number}")).await?,
            Reading::Comments(number) => {
                let all = self.list(&format!("/issues/{number}/comments")).await?;
                all.chunks(30).nth(page.saturating_sub(1) as usize).unwrap_or_default().into()
            }
            Reading::PullRequest(number) => self.get(&format!("/pulls/{number}")).await?,
            Reading::Checks(number) => json!(self.checks(&self.pull(number).await?.head).await?),
            Reading::Reviews(number) => {
                let all = self.reviews(number).await?;
                let mut reviews = all.chunks(10).nth(page.saturating_sub(1) as usize).unwrap_or_default().to_vec();
                for review in &mut reviews {
                    review["comments"] = self.review_comments(number, review).await?.into();
                }
                reviews.into()
            }
        }))
    }
}
