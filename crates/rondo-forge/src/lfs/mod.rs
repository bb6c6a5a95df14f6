//! This module speaks Git LFS, so that neither the host nor a sandbox needs git-lfs.
//!
//! A repository's `.lfsconfig` is never read, because it could send a connection's credential to any address.

mod filter;
mod objects;
mod server;

pub use self::{
    filter::serve_filter,
    objects::{CACHE as LFS_CACHE, LfsObjects},
    server::LfsServer,
};
