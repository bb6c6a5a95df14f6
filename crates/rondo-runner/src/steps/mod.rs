//! Does the work of each step of a run. Every step is a function of the [`RunContext`], and is safe to repeat after a
//! crash.

mod agent;
mod checks;
mod collect;
mod commands;
mod context;
mod error;
mod finish;
mod install;
mod layout;
mod preparation;
mod trial;

pub use self::trial::Console;
pub(crate) use self::{
    agent::{attempt, review},
    checks::{check, gather_evidence, measure},
    collect::collect,
    context::RunContext,
    finish::{finish, wait_for_approval},
    preparation::{prepare, restore_on_worker},
    trial::{RunResult, open_shell, prepare_shell, try_checks},
};
