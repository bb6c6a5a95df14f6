//! Launch runs, manual triggers, and the events that a run is given.

use rondo_core::{
    definition::{
        Definition, Overrides,
        reader::{self, Field},
    },
    delivery::DeliveryKind,
    events::Subject,
    fire::Source,
    identity::access::Denied,
    loops::{Loop, edit::Edit},
    outcome::Outcome,
    problem::Problem,
    run::{Run, RunStatus},
    text::template::Inputs,
};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{ANNOTATION, Home, action, project_id, view, workspace_id};
use crate::json::{object, present, unless_empty};

/// A run that belongs to no loop, as the loop that is made for it.
pub struct Launch {
    pub edit: Edit,
    pub inputs: Inputs,
}

impl Launch {
    /// `environment` is the name of the one that `environmentId` gives.
    pub fn read(body: &Value, environment: Option<&str>, home: &Home<'_>) -> Result<Self, Denied> {
        let read = |root: &Field<'_>| {
            let table =
                action::fields(root, &["workspaceName", "repo", "snapshot", "environmentId", "label", "metadata"]);
            ["workspaceName", "skill", "repo"].into_iter().for_each(|key| drop(table.require(key)));
            let mut keys = action::blank(&unique_name(), home);
            keys["label"] = table
                .parse("label", |label| match label.chars().count() {
                    ..=256 => Ok(label.to_owned()),
                    _ => Err(Problem::new("it is over 256 characters", "shorten it")),
                })
                .into();
            let mut with = action::overrides(root);
            with.extend(environment.map(|name| ("environment".into(), name.into())));
            if let Some(snapshot) = table.text("snapshot") {
                // Nothing can be merged into a commit or a tag.
                with.insert("base".into(), snapshot.into());
                keys["deliver"] = Value::Null;
            }
            let applied = Overrides::from_json(&with.into())
                .and_then(|with| with.apply(&mut keys).map_err(|problem| vec![problem]));
            applied
                .err()
                .into_iter()
                .flatten()
                .for_each(|problem| table.reject("snapshot", problem.message, problem.remedy));
            (present(keys), inputs(table.get("inputs")))
        };
        let (keys, inputs) = reader::read(body, read).map_err(Denied::Invalid)?;
        let annotations = object(&json!({ANNOTATION: {"metadata": body["metadata"]}}));
        Ok(Self { edit: Edit { keys: object(&keys), annotations, ..Edit::default() }, inputs })
    }
}

/// A launch that goes on from a finished run's branch, and the payload that tells it what that run came to.
pub fn resume(run: &Run, definition: &Definition, of: &Loop, body: &Value) -> Result<(Launch, Value), Denied> {
    if run.status != RunStatus::Finished {
        return Err(Denied::Conflict("only a finished run can be resumed".into()));
    }
    let mut keys = definition.keys().clone();
    let (inputs, with) = read_call(body)?;
    let branch = run.deliveries.iter().find_map(|delivery| delivery.branch.as_ref());
    Overrides::from_json(&present(json!({"base": branch}))).map_err(Denied::Invalid)?.apply(&mut keys)?;
    with.apply(&mut keys)?;
    let own = json!({"name": unique_name(), "label": definition.label(), "triggers": null, "params": null, "overlays": null,
                     "select_overlays": null, "concurrency": null, "limits": {"pool": null}});
    json_patch::merge(&mut keys, &own);
    let inputs = run.inputs.clone().into_iter().chain(inputs).collect();
    let annotations = object(&json!({ANNOTATION: {"metadata": {"parentLaunchRunId": run.id}}}));
    let visibility = Some(of.state.ownership.visibility);
    let payload = json!({"parentLaunchRunId": run.id, "outcome": run.outcome, "summary": rondo_core::text::head(&run.summary, 16 * 1024)});
    Ok((Launch { edit: Edit { keys: object(&keys), visibility, annotations, ..Edit::default() }, inputs }, payload))
}

/// The inputs and overrides of a manual run.
pub fn read_call(body: &Value) -> Result<(Inputs, Overrides), Denied> {
    let read = |root: &Field<'_>| (inputs(action::fields(root, &["requestId"]).get("inputs")), action::overrides(root));
    let (inputs, with) = reader::read(body, read).map_err(Denied::Invalid)?;
    Ok((inputs, Overrides::from_json(&with.into()).map_err(Denied::Invalid)?))
}

pub fn statuses_of(status: Option<&str>) -> Result<(&'static [RunStatus], &'static [Outcome]), Denied> {
    Ok(match status {
        None => (&[RunStatus::Queued, RunStatus::Running, RunStatus::Finished], &[]),
        Some("pending") => (&[RunStatus::Queued, RunStatus::Running], &[]),
        Some("completed") => {
            (&[], &[Outcome::Verified, Outcome::Unverified, Outcome::NothingToDo, Outcome::NeedsInput])
        }
        Some("failed") => (&[], &[Outcome::Failed]),
        Some("cancelled") => (&[], &[Outcome::Stopped]),
        Some(_) => {
            return Err(Denied::invalid("status", "it is not known", "use pending, completed, failed or cancelled"));
        }
    })
}

/// The attributes of a list. `definition` and `subject` are the run's own, and `creator` is a user's name.
pub fn describe_run(
    run: &Run,
    (definition, subject): (&Definition, Option<&Subject>),
    of: &Loop,
    org: &str,
    creator: Option<&str>,
) -> Value {
    let (status, verdict) = match run.outcome {
        None => ("pending", None),
        Some(Outcome::Verified | Outcome::Unverified) => ("completed", Some("succeeded")),
        Some(Outcome::NothingToDo) => ("completed", Some("no_action")),
        Some(Outcome::NeedsInput) => ("completed", Some("needs_input")),
        Some(Outcome::Failed) => ("failed", Some("failed")),
        Some(Outcome::Stopped) => ("cancelled", None),
    };
    let about = match subject {
        Some(Subject::Issue { repo, number, .. }) => Some(("github_issue", format!("{repo}/issues/{number}"), number)),
        Some(Subject::Pull { repo, number } | Subject::FollowUp { repo, number }) => {
            Some(("github_pr", format!("{repo}/pull/{number}"), number))
        }
        _ => None,
    };
    let label = run.trigger.as_deref().filter(|_| run.source == Some(Source::Event)).unwrap_or(definition.label());
    let made = run.deliveries.iter().filter(|delivery| delivery.kind == DeliveryKind::PullRequest);
    let links = about.iter().map(|(kind, url, _)| json!({"type": kind, "url": url, "rel": "trigger"}));
    let links: Value =
        links.chain(made.map(|pull| json!({"type": "github_pr", "url": pull.url, "rel": "produced"}))).collect();
    let first = definition.repos.first();
    let failure = json!({"code": run.reason, "message": run.detail});
    let mut shown = present(json!({
        "status": status,
        "label": about.as_ref().map_or(label.to_owned(), |(.., number)| format!("{label} #{number}")),
        "config": present(json!({
            "skillRef": view::skill_of(definition),
            "repoUrl": first.map_or("", |first| &first.repo),
            "agent": definition.agent.builtin().map(|agent| agent.to_string()).or(run.agent.clone()),
            "model": run.model,
            "baseBranch": first.and_then(|first| first.base.as_ref()),
            "triggerSource": match run.source {
                Some(Source::Schedule) => "scheduled",
                Some(Source::Event | Source::FollowUp) => "webhook",
                Some(Source::Api) if run.trigger.is_some() || is_launch(of) => "api",
                Some(Source::Api | Source::CommandLine) | None => "manual",
            },
        })),
        "workspace": {"id": workspace_id(org), "name": org},
        "loopId": (!is_launch(of)).then_some(of.id),
        "metadata": object(&of.state.annotations.get(ANNOTATION).unwrap_or(&Value::Null)["metadata"]),
        "progress": run.outcome.is_none().then(|| json!({"queue": if run.status == RunStatus::Queued { "queued" } else { "active" }})),
        "outcome": verdict.map(|verdict| json!({"status": verdict, "reason": run.detail})),
        "summary": unless_empty(run.summary.as_str()),
        "failureReason": (status == "failed").then_some(failure),
        "hasResult": run.artifacts.iter().any(|artifact| artifact.name == super::RESULT_FILE),
        "links": links,
        "createdAt": run.created_at,
        "updatedAt": run.finished_at.unwrap_or(run.created_at),
    }));
    shown["createdBy"] =
        json!(creator.map(|name| json!({"id": of.state.ownership.creator, "firstName": name, "lastName": ""})));
    shown
}

/// `trigger-events.json`, from the name and payload of each fire of a run.
pub fn trigger_events(of: &Loop, org: &str, inputs: &Inputs, causes: Vec<(Option<String>, Value)>) -> Value {
    let event = |(name, payload): (Option<String>, Value)| match name {
        Some(name) => json!({"event": view::their_event(&name), "payload": payload}),
        None => {
            let place =
                json!({"id": of.id, "projectId": project_id(of.home.project()), "workspaceId": workspace_id(org)});
            let own = json!({"key": view::key(of), "loop": place, "inputs": unless_empty(json!(inputs))});
            let own: Value = object(&payload).into_iter().chain(object(&own)).collect();
            json!({"event": "tessl:trigger", "payload": own})
        }
    };
    causes.into_iter().map(event).collect()
}

fn is_launch(of: &Loop) -> bool {
    of.state.annotations.get(ANNOTATION).is_some_and(|kept| kept.get("metadata").is_some())
}

fn unique_name() -> String {
    format!("launch-{}", &Uuid::new_v4().simple().to_string()[..12])
}

fn inputs(field: Option<Field<'_>>) -> Inputs {
    let input = |(name, field): (&str, Field<'_>)| {
        Some((name.to_owned(), field.value.as_str().map(str::to_owned).or_else(|| field.text())?))
    };
    field.map(|field| field.entries()).unwrap_or_default().into_iter().filter_map(input).collect()
}
