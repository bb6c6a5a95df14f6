//! Says a cron line as a person would.

use super::phrase::{self, ORDINALS, WEEKDAYS};

#[rustfmt::skip]
const MONTHS: [&str; 12] = [
    "January", "February", "March", "April", "May", "June", "July", "August", "September", "October", "November", "December",
];
/// More times of day than this are not listed one by one.
const MOST_TIMES: usize = 6;

/// Gives the words for a cron line, unless it is of a kind that people have no short way to say.
pub(super) fn of_cron(line: &str) -> Option<String> {
    let lower = line.to_lowercase();
    let [minute, hour, day, month, weekday] = lower.split_whitespace().collect::<Vec<_>>()[..] else { return None };
    let days = days(day, month, weekday)?;
    let on_days =
        |often: String| if days == "Every day" { format!("Every {often}") } else { format!("{days}, every {often}") };
    let minutes = numbers(minute, 59)?;
    let hours = numbers(hour, 23)?;
    if hours.len() * minutes.len() <= MOST_TIMES {
        let times = hours.iter().flat_map(|hour| minutes.iter().map(move |minute| format!("{hour:02}:{minute:02}")));
        return Some(format!("{days} at {}", joined(times.collect())));
    }
    let span = format!("from {:02}:{:02} to {:02}:{:02}", hours[0], minutes[0], hours.last()?, minutes.last()?);
    let often = match (&minutes[..], step(&hours)?) {
        ([minute], 1) if hours.len() == 24 => format!("hour at :{minute:02}"),
        ([_], 1) => format!("hour {span}"),
        ([_], hours) => format!("{hours} hours {span}"),
        (_, 1) => {
            let step = step(&minutes).filter(|step| usize::from(*step) * minutes.len() == 60)?;
            let often = if step == 1 { "minute".to_owned() } else { format!("{step} minutes") };
            if hours.len() == 24 && minutes[0] == 0 { often } else { format!("{often} {span}") }
        }
        _ => return None,
    };
    Some(on_days(often))
}

/// Gives the text that a form shows for a cron line: its words if those are read back as the same, or else the line.
pub fn to_edit(line: &str) -> String {
    let reads_back = |words: &String| match phrase::read(words) {
        Ok(phrase::Typed::Cron(read)) => of_cron(&read).as_ref() == Some(words),
        Ok(phrase::Typed::Every(_)) | Err(_) => false,
    };
    of_cron(line).filter(reads_back).unwrap_or_else(|| line.to_owned())
}

fn days(day: &str, month: &str, weekday: &str) -> Option<String> {
    let name = |day: u8| WEEKDAYS[usize::from(day % 7)];
    Some(match (day, month, weekday.split_once('#')) {
        ("*", "*", Some((day, place))) => {
            let place = ORDINALS.get(place.parse::<usize>().ok()?.checked_sub(1)?)?;
            format!("Monthly on the {place} {}", name(number(day)?))
        }
        ("*", "*", None) => {
            let mut days: Vec<u8> =
                numbers(weekday, 7)?.into_iter().map(|day| if day == 0 { 7 } else { day }).collect();
            days.sort_unstable();
            days.dedup();
            match days[..] {
                [1, 2, 3, 4, 5, 6, 7] => "Every day".into(),
                [1, 2, 3, 4, 5] => "Weekdays".into(),
                [6, 7] => "Weekends".into(),
                _ => joined(days.into_iter().map(|day| format!("{}s", name(day))).collect()),
            }
        }
        _ if weekday != "*" || day.contains('*') => return None,
        ("l", "*", _) => "Monthly on the last day".into(),
        (_, "*", _) => format!("Monthly on the {}", joined(numbers(day, 31)?.into_iter().map(ordinal).collect())),
        _ => format!("Every year on {} {}", number(day)?, MONTHS.get(month.parse::<usize>().ok()?.checked_sub(1)?)?),
    })
}

/// Lists in order the numbers that a field matches, from 0 to `last`. The list is never empty.
fn numbers(field: &str, last: u8) -> Option<Vec<u8>> {
    let mut all = Vec::new();
    for part in field.split(',') {
        let (range, step) = part.split_once('/').unwrap_or((part, "1"));
        let range = match range.split_once('-') {
            _ if range == "*" => 0..=last,
            Some((first, last)) => number(first)?..=number(last)?,
            None if part.contains('/') => number(range)?..=last,
            None => number(range)?..=number(range)?,
        };
        all.extend(Some(range).filter(|it| !it.is_empty())?.step_by(step.parse().ok().filter(|step| *step > 0)?));
    }
    all.sort_unstable();
    all.dedup();
    Some(all)
}

fn number(text: &str) -> Option<u8> {
    text.parse().ok().or(phrase::weekday(text))
}

/// Gives the distance between numbers that are evenly spaced.
fn step(numbers: &[u8]) -> Option<u8> {
    let mut gaps = numbers.windows(2).map(|pair| pair[1] - pair[0]);
    let first = gaps.next().unwrap_or(1);
    gaps.all(|gap| gap == first).then_some(first)
}

fn ordinal(number: u8) -> String {
    match number {
        1 | 21 | 31 => format!("{number}st"),
        2 | 22 => format!("{number}nd"),
        3 | 23 => format!("{number}rd"),
        _ => format!("{number}th"),
    }
}

fn joined(mut parts: Vec<String>) -> String {
    let last = parts.pop().unwrap_or_default();
    if parts.is_empty() { last } else { format!("{} and {last}", parts.join(", ")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cron_line_reads_as_a_person_would_say_it() {
        let lines = [
            ("0 6 * * 1-5", "Weekdays at 06:00", true),
            ("0 6,12,18 * * *", "Every day at 06:00, 12:00 and 18:00", true),
            ("30 9 * * MON,thu", "Mondays and Thursdays at 09:30", true),
            ("0 10 * * 6,0", "Weekends at 10:00", true),
            ("0 9 1,22 * *", "Monthly on the 1st and 22nd at 09:00", true),
            ("0 9 L * *", "Monthly on the last day at 09:00", true),
            ("0 9 * * 1#1", "Monthly on the first Monday at 09:00", true),
            ("15 * * * *", "Every hour at :15", true),
            ("0 0 29 2 *", "Every year on 29 February at 00:00", false),
            ("*/15 * * * *", "Every 15 minutes", false),
            ("0 9-17 * * 1-5", "Weekdays, every hour from 09:00 to 17:00", false),
            ("0 */2 * * *", "Every 2 hours from 00:00 to 22:00", false),
        ];
        for (line, words, can_be_typed) in lines {
            assert_eq!(of_cron(line).unwrap(), words);
            assert_eq!(to_edit(line), if can_be_typed { words } else { line });
        }
        assert_eq!([of_cron("*/7 * * * *"), of_cron("0 9 1 * 1")], [None, None]);
    }
}
