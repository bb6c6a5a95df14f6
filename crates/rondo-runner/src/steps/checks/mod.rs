//! Runs the owner's checks and metric, in workspaces that the agent has never touched.

mod check;
mod evidence;
mod measure;
mod submodules;
mod trees;

pub(crate) use self::{
    check::check,
    evidence::gather_evidence,
    measure::{measure, read_metric},
    submodules::fetch_moved_submodules,
    trees::{Tree, build_check_space, run_checks},
};
