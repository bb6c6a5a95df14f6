//! Pulls OCI images, and unpacks each digest once.
//!
//! `cache` runs on the host. `pull` and `layer` run in a sandbox, which holds nothing but the image that it is making.

mod cache;
mod layer;
mod logins;
mod pull;

pub use self::{
    cache::{ImageAccess, Images},
    pull::{COMMAND, Task, perform},
};
