//! Keys of the loop format that this version checks for shape but does not act on.
//!
//! A key that is accepted takes effect or is refused with a reason, so a run is refused when one of these would have
//! changed it. The rest only concern how a served loop starts and reports, which a foreground run leaves out anyway.

use serde_json::Value;

use super::{
    agent::Worker,
    limits::at_least_one,
    reader::{Field, Table},
    triggers::read_inputs,
};
use crate::{definition::Provider, problem::Problem, run::Outcome, units, words};

const CHANGING_A_RUN: [&str; 12] = [
    "protocol",
    "role",
    "reviewer",
    "repos",
    "inputs",
    "carry",
    "metric",
    "environment",
    "secrets",
    "skills",
    "connectors",
    "context",
];

words! {
    enum Protocol { Acp }
}

words! {
    enum Mode { Queue, Join, Skip, SkipIfWaiting, Replace, Allow }
}

words! {
    enum Better { Lower, Higher }
}

words! {
    pub enum Delivery { Patch, Branch, PullRequest }
}

pub(super) fn unavailable(keys: &Value) -> Vec<Problem> {
    let is_set = |key: &&str| match &keys[key] {
        Value::Null | Value::Bool(false) => false,
        Value::Array(items) => !items.is_empty(),
        _ => true,
    };
    let problem = |key| Problem::new("this version of Rondo cannot run a loop with this key", "remove it").at_key(key);
    CHANGING_A_RUN.into_iter().filter(is_set).map(problem).collect()
}

pub(super) fn check_shapes(root: &Table<'_>) {
    root.word::<Protocol>("protocol");
    root.flag("carry");
    root.list("until", Field::word::<Outcome>);
    read_inputs(root);
    for key in ["role", "environment", "context"] {
        root.text(key);
    }
    for key in ["skills", "connectors"] {
        root.list(key, Field::text);
    }
    root.list("secrets", |field| field.parse(secret_name));

    if let Some(reviewer) = root.get("reviewer") {
        let reviewer = reviewer.table(&["agent", "command", "protocol", "model", "effort", "role", "required"]);
        Worker::read(&reviewer);
        reviewer.flag("required");
    }
    let repos = root.list("repos", |repo| match repo.value {
        Value::Object(_) => repo.table(&["repo", "base", "workdir"]).require("repo")?.text(),
        _ => repo.text(),
    });
    if repos.len() > 5 {
        root.reject("repos", format!("it names {} repositories", repos.len()), "give at most 5");
    }

    let concurrency = root.table("concurrency", &["keys", "debounce", "mode"]);
    concurrency.parse("debounce", units::duration);
    concurrency.word::<Mode>("mode");

    let metric = root.table("metric", &["command", "better", "target"]);
    metric.require("command").and_then(|command| command.text());
    metric.require("better").and_then(|better| better.word::<Better>());

    root.list("notify", |notice| {
        let notice = notice.table(&["to", "on"]);
        notice.list("on", Field::text);
        notice.require("to")?.text()
    });
}

pub(super) fn read_delivery(root: &Table<'_>) -> Option<Delivery> {
    let field = root.get("deliver")?;
    if !field.value.is_object() {
        return field.word();
    }
    let table = field.table(&["as", "max_open", "watch_ci", "fix_reviews", "rounds", "allow"]);
    table.parse("max_open", at_least_one);
    table.parse("rounds", units::count);
    table.flag("watch_ci");
    table.flag("fix_reviews");
    table.list("allow", Field::text);
    table.word("as")
}

fn secret_name(name: &str) -> Result<(), Problem> {
    if [Provider::Anthropic, Provider::Openai].iter().any(|provider| name.eq_ignore_ascii_case(provider.key_variable()))
    {
        return Err(Problem::new("a model key never enters a sandbox", "remove it: the gateway adds the key"));
    }
    Ok(())
}
