//! A loop as Tessl's resource. Where Tessl has no word for something, this stays inside its schema.

use rondo_core::{
    catalog::{
        Directory,
        skills::{self, FOLLOW_INSTRUCTIONS, SkillFrontMatter},
    },
    definition::{Definition, Effort, Mode, SkillRef, Trigger, TriggerKind, as_list, slug},
    loops::{Loop, LoopStatus},
    units::show_duration,
};
use serde_json::{Value, json};

use super::{
    ANNOTATION,
    action::{self, OVERRIDES},
    project_id, triggers, workspace_id,
};
use crate::json::{object, present, unless_empty, word};

/// What the loop itself does not hold.
pub struct Surroundings<'a> {
    pub org: &'a str,
    pub directory: &'a Directory,
    /// A user's name. None for a key.
    pub creator: Option<&'a str>,
    pub runs: u64,
    pub open_findings: u64,
    /// Of the task's skill, if that is uploaded or in the repository.
    pub skill: Option<SkillFrontMatter>,
    /// None in a list.
    pub detail: Option<Detail>,
}

pub struct Detail {
    pub default_branch: Option<String>,
}

pub fn describe(of: &Loop, around: &Surroundings<'_>) -> Value {
    let definition = &of.definition;
    let state = &of.state;
    let keys = of.definition.keys();
    let project_name = format!("project-{}", of.home.project().0);
    let project = project_id(of.home.project());
    let source = state.declared.as_ref().map_or(json!({"kind": "app"}), |declared| {
        let parts: Vec<&str> =
            declared.repo.trim_end_matches('/').trim_end_matches(".git").rsplit('/').take(2).collect();
        let commit =
            json!({"sha": declared.commit, "repoFullName": parts.into_iter().rev().collect::<Vec<_>>().join("/")});
        json!({"kind": "repo", "declaredIn": declared.section.as_deref().unwrap_or("actions"), "commit": commit})
    });
    let mut action = action(of, around.directory);
    action["resolvedSkill"] = resolved_skill(definition, around);
    let is_active = state.status == LoopStatus::Active;
    let paused_reason = (state.status_cause.is_some() || !state.status.is_live()).then(|| {
        let by = || format!("the loop is {}, by {}", state.status, state.status_by.as_deref().unwrap_or_default());
        json!({
            "code": state.status_cause.map_or(state.status.to_string(), |cause| cause.to_string()),
            "message": state.status_reason.clone().unwrap_or_else(by),
            "pausedAt": state.status_at.unwrap_or(of.created_at),
        })
    });
    let created_by = match state.declared {
        Some(_) => Some(json!({"kind": "project", "id": project, "name": project_name})),
        None => around.creator.map(|name| json!({"kind": "user", "id": state.ownership.creator, "name": name})),
    };
    json!({
        "key": key(of),
        "source": source,
        "label": keys["label"].as_str().or(state.declared.as_ref().map(|_| definition.name.as_str())),
        "description": keys["description"].as_str(),
        "action": action,
        "triggers": definition.triggers.iter().filter(|it| it.enabled).map(|it| with_history(of, it, around)).collect::<Value>(),
        "project": {"id": project, "name": project_name, "repoUrl": definition.repos.first().map_or("", |first| &first.repo)},
        "workspace": {"id": workspace_id(around.org), "name": around.org},
        "status": if is_active { "active" } else { "paused" },
        "pausedReason": paused_reason,
        "archivedAt": state.archived_at,
        "readyMadeLoop": keys["template"].as_str(),
        "pendingMove": state.pending_move.as_ref().map(|pending| json!({"pullRequestUrl": pending.url})),
        "runNow": definition.runs_on_demand(),
        "runCount": around.runs,
        "nextRunAt": state.next_slot().filter(|_| is_active),
        "openFindingsCount": around.open_findings,
        "createdBy": created_by,
        "createdAt": of.created_at,
        "updatedAt": state.updated_at.unwrap_or(of.created_at),
    })
}

pub fn skill_of(definition: &Definition) -> String {
    spelt(&task_skill(definition))
}

pub(super) fn key(of: &Loop) -> &str {
    of.state.first_name.as_deref().unwrap_or(&of.definition.name)
}

/// All but `resolvedSkill`.
pub(super) fn action(of: &Loop, directory: &Directory) -> Value {
    let definition = &of.definition;
    let keys = of.definition.keys();
    let worker = &of.definition.agent;
    let first = as_list(&keys["repos"]).into_iter().next().unwrap_or_default();
    let texts =
        |values: &Value| object(values).into_iter().map(|(name, value)| (name, as_text(&value))).collect::<Value>();
    let mut action = present(json!({
        "type": "skill",
        "name": key(of),
        "description": keys["description"].as_str(),
        "tags": unless_empty(as_list(&keys["tags"]).iter().map(as_text).collect::<Value>()),
        "concurrency": Some(&keys["concurrency"]).filter(|own| own.is_object() && **own != action::unlimited()).map(concurrency),
        "skill": skill_of(definition),
        "agent": worker.builtin().map(|agent| agent.to_string()).or(worker.program.as_ref().map(ToString::to_string)),
        "model": worker.model,
        "effort": worker.effort.map(|effort| if effort == Effort::Ultracode { Effort::Max } else { effort }),
        "instructions": unless_empty(definition.instructions.as_str()),
        "inputs": unless_empty(action::without_accounts(&texts(&keys["inputs"]))),
        "baseBranch": definition.repos.first().and_then(|first| first.base.as_ref()),
        "workdir": first["workdir"].as_str(),
        "timeout": keys["limits"]["run"]["time"].as_str().map_or(show_duration(definition.limits.run.time), str::to_owned),
    }));
    if let Some(snapshot) = &definition.equipment.base_environment {
        let sent = of.state.annotations.get(ANNOTATION).unwrap_or(&Value::Null);
        let holds = slug(word(sent.get("sandboxSnapshot").unwrap_or(&sent["snapshotFamily"]))) == *snapshot;
        json_patch::merge(&mut action, &if holds { sent.clone() } else { json!({"sandboxSnapshot": snapshot}) });
    }
    action["environment"] =
        json!(directory.environment_named(&keys["environment"]).map(|it| json!({"id": it.id, "name": it.name})));
    action
}

/// What a body can say of it.
pub(super) fn trigger(trigger: &Trigger) -> Value {
    let written = &trigger.written;
    let mut overrides = present(json!({"inputs": action::without_accounts(&written["inputs"])}));
    for (ours, value) in object(&written["with"]) {
        let skill = word(&value).parse().ok().filter(|_| ours == "skill").map(|skill| spelt(&skill).into());
        OVERRIDES
            .iter()
            .rfind(|(_, key)| *key == ours)
            .into_iter()
            .for_each(|(theirs, _)| overrides[theirs] = skill.clone().unwrap_or(value.clone()));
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
                .filter(|own| own.is_object() && !triggers::is_only_the_usual(own));
            let on: Value = patterns.iter().map(|pattern| their_event(pattern)).collect();
            json!({"kind": "event", "on": on, "when": action::without_accounts(&written["when"]), "concurrency": own.map(concurrency)})
        }
    };
    shown["name"] = trigger.key.as_str().into();
    shown["description"] = json!(written["description"].as_str());
    shown["overrides"] = overrides;
    present(shown)
}

pub(super) fn their_event(name: &str) -> String {
    name.strip_prefix("rondo:").map_or(name.to_owned(), |rest| format!("tessl:{rest}"))
}

fn with_history(of: &Loop, one: &Trigger, around: &Surroundings<'_>) -> Value {
    let mut shown = trigger(one);
    let record = of.state.triggers.get(&one.key).filter(|_| around.detail.is_some());
    let refusal = record.and_then(|record| record.refusal.as_ref());
    shown["action"] = key(of).into();
    shown["lastRefusal"] =
        json!(refusal.map(|it| json!({"code": it.reason, "message": it.detail, "refusedAt": it.at})));
    if shown["kind"] == "cron" {
        shown["lastRunAt"] = json!(record.and_then(|record| record.last_run).map(|(_, accepted)| accepted));
    }
    shown
}

fn concurrency(own: &Value) -> Value {
    let key = |key: Value| {
        let limit = key.get("limit").and_then(|limit| rondo_core::units::count(word(&as_text(limit))).ok());
        json!({"key": as_text(key.get("key").unwrap_or(&key)), "limit": limit.unwrap_or(1)})
    };
    let mode = match word(&own["mode"]).to_lowercase().replace(['-', ' '], "_").parse() {
        Ok(Mode::Join) | Err(_) => "join",
        Ok(Mode::Skip | Mode::SkipIfWaiting) => "skip",
        Ok(Mode::Queue | Mode::Replace | Mode::Allow) => "queue",
    };
    let keys = unless_empty(as_list(&own["keys"]).into_iter().map(key).collect::<Value>());
    present(json!({"keys": keys, "debounce": own["debounce"].as_str(), "mode": mode}))
}

fn task_skill(definition: &Definition) -> SkillRef {
    let own = definition.equipment.skills.first().filter(|_| definition.equipment.has_task_skill).cloned();
    own.unwrap_or(SkillRef::Named { name: FOLLOW_INSTRUCTIONS.into(), version: None })
}

fn spelt(skill: &SkillRef) -> String {
    match skill {
        SkillRef::Repository { .. } => format!("file:{skill}").replacen("file:./", "file:", 1),
        SkillRef::Published { reference, .. } => reference.clone(),
        SkillRef::Named { .. } | SkillRef::Bundle { .. } => skill.to_string(),
    }
}

fn resolved_skill(definition: &Definition, around: &Surroundings<'_>) -> Value {
    let found = around.skill.as_ref();
    let skill = task_skill(definition);
    let mut resolved = json!({"kind": "registry", "name": null, "registry": null, "path": null, "description": found.map(|it| &it.description)});
    let own = match &skill {
        SkillRef::Repository { folder, name } => {
            let name = found
                .map(|it| it.name.as_str())
                .or(name.as_deref())
                .or(folder.file_name().and_then(|name| name.to_str()));
            let base = definition.repos.first().and_then(|first| first.base.as_ref());
            let branch = around.detail.as_ref().and_then(|detail| base.or(detail.default_branch.as_ref()));
            json!({"kind": "local", "name": name, "path": folder, "skillBranch": branch})
        }
        SkillRef::Published { name, reference } => {
            let plugin = reference.split('#').next().unwrap_or(reference);
            let (plugin, version) =
                plugin.split_once('@').map_or((plugin, None), |(plugin, version)| (plugin, Some(version)));
            let (workspace, tile) = plugin.split_once('/').unwrap_or((around.org, plugin));
            resolved["registry"] = json!({"workspace": workspace, "tile": tile, "version": version});
            json!({"name": name})
        }
        SkillRef::Named { name, version: None } if found.is_none() && skills::built_in(name).is_some() => {
            let heading = skills::built_in(name).and_then(|file| SkillFrontMatter::parse(file.as_bytes()).ok());
            json!({"kind": "bundled", "name": name, "description": heading.map(|it| it.description)})
        }
        SkillRef::Named { name, .. } | SkillRef::Bundle { name, .. } => {
            resolved["registry"] = json!({"workspace": around.org, "tile": name, "version": skill.to_string().split_once('@').map(|(_, version)| version)});
            json!({"name": name})
        }
    };
    json_patch::merge(&mut resolved, &present(own));
    resolved
}

fn as_text(value: &Value) -> Value {
    if value.is_string() || value.is_null() { word(value).into() } else { value.to_string().into() }
}
