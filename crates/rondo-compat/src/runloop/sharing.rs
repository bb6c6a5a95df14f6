//! Refuses to make an agent or an object public, since Rondo shares nothing between orgs.

use rondo_core::identity::access::Denied;

/// Accepts `is_public` unless it is true. Runloop's own tools always send the field, with the value false.
pub(super) fn refuse_public(is_public: Option<bool>) -> Result<(), Denied> {
    match is_public {
        Some(true) => Err(Denied::invalid("is_public", "nothing is shared between orgs", "leave it out")),
        Some(false) | None => Ok(()),
    }
}
