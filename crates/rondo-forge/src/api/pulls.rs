//! This module reads, opens and changes pull requests.

use anyhow::{Result, bail};
use jiff::Timestamp;
use reqwest::Method;
use rondo_core::{delivery::pulls::PullState, events::has_no_branch, text};
use serde::Deserialize;
use serde_json::json;

use super::{
    repository::Repository,
    types::{CLOCK_SKEW, Created, User},
};
use crate::{
    error::Refused,
    reply::{Reply, nullable},
};

/// Gitea takes a pull request for a draft if its title has this prefix.
const GITEA_DRAFT_PREFIX: &str = "WIP: ";
const CONVERT_TO_DRAFT: &str =
    "mutation($id: ID!) { convertPullRequestToDraft(input: {pullRequestId: $id}) { clientMutationId } }";

#[derive(Clone, Debug)]
pub struct PullInfo {
    pub number: u64,
    pub url: String,
    pub state: PullState,
    /// The commit at the pull request's head.
    pub head: String,
    /// The branch that is to be merged. It is `None` if that branch is in a fork.
    pub branch: Option<String>,
    /// The branch that is to be merged into.
    pub target: String,
}

pub struct NewPull<'a> {
    pub branch: &'a str,
    pub target: &'a str,
    pub title: &'a str,
    pub body: &'a str,
    pub is_draft: bool,
}

/// A pull request as the forge describes it, alone or in a list.
#[derive(Deserialize)]
pub(super) struct Pull {
    pub(super) number: u64,
    html_url: String,
    state: String,
    /// Whether the pull request has been merged. GitHub's lists leave this out, and have only `merged_at`.
    #[serde(default)]
    merged: bool,
    #[serde(deserialize_with = "nullable")]
    merged_at: Option<Timestamp>,
    /// The author, who is `null` if the account has been deleted.
    #[serde(deserialize_with = "nullable")]
    pub(super) user: Option<User>,
    pub(super) head: Head,
    base: Target,
}

#[derive(Deserialize)]
pub(super) struct Head {
    pub(super) sha: String,
    /// The branch's name. Gitea gives `refs/pull/N/head` here once the branch has been deleted.
    #[serde(rename = "ref")]
    pub(super) branch: String,
    /// The name that Gitea keeps for a deleted branch. GitHub gives `owner:branch`, or `null` for a deleted owner.
    #[serde(deserialize_with = "nullable")]
    label: Option<String>,
    /// The branch's repository, which is `null` if it was a fork that has been deleted.
    #[serde(deserialize_with = "nullable")]
    repo: Option<RepositoryId>,
}

#[derive(Deserialize)]
struct Target {
    #[serde(rename = "ref")]
    branch: String,
    repo: RepositoryId,
}

#[derive(Deserialize)]
struct RepositoryId {
    id: u64,
    owner: Option<User>,
    /// The time of the last push to any branch, which only GitHub gives.
    pushed_at: Option<Timestamp>,
}

#[derive(Deserialize)]
struct DraftStatus {
    /// Whether the pull request is a draft. Older versions of both forges leave this out.
    #[serde(default)]
    draft: bool,
    title: String,
}

/// The id by which GitHub's GraphQL API knows an object.
#[derive(Deserialize)]
struct Node {
    node_id: String,
}

#[derive(Deserialize)]
struct MutationReply {
    errors: Option<Vec<MutationError>>,
}

#[derive(Deserialize)]
struct MutationError {
    message: String,
}

impl Pull {
    /// Gives the login of the fork's owner, or of the author if no fork is left or ever was. It gives `None` for a pull
    /// request from the repository itself.
    pub(super) fn fork_owner(&self) -> Option<String> {
        let fork = self.head.repo.as_ref().filter(|_| !has_no_branch(&self.head.branch));
        let owner = fork.and_then(|fork| fork.owner.as_ref()).or(self.user.as_ref());
        let is_a_fork = fork.is_none_or(|fork| fork.id != self.base.repo.id);
        is_a_fork.then(|| owner.map(|owner| owner.login.clone()).unwrap_or_default())
    }

    pub(super) fn fork_pushed_at(&self) -> Option<Timestamp> {
        self.head.repo.as_ref()?.pushed_at
    }
}

impl From<Pull> for PullInfo {
    fn from(pull: Pull) -> Self {
        let is_own = pull.fork_owner().is_none();
        Self {
            number: pull.number,
            url: text::one_line(&pull.html_url, 500),
            state: match pull.state.as_str() {
                "open" => PullState::Open,
                _ if pull.merged || pull.merged_at.is_some() => PullState::Merged,
                _ => PullState::Closed,
            },
            head: pull.head.sha,
            branch: is_own.then_some(pull.head.branch),
            target: pull.base.branch,
        }
    }
}

impl Repository {
    pub async fn pull(&self, number: u64) -> Result<PullInfo> {
        Ok(self.get(&format!("/pulls/{number}")).await?.parse::<Pull>()?.into())
    }

    /// Gives the branch of the open pull request whose head is this commit, unless that branch is in a fork.
    pub async fn branch_at(&self, commit: &str) -> Result<Option<String>> {
        for item in self.list("/pulls?state=open").await? {
            let pull = PullInfo::from(item.parse::<Pull>()?);
            if pull.head == commit && pull.branch.is_some() {
                return Ok(pull.branch);
            }
        }
        Ok(None)
    }

    /// Finds the pull request, in any state, from a branch that Rondo made no earlier than `since`.
    pub async fn pull_from(&self, branch: &str, since: Timestamp) -> Result<Option<PullInfo>> {
        let filter = if self.is_github() { format!("&head={}:{branch}", self.owner()) } else { String::new() };
        let is_recent = |item: &Reply| Ok(item.parse::<Created>()?.created_at.at > since - CLOCK_SKEW);
        for item in self.list_while(&format!("/pulls?state=all{filter}"), is_recent).await? {
            let pull: Pull = item.parse()?;
            let has_name = pull.head.branch == branch || pull.head.label.as_deref() == Some(branch);
            let pull = PullInfo::from(pull);
            if has_name && pull.branch.is_some() {
                return Ok(Some(pull));
            }
        }
        Ok(None)
    }

    /// Opens a pull request. A response can be lost, so look with [`Self::pull_from`] before a retry.
    pub async fn open_pull(&self, NewPull { branch, target, title, body, is_draft }: NewPull<'_>) -> Result<PullInfo> {
        let mut request = json!({"head": branch, "base": target, "title": title, "body": body});
        if self.is_github() {
            request["draft"] = is_draft.into();
        } else if is_draft {
            request["title"] = format!("{GITEA_DRAFT_PREFIX}{title}").into();
        }
        Ok(self.post("/pulls", &request).await?.parse::<Pull>()?.into())
    }

    /// Turns a pull request into a draft, unless it is one already.
    pub async fn make_draft(&self, number: u64) -> Result<()> {
        let route = format!("/pulls/{number}");
        let pull = self.get(&route).await?;
        let DraftStatus { draft, title } = pull.parse()?;
        if draft {
            return Ok(());
        }
        self.before_write().await?;
        if !self.is_github() {
            let change = json!({"title": format!("{GITEA_DRAFT_PREFIX}{title}")});
            return self.call(Method::PATCH, &route, Some(&change)).await.map(drop);
        }
        // GitHub's REST API cannot do this. Its GraphQL API is at a sibling path, and refuses with the status 200.
        let mutation = json!({"query": CONVERT_TO_DRAFT, "variables": {"id": pull.parse::<Node>()?.node_id}});
        let response = self.call_api(Method::POST, "../graphql", &self.token().await?, Some(&mutation)).await?;
        match response.body.parse::<MutationReply>()?.errors.iter().flatten().next() {
            Some(error) => bail!(Refused { status: 403, cause: text::one_line(&error.message, 300) }),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::reply::samples::{assert_required, reply};

    fn sample() -> Value {
        json!({
            "number": 7, "html_url": "https://forge.example.com/acme/app/pull/7", "state": "open", "merged_at": null,
            "user": {"login": "ada"}, "body": null,
            "head": {"sha": "abc", "ref": "topic", "label": "acme:topic", "repo": {"id": 1}},
            "base": {"ref": "main", "repo": {"id": 1}},
        })
    }

    fn info(pull: Value) -> PullInfo {
        reply(pull).parse::<Pull>().unwrap().into()
    }

    #[test]
    fn each_missing_field_of_a_pull_request_is_named() {
        let own = ["/number", "/html_url", "/state", "/merged_at", "/user", "/head", "/base"];
        let nested = ["/head/sha", "/head/ref", "/head/repo", "/head/repo/id", "/base/ref", "/base/repo"];
        assert_required(&sample(), &[&own[..], &nested].concat(), Reply::parse::<Pull>);
    }

    #[test]
    fn a_pull_request_from_a_fork_has_no_branch_even_if_the_fork_and_its_owner_are_deleted() {
        assert_eq!(info(sample()).branch.as_deref(), Some("topic"));
        let mut pull = sample();
        pull["head"]["repo"]["id"] = 2.into();
        assert_eq!(info(pull.clone()).branch, None);
        for field in ["/head/repo", "/head/label", "/user"] {
            *pull.pointer_mut(field).unwrap() = Value::Null;
        }
        assert_eq!(info(pull).branch, None);
    }

    #[test]
    fn either_the_flag_or_the_time_shows_a_merge() {
        let mut closed = sample();
        closed["state"] = "closed".into();
        assert_eq!(info(closed.clone()).state, PullState::Closed);
        for (field, value) in [("merged", json!(true)), ("merged_at", json!("2026-03-01T10:00:00Z"))] {
            let mut merged = closed.clone();
            merged[field] = value;
            assert_eq!(info(merged).state, PullState::Merged);
        }
    }
}
