//! What Rondo writes on a forge. An answer can be lost, so each write first looks for what an earlier try has left.

use anyhow::{Result, bail};
use jiff::{SignedDuration, Timestamp};
use reqwest::Method;
use rondo_core::text;
use serde_json::{Value, json};

use super::{PullInfo, Refused, Repository, time, word};

/// Allows for the forge's clock.
const SLACK: SignedDuration = SignedDuration::from_hours(1);
/// Gitea takes a pull request for a draft if its title begins so.
const GITEA_DRAFT: &str = "WIP: ";
const TO_DRAFT: &str =
    "mutation($id: ID!) { convertPullRequestToDraft(input: {pullRequestId: $id}) { clientMutationId } }";

pub struct NewPull<'a> {
    pub branch: &'a str,
    pub target: &'a str,
    pub title: &'a str,
    pub body: &'a str,
    pub is_draft: bool,
}

impl Repository {
    /// In any state. The branch is one of Rondo's own, made no earlier than `since`.
    pub async fn pull_from(&self, branch: &str, since: Timestamp) -> Result<Option<PullInfo>> {
        let owner = self.name.split('/').next().unwrap_or_default();
        let filter = if self.is_github() { format!("&head={owner}:{branch}") } else { String::new() };
        let route = format!("/pulls?state=all{filter}");
        let recent = self.list_while(&route, |pull| time(&pull["created_at"]) > since - SLACK);
        let is_it = |pull: &&Value| ["ref", "label"].iter().any(|key| pull["head"][key] == branch);
        let found = recent.await?.iter().filter(is_it).map(PullInfo::of).collect::<Result<Vec<_>>>()?;
        Ok(found.into_iter().find(|pull| pull.branch.is_some()))
    }

    pub async fn open_pull(&self, NewPull { branch, target, title, body, is_draft }: NewPull<'_>) -> Result<PullInfo> {
        let mut new = json!({"head": branch, "base": target, "title": title, "body": body});
        match self.is_github() {
            true => new["draft"] = is_draft.into(),
            false if is_draft => new["title"] = format!("{GITEA_DRAFT}{title}").into(),
            false => {}
        }
        PullInfo::of(&self.post("/pulls", &new).await?)
    }

    pub async fn make_draft(&self, number: u64) -> Result<()> {
        let route = format!("/pulls/{number}");
        let pull = self.get(&route).await?;
        if pull["draft"] == true {
            return Ok(());
        }
        self.before_write().await?;
        if !self.is_github() {
            let title = json!({"title": format!("{GITEA_DRAFT}{}", word(&pull["title"]))});
            return self.ask(Method::PATCH, &route, Some(&title)).await.map(drop);
        }
        // GitHub's REST API cannot do it. Its GraphQL API lies beside that one, and refuses with the status 200.
        let mutation = json!({"query": TO_DRAFT, "variables": {"id": pull["node_id"]}});
        let answer = self.exchange(Method::POST, "../graphql", &self.token().await?, Some(&mutation)).await?;
        match answer.body["errors"][0]["message"].as_str() {
            Some(said) => bail!(Refused { status: 403, cause: text::one_line(said, 300) }),
            None => Ok(()),
        }
    }

    /// Gives the comment's address. The last line of `body` must be its own, and it is written no earlier than `since`.
    pub async fn comment(&self, number: u64, body: &str, since: Timestamp) -> Result<String> {
        let route = format!("/issues/{number}/comments");
        self.write_once(&route, &format!("since={:.0}", since - SLACK), json!({"body": body})).await
    }

    /// As `comment`.
    pub async fn open_issue(&self, title: &str, body: &str, since: Timestamp) -> Result<String> {
        let filter = format!("state=all&since={:.0}", since - SLACK);
        self.write_once("/issues", &filter, json!({"title": title, "body": body})).await
    }

    /// The issue's address, and those of the labels that it lacks.
    pub async fn missing_labels(&self, number: u64, labels: &[String]) -> Result<(String, Vec<String>)> {
        let issue = self.get(&format!("/issues/{number}")).await?;
        Ok((word(&issue["html_url"]).to_owned(), lacking(&issue["labels"], labels)))
    }

    pub async fn add_labels(&self, number: u64, labels: &[String]) -> Result<()> {
        let now_on_it = self.post(&format!("/issues/{number}/labels"), &json!({"labels": labels})).await?;
        // Gitea passes over a label that it does not know.
        if let Some(label) = lacking(&now_on_it, labels).first() {
            bail!(Refused { status: 422, cause: format!("{} has no label `{label}`", self.name) });
        }
        Ok(())
    }

    pub fn branch_url(&self, branch: &str) -> String {
        format!("{}/{}/{branch}", self.url(), if self.is_github() { "tree" } else { "src/branch" })
    }

    async fn write_once(&self, route: &str, filter: &str, new: Value) -> Result<String> {
        let last_line = |written: &Value| word(&written["body"]).trim_end().lines().last().map(str::to_owned);
        let earlier =
            self.list(&format!("{route}?{filter}")).await?.into_iter().find(|it| last_line(it) == last_line(&new));
        let written = match earlier {
            Some(earlier) => earlier,
            None => self.post(route, &new).await?,
        };
        Ok(word(&written["html_url"]).to_owned())
    }
}

fn lacking(present: &Value, wanted: &[String]) -> Vec<String> {
    let present: Vec<String> =
        present.as_array().into_iter().flatten().map(|it| word(&it["name"]).to_lowercase()).collect();
    wanted.iter().filter(|label| !present.contains(&label.to_lowercase())).cloned().collect()
}
