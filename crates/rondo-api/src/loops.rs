//! Loops, their fires and rehearsals, and the repositories that they may be kept in.

use std::borrow::Cow;

use jiff::Timestamp;
use rondo_core::{
    delivery::pulls::{Pull, Totals},
    fire::Fire,
    identity::access::Visibility,
    ids::{ActorId, LoopId},
    loops::agent_totals::AgentTotals,
    loops::{
        Loop, LoopStatus, Receipt,
        history::{Declared, Move, Revision},
        repository::Repository,
    },
    run::backoff::Backoff,
    text::template::Inputs,
};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::lists::{paged_list, whole_list};

/// The filter of a list of loops.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct LoopQuery {
    /// The exact name of the loops to list. The end of a repository's address may come before it, as in
    /// `billing/nightly`.
    pub name: Option<String>,
}

/// The keys of a loop file with `instructions`, and optionally `visibility`, `take_ownership` and `text`, which is the
/// loop file as it was written and is kept for its comments. A new loop may have `from_template`, whose keys the others
/// are merged into.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct LoopKeys(pub Map<String, Value>);

/// A loop's state, beside the keys of its definition.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Loop")]
pub struct LoopView {
    pub id: LoopId,
    pub status: LoopStatus,
    /// Who or what set the status.
    pub status_by: Option<String>,
    pub status_reason: Option<String>,
    pub archived: bool,
    pub visibility: Visibility,
    pub owner_id: Option<ActorId>,
    pub revision: u64,
    /// The repository that tells the loop from others of its name: the one with its file, or else its first.
    pub repository: Option<String>,
    /// The file in one of the project's repositories that declares the loop.
    pub declared: Option<Declared>,
    /// The move to one of the project's repositories that is under way.
    pub pending_move: Option<Move>,
    /// The next time at which a schedule fires.
    #[schemars(with = "Option<String>")]
    pub next_slot: Option<Timestamp>,
    /// What the loop waits for before it starts another run.
    #[serde(rename = "awaits")]
    pub backoff: Option<Backoff>,
    pub finished_runs: u64,
    pub failures_in_a_row: u64,
    /// The receipt of the latest stop.
    pub receipt: Option<Receipt>,
    /// What each agent and model has done in the loop's finished runs. Only the answer for one loop has it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub agents: Vec<AgentTotals>,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    #[schemars(with = "String")]
    pub updated_at: Timestamp,
    /// The keys of the definition, such as `name`.
    #[serde(flatten)]
    pub keys: Map<String, Value>,
}

impl From<&Loop> for LoopView {
    fn from(loop_: &Loop) -> Self {
        let Loop { id, definition, revision, created_at, state, .. } = loop_;
        Self {
            id: *id,
            status: state.status,
            status_by: state.status_by.clone(),
            status_reason: state.status_reason.clone(),
            archived: state.is_archived(),
            visibility: state.ownership.visibility,
            owner_id: state.ownership.owner,
            revision: *revision,
            repository: loop_.repository(),
            declared: state.declared.clone(),
            pending_move: state.pending_move.clone(),
            next_slot: state.next_slot(),
            backoff: state.backoff.clone(),
            finished_runs: state.finished_runs,
            failures_in_a_row: state.failures_in_a_row,
            receipt: state.receipt.clone(),
            agents: Vec::new(),
            created_at: *created_at,
            updated_at: state.updated_at.unwrap_or(*created_at),
            keys: definition.keys().as_object().cloned().unwrap_or_default(),
        }
    }
}

/// The answer to a change of a loop.
#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum ChangedLoop {
    Visible(Box<LoopView>),
    /// The caller may change the loop but not read it, as when an admin pauses somebody's personal loop.
    Hidden {
        id: LoopId,
        status: LoopStatus,
    },
}

/// Refers to the schema of a loop, as released documents do.
impl JsonSchema for ChangedLoop {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "ChangedLoop".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = generator.subschema_for::<LoopView>();
        let description = "The changed loop. A caller who may not read it gets only `id` and `status`.";
        schema.insert("description".into(), description.into());
        schema
    }
}

/// The body of a command to pause, resume, drain, stop or archive a loop.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "OrderBody")]
pub struct CommandBody {
    /// Why the command is given.
    pub reason: Option<String>,
}

/// The receipt of a stop.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct StopReceipt(#[schemars(with = "Receipt")] pub Option<Receipt>);

/// A request for a run. Its `payload` is data for the agent's prompt, of at most 64 KiB.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FireBody {
    // A doc comment here would change the field's schema, which released documents give as `true`.
    pub payload: Option<Value>,
    /// Inputs that take precedence over the loop's own.
    pub inputs: Option<Inputs>,
    /// Keys that differ for this run, as in a trigger's `with`.
    pub with: Option<Value>,
}

/// A request to replay the past through a definition.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NewRehearsal {
    /// The keys of a loop file, with `instructions`.
    #[serde(default)]
    pub definition: Map<String, Value>,
    /// The loop to compare the definition with. The default is the loop that has its name and its repository.
    pub loop_id: Option<String>,
    /// How far back to go. The default is `30d`.
    pub since: Option<String>,
}

/// The choice of a repository that a project keeps loops in.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "Choice")]
pub struct RepositoryChoice {
    pub repo: String,
    /// A synced repository whose place this one takes, as after a rename. Its loops keep their ids and their history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replace: Option<String>,
}

/// Names one of the repositories that a project syncs.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct RepositoryQuery {
    /// Its address, or the end of that. A project with one repository need not give it.
    pub repo: Option<String>,
}

/// A page of a loop's pull requests, newest first.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct PullRequestList {
    pub pull_requests: Vec<Pull>,
    /// Whether more items follow these.
    pub has_more: bool,
    /// The figures for all pages.
    pub totals: Totals,
}

paged_list! {
    /// A page of loops, newest first.
    LoopList { loops: LoopView }
}

paged_list! {
    /// A page of a loop's revisions, newest first.
    RevisionList { revisions: Revision }
}

paged_list! {
    /// A page of a loop's fires, newest first.
    FireList { fires: Fire }
}

whole_list! {
    /// All repositories that a project keeps loops in.
    RepositoryList { repositories: Repository }
}

whole_list! {
    /// The ready-made loops, each with its name as `template`.
    TemplateList { templates: LoopKeys }
}
