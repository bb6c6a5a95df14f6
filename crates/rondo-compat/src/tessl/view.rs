//! Shows a loop as Tessl's resource. Where Tessl has no word for something, the answer still keeps to Tessl's schema.

use rondo_core::{
    catalog::{
        Directory,
        skills::{self, FOLLOW_INSTRUCTIONS, SkillFrontMatter},
    },
    definition::{Definition, Effort, Mode, SkillRef, Trigger, TriggerKind, as_list, slug},
    loops::{Loop, LoopStatus},
    units::{self, show_duration},
};
use serde_json::{Value, json};

use super::{
    action::{self, OVERRIDES},
    annotation::loop_annotation,
    project::{project_id, workspace_id},
    triggers,
};
use crate::json::{null_if_empty, object, str_of, without_nulls};

/// The facts that the resource shows and that the loop itself does not hold.
pub struct LoopFacts<'a> {
    pub org: &'a str,
    pub directory: &'a Directory,
    /// The name of the user who made the loop. It is absent if a service key did.
    pub creator: Option<&'a str>,
    /// The number of the loop's runs.
    pub runs: u64,
    pub open_findings: u64,
    /// The name and description of the task's skill, if that is uploaded or in the repository.
    pub skill: Option<SkillFrontMatter>,
    /// The facts that are shown only for a single loop, and not in a list.
    pub detail: Option<Detail>,
}

pub struct Detail {
    /// The default branch of the loop's repository, if the task's skill is kept there.
    pub default_branch: Option<String>,
}

/// Gives the attributes of a loop's resource.
pub fn describe(loop_: &Loop, facts: &LoopFacts<'_>) -> Value {
    let definition = &loop_.definition;
    let state = &loop_.state;
    let keys = loop_.definition.keys();
    let project_name = format!("project-{}", loop_.home.project().0);
    let project = project_id(loop_.home.project());
    let source = state.declared.as_ref().map_or(json!({"kind": "app"}), |declared| {
        let parts: Vec<&str> =
            declared.repo.trim_end_matches('/').trim_end_matches(".git").rsplit('/').take(2).collect();
        let commit =
            json!({"sha": declared.commit, "repoFullName": parts.into_iter().rev().collect::<Vec<_>>().join("/")});
        json!({"kind": "repo", "declaredIn": declared.section.as_deref().unwrap_or("actions"), "commit": commit})
    });
    let mut action = describe_action(loop_, facts.directory);
    action["resolvedSkill"] = resolved_skill(definition, facts);
    let is_active = state.status == LoopStatus::Active;
    let paused_reason = (state.status_cause.is_some() || !state.status.is_live()).then(|| {
        let by = || format!("the loop is {}, by {}", state.status, state.status_by.as_deref().unwrap_or_default());
        json!({
            "code": state.status_cause.map_or(state.status.to_string(), |cause| cause.to_string()),
            "message": state.status_reason.clone().unwrap_or_else(by),
            "pausedAt": state.status_at.unwrap_or(loop_.created_at),
        })
    });
    let created_by = match state.declared {
        Some(_) => Some(json!({"kind": "project", "id": project, "name": project_name})),
        None => facts.creator.map(|name| json!({"kind": "user", "id": state.ownership.creator, "name": name})),
    };
    let enabled = definition.triggers.iter().filter(|trigger| trigger.enabled);
    let repo_url = definition.repos.first().map_or("", |first| &first.repo);
    json!({
        "key": key(loop_),
        "source": source,
        "label": keys["label"].as_str().or(state.declared.as_ref().map(|_| definition.name.as_str())),
        "description": keys["description"].as_str(),
        "action": action,
        "triggers": enabled.map(|trigger| with_history(loop_, trigger, facts)).collect::<Value>(),
        "project": {"id": project, "name": project_name, "repoUrl": repo_url},
        "workspace": {"id": workspace_id(facts.org), "name": facts.org},
        "status": if is_active { "active" } else { "paused" },
        "pausedReason": paused_reason,
        "archivedAt": state.archived_at,
        "readyMadeLoop": keys["template"].as_str(),
        "pendingMove": state.pending_move.as_ref().map(|pending| json!({"pullRequestUrl": pending.url})),
        "runNow": definition.runs_on_demand(),
        "runCount": facts.runs,
        "nextRunAt": state.next_slot().filter(|_| is_active),
        "openFindingsCount": facts.open_findings,
        "createdBy": created_by,
        "createdAt": loop_.created_at,
        "updatedAt": state.updated_at.unwrap_or(loop_.created_at),
    })
}

/// Gives the attributes of the answer to a move into the repository.
pub fn describe_move(loop_: &Loop, directory: &Directory) -> Value {
    let mut warnings = vec!["The loop becomes a file in .rondo, because tessl.json cannot hold its limits and checks."];
    let environment = directory.environment_named(&loop_.definition.keys()["environment"]);
    if environment.is_some_and(|environment| environment.is_private) {
        warnings.push("Its environment is private, and must be shared for it to run from there.");
    }
    json!({"pullRequestUrl": loop_.state.pending_move.as_ref().map(|pending| &pending.url), "warnings": warnings})
}

/// Gives the skill of the loop's task, as Tessl refers to it.
pub(super) fn skill_of(definition: &Definition) -> String {
    skill_reference(&task_skill(definition))
}

/// Gives the loop's key, which is its first name, since a key never changes.
pub(super) fn key(loop_: &Loop) -> &str {
    loop_.state.first_name.as_deref().unwrap_or(&loop_.definition.name)
}

/// Shows the loop's action, with every field but `resolvedSkill`.
pub(super) fn describe_action(loop_: &Loop, directory: &Directory) -> Value {
    let definition = &loop_.definition;
    let keys = loop_.definition.keys();
    let agent = definition.main_agent();
    let first = as_list(&keys["repos"]).into_iter().next().unwrap_or_default();
    let texts =
        |values: &Value| object(values).into_iter().map(|(name, value)| (name, as_text(&value))).collect::<Value>();
    let limited = Some(&keys["concurrency"]).filter(|written| written.is_object() && **written != action::unlimited());
    let timeout =
        keys["limits"]["run"]["time"].as_str().map_or(show_duration(definition.limits.run.time), str::to_owned);
    let mut action = without_nulls(json!({
        "type": "skill",
        "name": key(loop_),
        "description": keys["description"].as_str(),
        "tags": null_if_empty(as_list(&keys["tags"]).iter().map(as_text).collect::<Value>()),
        "concurrency": limited.map(concurrency),
        "skill": skill_of(definition),
        "agent": agent.builtin().map(|builtin| builtin.to_string()).or(agent.program.as_ref().map(ToString::to_string)),
        "model": agent.model,
        "effort": agent.effort.map(|effort| if effort == Effort::Ultracode { Effort::Max } else { effort }),
        "instructions": null_if_empty(definition.instructions.as_str()),
        "inputs": null_if_empty(action::without_accounts(&texts(&keys["inputs"]))),
        "baseBranch": definition.repos.first().and_then(|first| first.base.as_ref()),
        "workdir": first["workdir"].as_str(),
        "timeout": timeout,
    }));
    if let Some(snapshot) = &definition.equipment.base_environment {
        let sent = loop_annotation(loop_);
        let is_current = slug(str_of(sent.get("sandboxSnapshot").unwrap_or(&sent["snapshotFamily"]))) == *snapshot;
        json_patch::merge(&mut action, &if is_current { sent.clone() } else { json!({"sandboxSnapshot": snapshot}) });
    }
    action["environment"] = json!(
        directory.environment_named(&keys["environment"]).map(|entry| json!({"id": entry.id, "name": entry.name}))
    );
    action
}

/// Shows the fields of a trigger that a request can also write.
pub(super) fn describe_trigger(trigger: &Trigger) -> Value {
    let written = &trigger.written;
    let mut overrides = without_nulls(json!({"inputs": action::without_accounts(&written["inputs"])}));
    for (rondo_name, value) in object(&written["with"]) {
        let skill =
            str_of(&value).parse().ok().filter(|_| rondo_name == "skill").map(|skill| skill_reference(&skill).into());
        OVERRIDES
            .iter()
            .rfind(|(_, key)| *key == rondo_name)
            .into_iter()
            .for_each(|(tessl_name, _)| overrides[tessl_name] = skill.clone().unwrap_or(value.clone()));
    }
    let mut shown = match &trigger.kind {
        TriggerKind::Scheduled { .. } if written["cron"].is_string() => {
            json!({"kind": "cron", "cron": written["cron"], "timezone": written["timezone"].as_str().unwrap_or("UTC")})
        }
        TriggerKind::Scheduled { .. } => {
            let kind = if written["at"].is_null() { "every" } else { "at" };
            json!({"kind": "event", "on": [format!("rondo:{kind}")], "when": {kind: written[kind]}})
        }
        TriggerKind::Api => json!({"kind": "event", "on": ["rondo:api"]}),
        TriggerKind::Events { patterns, .. } => {
            let own = Some(&written["with"]["concurrency"])
                .filter(|own| own.is_object() && !triggers::is_default_concurrency(own));
            let on: Value = patterns.iter().map(|pattern| tessl_event_name(pattern)).collect();
            json!({
                "kind": "event",
                "on": on,
                "when": action::without_accounts(&written["when"]),
                "concurrency": own.map(concurrency),
            })
        }
    };
    shown["name"] = trigger.key.as_str().into();
    shown["description"] = json!(written["description"].as_str());
    shown["overrides"] = overrides;
    without_nulls(shown)
}

/// Gives Tessl's name for an event.
pub(super) fn tessl_event_name(name: &str) -> String {
    name.strip_prefix("rondo:").map_or(name.to_owned(), |rest| format!("tessl:{rest}"))
}

/// Shows a trigger together with its last refusal and its last run, which are null in a list.
fn with_history(loop_: &Loop, trigger: &Trigger, facts: &LoopFacts<'_>) -> Value {
    let mut shown = describe_trigger(trigger);
    let record = loop_.state.triggers.get(&trigger.key).filter(|_| facts.detail.is_some());
    let refusal = record.and_then(|record| record.refusal.as_ref());
    shown["action"] = key(loop_).into();
    shown["lastRefusal"] =
        json!(refusal.map(|last| json!({"code": last.reason, "message": last.detail, "refusedAt": last.at})));
    if shown["kind"] == "cron" {
        shown["lastRunAt"] = json!(record.and_then(|record| record.last_run).map(|(_, accepted)| accepted));
    }
    shown
}

fn concurrency(own: &Value) -> Value {
    let key = |key: Value| {
        let limit = key.get("limit").and_then(|limit| units::count(str_of(&as_text(limit))).ok());
        json!({"key": as_text(key.get("key").unwrap_or(&key)), "limit": limit.unwrap_or(1)})
    };
    let mode = match str_of(&own["mode"]).to_lowercase().replace(['-', ' '], "_").parse() {
        Ok(Mode::Join) | Err(_) => "join",
        Ok(Mode::Skip | Mode::SkipIfWaiting) => "skip",
        Ok(Mode::Queue | Mode::Replace | Mode::Allow) => "queue",
    };
    let keys = null_if_empty(as_list(&own["keys"]).into_iter().map(key).collect::<Value>());
    without_nulls(json!({"keys": keys, "debounce": own["debounce"].as_str(), "mode": mode}))
}

/// Gives the skill of the loop's task. A loop without one is shown with the built-in skill that follows instructions.
fn task_skill(definition: &Definition) -> SkillRef {
    let own = definition.equipment.skills.first().filter(|_| definition.equipment.has_task_skill).cloned();
    own.unwrap_or(SkillRef::Named { name: FOLLOW_INSTRUCTIONS.into(), version: None })
}

/// Writes a reference to a skill as Tessl does.
fn skill_reference(skill: &SkillRef) -> String {
    match skill {
        SkillRef::Repository { .. } => format!("file:{skill}").replacen("file:./", "file:", 1),
        SkillRef::Published { reference, .. } => reference.clone(),
        SkillRef::Named { .. } | SkillRef::Bundle { .. } => skill.to_string(),
    }
}

fn resolved_skill(definition: &Definition, facts: &LoopFacts<'_>) -> Value {
    let found = facts.skill.as_ref();
    let skill = task_skill(definition);
    let mut resolved = json!({
        "kind": "registry",
        "name": null,
        "registry": null,
        "path": null,
        "description": found.map(|skill| &skill.description),
    });
    let by_kind = match &skill {
        SkillRef::Repository { folder, name } => {
            let name = found
                .map(|skill| skill.name.as_str())
                .or(name.as_deref())
                .or(folder.file_name().and_then(|name| name.to_str()));
            let base = definition.repos.first().and_then(|first| first.base.as_ref());
            let branch = facts.detail.as_ref().and_then(|detail| base.or(detail.default_branch.as_ref()));
            json!({"kind": "local", "name": name, "path": folder, "skillBranch": branch})
        }
        SkillRef::Published { name, reference } => {
            let plugin = reference.split('#').next().unwrap_or(reference);
            let (plugin, version) =
                plugin.split_once('@').map_or((plugin, None), |(plugin, version)| (plugin, Some(version)));
            let (workspace, tile) = plugin.split_once('/').unwrap_or((facts.org, plugin));
            resolved["registry"] = json!({"workspace": workspace, "tile": tile, "version": version});
            json!({"name": name})
        }
        SkillRef::Named { name, version: None } if found.is_none() && skills::built_in(name).is_some() => {
            let front_matter = skills::built_in(name).and_then(|file| SkillFrontMatter::parse(file.as_bytes()).ok());
            json!({"kind": "bundled", "name": name, "description": front_matter.map(|skill| skill.description)})
        }
        SkillRef::Named { name, .. } | SkillRef::Bundle { name, .. } => {
            resolved["registry"] = json!({
                "workspace": facts.org,
                "tile": name,
                "version": skill.to_string().split_once('@').map(|(_, version)| version),
            });
            json!({"name": name})
        }
    };
    json_patch::merge(&mut resolved, &without_nulls(by_kind));
    resolved
}

fn as_text(value: &Value) -> Value {
    if value.is_string() || value.is_null() { str_of(value).into() } else { value.to_string().into() }
}
