//! The form's rows for schedules. Each belongs to one trigger, by that trigger's position, and touches no other.

use rondo_core::{
    definition::as_list,
    problem::Problem,
    schedule::{
        phrase::{self, Typed},
        words,
    },
};
use serde_json::{Value, json};

use super::fields::set_list;
use crate::web::shared::{
    form_data::FormData,
    key_fields::{Format, set},
};

pub(super) struct Row {
    /// The trigger's position. That of the last row is beyond the triggers, and makes a new one.
    pub(super) index: usize,
    pub(super) schedule: String,
    pub(super) zone: String,
}

impl Row {
    pub(super) fn names(&self) -> [String; 2] {
        ["schedule", "timezone"].map(|name| format!("{name}-{}", self.index))
    }

    /// Gives the name of this row's field that a problem is about, if it is about either.
    pub(super) fn field_of(&self, problem: &Problem) -> Option<String> {
        let [schedule, zone] = self.names();
        match problem.key.as_deref()?.strip_prefix(&format!("triggers[{}]", self.index))? {
            "" | ".cron" | ".every" => Some(schedule),
            ".timezone" => Some(zone),
            _ => None,
        }
    }
}

/// Lists a row for each trigger that has `cron` or `every`, and then an empty one in the visitor's zone.
pub(super) fn rows(keys: &Value, own_zone: &str) -> Vec<Row> {
    let triggers = as_list(&keys["triggers"]);
    let row = |(index, trigger): (usize, &Value)| {
        let schedule = match (trigger.get("cron"), trigger.get("every")) {
            (Some(line), _) => words::to_edit(&Format::Text.show(line)),
            (None, period) => format!("Every {}", Format::Text.show(period?)),
        };
        Some(Row { index, schedule, zone: Format::Text.show(&trigger["timezone"]) })
    };
    let empty = Row { index: triggers.len(), schedule: String::new(), zone: own_zone.to_owned() };
    triggers.iter().enumerate().filter_map(row).chain([empty]).collect()
}

/// Writes the rows that were edited, and lists the schedules that cannot be read, each with the name of its field.
pub(super) fn write(keys: &mut Value, form: &FormData) -> Vec<(String, Problem)> {
    let before = as_list(&keys["triggers"]);
    let mut triggers = before.clone();
    let mut problems = Vec::new();
    // The last row comes first, so that removing a trigger moves none that is still to be written.
    for row in rows(keys, "").into_iter().rev() {
        let [schedule_name, zone_name] = row.names();
        let Some(typed) = form.raw(&schedule_name).map(str::trim) else { continue };
        if typed.is_empty() {
            triggers.drain(row.index..triggers.len().min(row.index + 1));
            continue;
        }
        let mut trigger = triggers.get(row.index).cloned().unwrap_or(json!({}));
        match (typed != row.schedule).then(|| phrase::read(typed)) {
            Some(Ok(Typed::Cron(line))) => replace(&mut trigger, "every", "cron", line),
            Some(Ok(Typed::Every(period))) => replace(&mut trigger, "cron", "every", period),
            Some(Err(problem)) => {
                problems.push((schedule_name, problem));
                continue;
            }
            None => {}
        }
        // A new period has no use for the zone that its row suggests.
        let is_new_period = row.schedule.is_empty() && trigger.get("every").is_some();
        if form.get(&zone_name) != row.zone && !is_new_period {
            set(&mut trigger, "timezone", form.non_empty(&zone_name).map(Value::from));
        }
        triggers.splice(row.index..triggers.len().min(row.index + 1), [trigger]);
    }
    if triggers != before {
        set_list(keys, "triggers", triggers);
    }
    problems
}

fn replace(trigger: &mut Value, old_key: &str, key: &str, value: String) {
    set(trigger, old_key, None);
    set(trigger, key, Some(value.into()));
}
