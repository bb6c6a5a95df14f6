//! Checks the manual against the program without running anything. `tests/cli/manual` runs its guides.

pub(crate) mod command_lines;
pub(crate) mod command_reference;
mod key_reference;
mod links;
mod loop_files;
