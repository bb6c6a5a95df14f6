//! What people see in the terminal. Results go to stdout; progress and errors go to stderr.

mod endings;
mod output;
mod parts;
mod progress;
mod run_result;
mod trial_result;

pub(crate) use self::{
    endings::remedy_for_ending,
    output::{error, fix, json, note, out, problem, quoted},
    progress::Progress,
    run_result::{run_result, waiting_result},
    trial_result::trial_result,
};
