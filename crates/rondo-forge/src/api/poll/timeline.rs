//! This module finds the events of issues and pull requests, in the timeline of each one that has changed.

use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value, json};

use super::collector::Collector;
use crate::{
    api::types::{Authored, Created, User},
    error::Malformed,
    reply::{Reply, nullable},
};

const ISSUE_FAMILIES: [&str; 2] = ["issues", "issue_comment"];
const REVIEW_FAMILIES: [&str; 2] = ["pull_request_review", "pull_request_review_comment"];

#[derive(Deserialize)]
struct Updated {
    updated_at: Timestamp,
}

/// An issue or a pull request, as the list of issues describes it.
#[derive(Deserialize)]
struct Issue {
    number: u64,
    created_at: Timestamp,
    /// The author, who is `null` if the account has been deleted.
    #[serde(deserialize_with = "nullable")]
    user: Option<User>,
    /// The mark of a pull request. For an issue, GitHub leaves it out and Gitea gives `null`.
    pull_request: Option<IgnoredAny>,
}

/// What an entry of a timeline stands for.
#[derive(Debug, PartialEq)]
enum EntryKind {
    Comment,
    /// A change of the labels or of the state, with the name that a webhook has for the action.
    Change(&'static str),
}

#[derive(Deserialize)]
struct GithubEntryKind {
    /// The entry's kind. GitHub may leave it out for a commit, and for comments on lines or commits.
    event: Option<String>,
}

#[derive(Deserialize)]
struct GiteaEntryKind {
    #[serde(rename = "type")]
    kind: String,
}

#[derive(Deserialize)]
struct GiteaLabelChange {
    /// This is `1` if the label was added, and empty if it was removed.
    body: String,
}

#[derive(Deserialize)]
struct GithubChange {
    id: u64,
    /// The user who made the change, who is `null` if the account has been deleted.
    #[serde(deserialize_with = "nullable")]
    actor: Option<User>,
}

#[derive(Deserialize)]
struct ChangedLabel {
    /// The label, which is passed on whole. A change of state has none, and Gitea gives `null` for a deleted label.
    label: Option<Map<String, Value>>,
}

impl Collector<'_> {
    /// Adds the events of the issues and pull requests that have changed. Gives the time of the latest change, or
    /// `since` if there was none. Gives `None` if no loop waits for such events.
    pub(super) async fn issues(&mut self, since: Timestamp) -> Result<Option<Timestamp>> {
        if !self.wants_family(&ISSUE_FAMILIES) && !self.wants_pull_requests() {
            return Ok(None);
        }
        let mut latest = since;
        for item in self.repo.list(&format!("/issues?state=all&since={since:.0}")).await?.iter().rev() {
            let Updated { updated_at } = item.parse()?;
            if updated_at >= self.floor {
                self.issue(item).await?;
                latest = latest.max(updated_at);
            }
        }
        Ok(Some(latest))
    }

    fn wants_pull_requests(&self) -> bool {
        self.wants_family(&["pull_request"]) || self.wants_family(&REVIEW_FAMILIES)
    }

    async fn issue(&mut self, item: &Reply) -> Result<()> {
        let Issue { number, created_at, user, pull_request } = item.parse()?;
        let is_pull = pull_request.is_some();
        let (family, subject_key) = if is_pull { ("pull_request", "pull_request") } else { ("issues", "issue") };
        let base_payload = if !is_pull {
            json!({"issue": item.raw})
        } else if self.wants_pull_requests() {
            let Some(pull) = self.repo.find(&format!("/pulls/{number}")).await? else { return Ok(()) };
            self.reviews(number, &pull.raw).await?;
            json!({"number": number, "pull_request": pull.raw})
        } else {
            json!({})
        };
        self.add(&format!("{family}.opened"), number.into(), created_at, json!(user), base_payload.clone());

        let is_github = self.repo.is_github();
        for entry in self.repo.list(&format!("/issues/{number}/timeline")).await? {
            let Some(kind) = (if is_github { github_kind(&entry)? } else { gitea_kind(&entry)? }) else { continue };
            let Created { created_at } = entry.parse()?;
            if created_at.at < self.floor {
                continue;
            }
            match kind {
                EntryKind::Comment => {
                    let Authored { id, user } = entry.parse()?;
                    let payload = json!({"issue": item.raw, "comment": entry.raw});
                    self.add("issue_comment.created", id.into(), created_at.at, json!(user), payload);
                }
                EntryKind::Change(action) => {
                    let Authored { id, user } =
                        if is_github { entry.parse::<GithubChange>()?.into() } else { entry.parse()? };
                    let mut payload = base_payload.clone();
                    payload[subject_key]["updated_at"] = json!(created_at);
                    if let Some(label) = entry.parse::<ChangedLabel>()?.label {
                        payload["label"] = label.into();
                    }
                    self.add(&format!("{family}.{action}"), id.into(), created_at.at, json!(user), payload);
                }
            }
        }
        Ok(())
    }

    /// Adds the reviews of a pull request, and their comments. `pull` is the pull request's JSON.
    async fn reviews(&mut self, number: u64, pull: &Value) -> Result<()> {
        if !self.wants_family(&REVIEW_FAMILIES) {
            return Ok(());
        }
        for review in self.repo.reviews(number).await? {
            let Some(at) = review.submitted_at.filter(|at| *at >= self.floor) else { continue };
            if self.wants(&["pull_request_review_comment.created"]) {
                for comment in self.repo.review_comments(number, &review).await? {
                    let payload = json!({"comment": comment.raw, "pull_request": pull});
                    self.add(
                        "pull_request_review_comment.created",
                        comment.id.into(),
                        at,
                        json!(comment.user),
                        payload,
                    );
                }
            }
            let payload = json!({"review": review.raw, "pull_request": pull});
            self.add("pull_request_review.submitted", review.id.into(), at, json!(review.user), payload);
        }
        Ok(())
    }
}

impl From<GithubChange> for Authored {
    fn from(change: GithubChange) -> Self {
        Self { id: change.id, user: change.actor }
    }
}

/// Gives the kind of an entry of GitHub's timeline, or `None` if Rondo has no event for it.
fn github_kind(entry: &Reply) -> Result<Option<EntryKind>, Malformed> {
    Ok(match entry.parse::<GithubEntryKind>()?.event.as_deref() {
        Some("commented") => Some(EntryKind::Comment),
        Some("labeled") => Some(EntryKind::Change("labeled")),
        Some("unlabeled") => Some(EntryKind::Change("unlabeled")),
        Some("closed") => Some(EntryKind::Change("closed")),
        Some("reopened") => Some(EntryKind::Change("reopened")),
        _ => None,
    })
}

/// Gives the kind of an entry of Gitea's timeline, or `None` if Rondo has no event for it.
fn gitea_kind(entry: &Reply) -> Result<Option<EntryKind>, Malformed> {
    Ok(match entry.parse::<GiteaEntryKind>()?.kind.as_str() {
        "comment" => Some(EntryKind::Comment),
        "label" if entry.parse::<GiteaLabelChange>()?.body == "1" => Some(EntryKind::Change("labeled")),
        "label" => Some(EntryKind::Change("unlabeled")),
        "close" | "merge_pull" => Some(EntryKind::Change("closed")),
        "reopen" => Some(EntryKind::Change("reopened")),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reply::samples::{assert_required, reply};

    #[test]
    fn an_issue_needs_its_number_and_time_but_its_author_may_be_deleted() {
        let mut sample = json!({"number": 1, "created_at": "2026-03-01T10:00:00Z", "user": null, "body": null});
        assert_required(&sample, &["/number", "/created_at", "/user"], Reply::parse::<Issue>);
        for (mark, is_pull) in [(Value::Null, false), (json!({"merged": false}), true)] {
            sample["pull_request"] = mark;
            assert_eq!(reply(sample.clone()).parse::<Issue>().unwrap().pull_request.is_some(), is_pull);
        }
    }

    #[test]
    fn entries_of_unknown_kinds_are_passed_over_whatever_else_they_hold() {
        for entry in [json!({"event": "something_new", "id": "text", "actor": 1}), json!({"sha": "abc"})] {
            assert_eq!(github_kind(&reply(entry)).unwrap(), None);
        }
        assert_eq!(gitea_kind(&reply(json!({"type": "something_new", "body": {}}))).unwrap(), None);
    }

    #[test]
    fn giteas_body_tells_an_added_label_from_a_removed_one() {
        for (body, action) in [("1", "labeled"), ("", "unlabeled")] {
            let entry = json!({"type": "label", "body": body, "label": null});
            assert_required(&entry, &["/type", "/body"], gitea_kind);
            assert_eq!(gitea_kind(&reply(entry.clone())).unwrap(), Some(EntryKind::Change(action)));
            assert!(reply(entry).parse::<ChangedLabel>().unwrap().label.is_none());
        }
    }

    #[test]
    fn a_change_on_github_needs_its_id_but_its_actor_may_be_deleted() {
        let sample = json!({"event": "closed", "id": 4, "actor": null});
        assert_required(&sample, &["/id", "/actor"], Reply::parse::<GithubChange>);
    }
}
