//! Fetches what a run's commit only points to: its submodules, and its files in Git LFS.
//!
//! All of it is fetched on the host, and added to the history that the run's sandboxes see. What cannot be fetched is
//! named, and ends no run.

mod fetcher;
mod large_files;
mod source;

pub(crate) use self::fetcher::Fetcher;
