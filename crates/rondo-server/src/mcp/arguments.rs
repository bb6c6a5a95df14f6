//! What each tool takes. The names are public, and the comments are what an assistant is told.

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
pub(super) struct Nothing {}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Search {
    /// A part of the name.
    pub(super) name: Option<String>,
    /// The id of the last item of the page before.
    pub(super) starting_after: Option<Uuid>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Target {
    /// The loop's name or id.
    #[serde(rename = "loop")]
    pub(super) of: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Draft {
    /// The loop's keys. It needs `name`, `instructions`, and `agent` ("claude" or "codex") or a shell `command`. Usual
    /// others: `repos` (git URLs), `checks` (shell lines that must pass), `deliver` ("patch", "branch" or "pull_request"),
    /// `triggers` (like [{"cron": "0 6 * * 1-5", "timezone": "Europe/Berlin"}, {"every": "2h"},
    /// {"on": "github:issues.labeled", "when": {"label": "fix"}}]) and `limits` (like {"run": {"usd": 2, "time": "20m"},
    /// "day": {"usd": 10}}). `from_template` starts from a ready-made loop.
    pub(super) definition: Map<String, Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Trial {
    /// The name or id of a loop.
    #[serde(rename = "loop")]
    pub(super) of: Option<String>,
    /// As for prepare_loop. With `loop`, only the keys that change.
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
pub(super) struct Change {
    /// The loop's name or id.
    #[serde(rename = "loop")]
    pub(super) of: String,
    /// Merged into its keys: null removes one, and a list replaces the whole list.
    pub(super) definition: Map<String, Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Firing {
    /// The loop's name or id.
    #[serde(rename = "loop")]
    pub(super) of: String,
    /// Put into the agent's prompt, as data.
    pub(super) payload: Option<Map<String, Value>>,
    pub(super) inputs: Option<Inputs>,
    /// A call that repeats it gets the first answer, and starts nothing.
    pub(super) idempotency_key: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Stop {
    /// The loop's name or id.
    #[serde(rename = "loop")]
    pub(super) of: String,
    pub(super) reason: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RunSearch {
    /// The name or id of a loop.
    #[serde(rename = "loop")]
    pub(super) of: Option<String>,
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
pub(super) struct Excerpt {
    pub(super) run_id: RunId,
    pub(super) name: String,
    /// The `next_offset` of the part before.
    #[serde(default)]
    pub(super) offset: u32,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct History {
    /// The loop's name or id.
    #[serde(rename = "loop")]
    pub(super) of: String,
    /// The id of the last item of the page before.
    pub(super) starting_after: Option<Uuid>,
}
