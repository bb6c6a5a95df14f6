//! An event of a forge. Whichever forge it is from, its name and its payload have the form that GitHub gives them.

use jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use super::named_fields;

/// Something that has happened in a repository, as a webhook or a poll reports it.
#[derive(Clone, Debug)]
pub struct ForgeEvent {
    /// The event's name without its provider, such as `issues.opened`.
    pub kind: String,
    /// The parts of the payload that Rondo itself acts on.
    pub fields: ForgePayload,
    /// All of the payload's named fields, which triggers and agents read.
    pub payload: Value,
}

/// The fields of a payload. Each kind of event has only some of them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ForgePayload {
    pub sender: Option<Account>,
    pub repository: Option<RepositoryFields>,
    pub issue: Option<ItemFields>,
    pub pull_request: Option<ItemFields>,
    pub comment: Option<CommentFields>,
    pub review: Option<ReviewFields>,
    /// The label that was added or removed.
    pub label: Option<Label>,
    /// The full name of the reference that was pushed to.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    pub before: Option<String>,
    pub after: Option<String>,
    /// The commit that a status is about. `context`, `state`, `branches` and `created_at` are those of the status too.
    pub sha: Option<String>,
    pub context: Option<String>,
    pub state: Option<String>,
    pub branches: Option<Vec<Label>>,
    #[serde(deserialize_with = "time")]
    pub created_at: Option<Timestamp>,
    pub check_run: Option<CiRun>,
    pub check_suite: Option<CiRun>,
    pub workflow_run: Option<CiRun>,
    pub workflow_job: Option<CiRun>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    pub id: Option<i64>,
    pub login: Option<String>,
    /// It is `Bot` for an account that no person uses.
    #[serde(rename = "type")]
    pub kind: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RepositoryFields {
    pub id: Option<u64>,
    pub full_name: Option<String>,
    pub html_url: Option<String>,
    pub default_branch: Option<String>,
}

/// An issue or a pull request.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ItemFields {
    pub number: Option<u64>,
    pub title: Option<String>,
    pub body: Option<String>,
    /// It is `open` or `closed`.
    pub state: Option<String>,
    pub html_url: Option<String>,
    pub user: Option<Account>,
    pub labels: Option<Vec<Label>>,
    #[serde(deserialize_with = "time")]
    pub updated_at: Option<Timestamp>,
    /// An `issue` that has this is a pull request.
    pub pull_request: Option<Value>,
    pub head: Option<BranchFields>,
    pub base: Option<BranchFields>,
    pub draft: Option<bool>,
    pub merged: Option<bool>,
}

/// One side of a pull request.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct BranchFields {
    #[serde(rename = "ref")]
    pub name: Option<String>,
    pub sha: Option<String>,
    pub repo: Option<RepositoryFields>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CommentFields {
    pub id: Option<u64>,
    pub body: Option<String>,
    pub user: Option<Account>,
    /// The file that a comment on a line is about.
    pub path: Option<String>,
    #[serde(deserialize_with = "time")]
    pub created_at: Option<Timestamp>,
    #[serde(deserialize_with = "time")]
    pub updated_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ReviewFields {
    /// An approval on GitLab has no id.
    pub id: Option<u64>,
    pub state: Option<String>,
    pub body: Option<String>,
    pub user: Option<Account>,
    pub commit_id: Option<String>,
    #[serde(deserialize_with = "time")]
    pub submitted_at: Option<Timestamp>,
}

/// A label, or anything else of which only the name matters.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Label {
    pub name: Option<String>,
}

/// A check, a job, or a group of those.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CiRun {
    pub id: Option<u64>,
    pub name: Option<String>,
    pub conclusion: Option<String>,
    #[serde(deserialize_with = "time")]
    pub completed_at: Option<Timestamp>,
    pub head_sha: Option<String>,
    pub head_branch: Option<String>,
    pub head_repository: Option<RepositoryFields>,
    pub check_suite: Option<Box<CiRun>>,
}

impl ForgeEvent {
    /// Makes an event of a payload, from which all but the named fields are dropped.
    pub fn new(kind: &str, mut payload: Value) -> Result<Self, serde_json::Error> {
        named_fields::keep(&mut payload);
        let fields = ForgePayload::deserialize(&payload)?;
        let is_deletion = kind == "push" && fields.after.as_deref().is_some_and(is_no_commit);
        // A deletion leaves nothing to work on, so it has a name that no trigger for pushes waits for.
        let kind = if is_deletion { "push.deleted" } else { kind }.to_owned();
        Ok(Self { kind, fields, payload })
    }

    pub fn is_status_without_branch(&self) -> bool {
        self.kind == "status" && self.fields.sha.is_some() && self.fields.branches.is_none()
    }

    /// Says which branch has the commit of a status, if any has.
    pub fn set_branches(&mut self, branch: Option<String>) {
        let branches: Vec<Label> = branch.into_iter().map(|name| Label { name: Some(name) }).collect();
        self.payload["branches"] = serde_json::json!(branches);
        self.fields.branches = Some(branches);
    }

    /// Splits the kind into its family, such as `issues`, and its action, which may be empty.
    pub fn family_and_action(&self) -> (&str, &str) {
        self.kind.split_once('.').unwrap_or((&self.kind, ""))
    }
}

impl ForgePayload {
    pub(super) fn item(&self) -> Option<&ItemFields> {
        self.issue.as_ref().or(self.pull_request.as_ref())
    }

    pub(super) fn is_about_a_pull(&self) -> bool {
        self.pull_request.is_some() || self.issue.as_ref().is_some_and(|issue| issue.pull_request.is_some())
    }

    pub(super) fn ci_run(&self) -> Option<&CiRun> {
        [&self.check_run, &self.check_suite, &self.workflow_run, &self.workflow_job].into_iter().flatten().next()
    }

    pub(super) fn label_name(&self) -> Option<&str> {
        self.label.as_ref()?.name.as_deref()
    }

    pub(super) fn sender_login(&self) -> &str {
        self.sender.as_ref().and_then(|sender| sender.login.as_deref()).unwrap_or_default()
    }

    pub fn repository_name(&self) -> &str {
        self.repository.as_ref().and_then(|repository| repository.full_name.as_deref()).unwrap_or_default()
    }
}

impl ItemFields {
    /// Tells whether a pull request is from a branch of its own repository.
    pub(super) fn is_from_own_branch(&self) -> bool {
        let repo_id = |side: &Option<BranchFields>| side.as_ref()?.repo.as_ref()?.id;
        let name = self.head.as_ref().and_then(|head| head.name.as_deref()).unwrap_or_default();
        repo_id(&self.head).is_some_and(|id| Some(id) == repo_id(&self.base)) && !has_no_branch(name)
    }

    pub(super) fn head_commit(&self) -> Option<&str> {
        self.head.as_ref()?.sha.as_deref()
    }
}

/// Tells whether a pull request's head is no branch. On Gitea, anyone who may read a repository can push such a pull
/// request straight to it, so it counts as a fork's.
pub fn has_no_branch(head_ref: &str) -> bool {
    head_ref.starts_with("refs/pull/")
}

/// Tells whether an id is all zeros, by which git says that a reference is new or has been deleted.
pub fn is_no_commit(commit: &str) -> bool {
    !commit.is_empty() && commit.bytes().all(|digit| digit == b'0')
}

/// Reads a time. The forges have several ways of saying that there is none yet, so whatever is no time counts as that.
fn time<'de, D: Deserializer<'de>>(field: D) -> Result<Option<Timestamp>, D::Error> {
    Ok(Value::deserialize(field)?.as_str().and_then(|text| text.parse().ok()))
}
