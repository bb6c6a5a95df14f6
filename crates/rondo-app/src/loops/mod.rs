//! Loops: finding, making and editing them, and pausing, resuming and stopping them.

pub(crate) mod agent_sessions;
pub(crate) mod commands;
pub(crate) mod edit;
pub(crate) mod find;
pub(crate) mod finished_runs;
pub(crate) mod needs;
pub mod previews;
pub(crate) mod run_listings;
pub(crate) mod status;
pub(crate) mod subscriptions;
pub(crate) mod texts;
pub mod trends;
pub(crate) mod unfinished;
pub(crate) mod validate;

pub use rondo_store::loops::LoopFilter;

pub use self::{
    commands::{command, command_and_wait, dismiss_trouble, retire},
    edit::{create, edit},
    find::{
        audit_log, find, find_by_name_or_id, find_for, has_any, id_of, id_to_fire, list, list_from, pool_size,
        replaced_by, revisions,
    },
    texts::revision,
};
