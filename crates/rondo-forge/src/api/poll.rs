//! Finds out what has happened in a repository, and tells it as the forge's webhooks would have.
//!
//! Each look overlaps the one before, because a forge's lists lag. What is found twice has the same id both times.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use reqwest::Method;
use rondo_core::events::patterns_of;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Repository, time, word};

const OVERLAP: SignedDuration = SignedDuration::from_mins(2);
/// Less than events are kept for, or one could be taken for new again.
const LONGEST_GAP: SignedDuration = SignedDuration::from_hours(28 * 24);
/// Checks are looked for on the default branch, and on so many of the open pull requests that changed last.
const PULLS_WITH_CHECKS: usize = 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Cursor {
    /// Nothing earlier is reported.
    floor: Timestamp,
    /// It moves only when an issue has changed, so that the request stays the same and can be answered with 304.
    issues_since: Option<Timestamp>,
    /// Of the open pull requests.
    heads: BTreeMap<u64, String>,
}

pub struct Polled {
    /// Without the provider.
    pub kind: String,
    pub id: String,
    pub payload: Value,
}

pub(super) struct Look<'a> {
    pub(super) repo: &'a Repository,
    pub(super) floor: Timestamp,
    repository: Value,
    patterns: &'a BTreeSet<String>,
    /// Each with the time at which it happened.
    found: Vec<(Timestamp, Polled)>,
}

impl Repository {
    /// Oldest first. `patterns` are what loops wait for; nothing else is asked about. Nothing before `began` counts.
    pub async fn poll(
        &self,
        cursor: &mut Cursor,
        began: Timestamp,
        patterns: &BTreeSet<String>,
    ) -> Result<Vec<Polled>> {
        let answer = self.ask(Method::GET, "", None).await?;
        // Forges count in whole seconds.
        let floor = cursor.floor.max(Timestamp::from_second(began.as_second())?).max(answer.date - LONGEST_GAP);
        let mut look = Look { repo: self, floor, repository: answer.body, patterns, found: Vec::new() };
        let since = cursor.issues_since.unwrap_or(floor);
        cursor.issues_since = look.issues(since).await?.map(|latest| since.max(latest - OVERLAP));
        if look.wants(&["push"]) {
            look.pushes().await?;
        }
        cursor.heads = look.heads_and_checks(&cursor.heads, answer.date).await?;
        cursor.floor = answer.date - OVERLAP;
        look.found.sort_by_key(|(at, _)| *at);
        Ok(look.found.into_iter().map(|(_, polled)| polled).collect())
    }
}

impl Look<'_> {
    pub(super) fn wants(&self, kinds: &[&str]) -> bool {
        let names = kinds.iter().map(|kind| format!("{}:{kind}", self.repo.forge.kind));
        names.flat_map(|name| patterns_of(&name)).any(|pattern| self.patterns.contains(&pattern))
    }

    pub(super) fn wants_any_of(&self, families: &[&str]) -> bool {
        let family = |pattern: &'_ String| pattern.split([':', '.']).nth(1).is_some_and(|it| families.contains(&it));
        self.patterns.iter().any(family)
    }

    pub(super) fn add(&mut self, kind: &str, id: &Value, at: Timestamp, sender: &Value, mut payload: Value) {
        if at < self.floor || !self.wants(&[kind]) {
            return;
        }
        if let Some((_, action)) = kind.split_once('.') {
            payload["action"] = action.into();
        }
        payload["repository"] = self.repository.clone();
        payload["sender"] = sender.clone();
        self.found.push((at, Polled { kind: kind.to_owned(), id: format!("{kind} {id}"), payload }));
    }

    async fn pushes(&mut self) -> Result<()> {
        let is_github = self.repo.is_github();
        let floor = self.floor;
        let (route, when) = if is_github { ("/activity", "timestamp") } else { ("/activities/feeds", "created") };
        for entry in self.repo.list_while(route, |entry| time(&entry[when]) >= floor).await?.iter().rev() {
            let (sender, [reference, before, after]) = match is_github {
                true => (&entry["actor"], ["ref", "before", "after"].map(|key| word(&entry[key]).to_owned())),
                false => {
                    let content: Value = word(&entry["content"]).parse().unwrap_or_default();
                    let range =
                        word(&content["CompareURL"]).rsplit('/').next().and_then(|range| range.split_once("..."));
                    let after = word(&content["HeadCommit"]["Sha1"]);
                    (
                        &entry["act_user"],
                        [word(&entry["ref_name"]), range.unwrap_or_default().0, after].map(str::to_owned),
                    )
                }
            };
            if !after.is_empty() {
                let is_nothing = |commit: &str| commit.trim_matches('0').is_empty();
                let push = json!({"ref": reference, "before": before, "after": after, "created": is_nothing(&before),
                                  "deleted": is_nothing(&after), "pusher": {"name": sender["login"]}});
                self.add("push", &json!([reference, after, entry[when]]), time(&entry[when]), sender, push);
            }
        }
        Ok(())
    }

    /// Gives the heads that the open pull requests have now.
    async fn heads_and_checks(
        &mut self,
        earlier: &BTreeMap<u64, String>,
        now: Timestamp,
    ) -> Result<BTreeMap<u64, String>> {
        let wants_checks = self.wants(&["status", "check_run.completed"]);
        if !wants_checks && !self.wants(&["pull_request.synchronize"]) {
            return Ok(BTreeMap::new());
        }
        let order = if self.repo.is_github() { "updated&direction=desc" } else { "recentupdate" };
        let pulls = self.repo.list(&format!("/pulls?state=open&sort={order}")).await?;
        let mut heads = BTreeMap::new();
        for pull in &pulls {
            let number = pull["number"].as_u64().unwrap_or(0);
            let head = word(&pull["head"]["sha"]);
            if let Some(before) = earlier.get(&number).filter(|before| *before != head) {
                // No list says who pushed, so the author stands for them.
                let moved = json!({"number": number, "before": before, "after": head, "pull_request": pull});
                self.add(
                    "pull_request.synchronize",
                    &json!([number, before, head]),
                    now.max(self.floor),
                    &pull["user"],
                    moved,
                );
            }
            heads.insert(number, head.to_owned());
        }
        if wants_checks {
            let default = word(&self.repository["default_branch"]).to_owned();
            let branch = self.repo.find(&format!("/branches/{default}")).await?.unwrap_or_default();
            let tip = (&branch["commit"][if self.repo.is_github() { "sha" } else { "id" }], default.as_str());
            let tips =
                pulls.iter().take(PULLS_WITH_CHECKS).map(|pull| (&pull["head"]["sha"], word(&pull["head"]["ref"])));
            for (commit, branch) in tips.chain([tip]).filter_map(|(commit, branch)| Some((commit.as_str()?, branch))) {
                self.checks(commit, branch).await?;
            }
        }
        Ok(heads)
    }

    async fn checks(&mut self, commit: &str, branch: &str) -> Result<()> {
        if self.wants(&["status"]) {
            for mut status in self.repo.list(&format!("/commits/{commit}/statuses")).await? {
                status["state"] = status.get("state").unwrap_or(&status["status"]).clone();
                status["sha"] = commit.into();
                status["branches"] = json!([{"name": branch}]);
                let id = json!([commit, status["id"]]);
                let sender = status["creator"].clone();
                self.add("status", &id, time(&status["created_at"]), &sender, status);
            }
        }
        if self.wants(&["check_run.completed"]) {
            for mut run in self.repo.check_runs(commit).await? {
                run["check_suite"]["head_branch"] = branch.into();
                let id = json!([run["id"], run["completed_at"]]);
                let sender = json!({"login": run["app"]["slug"]});
                self.add("check_run.completed", &id, time(&run["completed_at"]), &sender, json!({"check_run": run}));
            }
        }
        Ok(())
    }
}
