//! The table of agent.ceo's routes.

use rondo_core::identity::access::KeyScope::{Read, Write};

use super::{loops, ticks};
use crate::routes::Routes;

#[rustfmt::skip]
pub(crate) fn add_to(routes: &mut Routes) {
    macro_rules! add {
        ($method:ident $path:literal, $id:literal, $scope:expr, $summary:literal, $handler:expr) => {{
            let line = concat!(stringify!($method), " /api/v1/orgs/{org}/", $path);
            routes.operation(line, concat!("agent_ceo_", $id), $scope, concat!("agent.ceo: ", $summary), $handler)
        }};
    }
    add!(GET "loop/patterns/capability", "get_capability", Read, "list patterns and agents", loops::capability);
    add!(GET "loops", "list_loops", Read, "list loops", loops::list);
    add!(POST "loops", "create_loop", Write, "make a loop", loops::create);
    add!(GET "loops/{id}", "get_loop", Read, "read a loop", loops::show);
    add!(POST "loops/{id}/signal", "signal_loop", Write, "steer a loop", loops::signal);

    add!(GET "loops/{id}/output", "list_ticks", Read, "list the latest ticks", ticks::list);
    add!(GET "loops/{id}/artifacts", "list_outputs", Read, "list the latest outputs", ticks::outputs);
}
