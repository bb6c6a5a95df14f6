//! Reads a schedule in words, such as `weekly on Monday at 09:00`.

use std::sync::LazyLock;

use regex::Regex;
use rondo_core::problem::Problem;

const DAYS: [&str; 7] = ["sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"];

pub fn as_cron(phrase: &str) -> Result<String, Problem> {
    let remedy = "write `hourly`, `daily at 09:00`, `weekdays at 09:00`, `weekly on Monday at 09:00` or \
                  `monthly on 1 at 09:00`, or use `cron`";
    let words = phrase.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ");
    read(&words).ok_or_else(|| Problem::new(format!("`{phrase}` is not a schedule"), remedy))
}

fn read(words: &str) -> Option<String> {
    if words == "hourly" {
        return Some("0 * * * *".into());
    }
    let (days, time) = words.split_once(" at ")?;
    let days = match (days, days.split_once(" on ")) {
        ("daily" | "every day", _) => "* * *".to_owned(),
        ("weekdays", _) => "* * 1-5".to_owned(),
        (_, Some(("weekly", named))) => {
            let named = named.split([',', ' ']).filter(|name| !["", "and"].contains(name));
            format!("* * {}", named.map(weekday).collect::<Option<Vec<_>>>()?.join(","))
        }
        (_, Some(("monthly", day))) => format!("{} * *", day.parse::<u8>().ok().filter(|day| (1..=31).contains(day))?),
        _ => return None,
    };
    let (hour, minute) = time_of_day(time)?;
    Some(format!("{minute} {hour} {days}"))
}

/// Gives cron's number for a day, whose name may be shortened or plural.
fn weekday(name: &str) -> Option<String> {
    let is_named = |day: &&str| name.len() >= 3 && (day.starts_with(name) || name.strip_suffix('s') == Some(day));
    DAYS.iter().position(is_named).map(|number| number.to_string())
}

/// Reads a time as an hour from 0 to 23 and a minute.
fn time_of_day(text: &str) -> Option<(u8, u8)> {
    static TIME: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^([0-9]{1,2})(?::([0-5][0-9]))? ?(am|pm)?$").expect("the pattern is well formed")
    });
    let parts = TIME.captures(text)?;
    let hour: u8 = parts[1].parse().ok()?;
    let minute = parts.get(2).map(|minute| minute.as_str());
    let hour = match parts.get(3).map(|half| half.as_str()) {
        // A bare `at 9` could be either half of the day.
        None => Some(hour).filter(|hour| *hour < 24 && minute.is_some())?,
        Some(half) => (1..=12).contains(&hour).then(|| hour % 12 + if half == "pm" { 12 } else { 0 })?,
    };
    Some((hour, minute.unwrap_or("0").parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_phrase_is_read_however_it_is_spelt_and_never_guessed() {
        for (phrase, cron) in [
            ("daily at 09:05", "5 9 * * *"),
            (" Daily  at 9:05 PM", "5 21 * * *"),
            ("weekly on Sun at 12am", "0 0 * * 0"),
            ("weekly on tues, Thursdays and saturday at 23:59", "59 23 * * 2,4,6"),
            ("monthly on 31 at 00:00", "0 0 31 * *"),
        ] {
            assert_eq!(as_cron(phrase).unwrap(), cron);
        }
        for phrase in
            ["daily", "daily at 9", "daily at 24:00", "daily at 13pm", "weekly on s at 09:00", "weekly at 09:00"]
        {
            assert!(as_cron(phrase).is_err(), "{phrase}");
        }
    }
}
