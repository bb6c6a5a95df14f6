//! PostHog's loops and sandbox environments, in the last shape that PostHog published.

mod annotation;
mod bundles;
mod environments;
mod github;
mod loops;
mod notifications;
mod paging;
mod runs;
mod settings;
mod shape;
mod time;
mod triggers;

pub use self::{
    bundles::Bundles,
    environments::{EnvironmentBody, describe_environment},
    github::NamedRepository,
    loops::{LoopBody, MOST_LOOPS, POOL, describe, describe_status, field_of, unless_deleted},
    paging::OffsetPage,
    runs::{Preview, RunQuery, describe_fire, describe_runs},
    shape::FieldError,
};
