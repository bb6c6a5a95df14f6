//! This module finds out about code that comes from forks: whose a commit is, and which commit a person acted on.

use anyhow::Result;
use rondo_core::events::Moment;
use serde::Deserialize;

use super::{
    Repository,
    pulls::{Pull, PullInfo},
    types::Created,
};

/// Where a commit comes from.
#[derive(Clone, Debug)]
pub enum CommitOrigin {
    /// The repository's own branches have it.
    Own,
    /// It is the head of a pull request from the fork of this owner.
    Fork(String),
    /// Nothing leads to it any more, as when its fork has moved on.
    Unknown,
}

#[derive(Deserialize)]
struct Comparison {
    /// The number of commits that the second side has, and the first lacks.
    total_commits: u64,
}

#[derive(Deserialize)]
struct TimelineEntry {
    id: u64,
    #[serde(rename = "type")]
    kind: String,
}

/// What Gitea records of a push to a pull request. The last commit is the new head.
#[derive(Deserialize)]
struct Push {
    commit_ids: Option<Vec<String>>,
}

impl Repository {
    pub async fn origin_of(&self, commit: &str) -> Result<CommitOrigin> {
        let mut fork = None;
        for item in self.list("/pulls?state=open").await? {
            let pull: Pull = item.parse()?;
            match pull.fork_owner() {
                _ if pull.head.sha != commit => {}
                Some(owner) => fork = Some(owner),
                None => return Ok(CommitOrigin::Own),
            }
        }
        let compared = self.find(&format!("/compare/{}...{commit}", self.default_branch().await?)).await?;
        let is_ahead = compared.map(|reply| reply.parse::<Comparison>()).transpose()?.map(|it| it.total_commits > 0);
        Ok(match (fork, is_ahead) {
            (_, Some(false)) => CommitOrigin::Own,
            (Some(owner), _) => CommitOrigin::Fork(owner),
            (None, _) if self.is_head_of_a_branch(commit).await? => CommitOrigin::Own,
            (None, _) => CommitOrigin::Unknown,
        })
    }

    async fn is_head_of_a_branch(&self, commit: &str) -> Result<bool> {
        let branches = self.list("/branches").await?;
        Ok(branches.iter().any(|branch| ["sha", "id"].iter().any(|key| branch.raw["commit"][key] == commit)))
    }

    /// Gives the commit that a fork's pull request had at its head when a person acted on it. It gives `None` if the
    /// fork has been pushed to since and the forge does not say what came before, or if it is no fork's.
    pub async fn head_at(&self, number: u64, moment: Moment) -> Result<Option<String>> {
        let Some(reply) = self.find(&format!("/pulls/{number}")).await? else { return Ok(None) };
        let pull: Pull = reply.parse()?;
        if pull.fork_owner().is_none() {
            return Ok(None);
        }
        if self.is_github() {
            // A commit's own date is whatever its author wrote, so only the time of the fork's last push can be
            // trusted.
            let is_unchanged = pull.fork_pushed_at().is_none_or(|pushed_at| pushed_at < moment.at);
            return Ok(is_unchanged.then(|| PullInfo::from(pull).head));
        }
        let mut has_pushes = false;
        let mut head = None;
        for entry in self.list(&format!("/issues/{number}/timeline")).await? {
            let TimelineEntry { id, kind } = entry.parse()?;
            if kind != "pull_push" {
                continue;
            }
            has_pushes = true;
            // Times are whole seconds, and ids also order what happened within one.
            let pushed_at = entry.parse::<Created>()?.created_at.at;
            if moment.entry.map_or(pushed_at < moment.at, |acted| id < acted) {
                let push: Push = entry.parse_embedded("body", entry.raw["body"].as_str().unwrap_or_default())?;
                head = push.commit_ids.unwrap_or_default().pop();
            }
        }
        Ok(if has_pushes { head } else { Some(pull.head.sha) })
    }
}
