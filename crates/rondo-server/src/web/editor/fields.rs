//! The form's fields, each a view of some of a loop's keys.
//!
//! Invariant: a field that is left alone changes nothing, and keys that no field can show are carried along whole.

use maud::{Markup, html};
use rondo_compat::tessl::phrase;
use rondo_core::{definition::as_list, problem::Problem, units};
use serde_json::{Value, json};

use crate::web::forms::{Fields, Input, input};

#[derive(Clone, Copy)]
enum Field {
    /// At this path.
    Text(&'static str),
    Lines(&'static str),
    Deliver,
    Schedule,
    Zone,
}

const ALL: [(&str, Field); 13] = [
    ("name", Field::Text("name")),
    ("instructions", Field::Text("instructions")),
    ("repos", Field::Lines("repos")),
    ("agent", Field::Text("agent")),
    ("model", Field::Text("model")),
    ("command", Field::Text("command")),
    ("schedule", Field::Schedule),
    ("timezone", Field::Zone),
    ("checks", Field::Lines("checks")),
    ("deliver", Field::Deliver),
    ("run_usd", Field::Text("limits.run.usd")),
    ("run_time", Field::Text("limits.run.time")),
    ("day_usd", Field::Text("limits.day.usd")),
];
const AGENTS: [(&str, &str); 3] = [("claude", "Claude Code"), ("codex", "Codex"), ("", "None: a command or a role")];
const DELIVERIES: [(&str, &str); 3] =
    [("patch", "A patch, to read here"), ("branch", "A branch"), ("pull_request", "A pull request")];

pub(super) fn keys(form: &Fields) -> Value {
    let mut keys = serde_json::from_str(form.get("keys")).ok().filter(Value::is_object).unwrap_or(json!({}));
    for (name, field) in ALL {
        if form.exact(name).is_some() && field.read(&keys).is_some_and(|shown| shown.trim() != form.get(name)) {
            field.write(&mut keys, form.get(name));
        }
    }
    keys
}

pub(super) fn completed(keys: &Value) -> Value {
    let mut keys = keys.clone();
    for key in ["name", "instructions"] {
        if keys[key].as_str().is_none_or(str::is_empty) {
            keys[key] = "…".into();
        }
    }
    keys
}

pub(super) fn has_a_place(keys: &Value, problem: &Problem) -> bool {
    ALL.iter().any(|(_, field)| field.owns(keys, problem))
}

pub(super) fn show(keys: &Value, problems: &[Problem]) -> Markup {
    // Words get no lesson in cron.
    let in_words = |problem: &Problem| match problem.message.contains("must have 5 fields") {
        true => Problem {
            message: "that is not a schedule".into(),
            remedy: "give the time too, as in `daily at 09:00` or `mondays at 9am`".into(),
            ..problem.clone()
        },
        false => problem.clone(),
    };
    let problems: Vec<Problem> = problems.iter().map(in_words).collect();
    let field = |input: Input<'_>| {
        let shown =
            ALL.iter().find(|(name, _)| *name == input.name).and_then(|(_, field)| Some((field, field.read(keys)?)));
        html! { @if let Some((field, value)) = shown { (input.value(&value).problems(problems.iter().filter(|it| field.owns(keys, it)).collect())) } }
    };
    let mut carried = keys.clone();
    carried.as_object_mut().and_then(|keys| keys.shift_remove("instructions"));
    let is_shown = |key: &str| {
        key == "triggers"
            || key == "limits"
            || ALL.iter().any(|(name, field)| *name == key && field.read(keys).is_some())
    };
    let others: Vec<&str> =
        carried.as_object().into_iter().flatten().map(|(key, _)| key.as_str()).filter(|key| !is_shown(key)).collect();
    let task_hint = if keys["skill"].is_null() {
        "What the agent is to do in each run."
    } else {
        "Its skill is the task. Add what is particular to you."
    };
    html! {
        input type="hidden" name="keys" value=(carried);
        fieldset {
            legend { "The task" }
            @if let Some(description) = keys["description"].as_str() { p.quiet { (description) } }
            (field(input("name", "Name").like("fix-flaky-tests")))
            (field(input("instructions", "Instructions").lines(5).like("Find one flaky test and fix its cause.").hint(task_hint)))
            (field(input("repos", "Repository").lines(1).code().like("https://github.com/you/project").hint("Up to five, one to a line. With none, the agent starts in an empty folder.")))
            .pair { (field(input("agent", "Agent").among(AGENTS))) (field(input("model", "Model").like("The agent's usual one"))) }
            details open[!keys["command"].is_null()] {
                summary { "Run a command of your own" }
                (field(input("command", "Command").lines(2).code().hint("A shell line. It gets the prompt on stdin.")))
            }
        }
        fieldset {
            legend { "When" }
            .pair {
                (field(input("schedule", "Schedule").like("None").hint("Like `weekdays at 06:00`, `every 2h` or `0 6 * * 1-5`.")))
                (field(input("timezone", "Time zone").like("UTC").hint("Of the schedule, like `Europe/Berlin`.")))
            }
        }
        fieldset {
            legend { "The result" }
            (field(input("checks", "Checks").lines(2).code().like("cargo test").hint("Shell lines that must pass in a fresh sandbox, for a run to be verified.")))
            (field(input("deliver", "Deliver").among(DELIVERIES)))
        }
        fieldset {
            legend { "Limits" }
            .pair {
                (field(input("run_usd", "Dollars a run").like("5")))
                (field(input("day_usd", "Dollars a day").like("25")))
                (field(input("run_time", "Time a run").like("30m")))
            }
        }
        p.hint {
            @if !others.is_empty() { "It also has " code { (others.join(", ")) } ". " }
            "Events, secrets, reviewers and all else are set in the text."
        }
    }
}

impl Field {
    /// Nothing if the keys are more than the field can show.
    fn read(self, keys: &Value) -> Option<String> {
        let of_schedule =
            |key: &str| scheduled(keys).map_or(Value::Null, |index| as_list(&keys["triggers"])[index][key].clone());
        match self {
            Self::Text(path) => text(path.split('.').fold(keys, |table, key| &table[key])),
            Self::Lines(key) => {
                let lines = as_list(&keys[key])
                    .iter()
                    .map(|item| text(item).filter(|line| !line.contains('\n')))
                    .collect::<Option<Vec<_>>>();
                lines.map(|lines| lines.join("\n"))
            }
            Self::Deliver => {
                let form = if keys["deliver"].is_object() { &keys["deliver"]["as"] } else { &keys["deliver"] };
                text(form).map(|form| if form.is_empty() { "patch".into() } else { form })
            }
            Self::Schedule => text(&of_schedule("every"))
                .filter(|it| !it.is_empty())
                .map(|period| format!("every {period}"))
                .or(text(&of_schedule("cron"))),
            Self::Zone => text(&of_schedule("timezone")),
        }
    }

    fn write(self, keys: &mut Value, typed: &str) {
        let given = Some(typed).filter(|typed| !typed.is_empty());
        let patch = match self {
            Self::Text(path) => {
                let number = typed.parse::<serde_json::Number>().ok().filter(|_| path.ends_with(".usd"));
                path.rsplit('.').fold(number.map_or(json!(given), Value::Number), |inner, key| json!({key: inner}))
            }
            Self::Lines(key) => {
                json!({key: given.map(|_| typed.lines().map(str::trim).filter(|line| !line.is_empty()).collect::<Value>())})
            }
            // Of the other keys, only `allow` suits every form.
            Self::Deliver => {
                let allow = keys["deliver"]["allow"].clone();
                return keys["deliver"] =
                    if allow.is_null() { typed.into() } else { json!({"as": typed, "allow": allow}) };
            }
            Self::Schedule | Self::Zone => {
                let mut triggers = as_list(&keys["triggers"]);
                match (self, scheduled(keys), given) {
                    (Self::Zone, Some(index), _) => {
                        json_patch::merge(&mut triggers[index], &json!({"timezone": given}))
                    }
                    (Self::Schedule, Some(index), None) => drop(triggers.remove(index)),
                    (Self::Schedule, index, Some(typed)) => {
                        let index = index.unwrap_or(triggers.len());
                        triggers.resize(triggers.len().max(index + 1), json!({}));
                        json_patch::merge(&mut triggers[index], &schedule(typed));
                    }
                    _ => {}
                }
                json!({"triggers": triggers.first().map(|_| &triggers)})
            }
        };
        json_patch::merge(keys, &patch);
    }

    fn owns(self, keys: &Value, problem: &Problem) -> bool {
        let key = problem.key.as_deref().unwrap_or_default();
        let trigger = scheduled(keys).map(|index| format!("triggers[{index}]"));
        let in_schedule = trigger.and_then(|trigger| key.strip_prefix(&trigger));
        let is_below =
            |path: &str| key.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']));
        self.read(keys).is_some()
            && match self {
                Self::Text(path) | Self::Lines(path) => is_below(path),
                Self::Deliver => is_below("deliver"),
                Self::Schedule => matches!(in_schedule, Some("" | ".cron" | ".every")),
                Self::Zone => in_schedule == Some(".timezone"),
            }
    }
}

fn text(value: &Value) -> Option<String> {
    match value {
        Value::Null => Some(String::new()),
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        Value::Array(_) | Value::Object(_) => None,
    }
}

/// The place of the first trigger that repeats.
fn scheduled(keys: &Value) -> Option<usize> {
    as_list(&keys["triggers"]).iter().position(|trigger| trigger.get("cron").or(trigger.get("every")).is_some())
}

/// What is neither a phrase nor a period is left for the rules of `cron` to judge.
fn schedule(typed: &str) -> Value {
    let lower = typed.to_lowercase();
    let period = lower.strip_prefix("every ").unwrap_or(&lower);
    let weekly = |error| phrase::as_cron(&format!("weekly on {period}")).map_err(|_| error);
    match (
        phrase::as_cron(typed).or_else(weekly),
        [period.to_owned(), format!("1 {period}")].into_iter().find(|it| units::duration(it).is_ok()),
    ) {
        (Err(_), Some(period)) => json!({"every": period, "cron": null}),
        (cron, _) => json!({"cron": cron.unwrap_or(typed.into()), "every": null}),
    }
}

#[cfg(test)]
mod tests {
    use rondo_core::{catalog::templates, events::ForgeKind};

    use super::*;

    fn sent(keys: &Value, typed: &[(&str, &str)]) -> Value {
        let shown = ALL.iter().filter_map(|(name, field)| Some((*name, field.read(keys)?)));
        let mut form = url::form_urlencoded::Serializer::new(String::new());
        super::keys(&Fields::parse(
            form.append_pair("keys", &keys.to_string()).extend_pairs(shown).extend_pairs(typed).finish().as_bytes(),
        ))
    }

    #[test]
    fn a_form_that_is_left_alone_changes_nothing() {
        let odd = json!({"repos": [{"repo": "r", "base": "b"}], "checks": ["a\nb"], "triggers": ["api", {"every": "1h", "name": "n"}]});
        for keys in
            templates::ALL.map(|(name, _)| templates::keys(name, ForgeKind::Gitea).unwrap()).into_iter().chain([odd])
        {
            assert_eq!(sent(&keys, &[]), keys);
        }
    }

    #[test]
    fn a_schedule_is_read_as_people_type_it() {
        let triggers =
            |typed| sent(&json!({"triggers": ["api", {"every": "1h"}]}), &[("schedule", typed)])["triggers"][1].take();
        let expected = json!([{"cron": "0 6 * * 1-5"}, {"every": "2 hours"}, {"every": "1 hour"}, {"every": "90m"}, {"cron": "0 9 * * 1"}, {"cron": "5 4 * * *"}]);
        let typed = ["Weekdays at 6am", "Every 2 hours", "every hour", "90m", "every Monday at 9am", " 5 4 * * * "];
        assert_eq!(json!(typed.map(triggers)), expected);
        assert_eq!(sent(&json!({"triggers": {"every": "1h"}}), &[("schedule", "")]), json!({}));
    }
}
