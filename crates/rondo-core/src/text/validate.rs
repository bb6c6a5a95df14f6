//! Checks the names and texts that users give.

use super::sanitize::plain;
use crate::problem::Problem;

/// Whether `text` is an ASCII letter or digit followed by more of those or by characters of `also`, in at most 100
/// bytes.
pub fn is_word(text: &str, also: &str) -> bool {
    text.len() <= 100
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || also.contains(c))
}

/// Makes the value of `key` plain and trims it, and refuses it if it is then empty or longer than `longest`.
pub fn filled(key: &str, given: &str, longest: usize) -> Result<String, Problem> {
    let problem = || Problem::new("it is empty or too long", format!("give 1 to {longest} bytes of text")).at_key(key);
    Some(plain(given).trim().to_owned()).filter(|text| (1..=longest).contains(&text.len())).ok_or_else(problem)
}
