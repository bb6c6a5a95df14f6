//! Knows which hosts are the machine's package registries, and how to reach them.

mod clients;
mod discovery;

pub(crate) use self::{
    clients::{MAX_REDIRECTS, redirect_of},
    discovery::Registries,
};
