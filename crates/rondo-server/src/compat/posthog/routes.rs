//! The table of PostHog's routes. Each is served with and without the slash at its end.

use std::sync::Arc;

use rondo_core::identity::access::KeyScope::{Fire, Read, Write};
use serde_json::Value;

use super::{environments, extract::Permission, loops, runs};
use crate::routes::Routes;

/// The start of the path of every route.
pub(crate) const PREFIX: &str = "/api/projects/";

const LOOP_READ: Permission = Permission { scope: Read, name: "loop:read", admits_services: false };
const LOOP_WRITE: Permission = Permission { scope: Write, name: "loop:write", admits_services: false };
const LOOP_FIRE: Permission = Permission { scope: Fire, ..LOOP_WRITE };
const SERVICE_READ: Permission = Permission { admits_services: true, ..LOOP_READ };
const SERVICE_FIRE: Permission = Permission { admits_services: true, ..LOOP_FIRE };
const TASK_READ: Permission = Permission { name: "task:read", ..LOOP_READ };
const TASK_WRITE: Permission = Permission { name: "task:write", ..LOOP_WRITE };

#[rustfmt::skip]
pub(crate) fn add_to(routes: &mut Routes) {
    macro_rules! add {
        ($method:ident $path:literal, $id:literal, $permission:expr, $summary:literal, $handler:expr) => {{
            let path = format!("{PREFIX}{{project}}/{}", $path);
            let line = format!("{} {path}/", stringify!($method));
            routes
                .operation(&line, concat!("posthog_", $id), $permission.scope, concat!("PostHog: ", $summary), $handler)
                .extension($permission)
                .alias(&path)
        }};
    }
    add!(GET "loops", "list_loops", LOOP_READ, "list loops", loops::list);
    add!(POST "loops", "create_loop", LOOP_WRITE, "make a loop", loops::create);
    add!(GET "loops/{id}", "get_loop", LOOP_READ, "read a loop", loops::show);
    add!(PATCH "loops/{id}", "update_loop", LOOP_WRITE, "change a loop", loops::update);
    add!(DELETE "loops/{id}", "delete_loop", LOOP_WRITE, "delete a loop", loops::delete).gives::<Value>(204);
    add!(PUT "loops/{id}/skill_bundles", "replace_skill_bundles", LOOP_WRITE,
        "replace a loop's skill bundles", loops::replace_bundles);

    add!(POST "loops/{id}/run", "run_loop", LOOP_FIRE, "run a loop", runs::run);
    add!(POST "loops/{id}/trigger", "trigger_loop", SERVICE_FIRE, "fire a loop's api trigger", runs::trigger)
        .extension(Arc::new(runs::Throttle::new()));
    add!(GET "loops/{id}/runs", "list_runs", SERVICE_READ, "list a loop's runs", runs::list);
    add!(POST "loops/{id}/preview", "preview_prompt", LOOP_READ, "preview a prompt", runs::preview);

    add!(GET "sandbox_environments", "list_environments", TASK_READ, "list environments", environments::list);
    add!(POST "sandbox_environments", "create_environment", TASK_WRITE, "make an environment", environments::create);
    add!(GET "sandbox_environments/{id}", "get_environment", TASK_READ, "read an environment", environments::show);
    add!(PATCH "sandbox_environments/{id}", "update_environment", TASK_WRITE,
        "change an environment", environments::update);
    add!(DELETE "sandbox_environments/{id}", "delete_environment", TASK_WRITE,
        "delete an environment", environments::delete).gives::<Value>(204);
}
