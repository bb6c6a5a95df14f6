//! An agent.ceo loop spec as a definition. A field that could have no effect is refused.

use rondo_core::{definition::Builtin, identity::access::Denied, loops::edit::Edit, text};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use uuid::Uuid;

pub(super) const ANNOTATION: &str = "agent_ceo";
/// In the second, the observer must accept a tick's work.
pub(super) const PATTERNS: [&str; 2] = ["solo-loop", "observed-loop"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct NewLoop {
    card_id: Option<String>,
    spec: Spec,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Spec {
    pattern_id: String,
    org_id: Option<String>,
    label: Option<String>,
    observer: Option<Member>,
    participants: Vec<Member>,
    pattern_params: Params,
    schedule: Schedule,
    #[serde(default)]
    budget: Budget,
    #[serde(default)]
    stop_conditions: Vec<StopCondition>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Member {
    member_id: String,
    #[serde(rename = "kind")]
    _kind: Option<MemberKind>,
    binding: Option<String>,
    /// Its place in the spec says the same.
    #[serde(rename = "role")]
    _role: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum MemberKind {
    OrgRole,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Params {
    goal: String,
    artifact_kind: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Schedule {
    every_seconds: u64,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Budget {
    max_turns: Option<u64>,
    max_wall_minutes: Option<f64>,
}

#[derive(Deserialize)]
#[serde(tag = "type", content = "params", rename_all = "snake_case", deny_unknown_fields)]
enum StopCondition {
    MaxTurns { max_turns: u64 },
}

/// What only describes the loop, kept to be said back.
#[derive(Default, Deserialize, Serialize)]
pub(super) struct Kept {
    pub(super) card_id: Option<String>,
    pub(super) pattern_id: Option<String>,
    pub(super) artifact_kind: Option<String>,
    pub(super) participant: Option<String>,
    pub(super) observer: Option<String>,
}

impl NewLoop {
    /// `is_role` tells the org's roles from the built-in agents, which a role of the same name hides.
    pub(super) fn into_edit(self, org: &str, is_role: impl Fn(&str) -> bool) -> Result<Edit, Denied> {
        let Spec {
            pattern_id,
            org_id,
            label,
            observer,
            participants,
            pattern_params,
            schedule,
            budget,
            stop_conditions,
        } = self.spec;
        if org_id.is_some_and(|named| named != org) {
            return Err(Denied::Forbidden("`spec.org_id` is not the org of the path".into()));
        }
        if !PATTERNS.contains(&pattern_id.as_str()) {
            return Err(Denied::invalid(
                "spec.pattern_id",
                "it is not an enabled pattern",
                format!("use {}", PATTERNS.join(" or ")),
            ));
        }
        let [participant] = &participants[..] else {
            return Err(Denied::invalid("spec.participants", "a loop has one participant", "give exactly one"));
        };
        let is_required = pattern_id != PATTERNS[0];
        if is_required && observer.is_none() {
            return Err(Denied::invalid("spec.observer", "this pattern needs one", "add it"));
        }

        let worker = |member: &Member| {
            let name = member.binding.as_deref().unwrap_or(&member.member_id);
            Map::from_iter([(
                if name.parse::<Builtin>().is_ok() && !is_role(name) { "agent" } else { "role" }.to_owned(),
                name.into(),
            )])
        };
        let conditions = stop_conditions.iter().map(|StopCondition::MaxTurns { max_turns }| *max_turns);
        let turns = conditions.chain(budget.max_turns).min();
        // Their labels may repeat, and our names may not.
        let stem = text::one_line(label.as_deref().unwrap_or("loop"), 60).replace('/', "-");
        let mut keys = worker(participant);
        keys.extend([
            ("name".to_owned(), format!("{stem}-{:.8}", Uuid::new_v4().simple().to_string()).into()),
            ("instructions".to_owned(), pattern_params.goal.into()),
            ("triggers".to_owned(), json!([{"every": format!("{}s", schedule.every_seconds)}])),
        ]);
        let time = budget.max_wall_minutes.map(|minutes| format!("{minutes}m"));
        let limits = json!({"total": {"runs": turns, "time": time}, "day": {"runs": turns}});
        let reviewer = observer
            .as_ref()
            .map(|observer| worker(observer).into_iter().chain([("required".into(), is_required.into())]).collect());
        let optional = [("label", label.map(Value::from)), ("limits", Some(limits)), ("reviewer", reviewer)];
        keys.extend(optional.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))));

        let kept = Kept {
            card_id: self.card_id,
            pattern_id: Some(pattern_id),
            artifact_kind: pattern_params.artifact_kind,
            participant: Some(participant.member_id.clone()),
            observer: observer.map(|observer| observer.member_id),
        };
        Ok(Edit { keys, annotations: Map::from_iter([(ANNOTATION.to_owned(), json!(kept))]), ..Edit::default() })
    }
}
