//! The events of issues and pull requests, from the timeline of each one that has changed.

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{poll::Look, time, word};

const FAMILIES: [&str; 5] =
    ["issues", "issue_comment", "pull_request", "pull_request_review", "pull_request_review_comment"];

impl Look<'_> {
    /// Gives the time of the latest change, or `since`. If no loop waits for such events, it gives none.
    pub(super) async fn issues(&mut self, since: Timestamp) -> Result<Option<Timestamp>> {
        if !self.wants_any_of(&FAMILIES) {
            return Ok(None);
        }
        let mut changed = self.repo.list(&format!("/issues?state=all&since={since:.0}")).await?;
        changed.retain(|issue| time(&issue["updated_at"]) >= self.floor);
        for issue in changed.iter().rev() {
            self.issue(issue).await?;
        }
        Ok(changed.iter().map(|issue| time(&issue["updated_at"])).chain([since]).max())
    }

    async fn issue(&mut self, issue: &Value) -> Result<()> {
        let number = issue["number"].as_u64().unwrap_or(0);
        let is_pull = issue["pull_request"].is_object();
        let (family, about) = match is_pull {
            true if self.wants_any_of(&FAMILIES[2..]) => {
                let Some(pull) = self.repo.find(&format!("/pulls/{number}")).await? else { return Ok(()) };
                self.reviews(number, &pull).await?;
                ("pull_request", json!({"number": number, "pull_request": pull}))
            }
            true => ("pull_request", json!({})),
            false => ("issues", json!({"issue": issue})),
        };
        self.add(
            &format!("{family}.opened"),
            &issue["number"],
            time(&issue["created_at"]),
            &issue["user"],
            about.clone(),
        );

        for entry in self.repo.list(&format!("/issues/{number}/timeline")).await? {
            let at = time(&entry["created_at"]);
            let sender = entry.get("actor").unwrap_or(&entry["user"]);
            let action = match word(entry.get("event").unwrap_or(&entry["type"])) {
                "commented" | "comment" => {
                    self.add(
                        "issue_comment.created",
                        &entry["id"],
                        at,
                        &entry["user"],
                        json!({"issue": issue, "comment": entry}),
                    );
                    continue;
                }
                "label" if entry["body"] == "1" => "labeled",
                "label" => "unlabeled",
                "close" | "merge_pull" => "closed",
                "reopen" => "reopened",
                action @ ("labeled" | "unlabeled" | "closed" | "reopened") => action,
                _ => continue,
            };
            let mut payload = about.clone();
            payload[if is_pull { "pull_request" } else { "issue" }]["updated_at"] = entry["created_at"].clone();
            if entry["label"].is_object() {
                payload["label"] = entry["label"].clone();
            }
            self.add(&format!("{family}.{action}"), &entry["id"], at, sender, payload);
        }
        Ok(())
    }

    async fn reviews(&mut self, number: u64, pull: &Value) -> Result<()> {
        if !self.wants_any_of(&FAMILIES[3..]) {
            return Ok(());
        }
        for review in self.repo.reviews(number).await? {
            let at = time(&review["submitted_at"]);
            if at >= self.floor && self.wants(&["pull_request_review_comment.created"]) {
                for comment in self.repo.review_comments(number, &review).await? {
                    let payload = json!({"comment": comment, "pull_request": pull});
                    self.add("pull_request_review_comment.created", &comment["id"], at, &comment["user"], payload);
                }
            }
            let payload = json!({"review": review, "pull_request": pull});
            self.add("pull_request_review.submitted", &review["id"], at, &review["user"], payload);
        }
        Ok(())
    }
}
