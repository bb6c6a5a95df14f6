//! Reads the keys of a scheduled trigger: `cron`, `every`, `at` and `timezone`.

use std::time::Duration;

use jiff::tz::TimeZone;

use crate::{definition::reader::Field, problem::Problem, schedule, schedule::Schedule, units};

pub(super) fn read_cron(field: &Field<'_>, zone: &TimeZone) -> Option<Schedule> {
    field.parse_or_keep(|text| Schedule::cron(text, zone.clone()), |text| unchecked_cron(text, zone))
}

/// Parses as [`Schedule::cron`] does, but also takes a schedule that never fires or has too long a step.
fn unchecked_cron(expression: &str, zone: &TimeZone) -> Option<Schedule> {
    Some(Schedule::Cron(Box::new(schedule::parser().parse(expression).ok()?), zone.clone()))
}

pub(super) fn read_period(field: &Field<'_>) -> Option<Schedule> {
    let checked = |text: &str| match units::duration(text)? {
        period if period < Duration::from_secs(1) => Err(Problem::new("it is under a second", "give 1s or more")),
        period => Ok(period),
    };
    // Slots are counted in milliseconds, so a shorter period has no meaning.
    let unchecked = |text: &str| units::duration(text).ok().filter(|period| period.as_millis() > 0);
    field.parse_or_keep(checked, unchecked).map(Schedule::Every)
}

pub(super) fn read_moment(field: &Field<'_>, zone: &TimeZone) -> Option<Schedule> {
    field.parse(|text| units::moment(text, zone)).map(Schedule::At)
}

pub(super) fn time_zone(name: &str) -> Result<TimeZone, Problem> {
    TimeZone::get(&name.replace(' ', "_")).map_err(|_| {
        Problem::new(format!("`{name}` is not a time zone"), "use an IANA name, like Europe/Berlin or UTC")
    })
}
