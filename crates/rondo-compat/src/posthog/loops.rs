//! The body that makes or changes a loop, and the loop as it is answered.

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
    ANNOTATION, Refusal, bundles, github, notifications, runs, settings,
    shape::{
        self, Field,
        Need::*,
        Shape::{self, *},
    },
    time, triggers,
};
use crate::json::{difference, items, object, word};

/// The loops that are made through this API share its caps.
pub const POOL: &str = "posthog";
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
    ("notifications", Optional, Fields(&[("push", Optional, CHANNEL), ("email", Optional, CHANNEL), ("slack", Optional, CHANNEL)])),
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

/// Valid, as far as that can be told without the loop.
pub struct LoopBody<'a> {
    fields: Value,
    directory: &'a Directory,
    /// Each field that names a repository, and its web address. The server asks the forge about them.
    pub repositories: Vec<(String, String)>,
}

impl<'a> LoopBody<'a> {
    pub fn read(body: &Value, is_partial: bool, directory: &'a Directory, now: Timestamp) -> Result<Self, Refusal> {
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
            return Err(Refusal::new("does_not_exist", "sandbox_environment", "The project has no such environment."));
        }
        if let Some(older) =
            fields["context_target"].get("folder_id").filter(|_| fields["context_target"]["channel_id"].is_null())
        {
            fields["context_target"]["channel_id"] = older.clone();
        }
        Ok(Self { fields, directory, repositories })
    }

    /// An adapter's catalogue is the models of its maker that have a price.
    pub fn check_model(&self, prices: &Prices) -> Result<(), Refusal> {
        let Some(agent) = Builtin::named(word(&self.fields["runtime_adapter"])) else { return Ok(()) };
        let model =
            Some(word(&self.fields["model"])).filter(|model| !model.is_empty()).unwrap_or(agent.default_model());
        if prices.get(model).is_none() || model.to_lowercase().contains("claude") != (agent == Builtin::Claude) {
            return Err(Refusal::invalid(
                "model",
                format!("It is not a model for {agent} that the server has a price for."),
            ));
        }
        match (agent, model, word(&self.fields["reasoning_effort"])) {
            (Builtin::Codex, _, "ultracode") | (_, "gpt-5", "xhigh" | "max") => {
                Err(Refusal::invalid("reasoning_effort", format!("{model} does not take it.")))
            }
            _ => Ok(()),
        }
    }

    /// `owner` is the name that email goes to, unless the body gives an address.
    pub fn create(&self, owner: &str) -> Result<Edit, Denied> {
        let name = format!("{}-{}", slug(word(&self.fields["name"])), &Uuid::new_v4().simple().to_string()[..6]);
        self.create_as(&name, owner)
    }

    pub(crate) fn create_as(&self, name: &str, owner: &str) -> Result<Edit, Denied> {
        let mut draft = settings::Draft {
            keys: json!({
                "name": name,
                // Their policy is for the whole loop, and not for each issue.
                "concurrency": {"mode": "skip", "keys": [name]},
                "rondo_tools": "read_only",
                "limits": {"run": {"time": "2h30m"}, "strict": true, "pool": {"name": POOL, "loops": MOST_LOOPS, "runs": 500}},
            }),
            kept: json!({}),
            listeners: Vec::new(),
        };
        draft.apply(&self.fields, &settings::defaults(), self.directory, owner)?;
        draft.keys["triggers"] =
            triggers::replace(items(&self.fields["triggers"]), None, &mut draft.kept, self.directory).into();
        let visibility = self.visibility().unwrap_or(Visibility::Personal);
        check_context(&draft.keys, visibility)?;
        Ok(Edit {
            keys: object(&crate::json::present(draft.keys)),
            visibility: Some(visibility),
            admits_services: true,
            is_active: self.fields["enabled"].as_bool(),
            annotations: object(&json!({ANNOTATION: draft.kept})),
            ..Edit::default()
        })
    }

    pub fn update(&self, of: &Loop, caller: &Caller, owner: &str) -> Result<Edit, Denied> {
        let before = of.definition.keys();
        let ownership = &of.state.ownership;
        let mut draft = settings::Draft {
            keys: before.clone(),
            kept: object(kept(of)).into(),
            listeners: of.definition.notify.clone(),
        };
        draft.apply(&self.fields, &settings::of(of, self.directory), self.directory, owner)?;
        if let Some(wanted) = self.fields["triggers"].as_array() {
            draft.keys["triggers"] = triggers::replace(wanted, Some(of), &mut draft.kept, self.directory).into();
        }
        if self.visibility().is_some() || self.fields.get("context_target").is_some() {
            check_context(&draft.keys, self.visibility().unwrap_or(ownership.visibility))?;
        }
        let mut keys = difference(before, &draft.keys);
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
            annotations: object(&json!({ANNOTATION: draft.kept})),
            ..Edit::default()
        })
    }

    fn visibility(&self) -> Option<Visibility> {
        word(&self.fields["visibility"]).parse().ok()
    }
}

/// The field that one of Rondo's keys comes from.
pub fn field_of(key: &str) -> Option<&'static str> {
    let first = key.split(['.', '[']).next().unwrap_or(key);
    settings::KEYS
        .iter()
        .chain(&[("environment_variables", "secret_variables")])
        .find(|(_, ours)| *ours == first)
        .map(|(field, _)| *field)
}

/// `owner` is the number of the user who owns it.
pub fn describe(of: &Loop, owner: Option<u64>, directory: &Directory) -> Value {
    let state = &of.state;
    let settings = settings::of(of, directory);
    let disabled_reason = match (state.status, state.status_cause) {
        (_, Some(StatusCause::RepeatedFailures)) => Some("repeated_failures".to_owned()),
        (_, Some(StatusCause::OutOfBudget)) => Some("usage_limited".to_owned()),
        (_, Some(StatusCause::OwnerDeactivated)) => Some("owner_deactivated".to_owned()),
        (_, Some(StatusCause::OwnerRemoved)) => Some("owner_removed_from_org".to_owned()),
        (_, Some(StatusCause::ConnectionRemoved)) => Some("github_integration_disconnected".to_owned()),
        (status, Some(StatusCause::Retired) | None) => (!status.is_live()).then(|| status.to_string()),
    };
    json!({
        "id": of.id,
        "team_id": of.home.project(),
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
        "last_run_at": state.last_run.as_ref().map(|last| time(last.finished_at)),
        "last_run_status": state.last_run.as_ref().map(|last| runs::ending(last.outcome)),
        "last_error": state.last_error,
        "consecutive_failures": state.failures_in_a_row,
        "created_at": time(of.created_at),
        "updated_at": time(state.updated_at.unwrap_or(of.created_at)),
        "triggers": triggers::describe(of, directory),
        "skill_bundles": bundles::describe(of),
    })
}

pub(super) fn kept(of: &Loop) -> &Value {
    of.state.annotations.get(ANNOTATION).unwrap_or(&Value::Null)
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
