//! This module finds the pull requests whose heads have moved, and the results of CI on the heads of branches.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::json;

use super::collector::Collector;
use crate::{
    api::{
        checks::App,
        pulls::Pull,
        types::{RepositoryInfo, Time, User},
    },
    reply::nullable,
};

/// Checks are looked for on the default branch, and on this many of the open pull requests that changed last.
const PULLS_WITH_CHECKS: usize = 20;

#[derive(Deserialize)]
struct Branch {
    commit: Commit,
}

#[derive(Deserialize)]
struct Commit {
    /// The commit's id, which Gitea calls `id`.
    #[serde(alias = "id")]
    sha: String,
}

#[derive(Deserialize)]
struct StatusUpdate {
    id: u64,
    /// The result, which Gitea calls `status`.
    #[serde(alias = "status")]
    state: String,
    created_at: Timestamp,
    /// The reporter, who is `null` if the account has been deleted, and for Gitea Actions.
    #[serde(deserialize_with = "nullable")]
    creator: Option<User>,
}

#[derive(Deserialize)]
struct CheckRunUpdate {
    id: u64,
    /// The time at which the run ended, which is `null` while it goes on.
    #[serde(deserialize_with = "nullable")]
    completed_at: Option<Time>,
    #[serde(deserialize_with = "nullable")]
    app: Option<App>,
}

impl Collector<'_> {
    /// Compares the open pull requests with their `earlier` heads, and gives their present heads.
    pub(super) async fn heads_and_checks(
        &mut self,
        earlier: &BTreeMap<u64, String>,
        now: Timestamp,
    ) -> Result<BTreeMap<u64, String>> {
        let wants_checks = self.wants(&["status", "check_run.completed"]);
        if !wants_checks && !self.wants(&["pull_request.synchronize"]) {
            return Ok(BTreeMap::new());
        }
        let order = if self.repo.is_github() { "updated&direction=desc" } else { "recentupdate" };
        let mut pulls = Vec::new();
        for item in self.repo.list(&format!("/pulls?state=open&sort={order}")).await? {
            let pull: Pull = item.parse()?;
            let after = &pull.head.sha;
            if let Some(before) = earlier.get(&pull.number).filter(|before| *before != after) {
                let key = json!([pull.number, before, after]);
                let payload =
                    json!({"number": pull.number, "before": before, "after": after, "pull_request": item.raw});
                // No list says who pushed, so the pull request's author is given as the sender.
                self.add("pull_request.synchronize", key, now.max(self.floor), json!(pull.user), payload);
            }
            pulls.push(pull);
        }
        if wants_checks {
            let RepositoryInfo { default_branch } = self.description.parse()?;
            // An empty repository does not have its default branch yet.
            let branch = self.repo.find(&format!("/branches/{default_branch}")).await?;
            for pull in pulls.iter().take(PULLS_WITH_CHECKS) {
                self.checks(&pull.head.sha, &pull.head.branch).await?;
            }
            if let Some(branch) = branch {
                self.checks(&branch.parse::<Branch>()?.commit.sha, &default_branch).await?;
            }
        }
        Ok(pulls.into_iter().map(|pull| (pull.number, pull.head.sha)).collect())
    }

    /// Adds the statuses and the completed check runs of the commit at the head of a branch.
    async fn checks(&mut self, commit: &str, branch: &str) -> Result<()> {
        if self.wants(&["status"]) {
            for item in self.repo.list(&format!("/commits/{commit}/statuses")).await? {
                let StatusUpdate { id, state, created_at, creator } = item.parse()?;
                let mut payload = item.raw;
                payload["state"] = state.into();
                payload["sha"] = commit.into();
                payload["branches"] = json!([{"name": branch}]);
                self.add("status", json!([commit, id]), created_at, json!(creator), payload);
            }
        }
        if self.wants(&["check_run.completed"]) {
            for item in self.repo.check_runs(commit).await? {
                let CheckRunUpdate { id, completed_at: Some(completed), app } = item.parse()? else { continue };
                let mut run = item.raw;
                run["check_suite"]["head_branch"] = branch.into();
                let sender = json!({"login": app.and_then(|app| app.slug)});
                let payload = json!({"check_run": run});
                self.add("check_run.completed", json!([id, completed]), completed.at, sender, payload);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reply::{
        Reply,
        samples::{assert_required, reply},
    };

    #[test]
    fn a_status_needs_its_time_but_may_have_no_creator() {
        let sample = json!({"id": 6, "state": "error", "created_at": "2026-03-01T10:00:00Z", "creator": null});
        assert_required(&sample, &["/id", "/state", "/created_at", "/creator"], Reply::parse::<StatusUpdate>);
    }

    #[test]
    fn a_check_run_that_goes_on_has_null_for_its_end() {
        let sample = json!({"id": 5, "completed_at": null, "app": null});
        assert_required(&sample, &["/id", "/completed_at"], Reply::parse::<CheckRunUpdate>);
    }

    #[test]
    fn a_branchs_commit_is_read_under_either_forges_name() {
        for commit in [json!({"sha": "abc"}), json!({"id": "abc"})] {
            assert_eq!(reply(json!({"commit": commit})).parse::<Branch>().unwrap().commit.sha, "abc");
        }
    }
}
