//! Tessl's loops, launch runs, environments and findings. `rondo-compat` translates the bodies.

mod conventions;
mod environments;
mod findings;
mod loops;
mod runs;

use axum::{Extension, handler::Handler};
use rondo_core::{
    identity::access::KeyScope::{Admin, Fire, Read, Write},
    loops::LoopCommand,
};
use serde_json::Value;

use crate::routes::Routes;

pub(crate) use self::conventions::Error;

pub(crate) const PREFIX: &str = "/experimental/";

#[rustfmt::skip]
pub(crate) fn add_to(routes: &mut Routes) {
    macro_rules! add {
        ($line:literal, $scope:expr, $status:literal, $summary:literal, $handler:expr) => {
            routes.add(&$line.replacen(' ', &format!(" {PREFIX}"), 1), $scope, concat!("Tessl: ", $summary), $handler).gives::<Value>($status)
        };
    }
    add!("GET loops", Read, 200, "list loops", loops::list);
    add!("POST loops", Write, 201, "make a loop", loops::create);
    add!("GET loops/{id}", Read, 200, "read a loop", loops::show);
    add!("PATCH loops/{id}", Write, 200, "change a loop", loops::update);
    add!("PATCH schedules/{id}", Write, 200, "change a loop", loops::update);
    add!("DELETE loops/{id}", Write, 204, "archive a loop", loops::archive);
    add!("POST loops/{id}/pause", Write, 200, "pause a loop", loops::order.layer(Extension(LoopCommand::Pause)));
    add!("POST loops/{id}/resume", Write, 200, "resume a loop", loops::order.layer(Extension(LoopCommand::Resume)));
    add!("POST schedules/{id}/move-to-repo", Write, 200, "move a loop to the repository", loops::move_to_repo);
    add!("POST loops/{id}/trigger", Fire, 202, "run a loop now", runs::trigger);
    add!("POST projects/{project}/actions/{name}/trigger", Fire, 202, "run an action now", runs::trigger);

    add!("GET launch-runs", Read, 200, "list runs", runs::list);
    add!("POST launch-runs", Write, 201, "launch a run", runs::launch);
    add!("GET launch-runs/{id}", Read, 200, "read a run", runs::show);
    routes.add(&format!("GET {PREFIX}launch-runs/{{id}}/logs"), Read, "Tessl: read a run's transcript", runs::logs)
        .gives_other(200, "application/x-ndjson");
    add!("POST launch-runs/{id}/cancel", Write, 202, "cancel a run", runs::cancel);
    add!("POST launch-runs/{id}/resume", Write, 201, "go on from a run", runs::resume);

    add!("GET environments", Read, 200, "list environments", environments::list);
    add!("POST environments", Admin, 201, "make an environment", environments::create);
    add!("GET environments/{id}", Read, 200, "read an environment", environments::show);
    add!("PUT environments/{id}", Write, 200, "replace an environment's values", environments::replace);
    add!("DELETE environments/{id}", Write, 204, "delete an environment", environments::delete);

    add!("GET projects/{project}/findings", Read, 200, "list findings", findings::list);
    add!("POST projects/{project}/findings", Write, 201, "record a finding", findings::create);
    add!("GET findings/{id}", Read, 200, "read a finding", findings::show);
    add!("PATCH findings/{id}", Write, 200, "change or observe a finding", findings::update);
    add!("POST findings/{id}/links", Write, 200, "link a finding", findings::link);
    add!("DELETE findings/{id}/links", Write, 200, "remove a finding's link", findings::unlink);
}
