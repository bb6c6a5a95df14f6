//! The web app: pages that are rendered here, and a script that keeps them current.
//!
//! `routes.rs` lists every address, `pages/` has their handlers, and `shared/` has what the pages are built from.
//!
//! Invariants: all text passes through maud, which escapes it, or through `shared/markdown.rs`. No page has an inline
//! script or style, so the content security policy can forbid them. A GET changes nothing, and a POST is accepted only
//! from the app's own pages.

mod assets;
mod fallback;
mod once;
mod pages;
mod routes;
mod security;
mod shared;

pub use self::pages::sign_in::sign_in_url;
pub(crate) use self::{
    fallback::{is_a_browser, not_found},
    routes::add_to,
};
