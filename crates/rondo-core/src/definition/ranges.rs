//! Reads counts, times and sizes that input must keep within a range. A stored value outside its range is kept.

use std::{ops::RangeInclusive, time::Duration};

use super::reader::Table;
use crate::{problem::Problem, units};

const IS_ZERO: &str = "it is zero, and no limit can be switched off";

pub(super) fn positive_time(table: &Table<'_>, key: &str) -> Option<Duration> {
    let field = table.get(key)?;
    let time = field.parse(units::duration)?;
    if time.is_zero() {
        field.reject_input(IS_ZERO, "give a longer time");
    }
    Some(time)
}

pub(super) fn positive_count(table: &Table<'_>, key: &str) -> Option<u64> {
    let field = table.get(key)?;
    let count = field.parse(units::count)?;
    if count == 0 {
        field.reject_input(IS_ZERO, "give 1 or more");
    }
    Some(count)
}

pub(super) fn count_within(table: &Table<'_>, key: &str, range: RangeInclusive<u64>) -> Option<u64> {
    within(table, key, range, units::count, |count| count.to_string())
}

pub(super) fn size_within(table: &Table<'_>, key: &str, range: RangeInclusive<u64>) -> Option<u64> {
    within(table, key, range, units::size, units::show_size)
}

fn within(
    table: &Table<'_>,
    key: &str,
    range: RangeInclusive<u64>,
    parse: fn(&str) -> Result<u64, Problem>,
    show: fn(u64) -> String,
) -> Option<u64> {
    let field = table.get(key)?;
    field.parse(|text| {
        let value = parse(text)?;
        if !range.contains(&value) {
            let remedy = format!("give from {} to {}", show(*range.start()), show(*range.end()));
            field.reject_input(format!("`{text}` is out of range"), remedy);
        }
        Ok(value)
    })
}
