//! The routes of other products' APIs, one folder for each product.
//!
//! Every folder has the same layout. `routes.rs` is the route table, `extract.rs` has what handlers take from a
//! request, `error.rs` gives errors the product's shape, and each other file has the handlers of one resource. A
//! handler only joins the product's translation in `rondo-compat` to a use case in `rondo-app`.

pub(crate) mod agent_ceo;
pub(crate) mod posthog;
pub(crate) mod runloop;
pub(crate) mod tessl;
