//! The table of Runloop's routes. They are Rondo's own API too, so their operation ids have no prefix.

use axum::routing::{any, get, post};
use rondo_core::identity::access::KeyScope::{Read, Write};

use super::{
    agents,
    error::{adapt_to_sdks, no_devboxes},
    objects, secrets,
};
use crate::routes::{Endpoint, Routes};

#[rustfmt::skip]
pub(crate) fn add_to(routes: &mut Routes) {
    macro_rules! add {
        ($method:ident $path:literal, $id:literal, $scope:expr, $summary:literal, $handler:expr) => {{
            let line = concat!(stringify!($method), " /v1/", $path);
            routes.operation(line, $id, $scope, $summary, $handler).map_response(adapt_to_sdks)
        }};
    }
    add!(POST "agents", "create_agent", Write, "Register an agent", agents::create);
    add!(GET "agents", "list_agents", Read, "List agents", agents::list);
    add!(GET "agents/list_public", "list_public_agents", Read, "List the built-in agents", agents::list_public);
    add!(GET "agents/devbox_counts", "count_agent_sandboxes", Read, "Count live sandboxes by agent", agents::counts);
    add!(GET "agents/{id}", "get_agent", Read, "Read an agent", agents::show);
    add!(POST "agents/{id}/delete", "delete_agent", Write, "Delete an agent", agents::delete);

    add!(POST "objects", "create_object", Write, "Begin an upload", objects::create);
    add!(GET "objects", "list_objects", Read, "List objects", objects::list);
    add!(GET "objects/list_public", "list_public_objects", Read,
        "List public objects, of which there are none", objects::list_public);
    add!(GET "objects/{id}", "get_object", Read, "Read an object", objects::show);
    add!(POST "objects/{id}/complete", "complete_object", Write, "End an upload", objects::complete);
    add!(GET "objects/{id}/download", "get_object_download_url", Read,
        "Get a URL for an object's bytes", objects::download_url);
    add!(POST "objects/{id}/delete", "delete_object", Write, "Delete an object", objects::delete);
    let content = get(Endpoint::new(objects::download)).put(Endpoint::new(objects::upload));
    routes.add_unlisted("/v1/objects/{id}/content", content);

    add!(POST "secrets", "create_secret", Write, "Make a secret", secrets::create);
    add!(GET "secrets", "list_secrets", Read, "List secrets", secrets::list);
    add!(GET "secrets/{name}", "get_secret", Read, "Read a secret's record", secrets::show);
    add!(GET "secrets/id/{id}", "get_secret_by_id", Read, "Read a secret's record", secrets::show);
    add!(POST "secrets/{name}", "update_secret", Write, "Change a secret", secrets::update);
    add!(POST "secrets/id/{id}/update", "update_secret_by_id", Write, "Change a secret", secrets::update);
    add!(POST "secrets/{name}/delete", "delete_secret", Write, "Delete a secret", secrets::delete);
    add!(POST "secrets/id/{id}/delete", "delete_secret_by_id", Write, "Delete a secret", secrets::delete);
    // This deletes the secret whose name is `id`. Its path would otherwise be taken for `secrets/id/{id}`.
    routes.add_unlisted("/v1/secrets/id/delete", post(Endpoint::new(secrets::delete)));

    for path in ["/v1/devboxes", "/v1/devboxes/{*rest}"] {
        routes.add_unlisted(path, any(Endpoint::new(no_devboxes).map_response(adapt_to_sdks)));
    }
}
