//! Renders a draft's keys as a form.

use maud::{Markup, html};
use rondo_core::problem::Problem;
use serde_json::Value;

use super::fields;
use crate::web::shared::forms::{Input, input};

const AGENTS: [(&str, &str); 3] = [("claude", "Claude Code"), ("codex", "Codex"), ("", "None: a command or a role")];
const DELIVERIES: [(&str, &str); 3] =
    [("patch", "A patch, to read here"), ("branch", "A branch"), ("pull_request", "A pull request")];

pub(super) fn show(keys: &Value, problems: &[Problem]) -> Markup {
    // Someone who typed a schedule in words is not told about the fields of a cron expression.
    let without_cron_terms = |problem: &Problem| match problem.message.contains("must have 5 fields") {
        true => Problem {
            message: "that is not a schedule".into(),
            remedy: "give the time too, as in `daily at 09:00` or `mondays at 9am`".into(),
            ..problem.clone()
        },
        false => problem.clone(),
    };
    let problems: Vec<Problem> = problems.iter().map(without_cron_terms).collect();
    let field = |input: Input<'_>| {
        let shown = fields::ALL
            .iter()
            .find(|(name, _)| *name == input.name)
            .and_then(|(_, field)| Some((field, field.read(keys)?)));
        html! { @if let Some((field, value)) = shown { (input.value(&value).problems(problems.iter().filter(|problem| field.owns(keys, problem)).collect())) } }
    };
    let mut carried = keys.clone();
    carried.as_object_mut().and_then(|keys| keys.shift_remove("instructions"));
    let is_shown = |key: &str| {
        key == "triggers"
            || key == "limits"
            || fields::ALL.iter().any(|(name, field)| *name == key && field.read(keys).is_some())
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
            (field(input("name", "Name").placeholder("fix-flaky-tests")))
            (field(input("instructions", "Instructions").lines(5).placeholder("Find one flaky test and fix its cause.").hint(task_hint)))
            (field(input("repos", "Repository").lines(1).code().placeholder("https://github.com/you/project").hint("Up to five, one to a line. With none, the agent starts in an empty folder.")))
            .pair { (field(input("agent", "Agent").options(AGENTS))) (field(input("model", "Model").placeholder("The agent's usual one"))) }
            details open[!keys["command"].is_null()] {
                summary { "Run a command of your own" }
                (field(input("command", "Command").lines(2).code().hint("A shell line. It gets the prompt on stdin.")))
            }
        }
        fieldset {
            legend { "When" }
            .pair {
                (field(input("schedule", "Schedule").placeholder("None").hint("Like `weekdays at 06:00`, `every 2h` or `0 6 * * 1-5`.")))
                (field(input("timezone", "Time zone").placeholder("UTC").hint("Of the schedule, like `Europe/Berlin`.")))
            }
        }
        fieldset {
            legend { "The result" }
            (field(input("checks", "Checks").lines(2).code().placeholder("cargo test").hint("Shell lines that must pass in a fresh sandbox, for a run to be verified.")))
            (field(input("deliver", "Deliver").options(DELIVERIES)))
        }
        fieldset {
            legend { "Limits" }
            .pair {
                (field(input("run_usd", "Dollars a run").placeholder("5")))
                (field(input("day_usd", "Dollars a day").placeholder("25")))
                (field(input("run_time", "Time a run").placeholder("30m")))
            }
        }
        p.hint {
            @if !others.is_empty() { "It also has " code { (others.join(", ")) } ". " }
            "Events, secrets, reviewers and all else are set in the text."
        }
    }
}
