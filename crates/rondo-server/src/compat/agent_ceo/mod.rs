//! agent.ceo's loop API. `rondo_compat::agent_ceo` translates the bodies.
//!
//! A handler takes its paging as a result, so that a refusal of it gets agent.ceo's shape too.

mod error;
mod extract;
mod loops;
mod routes;
mod ticks;

pub(crate) use self::routes::add_to;
