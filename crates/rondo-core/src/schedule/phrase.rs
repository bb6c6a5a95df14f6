//! Reads a schedule as a person would say it, such as `weekdays at 9am` or `monthly on the 1st at 06:00`.

use std::{collections::BTreeSet, sync::LazyLock};

use regex::{Captures, Regex};

use crate::{problem::Problem, text::one_line, units};

pub(super) const WEEKDAYS: [&str; 7] = ["Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday"];
pub(super) const ORDINALS: [&str; 5] = ["first", "second", "third", "fourth", "fifth"];

/// The words that a phrase may have and that add nothing to it.
const FILLERS: [&str; 9] = ["", "at", "on", "and", "every", "each", "the", "of", "in"];
const EXAMPLES: &str = "write it like `hourly`, `weekdays at 9am`, `Monday at 09:00` or `monthly on the 1st at 09:00`";

static TIME: LazyLock<Regex> = LazyLock::new(|| {
    let clock = r"([0-9]{1,2})(?:(?:[:.]([0-9]{2}))? ?(am|pm)|:([0-9]{2})(?::00)?)";
    Regex::new(&format!(r"(?:^| )(?:{clock}|(noon|midnight))\b")).expect("the pattern is well formed")
});

/// A trigger's key, with the value that a person's text stands for.
#[derive(Debug, PartialEq)]
pub enum Typed {
    Cron(String),
    Every(String),
}

/// Reads a cron line, a period or a phrase. A cron line is passed on as it is, to be judged with the rest of its loop.
pub fn read(typed: &str) -> Result<Typed, Problem> {
    let lower = typed.trim().to_lowercase();
    let fields: Vec<&str> = lower.split_whitespace().collect();
    let is_numeric = |field: &&str| field.chars().all(|c| c.is_ascii_digit() || "*/,-?".contains(c));
    if lower.starts_with('@') || (fields.len() >= 4 && fields[..2].iter().all(is_numeric)) {
        return Ok(Typed::Cron(typed.trim().to_owned()));
    }
    let period = lower.strip_prefix("every ").unwrap_or(&lower);
    // `09:00:00` can be read as nine hours, but whoever types it means the time of day.
    let is_a_period = |text: &String| !text.contains(':') && units::duration(text).is_ok();
    match [period.to_owned(), format!("1 {period}")].into_iter().find(is_a_period) {
        Some(period) => Ok(Typed::Every(period)),
        None => as_cron(typed).map(Typed::Cron),
    }
}

/// Gives the cron line for a phrase that names days and times of day.
pub fn as_cron(phrase: &str) -> Result<String, Problem> {
    let refuse = |cause: &str, remedy: &str| Problem::new(format!("`{}` {cause}", one_line(phrase, 100)), remedy);
    let lower = phrase.to_lowercase().replace(',', " ").split_whitespace().collect::<Vec<_>>().join(" ");
    if let Some(minute) = minute_of_each_hour(&lower) {
        return Ok(format!("{minute} * * * *"));
    }
    let times: Option<Vec<(u8, u8)>> = TIME.captures_iter(&lower).map(|found| time_of_day(&found)).collect();
    let times = times.ok_or_else(|| refuse("has a time that no clock shows", "write it like `9am` or `21:30`"))?;
    let rest = TIME.replace_all(&lower, " ").replace(" to ", "-").replace(" through ", "-").replace(" - ", "-");
    let words: Vec<&str> = rest.split(' ').filter(|word| !FILLERS.contains(word)).collect();

    let Some(days) = days(&words) else {
        return Err(match words[..] {
            [.., hour] if times.is_empty() && hour.parse::<u8>().is_ok() && lower.contains("at ") => {
                refuse("does not say which half of the day it means", "write the time like `9am` or `09:00`")
            }
            [count, "day" | "days" | "week" | "weeks"] if count == "other" || count.parse::<u8>().is_ok() => refuse(
                "has both a period and a time of day, which one schedule cannot keep",
                "name the days, like `Monday and Thursday at 9am`, or give only the period, like `every 2 days`",
            ),
            ["week" | "weekly" | "month" | "monthly"] => refuse("names no day", EXAMPLES),
            _ => refuse("is not a schedule", EXAMPLES),
        });
    };
    let (hours, minutes): (BTreeSet<u8>, BTreeSet<u8>) = times.iter().copied().unzip();
    if times.is_empty() {
        Err(refuse("has no time of day", "add one, like `at 9am`"))
    } else if hours.len() * minutes.len() > BTreeSet::from_iter(times).len() {
        Err(refuse("has times with different minutes", "give each a schedule of its own"))
    } else {
        Ok(format!("{} {} {days}", listed(minutes), listed(hours)))
    }
}

fn minute_of_each_hour(phrase: &str) -> Option<u8> {
    match phrase.strip_prefix("hourly").or(phrase.strip_prefix("every hour"))? {
        "" => Some(0),
        rest => rest.strip_prefix(" at :")?.parse().ok().filter(|minute| *minute < 60),
    }
}

/// Gives the hour, from 0 to 23, and the minute.
fn time_of_day(found: &Captures<'_>) -> Option<(u8, u8)> {
    let part = |index: usize| found.get(index).map(|part| part.as_str());
    if let Some(name) = part(5) {
        return Some((if name == "noon" { 12 } else { 0 }, 0));
    }
    let hour: u8 = part(1)?.parse().ok()?;
    let minute: u8 = part(2).or(part(4)).unwrap_or("0").parse().ok()?;
    let hour = match part(3) {
        Some(half) => (1..=12).contains(&hour).then(|| hour % 12 + if half == "pm" { 12 } else { 0 })?,
        None => hour,
    };
    (hour < 24 && minute < 60).then_some((hour, minute))
}

/// Gives the last three fields of a cron line: the day of the month, the month and the day of the week.
fn days(words: &[&str]) -> Option<String> {
    let without = |left_out: [&str; 3]| words.iter().copied().filter(|it| !left_out.contains(it)).collect::<Vec<_>>();
    if words.contains(&"month") || words.contains(&"monthly") {
        return days_of_month(&without(["month", "monthly", "day"]));
    }
    match without(["week", "weekly", "from"])[..] {
        [] if !words.is_empty() => None,
        [] | ["day" | "daily" | "night" | "nightly"] => Some("* * *".into()),
        ref named => {
            Some(format!("* * {}", named.iter().copied().map(weekdays).collect::<Option<Vec<_>>>()?.join(",")))
        }
    }
}

fn days_of_month(words: &[&str]) -> Option<String> {
    let number = |word: &str| {
        let spelt = ORDINALS.iter().zip(1..).find(|(ordinal, _)| **ordinal == word).map(|(_, number)| number);
        spelt
            .or(word.trim_end_matches(['s', 't', 'n', 'd', 'r', 'h']).parse().ok())
            .filter(|day| (1..=31).contains(day))
    };
    match words {
        [] => None,
        ["last"] => Some("L * *".into()),
        [place, day] if weekday(day).is_some() => Some(format!("* * {}#{}", weekday(day)?, number(place)?)),
        days => Some(format!("{} * *", listed(days.iter().copied().map(number).collect::<Option<_>>()?))),
    }
}

/// Gives cron's field for one word, which names a day, a range of days, or the days of one kind.
fn weekdays(word: &str) -> Option<String> {
    match (word.trim_end_matches('s'), word.split_once('-')) {
        ("weekday" | "workday", _) => Some("1-5".into()),
        ("weekend", _) => Some("0,6".into()),
        (_, None) => weekday(word).map(|day| day.to_string()),
        (_, Some((first, last))) => match (weekday(first)?, weekday(last)?) {
            (first, last) if first <= last => Some(format!("{first}-{last}")),
            (first, last) => Some(listed((first..7).chain(0..=last).collect())),
        },
    }
}

/// Gives cron's number for a day, whose name may be shortened or plural.
pub(super) fn weekday(name: &str) -> Option<u8> {
    let is_named = |day: String| name.len() >= 3 && (day.starts_with(name) || name.strip_suffix('s') == Some(&day));
    WEEKDAYS.iter().zip(0..).find(|(day, _)| is_named(day.to_lowercase())).map(|(_, number)| number)
}

fn listed(numbers: BTreeSet<u8>) -> String {
    numbers.iter().map(u8::to_string).collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schedule_is_read_as_it_was_meant() {
        let phrases = [
            ("every weekday at 9am", "0 9 * * 1-5"),
            ("Weekends at 10:00", "0 10 * * 0,6"),
            ("mon-fri at 9 AM", "0 9 * * 1-5"),
            ("Friday to Monday at noon", "0 12 * * 0,1,5,6"),
            ("6:30pm on Tuesdays and Thursdays", "30 18 * * 2,4"),
            ("weekly on Monday at 12am", "0 0 * * 1"),
            ("monthly on the 1st at 09:00", "0 9 1 * *"),
            ("the last day of the month at 23:00", "0 23 L * *"),
            ("first Monday of each month at 9am", "0 9 * * 1#1"),
            ("daily at 06:00, 12:00 and 18:00", "0 6,12,18 * * *"),
            ("09:00:00", "0 9 * * *"),
            ("hourly at :15", "15 * * * *"),
            (" 5 4 * * * ", "5 4 * * *"),
        ];
        for (typed, line) in phrases {
            assert_eq!(read(typed), Ok(Typed::Cron(line.into())), "{typed}");
        }
        for (typed, period) in [("Every 2 hours", "2 hours"), ("every hour", "1 hour"), ("90m", "90m")] {
            assert_eq!(read(typed), Ok(Typed::Every(period.into())));
        }
    }

    #[test]
    fn a_refusal_gives_the_true_reason() {
        let refusals = [
            ("every 2 days at 9am", "both a period and a time"),
            ("weekdays", "no time of day"),
            ("daily at 9", "which half of the day"),
            ("daily at 25:00", "no clock shows"),
            ("weekly at 9am", "names no day"),
            ("daily at 6:00 and 18:30", "different minutes"),
            ("daily at 9:00:30", "is not a schedule"),
            ("whenever", "is not a schedule"),
        ];
        for (typed, cause) in refusals {
            assert!(read(typed).unwrap_err().message.contains(cause), "{typed}: {:?}", read(typed));
        }
    }
}
