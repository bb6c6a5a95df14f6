//! Tells the loop's two agents apart.

/// Whether an agent does the work or judges it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Agent,
    Reviewer,
}
