//! What starts a loop.

use std::time::Duration;

use jiff::tz::TimeZone;

use super::reader::{Field, Table};
use crate::{problem::Problem, schedule::Schedule, units};

const KINDS: [&str; 5] = ["cron", "every", "at", "on", "api"];
const KEYS: [&str; 11] =
    ["cron", "every", "at", "on", "api", "timezone", "when", "name", "enabled", "inputs", "catch_up"];

#[derive(Clone, Debug)]
pub struct Trigger {
    pub enabled: bool,
    pub zone: Option<TimeZone>,
    pub kind: TriggerKind,
}

#[derive(Clone, Debug)]
pub enum TriggerKind {
    Scheduled { schedule: Schedule, catch_up: Duration },
    Events(Vec<String>),
    Api,
}

impl Trigger {
    pub(super) fn read(field: &Field<'_>) -> Option<Self> {
        if field.value.as_str().is_some_and(|word| word.eq_ignore_ascii_case("api")) {
            return Some(Self { enabled: true, zone: None, kind: TriggerKind::Api });
        }
        let table = field.table(&KEYS);
        let zone = table.parse("timezone", time_zone);
        let enabled = table.flag("enabled").unwrap_or(true);
        table.text("name");
        read_inputs(&table);

        let given = field.value.as_object()?;
        let kinds: Vec<&str> = KINDS.into_iter().filter(|kind| given.contains_key(*kind)).collect();
        let [kind] = kinds[..] else {
            let message = format!("a trigger has one kind, and this has {}", kinds.len());
            field.reject(message, format!("give each trigger one of {}", KINDS.join(", ")));
            return None;
        };
        for (key, kinds) in [("when", &KINDS[3..4]), ("catch_up", &KINDS[..3])] {
            if table.get(key).is_some() && !kinds.contains(&kind) {
                table.reject(key, format!("it does not apply to `{kind}`"), "remove it");
            }
        }
        let kind = read_kind(&table, kind, zone.clone().unwrap_or(TimeZone::UTC))?;
        Some(Self { enabled, zone, kind })
    }

    pub fn schedule(&self) -> Option<&Schedule> {
        match &self.kind {
            TriggerKind::Scheduled { schedule, .. } => Some(schedule).filter(|_| self.enabled),
            TriggerKind::Events(_) | TriggerKind::Api => None,
        }
    }
}

fn read_kind(table: &Table<'_>, kind: &str, zone: TimeZone) -> Option<TriggerKind> {
    let catch_up = table.parse("catch_up", units::duration).unwrap_or(Duration::from_mins(5));
    let schedule = match kind {
        "cron" => table.require(kind)?.parse(|text| Schedule::cron(text, zone))?,
        "at" => Schedule::At(table.require(kind)?.parse(|text| units::moment(text, &zone))?),
        "every" => Schedule::Every(table.require(kind)?.parse(period)?),
        "on" => {
            table.get("when").map(|when| when.entries());
            return Some(TriggerKind::Events(table.require(kind)?.list().iter().filter_map(Field::text).collect()));
        }
        _ => return Some(TriggerKind::Api),
    };
    Some(TriggerKind::Scheduled { schedule, catch_up })
}

pub(super) fn read_inputs(table: &Table<'_>) {
    for (_, input) in table.get("inputs").map(|inputs| inputs.entries()).unwrap_or_default() {
        input.text();
    }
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
