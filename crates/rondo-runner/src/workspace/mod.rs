//! Looks after a run's files: its folders, the commit that it starts from, its outputs and its checkpoints.

pub(crate) mod base_commit;
pub(crate) mod checkpoint;
pub(crate) mod continued_base;
mod folders;
pub(crate) mod kept_work;
pub mod manifest;
mod outputs;
mod space;
pub(crate) mod specs;

pub(crate) use self::{
    checkpoint::CheckpointSource,
    folders::{Space, Workspace},
    outputs::{ArtifactFile, Outputs, RESULT},
    space::SpaceFolder,
    specs::{LARGEST_CHANGE, LARGEST_FILE, LARGEST_PATCH, OUT, PROMPT},
};
