//! The arguments of each tool. The fields' names are public, and their doc comments are shown to the assistant.

use rondo_core::{
    ids::{ProposalId, RunId},
    run::RunStatus,
    text::template::Inputs,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use uuid::Uuid;

#[derive(JsonSchema)]
pub(super) struct NoArguments {}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct LoopSearch {
    /// A part of the loop's name.
    pub(super) name: Option<String>,
    /// The id of the last item of the page before.
    pub(super) starting_after: Option<Uuid>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct LoopTarget {
    /// The loop's name or id.
    #[serde(rename = "loop")]
    pub(super) loop_: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct NewLoop {
    /// The loop's keys. It needs `name`, `instructions`, and `agent` ("claude" or "codex") or a shell `command`. Usual
    /// others: `repos` (git URLs), `checks` (shell lines that must pass), `deliver` ("patch", "branch" or
    /// "pull_request"), `triggers` (like [{"cron": "0 6 * * 1-5", "timezone": "Europe/Berlin"}, {"every": "2h"}, {"on":
    /// "github:issues.labeled", "when": {"label": "fix"}}]) and `limits` (like {"run": {"usd": 2, "time": "20m"},
    /// "day": {"usd": 10}}). `from_template` starts from a ready-made loop.
    pub(super) definition: Map<String, Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct PreviewRequest {
    /// The name or id of a loop.
    #[serde(rename = "loop")]
    pub(super) loop_: Option<String>,
    /// The loop's keys, as for prepare_loop. If `loop` is given, send only the keys that change.
    #[serde(default)]
    pub(super) definition: Map<String, Value>,
    /// How far back to rehearse, like "30d".
    pub(super) since: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Proposal {
    pub(super) proposal_id: ProposalId,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct LoopChange {
    /// The loop's name or id.
    #[serde(rename = "loop")]
    pub(super) loop_: String,
    /// The keys to merge into the loop's. Null removes a key, and a list replaces the whole list.
    pub(super) definition: Map<String, Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct FireRequest {
    /// The loop's name or id.
    #[serde(rename = "loop")]
    pub(super) loop_: String,
    /// Data to put into the agent's prompt.
    pub(super) payload: Option<Map<String, Value>>,
    pub(super) inputs: Option<Inputs>,
    /// A call that repeats this key gets the first answer, and starts nothing.
    pub(super) idempotency_key: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct StopRequest {
    /// The loop's name or id.
    #[serde(rename = "loop")]
    pub(super) loop_: String,
    pub(super) reason: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RunSearch {
    /// The name or id of a loop.
    #[serde(rename = "loop")]
    pub(super) loop_: Option<String>,
    pub(super) status: Option<RunStatus>,
    /// The id of the last item of the page before.
    pub(super) starting_after: Option<Uuid>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RunTarget {
    pub(super) run_id: RunId,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Reply {
    pub(super) run_id: RunId,
    /// What the agent is to be told, with the user's authority.
    pub(super) text: String,
    /// A call that repeats this key gets the first answer, and sends nothing.
    pub(super) idempotency_key: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ArtifactRange {
    pub(super) run_id: RunId,
    pub(super) name: String,
    /// The `next_offset` of the part before.
    #[serde(default)]
    pub(super) offset: u32,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct FireSearch {
    /// The loop's name or id.
    #[serde(rename = "loop")]
    pub(super) loop_: String,
    /// The id of the last item of the page before.
    pub(super) starting_after: Option<Uuid>,
}
