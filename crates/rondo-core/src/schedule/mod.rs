//! When a scheduled trigger is due. Each such time is a slot, and a trigger is armed when it is first saved.

pub mod phrase;
pub mod words;

use std::time::Duration;

use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::{SignedDuration, Timestamp, tz::TimeZone};

use crate::{problem::Problem, units::show_duration};

#[derive(Clone, Debug)]
pub enum Schedule {
    Cron(Box<croner::Cron>, TimeZone),
    /// A period that is counted from when the trigger was armed, which is also its first slot.
    Every(Duration),
    At(Timestamp),
}

/// Tells whether any date matches. The calendar repeats after 28 years, and the library would search for thousands.
fn has_a_day(cron: &croner::Cron) -> bool {
    let by_day_alone = cron.as_str().split_whitespace().skip(2).collect::<Vec<_>>().join(" ");
    let Ok(daily) = parser().parse(&format!("0 0 {by_day_alone}")) else { return true };
    let mut days = jiff::civil::datetime(2000, 1, 1, 0, 0, 0, 0).series(jiff::ToSpan::day(1)).take(28 * 366);
    days.any(|day| daily.is_time_matching(&day).unwrap_or(true))
}

/// Gives the parser of Rondo's cron lines, which applies no rule of Rondo's own.
pub(crate) fn parser() -> CronParser {
    CronParser::builder()
        .seconds(Seconds::Disallowed)
        .year(Year::Disallowed)
        .sloppy_ranges(true)
        // Otherwise a list of fixed times fires twice when the clocks go back.
        .fixed_time_rule(FixedTimeRule::NoWildcard)
        .build()
}

impl Schedule {
    pub fn cron(expression: &str, zone: TimeZone) -> Result<Self, Problem> {
        let cron = parser().parse(expression).map_err(|error| {
            Problem::new(
                format!("`{expression}` is not a cron schedule ({})", error.to_string().trim_end_matches('.')),
                "write minute, hour, day, month and weekday in quotes, like \"0 6 * * 1-5\"",
            )
        })?;
        // Cron starts counting again each hour and day, so `*/90` would fire hourly.
        for (field, (most, unit)) in expression.split_whitespace().zip([(60, 'm'), (24, 'h')]) {
            if let Some(step) = field.strip_prefix("*/").filter(|step| step.parse().is_ok_and(|step: u32| step > most))
            {
                let remedy = format!("write `every: {step}{unit}`");
                return Err(Problem::new(format!("cron cannot count `{field}` past {most}"), remedy));
            }
        }
        match has_a_day(&cron) {
            true => Ok(Self::Cron(Box::new(cron), zone)),
            false => Err(Problem::new(format!("`{expression}` can never fire"), "check its day against its month")),
        }
    }

    /// Warns of a cron line that fires far more often than it seems to.
    pub fn warning(&self) -> Option<String> {
        let Self::Cron(cron, _) = self else { return None };
        let line = cron.as_str();
        let [minute, hour, day, _, weekday] = line.split_whitespace().collect::<Vec<_>>()[..] else { return None };
        let has_long_step = |(field, most): &(&str, u32)| {
            field.split(',').filter_map(|part| part.split_once('/')?.1.parse::<u32>().ok()).any(|step| step > *most)
        };
        if let Some((field, most)) = [(minute, 60), (hour, 24)].into_iter().find(has_long_step) {
            return Some(format!("in `{line}`, cron cannot count `{field}` past {most} and starts again; use `every`"));
        }
        let is_narrowed = |field: &str| !["*", "?"].contains(&field) && !field.starts_with('+');
        (is_narrowed(day) && is_narrowed(weekday)).then(|| {
            format!("`{line}` fires on each of those days and on each of those weekdays; the first Monday is `* * 1#1`")
        })
    }

    /// Gives a text that is equal for two spellings of one period or moment.
    pub fn identity(&self) -> String {
        match self {
            Self::Cron(cron, zone) => {
                format!("cron {} {}", cron.as_str().to_lowercase(), zone.iana_name().unwrap_or_default())
            }
            Self::Every(period) => format!("every {}", period.as_millis()),
            Self::At(at) => format!("at {at}"),
        }
    }

    /// Gives the first slot later than `after`, for a trigger that was armed at `armed`.
    pub fn next(&self, armed: Timestamp, after: Timestamp) -> Option<Timestamp> {
        match self {
            Self::Cron(cron, zone) => {
                let start = Timestamp::from_second(after.as_second()).ok()?.to_zoned_datetime(zone.clone());
                cron.find_next_occurrence(&start, false).ok().map(|slot| slot.timestamp())
            }
            Self::Every(_) if after < armed => Some(armed),
            Self::Every(period) => {
                let period = i64::try_from(period.as_millis()).ok()?;
                let passed = (after.as_millisecond() - armed.as_millisecond()) / period;
                armed.checked_add(SignedDuration::from_millis((passed + 1).checked_mul(period)?)).ok()
            }
            Self::At(at) => (*at > after).then_some(*at),
        }
    }

    /// Gives a time no later than `latest` at which the trigger could have been armed, to have the slots that it has
    /// from `armed`.
    pub(crate) fn armed_by(&self, armed: Timestamp, latest: Timestamp) -> Timestamp {
        let Self::Every(period) = self else { return armed };
        let ahead = u128::try_from(armed.duration_since(latest).as_nanos()).unwrap_or(0);
        let back = Duration::from_nanos_u128(ahead.next_multiple_of(period.as_nanos()));
        armed.checked_sub(back).unwrap_or(latest)
    }

    pub fn in_words(&self) -> String {
        match self {
            Self::Cron(cron, zone) => {
                let described = || cron.describe().trim_end_matches('.').to_owned();
                format!(
                    "{} ({})",
                    words::of_cron(cron.as_str()).unwrap_or_else(described),
                    zone.iana_name().unwrap_or("UTC")
                )
            }
            Self::Every(period) => format!("Every {}", show_duration(*period)),
            Self::At(at) => format!("Once, at {}", at.strftime("%F %R UTC")),
        }
    }

    /// Gives the slots later than `from`, for a trigger that was armed then.
    pub fn slots(&self, from: Timestamp) -> impl Iterator<Item = Timestamp> {
        std::iter::successors(self.next(from, from), move |last| self.next(from, *last))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slots(expression: &str, zone: &str, from: &str, count: usize) -> Vec<String> {
        let schedule = Schedule::cron(expression, TimeZone::get(zone).unwrap()).unwrap();
        schedule.slots(from.parse().unwrap()).take(count).map(|slot| slot.to_string()).collect()
    }

    #[test]
    fn a_fixed_time_fires_once_when_the_clocks_change() {
        let autumn = slots("30 1,13 * * *", "America/New_York", "2026-11-01T00:00:00Z", 2);
        assert_eq!(autumn, ["2026-11-01T05:30:00Z", "2026-11-01T18:30:00Z"]);
        let spring = slots("30 2 * * *", "America/New_York", "2027-03-14T00:00:00Z", 2);
        assert_eq!(spring, ["2027-03-14T07:00:00Z", "2027-03-15T06:30:00Z"]);
    }

    #[test]
    fn an_hourly_schedule_fires_25_times_on_the_long_day() {
        let day = slots("0 * * * *", "America/New_York", "2026-11-01T03:59:00Z", 26);
        assert_eq!([&day[0], &day[25]], ["2026-11-01T04:00:00Z", "2026-11-02T05:00:00Z"]);
    }

    #[test]
    fn weekdays_are_numbered_as_in_crontab() {
        assert_eq!(slots("0 7 * * 1-5", "Asia/Taipei", "2026-05-09T04:00:00Z", 1), ["2026-05-10T23:00:00Z"]);
        for sunday in ["0", "7", "SUN", "sun"] {
            assert_eq!(slots(&format!("0 7 * * {sunday}"), "UTC", "2026-05-09T04:00:00Z", 1), ["2026-05-10T07:00:00Z"]);
        }
    }

    #[test]
    fn a_schedule_with_no_slot_is_refused() {
        assert_eq!(Schedule::cron("0 0 30 2 *", TimeZone::UTC).unwrap_err().message, "`0 0 30 2 *` can never fire");
        assert!(Schedule::cron("* * * * * *", TimeZone::UTC).is_err());
    }
}
