//! Tools for text that Rondo did not write: they clean, cut, check, mask and quote it.

pub mod error_lines;
mod format;
pub mod json_size;
pub mod markdown;
pub mod mask;
mod sanitize;
pub mod template;
mod truncate;
mod validate;

pub use self::{
    format::{counted, in_url},
    sanitize::{decode, plain, visible, without_lone_surrogates},
    truncate::{Tail, drop_partial_character, head, one_line},
    validate::{filled, is_word},
};
