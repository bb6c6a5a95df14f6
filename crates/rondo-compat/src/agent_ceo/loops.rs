//! Shows a loop as agent.ceo does, and reads the signals that steer one.

use rondo_core::{
    definition::Builtin,
    identity::access::Caller,
    loops::{Loop, LoopCommand, LoopStatus},
    run::Run,
};
use serde::Deserialize;
use serde_json::{Value, json};
use strum::VariantNames;

use super::{annotation::annotation, patterns::Pattern, ticks};

/// The body of a request that stops, pauses, resumes or drains a loop.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Signal {
    signal_type: SignalType,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum SignalType {
    Stop,
    Pause,
    Resume,
    Drain,
}

impl From<Signal> for LoopCommand {
    fn from(signal: Signal) -> Self {
        match signal.signal_type {
            SignalType::Stop => Self::Stop,
            SignalType::Pause => Self::Pause,
            SignalType::Resume => Self::Resume,
            SignalType::Drain => Self::Drain,
        }
    }
}

/// Lists the patterns that a spec can have, and the roles and agents that its members can be bound to.
pub fn describe_capability(org: &str, roles: impl IntoIterator<Item = String>) -> Value {
    let built_in = Builtin::ALL.map(|agent| agent.to_string());
    let mut agents: Vec<String> = roles.into_iter().chain(built_in).collect();
    agents.sort();
    agents.dedup();
    let patterns: Value = Pattern::VARIANTS.iter().map(|id| json!({"pattern_id": id, "enabled": true})).collect();
    json!({"org_id": org, "patterns": patterns, "eligible_agents": agents})
}

/// Shows a loop. A caller who may not read it gets only its id and its status.
pub fn describe(loop_: &Loop, caller: &Caller) -> Value {
    let annotation = annotation(loop_);
    let state = &loop_.state;
    let definition = &loop_.definition;
    let status = if state.status == LoopStatus::Active { "running".to_owned() } else { state.status.to_string() };
    if !caller.may_read(&state.ownership) {
        return json!({"loop_id": loop_.id, "status": status});
    }
    json!({
        "loop_id": loop_.id,
        "org_id": caller.org,
        "card_id": annotation.card_id,
        "pattern_id": annotation.pattern_id.unwrap_or(Pattern::Solo.to_string()),
        "label": definition.keys()["label"].as_str().unwrap_or(&definition.name),
        "status": status,
        "status_reason": state.status_reason,
        "step": state.finished_runs,
        "receipt": state.receipt,
        "created_at": loop_.created_at,
    })
}

/// Shows a loop together with the summary of its last finished run.
pub fn describe_with_summary(loop_: &Loop, caller: &Caller, last_run: Option<&Run>) -> Value {
    let mut described = describe(loop_, caller);
    described["summary"] = json!(last_run.map(ticks::summary));
    described
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use rondo_core::{
        definition::Definition,
        identity::access::KeyScope,
        ids::{Home, ProjectId},
    };
    use uuid::Uuid;

    use super::*;

    fn shown_to(scope: KeyScope) -> Value {
        let definition = Definition::from_json(json!({"name": "tidy", "command": "true"})).unwrap();
        let loop_ = Loop::new(Uuid::nil().into(), Home::Served(ProjectId(1)), definition, Timestamp::UNIX_EPOCH);
        let caller = Caller {
            org: "acme".into(),
            project: ProjectId(1),
            actor: Uuid::nil().into(),
            key: Uuid::nil().into(),
            name: "ada".into(),
            is_admin: false,
            is_service: false,
            scopes: vec![scope],
        };
        describe(&loop_, &caller)
    }

    #[test]
    fn a_loop_from_another_api_is_shown_as_a_solo_loop_under_its_name() {
        let shown = shown_to(KeyScope::Read);
        assert_eq!([&shown["pattern_id"], &shown["label"], &shown["status"]], ["solo-loop", "tidy", "running"]);
    }

    #[test]
    fn a_key_that_may_not_read_learns_only_the_id_and_the_status() {
        assert_eq!(shown_to(KeyScope::Write), json!({"loop_id": Uuid::nil(), "status": "running"}));
    }
}
