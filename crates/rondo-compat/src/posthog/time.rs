//! Writes times as PostHog does.

use jiff::Timestamp;

/// Writes a time in UTC, with microseconds.
pub(super) fn show_time(time: Timestamp) -> String {
    format!("{time:.6}")
}
