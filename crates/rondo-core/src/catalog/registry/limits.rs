//! The limits that the records of agents and objects share.

use crate::{problem::Problem, text};

const LONGEST_NAME: usize = 255;
/// The most bytes that the setup of an agent or the metadata of an object may have.
pub(super) const LARGEST_RECORD: usize = 64 * 1024;

pub(super) fn check_label(label: &str, key: &str) -> Result<(), Problem> {
    let is_valid = !label.trim().is_empty() && label.len() <= LONGEST_NAME && text::plain(label) == label;
    let problem = || Problem::new("it is empty, too long or not plain", "give one line of up to 255 bytes").at_key(key);
    (is_valid && !label.contains('\n')).then_some(()).ok_or_else(problem)
}
