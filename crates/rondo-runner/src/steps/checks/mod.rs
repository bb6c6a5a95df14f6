//! Runs the owner's checks and metric, in workspaces that the agent has never touched.

mod check;
mod checkout;
mod evidence;
mod measure;
mod trees;

pub(crate) use self::{
    check::check,
    checkout::fetch_moved_submodules,
    evidence::gather_evidence,
    measure::{measure, read_metric},
    trees::{Tree, build_check_space, run_checks},
};
