//! Names the type in which the host's variables are passed around.

use std::collections::BTreeMap;

/// The variables of a process, by name.
pub(super) type Env = BTreeMap<String, String>;
