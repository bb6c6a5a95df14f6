//! A repository gets what it needs: toolchains, services, an image, submodules and LFS files, and an ordinary Linux.

mod images;
mod large_files;
mod linux;
mod recipes;
mod services;
mod submodules;
mod toolchains;
mod trying;

use serde_json::{Value, json};

use crate::support::Ran;

/// Gives the keys of a loop with one attempt, whose agent only makes a file.
fn checked_by(checks: &[&str], environment: Value) -> Value {
    let limits = json!({"run": {"attempts": 1}});
    json!({"command": "touch made", "checks": checks, "environment": environment, "limits": limits, "evidence": false})
}

/// Gives where the run's toolchain, service or image of that name came from.
#[track_caller]
fn source_of<'a>(ran: &'a Ran, name: &str) -> &'a str {
    let used = ran.run["equipment"].as_array().unwrap().iter().find(|used| used["name"] == name);
    used.unwrap_or_else(|| panic!("no {name} in {}", ran.run["equipment"]))["source"].as_str().unwrap()
}
