//! This module finds pushes in a repository's activity feed.

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;

use super::collector::Collector;
use crate::{
    api::types::{Time, User},
    error::Malformed,
    reply::{Reply, nullable},
};

/// The kinds of entry in Gitea's feed whose `content` can describe a push.
const GITEA_PUSH_KINDS: [&str; 5] = ["commit_repo", "push_tag", "delete_tag", "delete_branch", "mirror_sync_push"];

/// The time of an entry in either forge's feed.
#[derive(Deserialize)]
struct EntryTime {
    /// The time, which Gitea calls `created`.
    #[serde(alias = "created")]
    timestamp: Time,
}

/// A push, in the form that each entry of GitHub's feed has.
#[derive(Deserialize)]
struct Push {
    #[serde(rename = "ref")]
    reference: String,
    /// The commit before the push. It is all zeros for a new reference, and empty if Gitea does not give it.
    before: String,
    after: String,
    /// The pusher, who is `null` if the account has been deleted.
    #[serde(deserialize_with = "nullable")]
    actor: Option<User>,
}

#[derive(Deserialize)]
struct GiteaEntryKind {
    op_type: String,
}

#[derive(Deserialize)]
struct GiteaEntry {
    ref_name: String,
    /// The JSON of [`GiteaCommits`]. It is empty if the entry only says that a reference was made or deleted.
    content: String,
    #[serde(deserialize_with = "nullable")]
    act_user: Option<User>,
}

#[derive(Deserialize)]
struct GiteaCommits {
    /// The new head, which is `null` if the push deleted the reference.
    #[serde(rename = "HeadCommit")]
    head: Option<GiteaCommit>,
    /// An address that ends in `BEFORE...AFTER`. It is empty if there is no earlier commit to compare with.
    #[serde(rename = "CompareURL")]
    compare_url: String,
}

#[derive(Deserialize)]
struct GiteaCommit {
    #[serde(rename = "Sha1")]
    id: String,
}

impl Collector<'_> {
    pub(super) async fn pushes(&mut self) -> Result<()> {
        if !self.wants(&["push"]) {
            return Ok(());
        }
        let is_github = self.repo.is_github();
        let floor = self.floor;
        let route = if is_github { "/activity" } else { "/activities/feeds" };
        let is_recent = |entry: &Reply| Ok(entry.parse::<EntryTime>()?.timestamp.at >= floor);
        for entry in self.repo.list_while(route, is_recent).await?.iter().rev() {
            let EntryTime { timestamp } = entry.parse()?;
            if timestamp.at < floor {
                continue;
            }
            let push = if is_github { Some(entry.parse()?) } else { gitea_push(entry)? };
            let Some(Push { reference, before, after, actor }) = push else { continue };
            let payload = json!({
                "ref": reference, "before": before, "after": after,
                "created": is_no_commit(&before), "deleted": is_no_commit(&after),
                "pusher": {"name": actor.as_ref().map(|actor| &actor.login)},
            });
            self.add("push", json!([reference, after, timestamp]), timestamp.at, json!(actor), payload);
        }
        Ok(())
    }
}

/// Reads an entry of Gitea's feed. Gives `None` unless the entry is a push that left a commit.
fn gitea_push(entry: &Reply) -> Result<Option<Push>, Malformed> {
    if !GITEA_PUSH_KINDS.contains(&entry.parse::<GiteaEntryKind>()?.op_type.as_str()) {
        return Ok(None);
    }
    let GiteaEntry { ref_name, content, act_user } = entry.parse()?;
    if content.is_empty() {
        return Ok(None);
    }
    let Some(GiteaCommits { head: Some(head), compare_url }) = entry.parse_embedded("content", &content)? else {
        return Ok(None);
    };
    let range = compare_url.rsplit('/').next().and_then(|range| range.split_once("..."));
    let before = range.map_or("", |(before, _)| before).to_owned();
    Ok(Some(Push { reference: ref_name, before, after: head.id, actor: act_user }))
}

fn is_no_commit(commit: &str) -> bool {
    commit.trim_matches('0').is_empty()
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;
    use crate::reply::samples::{assert_required, reply};

    fn gitea_entry(kind: &str, content: &str) -> Value {
        json!({"op_type": kind, "ref_name": "refs/heads/main", "content": content, "act_user": null})
    }

    #[test]
    fn a_push_on_github_needs_its_commits_but_its_pusher_may_be_deleted() {
        let sample = json!({"ref": "refs/heads/main", "before": "a", "after": "b", "actor": null});
        assert_required(&sample, &["/ref", "/before", "/after", "/actor"], Reply::parse::<Push>);
    }

    #[test]
    fn a_push_on_gitea_is_read_from_the_json_in_its_content() {
        for (compare_url, before) in [("acme/app/compare/a...b", "a"), ("", "")] {
            let content = json!({"HeadCommit": {"Sha1": "b"}, "CompareURL": compare_url}).to_string();
            let push = gitea_push(&reply(gitea_entry("commit_repo", &content))).unwrap().unwrap();
            assert_eq!([push.before, push.after], [before, "b"]);
        }
    }

    #[test]
    fn other_entries_of_giteas_feed_are_passed_over() {
        for entry in [
            json!({"op_type": "something_new"}),
            gitea_entry("create_issue", "1|A title"),
            gitea_entry("publish_release", r#"{"HeadCommit": {"Sha1": "b"}, "CompareURL": ""}"#),
            gitea_entry("commit_repo", ""),
            gitea_entry("delete_branch", r#"{"HeadCommit": null, "CompareURL": ""}"#),
        ] {
            assert!(gitea_push(&reply(entry)).unwrap().is_none());
        }
    }

    #[test]
    fn a_field_that_is_missing_inside_the_content_is_named() {
        let entry = gitea_entry("commit_repo", r#"{"HeadCommit": {}, "CompareURL": ""}"#);
        assert_eq!(gitea_push(&reply(entry)).err().unwrap().fault, "at `content.HeadCommit`, missing field `Sha1`");
    }
}
