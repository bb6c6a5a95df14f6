//! The table of Tessl's routes.

use rondo_compat::tessl::PREFIX;
use rondo_core::{
    identity::access::KeyScope::{Admin, Fire, Read, Write},
    loops::LoopCommand,
};
use serde_json::Value;

use super::{environments, findings, loops, runs};
use crate::routes::Routes;

#[rustfmt::skip]
pub(crate) fn add_to(routes: &mut Routes) {
    macro_rules! add {
        ($method:ident $path:literal, $id:literal, $scope:expr, $summary:literal, $handler:expr) => {{
            let line = format!("{} {PREFIX}{}", stringify!($method), $path);
            routes.operation(&line, concat!("tessl_", $id), $scope, concat!("Tessl: ", $summary), $handler)
        }};
    }
    add!(GET "loops", "list_loops", Read, "list loops", loops::list);
    add!(POST "loops", "create_loop", Write, "make a loop", loops::create);
    add!(GET "loops/{id}", "get_loop", Read, "read a loop", loops::show);
    add!(PATCH "loops/{id}", "update_loop", Write, "change a loop", loops::update);
    add!(PATCH "schedules/{id}", "update_schedule", Write, "change a loop", loops::update);
    add!(DELETE "loops/{id}", "archive_loop", Write, "archive a loop", loops::archive).gives::<Value>(204);
    add!(POST "loops/{id}/pause", "pause_loop", Write, "pause a loop", loops::command).extension(LoopCommand::Pause);
    add!(POST "loops/{id}/resume", "resume_loop", Write, "resume a loop", loops::command)
        .extension(LoopCommand::Resume);
    add!(POST "schedules/{id}/move-to-repo", "move_to_repo", Write,
        "move a loop to the repository", loops::move_to_repo);

    add!(POST "loops/{id}/trigger", "trigger_loop", Fire, "run a loop now", runs::trigger);
    add!(POST "projects/{project}/actions/{name}/trigger", "trigger_action", Fire, "run an action now", runs::trigger);
    add!(GET "launch-runs", "list_runs", Read, "list runs", runs::list);
    add!(POST "launch-runs", "launch_run", Write, "launch a run", runs::launch);
    add!(GET "launch-runs/{id}", "get_run", Read, "read a run", runs::show);
    add!(GET "launch-runs/{id}/logs", "get_run_logs", Read, "read a run's transcript", runs::logs)
        .gives_other(200, "application/x-ndjson");
    add!(POST "launch-runs/{id}/cancel", "cancel_run", Write, "cancel a run", runs::cancel);
    add!(POST "launch-runs/{id}/resume", "resume_run", Write, "go on from a run", runs::resume);

    add!(GET "environments", "list_environments", Read, "list environments", environments::list);
    add!(POST "environments", "create_environment", Admin, "make an environment", environments::create);
    add!(GET "environments/{id}", "get_environment", Read, "read an environment", environments::show);
    add!(PUT "environments/{id}", "replace_environment", Write,
        "replace an environment's values", environments::replace);
    add!(DELETE "environments/{id}", "delete_environment", Write, "delete an environment", environments::delete)
        .gives::<Value>(204);

    add!(GET "projects/{project}/findings", "list_findings", Read, "list findings", findings::list);
    add!(POST "projects/{project}/findings", "create_finding", Write, "record a finding", findings::create);
    add!(GET "findings/{id}", "get_finding", Read, "read a finding", findings::show);
    add!(PATCH "findings/{id}", "update_finding", Write, "change or observe a finding", findings::update);
    add!(POST "findings/{id}/links", "link_finding", Write, "link a finding", findings::link);
    add!(DELETE "findings/{id}/links", "unlink_finding", Write, "remove a finding's link", findings::unlink);
}
