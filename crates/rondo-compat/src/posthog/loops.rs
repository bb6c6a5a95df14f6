//! Reads the body that makes or changes a loop, and shows a loop as PostHog does.

use jiff::Timestamp;
use rondo_core::{
    catalog::Directory,
    definition::{Builtin, slug},
    identity::access::{Caller, Denied, Visibility},
    loops::{Loop, LoopStatus, StatusCause, edit::Edit},
    prices::Prices,
};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{
    annotation::{ANNOTATION, loop_annotation},
    bundles,
    github::{self, NamedRepository},
    notifications, runs, settings,
    shape::{
        self, Field, FieldError,
        Presence::*,
        Shape::{self, *},
    },
    time::show_time,
    triggers,
};
use crate::json::{items, merge_patch, object, str_of, without_nulls};

/// The name of the pool whose caps all loops that are made through this API share.
pub const POOL: &str = "posthog";
/// The most loops that a project may have in that pool.
pub const MOST_LOOPS: u64 = 100;

const CHANNEL: Shape = Fields(&[
    ("enabled", Optional, Flag),
    ("events", Optional, List(&Choice(&notifications::EVENTS), 100)),
    ("params", Optional, Mapping),
]);

#[rustfmt::skip]
const FIELDS: [Field; 17] = [
    ("name", Required, Text(400)),
    ("description", Optional, TextOrBlank),
    ("visibility", Optional, Choice(&["personal", "team"])),
    ("instructions", Required, Text(usize::MAX)),
    ("runtime_adapter", Required, Choice(&["claude", "codex"])),
    ("model", Optional, TextOrBlank),
    ("reasoning_effort", Nullable, Choice(&["low", "medium", "high", "xhigh", "max", "ultracode"])),
    ("repositories", Optional, List(&Fields(&[
        ("github_integration_id", Required, Integer(0, i64::MAX)),
        ("full_name", Required, Text(255)),
    ]), 5)),
    ("sandbox_environment", Nullable, Id),
    ("enabled", Optional, Flag),
    ("overlap_policy", Optional, Choice(&["skip", "allow", "cancel_previous"])),
    ("behaviors", Optional, Fields(&[
        ("create_prs", Optional, Flag),
        ("watch_ci", Optional, Flag),
        ("fix_review_comments", Optional, Flag),
        ("max_fix_iterations", Optional, Integer(0, 10)),
    ])),
    ("connectors", Optional, Fields(&[
        ("mcp_installation_ids", Optional, List(&Text(255), 100)),
        ("posthog_mcp_scopes", Optional, Choice(&["read_only", "full"])),
    ])),
    ("notifications", Optional, Fields(&[
        ("push", Optional, CHANNEL),
        ("email", Optional, CHANNEL),
        ("slack", Optional, CHANNEL),
    ])),
    ("context_target", Nullable, Fields(&[
        ("channel_id", Optional, Text(64)),
        ("folder_id", Optional, Text(64)),
        ("name", Required, Text(128)),
        ("outputs", Optional, Fields(&[
            ("post_to_feed", Optional, Flag),
            ("update_context", Optional, Flag),
            ("canvas_id", Nullable, Text(64)),
        ])),
    ])),
    ("triggers", Optional, List(&Fields(&triggers::FIELDS), 25)),
    ("take_ownership", Optional, Flag),
];

/// The body of a request that makes or changes a loop. It is valid as far as that can be told without the loop.
pub struct LoopBody<'a> {
    fields: Value,
    directory: &'a Directory,
    /// The repositories that the body names. The server asks the forge whether it reaches them.
    pub repositories: Vec<NamedRepository>,
}

impl<'a> LoopBody<'a> {
    pub fn read(body: &Value, is_partial: bool, directory: &'a Directory, now: Timestamp) -> Result<Self, FieldError> {
        let mut fields = shape::read(&FIELDS, body, "", is_partial)?;
        let mut repositories = Vec::new();
        for (index, repository) in list_mut(&mut fields, "repositories") {
            let at = format!("repositories__{index}");
            repositories.push(github::read_repository(repository, "full_name", &at, directory)?);
        }
        for (index, trigger) in list_mut(&mut fields, "triggers") {
            repositories.extend(triggers::read(trigger, &format!("triggers__{index}"), directory, now)?);
        }
        let environment = &fields["sandbox_environment"];
        if !environment.is_null() && directory.environments.iter().all(|known| json!(known.id) != *environment) {
            return Err(FieldError::new(
                "does_not_exist",
                "sandbox_environment",
                "The project has no such environment.",
            ));
        }
        if let Some(folder_id) =
            fields["context_target"].get("folder_id").filter(|_| fields["context_target"]["channel_id"].is_null())
        {
            fields["context_target"]["channel_id"] = folder_id.clone();
        }
        Ok(Self { fields, directory, repositories })
    }

    /// Checks the model and its effort. A `runtime_adapter` takes the models of its own maker that have a price.
    pub fn check_model(&self, prices: &Prices) -> Result<(), FieldError> {
        let Some(agent) = Builtin::named(str_of(&self.fields["runtime_adapter"])) else { return Ok(()) };
        let model =
            Some(str_of(&self.fields["model"])).filter(|model| !model.is_empty()).unwrap_or(agent.default_model());
        if prices.get(model).is_none() || model.to_lowercase().contains("claude") != (agent == Builtin::Claude) {
            return Err(FieldError::invalid(
                "model",
                format!("It is not a model for {agent} that the server has a price for."),
            ));
        }
        match (agent, model, str_of(&self.fields["reasoning_effort"])) {
            (Builtin::Codex, _, "ultracode") | (_, "gpt-5", "xhigh" | "max") => {
                Err(FieldError::invalid("reasoning_effort", format!("{model} does not take it.")))
            }
            _ => Ok(()),
        }
    }

    /// Gives the edit that makes the loop. `owner` is the name that email goes to, unless the body gives an address.
    pub fn create(&self, owner: &str) -> Result<Edit, Denied> {
        let name = format!("{}-{}", slug(str_of(&self.fields["name"])), &Uuid::new_v4().simple().to_string()[..6]);
        self.create_as(&name, owner)
    }

    pub(crate) fn create_as(&self, name: &str, owner: &str) -> Result<Edit, Denied> {
        let mut draft = settings::Draft {
            keys: json!({
                "name": name,
                // PostHog's overlap policy is for the whole loop, and not for each issue.
                "concurrency": {"mode": "skip", "keys": [name]},
                "rondo_tools": "read_only",
                "limits": {
                    "run": {"time": "2h30m"},
                    "strict": true,
                    "pool": {"name": POOL, "loops": MOST_LOOPS, "runs": 500},
                },
            }),
            annotation: json!({}),
            listeners: Vec::new(),
        };
        draft.apply(&self.fields, &settings::defaults(), self.directory, owner)?;
        draft.keys["triggers"] =
            triggers::replace(items(&self.fields["triggers"]), None, &mut draft.annotation, self.directory).into();
        let visibility = self.visibility().unwrap_or(Visibility::Personal);
        check_context(&draft.keys, visibility)?;
        Ok(Edit {
            keys: object(&without_nulls(draft.keys)),
            visibility: Some(visibility),
            admits_services: true,
            is_active: self.fields["enabled"].as_bool(),
            annotations: object(&json!({ANNOTATION: draft.annotation})),
            ..Edit::default()
        })
    }

    /// Gives the edit that changes the loop. It leaves alone what the body does not mention.
    pub fn update(&self, loop_: &Loop, caller: &Caller, owner: &str) -> Result<Edit, Denied> {
        let before = loop_.definition.keys();
        let ownership = &loop_.state.ownership;
        let mut draft = settings::Draft {
            keys: before.clone(),
            annotation: object(loop_annotation(loop_)).into(),
            listeners: loop_.definition.notify.clone(),
        };
        draft.apply(&self.fields, &settings::describe(loop_, self.directory), self.directory, owner)?;
        if let Some(wanted) = self.fields["triggers"].as_array() {
            draft.keys["triggers"] =
                triggers::replace(wanted, Some(loop_), &mut draft.annotation, self.directory).into();
        }
        if self.visibility().is_some() || self.fields.get("context_target").is_some() {
            check_context(&draft.keys, self.visibility().unwrap_or(ownership.visibility))?;
        }
        let mut keys = merge_patch(before, &draft.keys);
        // Sending a field takes the right to change it, even with an unchanged value.
        for (_, key) in settings::KEYS.iter().filter(|(field, _)| self.fields.get(field).is_some()) {
            keys.entry(*key).or_insert_with(|| before[key].clone());
        }
        let can_be_taken = ownership.visibility == Visibility::Team && ownership.owner != Some(caller.actor);
        Ok(Edit {
            keys,
            is_partial: true,
            visibility: self.visibility(),
            take_ownership: self.fields["take_ownership"] == true && can_be_taken,
            is_active: self.fields["enabled"].as_bool(),
            annotations: object(&json!({ANNOTATION: draft.annotation})),
            ..Edit::default()
        })
    }

    fn visibility(&self) -> Option<Visibility> {
        str_of(&self.fields["visibility"]).parse().ok()
    }
}

/// Gives the field of a request that sets one of Rondo's keys.
pub fn field_of(key: &str) -> Option<&'static str> {
    let first = key.split(['.', '[']).next().unwrap_or(key);
    settings::KEYS
        .iter()
        .chain(&[("environment_variables", "secret_variables")])
        .find(|(_, key)| *key == first)
        .map(|(field, _)| *field)
}

/// Shows a loop. `owner` is the number of the user who owns it.
pub fn describe(loop_: &Loop, owner: Option<u64>, directory: &Directory) -> Value {
    let state = &loop_.state;
    let settings = settings::describe(loop_, directory);
    let disabled_reason = match (state.status, state.status_cause) {
        (_, Some(StatusCause::RepeatedFailures)) => Some("repeated_failures".to_owned()),
        (_, Some(StatusCause::OutOfBudget)) => Some("usage_limited".to_owned()),
        (_, Some(StatusCause::OwnerDeactivated)) => Some("owner_deactivated".to_owned()),
        (_, Some(StatusCause::OwnerRemoved)) => Some("owner_removed_from_org".to_owned()),
        (_, Some(StatusCause::ConnectionRemoved)) => Some("github_integration_disconnected".to_owned()),
        (status, Some(StatusCause::Retired) | None) => (!status.is_live()).then(|| status.to_string()),
    };
    json!({
        "id": loop_.id,
        "team_id": loop_.home.project(),
        "created_by_id": owner,
        "name": settings["name"],
        "description": settings["description"],
        "visibility": state.ownership.visibility,
        "instructions": settings["instructions"],
        "runtime_adapter": settings["runtime_adapter"],
        "model": settings["model"],
        "reasoning_effort": settings["reasoning_effort"],
        "repositories": settings["repositories"],
        "sandbox_environment_id": settings["sandbox_environment"],
        "enabled": state.status == LoopStatus::Active,
        "disabled_reason": disabled_reason,
        "overlap_policy": settings["overlap_policy"],
        "behaviors": settings["behaviors"],
        "connectors": settings["connectors"],
        "notifications": settings["notifications"],
        "context_target": settings["context_target"],
        "internal": false,
        "origin_product": "user_created",
        "last_run_at": state.last_run.as_ref().map(|last| show_time(last.finished_at)),
        "last_run_status": state.last_run.as_ref().map(|last| runs::final_status(last.outcome)),
        "last_error": state.last_error,
        "consecutive_failures": state.failures_in_a_row,
        "created_at": show_time(loop_.created_at),
        "updated_at": show_time(state.updated_at.unwrap_or(loop_.created_at)),
        "triggers": triggers::describe(loop_, directory),
        "skill_bundles": bundles::describe(loop_),
    })
}

/// Shows a loop to a caller who may change it, but may not read it.
pub fn describe_status(loop_: &Loop) -> Value {
    json!({"id": loop_.id, "enabled": loop_.state.status == LoopStatus::Active})
}

/// Refuses an archived loop as unknown, because PostHog deletes a loop where Rondo archives it.
pub fn unless_deleted(loop_: &Loop) -> Result<&Loop, Denied> {
    if loop_.state.is_archived() { Err(Denied::NotFound("loop")) } else { Ok(loop_) }
}

fn check_context(keys: &Value, visibility: Visibility) -> Result<(), Denied> {
    if visibility == Visibility::Personal && !keys["context"].is_null() {
        return Err(Denied::invalid(
            "visibility",
            "a loop with a context must be the team's",
            "make it `team`, or detach it",
        ));
    }
    Ok(())
}

fn list_mut<'a>(fields: &'a mut Value, name: &str) -> impl Iterator<Item = (usize, &'a mut Value)> + use<'a> {
    fields.get_mut(name).and_then(Value::as_array_mut).into_iter().flatten().enumerate()
}
