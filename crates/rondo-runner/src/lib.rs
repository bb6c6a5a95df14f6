//! Takes a run through its steps: in the foreground, in a server, or on a worker.
//!
//! What happens next is decided by `rondo-core`, and what a run's end means for its loop by `rondo-app`. This crate
//! does the work in between. It is internal and offers no Rust API.
//!
//! # Map
//!
//! A module uses only those that are below it in this table.
//!
//! | Module | Job |
//! |---|---|
//! | `worker` | Holds a worker's lease, and claims and drives the runs that Temporal gives it. |
//! | `migration` | Moves an embedded installation to PostgreSQL and a bucket. |
//! | `driver` | Takes one run from step to step, and commits its progress in between. |
//! | `sweeper` | Frees the workspaces, caches and mirrors that have expired. |
//! | `steps` | Does the work of each step, in sandboxes. |
//! | `contents` | Fetches the submodules and the LFS files that a commit points to. |
//! | `workspace` | Looks after a run's folders, base commit, outputs and checkpoints. |
//! | `delivery` | Pushes commits, opens pull requests, and makes the writes that the agent asked for. |
//! | `tools` | Serves Rondo's own MCP tools to the agent. |
//! | `logs` | Records a run's transcript and notes. |
//! | `machine` | Holds what the runs on one machine share, in the [`Runner`]. |
//! | `step_outcome` | Says whether a step is done or must wait. |
//! | `control` | Lets a caller watch a run or halt it. |
//!
//! `scripts/` has the shell scripts that do the git work inside sandboxes.
//!
//! # The path of a run
//!
//! 1. A foreground run comes from [`Runner::run`]. A served run, which is one that a server admitted, comes from the
//!    [`Dispatcher`] or a [`Worker`]; `driver/served.rs` fetches its base commit. Each way takes the run's lock first.
//! 2. `driver/whole_run.rs` resolves the run's resources, and `driver/drive.rs` then takes one step after another.
//! 3. `prepare` builds the workspace, `attempt` runs the agent, and `collect` makes a patch of its work. Checks, a
//!    metric and a reviewer judge the patch, and may send the run back for another attempt. Each stage does that in
//!    turn. For one with candidates, `driver/contest.rs` takes each through those steps on a copy, and keeps the best.
//! 4. `delivery` hands an accepted result over. If a forge or a provider turns a served run away, the run goes back to
//!    the queue, and later takes the same step again. A result that needs approval is stored first, and
//!    `driver/redeliver.rs` delivers it from there.
//! 5. `finish` stores the artifacts and records the ending. Only then is the run's folder removed.

mod contents;
mod control;
mod delivery;
mod driver;
mod logs;
mod machine;
mod migration;
mod step_outcome;
mod steps;
mod sweeper;
mod tools;
mod worker;
mod workspace;

pub use self::{
    control::Control,
    driver::{Dispatcher, Fired, Trial, Tried},
    machine::{Reuse, Runner},
    migration::{Migrated, migrate},
    steps::Console,
    sweeper::{remove_undelivered, start_sweeper, sweep},
    worker::{TaskEnd, Worker, WorkerSettings},
    workspace::manifest,
};
