//! What starts a loop.

use std::time::Duration;

use jiff::tz::TimeZone;
use serde_json::Value;

use super::{
    Definition, Overrides, accounts,
    filter::{self, Filter},
    inputs::{self, Fillings},
    reader::{self, Field, Table},
    repo_key,
    senders::Senders,
    web_address,
};
use crate::{
    admission::{Admission, FireReason, Verdict},
    events::{self, Facts},
    problem::Problem,
    schedule::Schedule,
    units,
};

const KINDS: [&str; 5] = ["cron", "every", "at", "on", "api"];
#[rustfmt::skip]
const KEYS: [&str; 16] = [
    "cron", "every", "at", "on", "api", "timezone", "catch_up", "when", "senders", "repo",
    "name", "description", "enabled", "exclusive", "inputs", "with",
];

#[derive(Clone, Debug)]
pub struct Trigger {
    /// Its name, or else its kind, with a number from the second on.
    pub key: String,
    pub written: Value,
    pub enabled: bool,
    /// Whether it is skipped while its own last run is unfinished.
    pub is_exclusive: bool,
    /// The key of the repository whose events it waits for, in place of the loop's own.
    pub repo: Option<String>,
    pub(super) inputs: Fillings,
    pub(super) with: Overrides,
    pub(super) accounts: Vec<String>,
    pub zone: Option<TimeZone>,
    pub kind: TriggerKind,
}

#[derive(Clone, Debug)]
pub enum TriggerKind {
    Scheduled { schedule: Schedule, catch_up: Duration },
    Events { patterns: Vec<String>, when: Filter, senders: Senders },
    Api,
}

pub(super) fn read(root: &Table<'_>) -> Vec<Trigger> {
    let mut triggers = root.list("triggers", Trigger::read);
    let names: Vec<String> = triggers.iter().filter(|it| it.is_named()).map(|it| it.key.clone()).collect();
    for index in 0..triggers.len() {
        let earlier = &triggers[..index];
        let own = &triggers[index];
        let is_taken = |key: &String| earlier.iter().any(|other| other.key == *key);
        if !own.is_named() {
            let mut keys = [own.key.clone()].into_iter().chain((2..).map(|number| format!("{}-{number}", own.key)));
            triggers[index].key = keys.find(|key| !is_taken(key) && !names.contains(key)).unwrap_or_default();
        } else if is_taken(&own.key) {
            root.reject("triggers", format!("two are named `{}`", own.key), "rename one");
        }
    }
    triggers
}

impl Trigger {
    fn read(field: &Field<'_>) -> Option<Self> {
        if field.value.as_str().is_some_and(|word| word.eq_ignore_ascii_case("api")) {
            return reader::read(&serde_json::json!({"api": true}), Self::read).ok()?;
        }
        let table = field.table(&KEYS);
        let zone = table.parse("timezone", time_zone);
        let enabled = table.flag("enabled").unwrap_or(true);
        let name = table.text("name");
        let inputs = inputs::read(&table);
        let with = Overrides::read(&table);
        let is_exclusive = table.flag("exclusive") == Some(true);
        let repo = table.parse("repo", web_address).map(|url| repo_key(url.as_str()));
        table.text("description");

        let given = field.value.as_object()?;
        let kinds: Vec<&str> = KINDS.into_iter().filter(|kind| given.contains_key(*kind)).collect();
        let [kind] = kinds[..] else {
            let message = format!("a trigger has one kind, and this has {}", kinds.len());
            field.reject(message, format!("give each trigger one of {}", KINDS.join(", ")));
            return None;
        };
        let scheduled = &KINDS[..3];
        let on = &KINDS[3..4];
        for (key, kinds) in [("when", on), ("senders", on), ("repo", on), ("catch_up", scheduled)] {
            if table.get(key).is_some() && !kinds.contains(&kind) {
                table.reject(key, format!("it does not apply to `{kind}`"), "remove it");
            }
        }
        let key = name.unwrap_or(kind.to_owned());
        let written = field.value.clone();
        let accounts = accounts::named(field.value);
        let kind = read_kind(&table, kind, zone.clone().unwrap_or(TimeZone::UTC))?;
        Some(Self { key, written, enabled, is_exclusive, repo, inputs, with, accounts, zone, kind })
    }

    fn is_named(&self) -> bool {
        !self.written["name"].is_null()
    }

    /// Triggers that would start the same run at the same time share one.
    pub(crate) fn schedule_identity(&self) -> Option<String> {
        let identity = self.schedule()?.identity();
        Some(if self.inputs.is_empty() && self.with.is_empty() { identity } else { format!("{identity} {}", self.key) })
    }

    pub fn schedule(&self) -> Option<&Schedule> {
        match &self.kind {
            TriggerKind::Scheduled { schedule, .. } => Some(schedule).filter(|_| self.enabled),
            TriggerKind::Events { .. } | TriggerKind::Api => None,
        }
    }

    /// The events that it waits for, if it is enabled.
    pub fn patterns(&self) -> &[String] {
        match &self.kind {
            TriggerKind::Events { patterns, .. } if self.enabled => patterns,
            TriggerKind::Events { .. } | TriggerKind::Scheduled { .. } | TriggerKind::Api => &[],
        }
    }

    /// The keys of the repositories from which it takes events of this name. An empty one stands for no forge.
    pub fn repos(&self, of: &Definition, event: &str) -> Vec<String> {
        match (events::forge_of(event), &self.repo) {
            (None, _) => vec![String::new()],
            (Some(_), Some(own)) => vec![own.clone()],
            (Some(_), None) => {
                of.repos.iter().filter(|it| it.repo.contains("://")).map(|it| repo_key(&it.repo)).collect()
            }
        }
    }

    pub fn in_words(&self) -> String {
        let words = match &self.kind {
            TriggerKind::Scheduled { schedule, .. } => schedule.in_words(),
            TriggerKind::Events { patterns, .. } if self.written["when"].is_null() => {
                format!("On {}", patterns.join(" or "))
            }
            TriggerKind::Events { patterns, .. } => {
                format!("On {}, when {}", patterns.join(" or "), conditions(&self.written["when"]))
            }
            TriggerKind::Api => "By a call".into(),
        };
        if self.enabled { words } else { format!("{words} (switched off)") }
    }

    /// Why an event that it waits for does not fire it, if it does not.
    pub fn miss(&self, payload: &Value, facts: &Facts) -> Option<Admission> {
        let TriggerKind::Events { when, senders, .. } = &self.kind else { return None };
        let filtered = when.miss(payload).map(|miss| Admission::new(Verdict::Skipped, FireReason::Filtered, miss));
        filtered.or_else(|| Some(Admission::new(Verdict::Refused, FireReason::Untrusted, senders.refusal(facts)?)))
    }
}

/// Near enough to English, as the operators are words.
fn conditions(written: &Value) -> String {
    match written {
        Value::Object(parts) => {
            let part = |(key, value): (&String, &Value)| {
                let verb = if value.is_object() || filter::OPERATORS.contains(&key.as_str()) { "" } else { " is" };
                format!("{key}{verb} {}", conditions(value))
            };
            parts.iter().map(part).collect::<Vec<_>>().join(" and ")
        }
        Value::Array(items) => items.iter().map(conditions).collect::<Vec<_>>().join(" or "),
        other => other.to_string(),
    }
}

fn read_kind(table: &Table<'_>, kind: &str, zone: TimeZone) -> Option<TriggerKind> {
    let catch_up = table.parse("catch_up", units::duration).unwrap_or(Duration::from_mins(5));
    let schedule = match kind {
        "cron" => table.require(kind)?.parse(|text| Schedule::cron(text, zone))?,
        "at" => Schedule::At(table.require(kind)?.parse(|text| units::moment(text, &zone))?),
        "every" => Schedule::Every(table.require(kind)?.parse(period)?),
        "on" => {
            if table.get(kind).is_some_and(|on| on.list().is_empty()) {
                table.reject(kind, "it names no event", "give one like github:issues.labeled");
            }
            let when = table.get("when").map(|when| Filter::read(&when)).unwrap_or_default();
            let patterns = table.require(kind)?.list().iter().filter_map(|name| name.parse(events::pattern)).collect();
            return Some(TriggerKind::Events { patterns, when, senders: Senders::read(table) });
        }
        _ => return Some(TriggerKind::Api),
    };
    Some(TriggerKind::Scheduled { schedule, catch_up })
}

fn period(text: &str) -> Result<Duration, Problem> {
    match units::duration(text)? {
        period if period < Duration::from_secs(1) => Err(Problem::new("it is under a second", "give 1s or more")),
        period => Ok(period),
    }
}

fn time_zone(name: &str) -> Result<TimeZone, Problem> {
    TimeZone::get(&name.replace(' ', "_")).map_err(|_| {
        Problem::new(format!("`{name}` is not a time zone"), "use an IANA name, like Europe/Berlin or UTC")
    })
}
