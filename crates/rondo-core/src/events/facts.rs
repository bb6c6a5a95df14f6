//! What an event's payload says of its subject and its sender. Every forge's payload arrives here in GitHub's shape.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Subject,
    payload::{issue_or_pull, text_of},
};
use crate::{
    ids::RunId,
    text::{self, markdown},
};

/// The kinds of event that only someone with write access, or an App that was given it, can cause.
#[rustfmt::skip]
const NEED_WRITE_ACCESS: [&str; 13] = [
    "push", "status", "check_run", "check_suite", "workflow_run", "workflow_job", "create", "delete", "release",
    "repository_dispatch", "code_scanning_alert", "dependabot_alert", "secret_scanning_alert",
];

/// What Rondo needs to know of an event in order to route it, read once from its payload.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EventFacts {
    /// The key of the event's repository. It is empty unless the event is from a forge.
    pub repo: String,
    pub subject: Option<Subject>,
    pub sender: String,
    pub trust: Trust,
    /// The run whose write the event reports.
    pub made_by: Option<RunId>,
}

/// Whether the sender of an event may set a loop to work.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Trust {
    /// The sender has write access, holds a key or a source's secret, or is a member of a Linear workspace.
    #[default]
    Writer,
    Outsider,
    /// The forge has yet to be asked.
    Unasked,
    /// The sender's access could not be found out, for the reason given.
    Unknown(String),
}

impl EventFacts {
    /// Reads a forge's payload. `kind` is the event's name without its provider, and `repo` is the key of its
    /// repository.
    pub fn of_forge(kind: &str, payload: &Value, repo: String) -> Self {
        let (family, action) = kind.split_once('.').unwrap_or((kind, ""));
        let pull = &payload["pull_request"];
        let about = issue_or_pull(payload);
        let number = about["number"].as_u64();
        let title = text::one_line(text_of(&about["title"]), 200);
        let subject = match number {
            Some(number) if pull.is_object() || about["pull_request"].is_object() => {
                Some(Subject::Pull { repo: repo.clone(), number })
            }
            Some(number) => Some(Subject::Issue { repo: repo.clone(), number, title }),
            None => text_of(&payload["ref"])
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
            sender: text::one_line(text_of(&payload["sender"]["login"]), 100),
            trust: if needs_access { Trust::Writer } else { Trust::Unasked },
            made_by: markdown::signer(text_of(written)),
        }
    }

    pub fn of_linear(payload: &Value, connection: &str) -> Self {
        let data = &payload["data"];
        let candidates =
            [if payload["type"] == "Issue" { data } else { &data["issue"] }, &payload["agentSession"]["issue"]];
        let subject = candidates.into_iter().find(|issue| issue["id"].is_string()).map(|issue| Subject::Linear {
            connection: connection.to_owned(),
            id: text::one_line(text_of(&issue["id"]), 100),
            identifier: text::one_line(text_of(&issue["identifier"]), 30),
            title: text::one_line(text_of(&issue["title"]), 200),
        });
        // An outsider is, for example, a customer whose email or chat message Linear or an integration has synced.
        let actor = &payload["actor"];
        let is_outsider = actor["type"].as_str().is_some_and(|kind| !kind.eq_ignore_ascii_case("user"))
            || ["externalUserId", "externalUserCreatorId"]
                .iter()
                .any(|key| payload["action"] == "create" && data[key].is_string());
        let trust = if is_outsider { Trust::Outsider } else { Trust::Writer };
        // Anyone can choose a name, and an outsider an address too.
        let sender = actor["email"].as_str().filter(|_| !is_outsider).unwrap_or(text_of(&actor["id"]));
        Self { subject, sender: text::one_line(sender, 100), trust, ..Self::default() }
    }
}
