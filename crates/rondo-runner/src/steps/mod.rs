//! Does the work of each step of a run. Every step is a function of the [`RunContext`], and is safe to repeat after a
//! crash.

mod agent;
mod artifacts;
mod checks;
mod collect;
mod commands;
mod context;
mod conversation;
mod error;
mod finish;
mod install;
mod layout;
mod preparation;
mod spaces;
mod stored_files;
mod trial;

pub use self::trial::Console;
pub(crate) use self::{
    agent::{attempt, choose, make_held_writes, review, take_for_candidates},
    checks::{check, gather_evidence, measure},
    collect::collect,
    context::RunContext,
    finish::{finish, finish_candidate, start_over, wait_for_approval},
    preparation::{prepare, prepare_candidate, restore_candidate, restore_on_worker},
    spaces::give_back,
    trial::{RunResult, open_shell, prepare_shell, try_checks},
};
