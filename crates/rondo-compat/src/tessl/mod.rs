//! Tessl's loops, as `tessl.json` declares them and as the resources of its API show them.

mod action;
mod annotation;
mod envelope;
mod environments;
mod findings;
pub(crate) mod layout;
mod loops;
mod manifest;
mod project;
mod runs;
mod triggers;
mod view;

pub(crate) use self::manifest::declarations;
pub use self::{
    envelope::{PREFIX, RequestUrl, resource},
    environments::{EnvironmentBody, describe_environment},
    findings::{describe_finding, finding_edit, finding_state, new_finding},
    loops::{at_body_field, create, update},
    manifest::{Entry, MANIFEST, read_manifest},
    project::{Home, check_project, check_workspace},
    runs::{
        Launch, RESULT_FILE, RunFacts, add_run_detail, describe_fire, describe_run, read_call, resume, statuses_of,
    },
    view::{Detail, LoopFacts, describe, describe_move},
};
