//! Turns a loop that was exported from PostHog or Tessl into a definition, with notes on what is left for a person to
//! do.

use std::collections::HashSet;

use jiff::Timestamp;
use rondo_core::{
    catalog::{Directory, skills},
    definition::{Agent, Connection, Definition, EnvironmentRef, KeysFile, SkillRef, as_list, missing_account, slug},
    identity::access::Denied,
    problem::Problem,
};
use serde_json::{Value, json};

use crate::{
    json::{items, null_if_empty, object, str_of, without_nulls},
    posthog::LoopBody,
    tessl::{self, Home},
};

/// An imported loop, with notes on what it lacks or still needs.
pub struct Imported {
    pub definition: Definition,
    pub notes: Vec<String>,
}

/// Reads PostHog's or Tessl's reply to "get a loop", or a `tessl.json`.
pub fn read(bytes: &[u8], home: &Home<'_>, now: Timestamp) -> Result<Vec<Imported>, Vec<Problem>> {
    let file = KeysFile::parse_json(bytes)?;
    let mut notes = Vec::new();
    let keys = match &file.keys {
        reply if reply["runtime_adapter"].is_string() => from_posthog(reply.clone(), now, &mut notes),
        reply if reply["data"]["type"] == "loop" => from_tessl(&reply["data"]["attributes"], home, &mut notes),
        manifest if ["actions", "triggers", "schedules"].iter().any(|section| manifest[section].is_object()) => {
            let imported =
                |entry: tessl::Entry| Imported { notes: unresolved(&entry.definition), definition: entry.definition };
            return Ok(tessl::read_manifest(bytes, home)?.into_iter().map(imported).collect());
        }
        _ => {
            Err(Problem::new("it holds no loop", "give PostHog's or Tessl's reply for one loop, or a tessl.json")
                .into())
        }
    };
    let definition =
        keys.and_then(|keys| Definition::from_json(keys).map_err(Denied::Invalid)).map_err(|denied| match denied {
            Denied::Invalid(problems) => file.locate(problems),
            other => vec![Problem::new(other.to_string(), "correct the file")],
        })?;
    notes.extend(unresolved(&definition));
    Ok(vec![Imported { definition, notes }])
}

/// Lists what a server must have for the loop to run. Whether it has them cannot be known offline.
pub fn unresolved(definition: &Definition) -> Vec<String> {
    let mut notes: Vec<String> = Vec::new();
    for variant in definition.variants() {
        let equipment = &variant.equipment;
        let agents = variant.agents().filter_map(|agent| agent.program.as_ref());
        let named = equipment
            .environment
            .iter()
            .filter_map(|environment| if let EnvironmentRef::Named(name) = environment { Some(name) } else { None });
        notes.extend(
            named.chain(&equipment.base_environment).map(|name| {
                format!("it needs the environment `{name}`; `rondo environments save NAME FILE` makes one")
            }),
        );
        notes.extend(
            equipment
                .connectors
                .iter()
                .map(|name| format!("it needs the connector `{name}`; `rondo connectors save NAME FILE` makes one")),
        );
        notes.extend(equipment.skills.iter().filter_map(|skill| match skill {
            SkillRef::Published { name, reference } => {
                Some(format!("it needs the skill {reference}, as `{name}`; `rondo skills upload` adds it"))
            }
            SkillRef::Repository { .. } | SkillRef::Named { .. } | SkillRef::Bundle { .. } => None,
        }));
        let registered = agents.filter(|agent| matches!(agent, Agent::Registered { .. }));
        notes.extend(registered.map(|agent| format!("it needs the agent `{agent}`; `rondo agents add` registers one")));
    }
    notes.extend(definition.named_accounts().map(|name| missing_account(name).to_string()));
    let providers = definition
        .triggers
        .iter()
        .flat_map(|trigger| trigger.patterns())
        .filter_map(|pattern| pattern.split(':').next());
    notes.extend(
        providers
            .filter(|provider| *provider == "linear")
            .map(|_| "it needs a connection to Linear; `rondo connections save NAME FILE` makes one".into()),
    );
    notes.extend(
        definition
            .needs_a_forge()
            .then(|| "it needs a connection to its forge; `rondo connections save NAME FILE` makes one".into()),
    );
    let mut seen = HashSet::new();
    notes.retain(|note| seen.insert(note.clone()));
    notes
}

/// Translates PostHog's reply into loop keys, and adds a note for each thing that is left out.
fn from_posthog(mut reply: Value, now: Timestamp, notes: &mut Vec<String>) -> Result<Value, Denied> {
    let github = Connection::from_json(&json!({"type": "github", "token": "unused"})).map_err(Denied::Invalid)?;
    let configs = items(&reply["triggers"]).iter().map(|trigger| &trigger["config"]);
    let numbers = items(&reply["repositories"])
        .iter()
        .chain(configs)
        .filter_map(|fields| fields["github_integration_id"].as_u64());
    let forges = numbers
        .filter_map(|number| if let Connection::Forge(forge) = &github { Some((number, forge.clone())) } else { None });
    let directory = Directory { forges: forges.collect(), ..Directory::default() };

    let mut triggers = as_list(&reply["triggers"]);
    let is_paused = reply["enabled"] == false;
    triggers.retain(|trigger| {
        let passed = str_of(&trigger["config"]["run_at"]).parse::<Timestamp>().ok().filter(|moment| *moment <= now);
        notes.extend(passed.map(|moment| format!("the trigger for {moment} is left out, as its time has passed")));
        passed.is_none()
    });
    reply["triggers"] = triggers.into();
    reply["visibility"] = "team".into();
    for (channel, param, form) in [("email", "email", "email:ADDRESS"), ("slack", "channel", "slack:#CHANNEL")] {
        let Some(settings) = reply.pointer_mut(&format!("/notifications/{channel}")) else { continue };
        if settings["enabled"] == true {
            notes.push(format!("it needs a connection for {channel}; `rondo connections save NAME FILE` makes one"));
        }
        if settings["enabled"] == true && str_of(&settings["params"][param]).is_empty() {
            settings["enabled"] = false.into();
            notes.push(format!("the reply does not say where its {channel} notices go; add `{form}` to `notify`"));
        }
    }
    if let Some(id) = reply["sandbox_environment_id"].as_str() {
        notes.push(format!("the reply lacks its sandbox environment, {id}; save one, and name it in `environment`"));
    }
    let bundles = items(&reply["skill_bundles"]).iter().map(|bundle| str_of(&bundle["skill_name"]));
    notes
        .extend(bundles.map(|name| {
            format!("the reply lacks the files of the skill `{name}`; upload it, and name it in `skills`")
        }));

    let body = LoopBody::read(&reply, false, &directory, now).map_err(|error| {
        Denied::invalid(&error.attr.replace("__", "."), error.detail.trim_end_matches('.'), "correct it")
    })?;
    let mut keys = Value::from(body.create_as(&loop_name(&reply), "")?.keys);
    json_patch::merge(&mut keys, &json!({"limits": {"pool": null}}));
    let unnamed = |trigger: &Value| {
        let mut trigger = object(trigger);
        trigger.shift_remove("name");
        Value::from(trigger)
    };
    keys["triggers"] = null_if_empty(items(&keys["triggers"]).iter().map(unnamed).collect::<Value>());
    // `repos` is written even when it is empty, or the loop would work on the repository that holds its file.
    keys["repos"] = as_list(&keys["repos"]).into();
    Ok(disable_triggers_if_paused(without_nulls(keys), is_paused, notes))
}

/// Chooses the loop's name, which is also that of its file. It is never `readme`, because a sync skips that file.
fn loop_name(reply: &Value) -> String {
    match slug(str_of(&reply["name"])) {
        name if ["unnamed", "readme"].contains(&name.to_lowercase().as_str()) => {
            slug(&format!("loop {:.8}", str_of(&reply["id"]).rsplit('-').next().unwrap_or_default()))
        }
        name => name,
    }
}

/// Translates the attributes of Tessl's reply into loop keys, and adds a note for each thing that is left out.
fn from_tessl(attributes: &Value, home: &Home<'_>, notes: &mut Vec<String>) -> Result<Value, Denied> {
    let mut body: Value = ["key", "label", "description", "action", "triggers"]
        .into_iter()
        .map(|key| (key, attributes[key].clone()))
        .collect();
    let mut triggers = as_list(&body["triggers"]);
    triggers.retain(|trigger| {
        let is_rondos = str_of(&trigger["on"][0]).starts_with("rondo:");
        notes.extend(is_rondos.then(|| {
            format!("the trigger {} is left out; `rondo export` writes a loop of Rondo's whole", trigger["name"])
        }));
        !is_rondos
    });
    body["triggers"] = triggers.into();
    if body["action"]["skill"] == skills::FOLLOW_INSTRUCTIONS && body["action"]["agent"].is_null() {
        return Err(Denied::invalid(
            "data.attributes.action",
            "the reply lacks the loop's command",
            "use `rondo export`",
        ));
    }
    let repo = attributes["project"]["repoUrl"].as_str().filter(|repo| !repo.is_empty());
    let repo = repo.map(|repo| {
        if repo.contains("://") || repo.starts_with('/') { repo.to_owned() } else { format!("https://{repo}") }
    });
    let mut keys = Value::from(
        tessl::create(&body, &Directory::default(), &Home { repo: repo.as_deref().or(home.repo), ..*home })?.keys,
    );
    keys["template"] = attributes["readyMadeLoop"].clone();
    if attributes["source"]["kind"] == "repo" {
        notes.push("the reply lacks any `params` and `overlays`; importing its tessl.json brings those too".into());
    }
    Ok(disable_triggers_if_paused(
        without_nulls(keys),
        attributes["status"] == "paused" || attributes["archivedAt"].is_string(),
        notes,
    ))
}

/// Disables the triggers of a paused loop. A file cannot pause its loop, and importing one must not make it start to
/// spend.
fn disable_triggers_if_paused(mut keys: Value, is_paused: bool, notes: &mut Vec<String>) -> Value {
    if let Some(triggers) =
        keys.get_mut("triggers").and_then(Value::as_array_mut).filter(|all| is_paused && !all.is_empty())
    {
        triggers.iter_mut().for_each(|trigger| trigger["enabled"] = false.into());
        notes.push("it was paused, so its triggers have `enabled: false`".into());
    }
    keys
}
