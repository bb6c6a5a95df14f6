//! Durations, counts, sizes and moments, as people type and read them.

use std::time::Duration;

use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp, ZonedDateTime, civil::DateTime, tz::TimeZone};

use crate::problem::Problem;

pub const KIB: u64 = 1 << 10;
pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;

const LONGEST: Duration = Duration::from_secs(100 * 365 * 86_400);
/// The largest count or size that is read. Sums of such numbers still fit the database's signed 64 bits.
const LARGEST: f64 = 1e15;

/// Reads `90s`, `1h 30m`, `1.5 hours`, `2d` or `PT20M`. A day is 24 hours.
pub fn duration(text: &str) -> Result<Duration, Problem> {
    let lower = text.trim().to_lowercase();
    if lower.parse::<f64>().is_ok() {
        return Err(Problem::new(format!("`{text}` has no unit"), format!("write {lower}s, {lower}m or {lower}h")));
    }
    let signed = lower.parse::<Span>().and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    signed.ok().and_then(|signed| Duration::try_from(signed).ok()).filter(|found| *found <= LONGEST).ok_or_else(|| {
        Problem::new(format!("`{text}` is not a duration"), "write it like 90s, 20m, 1h30m or 7d, up to 100 years")
    })
}

/// Reads `100`, `250k`, `1.5M` or `1,000,000`.
pub fn count(text: &str) -> Result<u64, Problem> {
    let units = [("", 1), ("k", 1_000), ("m", 1_000_000), ("b", 1_000_000_000), ("g", 1_000_000_000)];
    scaled(&text.to_lowercase(), &units)
        // "500.000" is half a million to half the world.
        .filter(|number| number.fract() == 0.0 && !text.ends_with(".000"))
        .map(|number| number as u64)
        .ok_or_else(|| Problem::new(format!("`{text}` is not a whole number"), "write it like 3, 250k or 20M"))
}

/// Reads `512M`, `4G`, `4 GB` or `4GiB`, all as powers of 1024.
pub fn size(text: &str) -> Result<u64, Problem> {
    let lower = text.to_lowercase();
    let units = [("", 1), ("k", KIB), ("m", MIB), ("g", GIB), ("t", 1024 * GIB)];
    scaled(lower.trim().trim_end_matches('b').trim_end_matches('i'), &units)
        .map(|bytes| bytes as u64)
        .ok_or_else(|| Problem::new(format!("`{text}` is not a size"), "write it like 512M or 4G"))
}

/// Reads a date and time. One with no offset is taken in the zone that it has in brackets, or else in `zone`.
pub fn moment(text: &str, zone: &TimeZone) -> Result<Timestamp, Problem> {
    let text = text.trim();
    let without_offset = |_| match text.ends_with(']') {
        true => Ok(text.parse::<ZonedDateTime>()?.timestamp()),
        false => zone.to_timestamp(text.parse::<DateTime>()?),
    };
    text.parse::<Timestamp>().or_else(without_offset).map_err(|_| {
        let remedy = "write it like 2027-03-01 09:00, with any `Z` or `+01:00` straight after the time";
        Problem::new(format!("`{text}` is not a date and time"), remedy)
    })
}

fn scaled(text: &str, units: &[(&str, u64)]) -> Option<f64> {
    let text = text.trim();
    let digits = text.trim_end_matches(char::is_alphabetic);
    let (_, factor) = units.iter().find(|(unit, _)| *unit == &text[digits.len()..])?;
    // A comma may only group thousands: "1,5" is a fraction to half the world.
    let groups: Vec<&str> = digits.trim().split([',', '_', ' ']).collect();
    let number: f64 = groups[1..].iter().all(|group| group.len() == 3).then(|| groups.concat())?.parse().ok()?;
    let rounded = (number * *factor as f64 * 1e3).round() / 1e3;
    (0.0..=LARGEST).contains(&rounded).then_some(rounded)
}

/// Writes a duration to the second, or to the millisecond when it is short.
pub fn show_duration(duration: Duration) -> String {
    const DAY: i64 = 86_400_000;
    let millis = i64::try_from(duration.as_millis()).unwrap_or(i64::MAX);
    if millis > DAY && millis % DAY == 0 {
        return format!("{}d", millis / DAY);
    }
    let rounded = if millis < 1000 { millis } else { millis / 1000 * 1000 };
    format!("{:#}", SignedDuration::from_millis(rounded))
}

pub fn show_size(bytes: u64) -> String {
    abbreviated(bytes, &[(GIB, " GiB"), (MIB, " MiB"), (KIB, " KiB")]).unwrap_or_else(|| format!("{bytes} bytes"))
}

pub fn show_count(count: u64) -> String {
    abbreviated(count, &[(1_000_000, "M"), (1_000, "k")]).unwrap_or_else(|| count.to_string())
}

fn abbreviated(number: u64, units: &[(u64, &str)]) -> Option<String> {
    let (factor, unit) = units.iter().find(|(factor, _)| number >= *factor)?;
    Some(format!("{}{unit}", format!("{:.1}", number as f64 / *factor as f64).trim_end_matches(".0")))
}

/// Reads the wait that a `Retry-After` header asks for, as a number of seconds or as a date.
pub fn retry_after(header: &str, now: Timestamp) -> Option<Duration> {
    let header = header.trim();
    match header.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => {
            let until = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(header).ok()?;
            Some(until.duration_since(now).try_into().unwrap_or_default())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_value_agree() {
        for text in ["90m", "1h30m", "1h 30min", "1.5 Hours", "PT1H30M", "01:30:00", " 5400s "] {
            assert_eq!(duration(text), Ok(Duration::from_secs(5400)), "{text}");
        }
        for text in ["1100000", "1.1M", "1100k", "1,100,000", "1_100_000", "1 100 000", "1.1e6"] {
            assert_eq!(count(text), Ok(1_100_000), "{text}");
        }
        for text in ["2027-03-01 08:00", "2027-03-01T09:00+01:00", "2027-03-01T09:00[Europe/Berlin]"] {
            assert_eq!(moment(text, &TimeZone::UTC).unwrap().to_string(), "2027-03-01T08:00:00Z", "{text}");
        }
        for text in ["4G", "4g", "4 GB", "4GiB", "4Gi", "4096M"] {
            assert_eq!(size(text), Ok(4 * GIB), "{text}");
        }
    }

    #[test]
    fn ambiguous_values_are_refused() {
        assert_eq!(duration("30").unwrap_err().to_string(), "`30` has no unit; write 30s, 30m or 30h");
        assert!(duration("1 month").is_err() && duration("-5m").is_err() && duration("99999w").is_err());
        assert!(count("1,5M").is_err() && count("2.5").is_err() && count("-1").is_err() && count("inf").is_err());
        assert!(count("500.000").is_err() && moment("2027-03-01T09:00[Nowhere]", &TimeZone::UTC).is_err());
        assert!(moment("01/02/2027", &TimeZone::UTC).is_err());
    }
}
