//! Rondo's rules as plain functions: definitions, schedules, admission, budgets and a run's next step.
//!
//! Nothing here does I/O, reads a clock or draws a random number. The crate is internal and offers no Rust API.

pub mod access;
pub mod admission;
pub mod budget;
pub mod bulk;
pub mod catalog;
pub mod charge;
pub mod clues;
pub mod definition;
pub mod delivery;
pub mod edit;
pub mod event;
pub mod events;
pub mod evidence;
pub mod findings;
pub mod forecast;
pub mod history;
pub mod ids;
pub mod kit;
pub mod loops;
pub mod markdown;
pub mod mask;
pub mod model_name;
pub mod model_variables;
pub mod money;
pub mod notices;
mod park;
pub mod paths;
pub mod prices;
pub mod problem;
pub mod progress;
pub mod prompt;
pub mod pulls;
pub mod ready_made;
pub mod registry;
pub mod rehearsal;
pub mod rejection;
pub mod run;
pub mod schedule;
pub mod signing;
pub mod skills;
pub mod slots;
pub mod template;
pub mod text;
pub mod units;
mod words;
