//! The parts of a repository that its commits only point to: submodules, and files in Git LFS.

mod lfs;
mod submodules;

pub use self::{
    lfs::Pointer,
    submodules::{have_one_owner, submodule_address, web_address_of_remote},
};
