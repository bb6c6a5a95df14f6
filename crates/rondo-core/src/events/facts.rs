//! What an event's payload says of its subject and its sender. Forges' payloads all have GitHub's shape by now.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Subject;
use crate::{ids::RunId, markdown, text};

/// Only someone with write access, or an App that was given it, can cause these.
#[rustfmt::skip]
const NEED_WRITE_ACCESS: [&str; 13] = [
    "push", "status", "check_run", "check_suite", "workflow_run", "workflow_job", "create", "delete", "release",
    "repository_dispatch", "code_scanning_alert", "dependabot_alert", "secret_scanning_alert",
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Facts {
    /// Empty unless the event is from a forge.
    pub repo: String,
    pub subject: Option<Subject>,
    pub sender: String,
    pub trust: Trust,
    /// The run whose write the event reports.
    pub made_by: Option<RunId>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Trust {
    /// Also whoever holds a key or a source's secret, or is a member of a Linear workspace.
    #[default]
    Writer,
    Outsider,
    /// The forge has yet to be asked.
    Unasked,
    Unknown(String),
}

/// What a webhook, a poll and Rondo's own write have in common when they are one occurrence.
#[derive(Clone, Debug, PartialEq)]
pub struct Occurrence {
    pub key: String,
    /// For what can happen again under the same key, such as a label that is added, removed and added.
    pub at: Option<Timestamp>,
}

impl Facts {
    /// `kind` is the event's name without its provider, and `repo` the key of its repository.
    pub fn of_forge(kind: &str, payload: &Value, repo: String) -> Self {
        let (family, action) = kind.split_once('.').unwrap_or((kind, ""));
        let pull = &payload["pull_request"];
        let about = issue_or_pull(payload);
        let number = about["number"].as_u64();
        let title = text::one_line(word(&about["title"]), 200);
        let subject = match number {
            Some(number) if pull.is_object() || about["pull_request"].is_object() => {
                Some(Subject::Pull { repo: repo.clone(), number })
            }
            Some(number) => Some(Subject::Issue { repo: repo.clone(), number, title }),
            None => word(&payload["ref"])
                .strip_prefix("refs/heads/")
                .map(|name| Subject::Branch { repo: repo.clone(), name: name.to_owned() })
                .or_else(|| {
                    let commit = payload[family]["head_sha"]
                        .as_str()
                        .or(payload["sha"].as_str().filter(|_| family == "status"))?;
                    Some(Subject::Commit { repo: repo.clone(), commit: text::one_line(commit, 64) })
                }),
        };
        let written = match action {
            "opened" => &about["body"],
            "created" => &payload["comment"]["body"],
            _ => &Value::Null,
        };
        let is_own_branch =
            pull["head"]["repo"]["id"].is_number() && pull["head"]["repo"]["id"] == pull["base"]["repo"]["id"];
        let needs_access = NEED_WRITE_ACCESS.contains(&family) || (action == "synchronize" && is_own_branch);
        Self {
            repo,
            subject,
            sender: text::one_line(word(&payload["sender"]["login"]), 100),
            trust: if needs_access { Trust::Writer } else { Trust::Unasked },
            made_by: markdown::signer(word(written)),
        }
    }

    pub fn of_linear(payload: &Value, connection: &str) -> Self {
        let data = &payload["data"];
        let candidates =
            [if payload["type"] == "Issue" { data } else { &data["issue"] }, &payload["agentSession"]["issue"]];
        let subject = candidates.into_iter().find(|issue| issue["id"].is_string()).map(|issue| Subject::Linear {
            connection: connection.to_owned(),
            id: text::one_line(word(&issue["id"]), 100),
            identifier: text::one_line(word(&issue["identifier"]), 30),
            title: text::one_line(word(&issue["title"]), 200),
        });
        // Such as a customer, whose email or chat message Linear or an integration has synced.
        let actor = &payload["actor"];
        let is_outsider = actor["type"].as_str().is_some_and(|kind| !kind.eq_ignore_ascii_case("user"))
            || ["externalUserId", "externalUserCreatorId"]
                .iter()
                .any(|key| payload["action"] == "create" && data[key].is_string());
        let trust = if is_outsider { Trust::Outsider } else { Trust::Writer };
        // Anyone can choose a name, and an outsider an address too.
        let sender = actor["email"].as_str().filter(|_| !is_outsider).unwrap_or(word(&actor["id"]));
        Self { subject, sender: text::one_line(sender, 100), trust, ..Self::default() }
    }
}

impl Occurrence {
    /// None for what only a webhook tells of.
    pub fn of(name: &str, payload: &Value) -> Option<Self> {
        let (_, kind) = name.split_once(':').filter(|(provider, _)| !["custom", "source"].contains(provider))?;
        let about = issue_or_pull(payload);
        let number = about["number"].as_u64().unwrap_or(0);
        let changed_at = word(&about["updated_at"]).parse().ok();
        let (key, at) = match kind.split_once('.').unwrap_or((kind, "")) {
            ("push", _) => return Some(Self::push(word(&payload["ref"]), word(&payload["after"]))),
            ("pull_request", "synchronize") => {
                return Some(Self::new_head(word(&payload["pull_request"]["head"]["sha"])));
            }
            ("issues" | "pull_request", "labeled") => {
                return Some(Self::label(number, word(&payload["label"]["name"]), changed_at?));
            }
            ("issues" | "pull_request", "opened") => (number.to_string(), None),
            ("issues" | "pull_request", "unlabeled" | "closed" | "reopened") => {
                (format!("{number} {}", word(&payload["label"]["name"])), changed_at)
            }
            ("issue_comment" | "pull_request_review_comment", "created") => {
                (payload["comment"]["id"].to_string(), None)
            }
            ("pull_request_review", "submitted") => (payload["review"]["id"].to_string(), None),
            ("check_run", "completed") => {
                (payload["check_run"]["id"].to_string(), word(&payload["check_run"]["completed_at"]).parse().ok())
            }
            ("status", _) => {
                let parts = ["sha", "context", "state"].map(|key| word(&payload[key]));
                (parts.join(" "), word(&payload["created_at"]).parse().ok())
            }
            ("Comment", "create") => return Some(Self::linear_comment(word(&payload["data"]["id"]))),
            _ => return None,
        };
        Some(Self::new(&format!("{kind} {key}"), at))
    }

    pub fn push(reference: &str, commit: &str) -> Self {
        Self::new(&format!("push {commit} {reference}"), None)
    }

    pub fn new_head(commit: &str) -> Self {
        Self::new(&format!("head {commit}"), None)
    }

    pub fn label(number: u64, name: &str, at: Timestamp) -> Self {
        Self::new(&format!("label {number} {}", name.to_lowercase()), Some(at))
    }

    pub fn linear_comment(id: &str) -> Self {
        Self::new(&format!("comment {id}"), None)
    }

    fn new(key: &str, at: Option<Timestamp>) -> Self {
        Self { key: text::one_line(key, 500), at }
    }
}

fn issue_or_pull(payload: &Value) -> &Value {
    if payload["issue"].is_object() { &payload["issue"] } else { &payload["pull_request"] }
}

fn word(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A forge's JSON without the addresses and repeated accounts that make up most of it, for an agent to read. Commit
/// messages go too, since a trusted push can carry anyone's.
pub fn slim(value: &Value) -> Value {
    let is_noise = |key: &str| {
        (key.ends_with("url") && !["html_url", "target_url", "details_url"].contains(&key))
            || ["node_id", "_links", "reactions", "performed_via_github_app", "message"].contains(&key)
    };
    match value {
        Value::Array(items) => items.iter().map(slim).collect(),
        Value::Object(fields) => fields.get("login").or(fields.get("full_name")).cloned().unwrap_or_else(|| {
            let kept = fields.iter().filter(|(key, value)| !is_noise(key) && !value.is_null());
            kept.map(|(key, value)| (key.clone(), slim(value))).collect()
        }),
        other => other.clone(),
    }
}
