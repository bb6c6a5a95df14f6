//! The `forks` key: what a run on a fork's commit is given. Nobody has vouched for that code, so the default is
//! nothing.

use crate::definition::{
    names::{plain_name, sandbox_variable},
    reader::Table,
    written::ForkKeys,
};

#[derive(Clone, Debug, Default)]
pub struct ForkAccess {
    /// The names of secrets and secret variables.
    pub secrets: Vec<String>,
    pub connectors: Vec<String>,
    pub registry_logins: bool,
    /// Whether the run may write what later runs read: the context, its feed, and findings.
    pub memory: bool,
}

impl ForkAccess {
    pub(super) fn read(root: &Table<'_>) -> Self {
        let table = root.table("forks", ForkKeys::NAMES);
        Self {
            secrets: table.list("secrets", |secret| secret.checked_text(sandbox_variable)),
            connectors: table.list("connectors", |connector| connector.checked_text(plain_name)),
            registry_logins: table.flag("registry_logins") == Some(true),
            memory: table.flag("memory") == Some(true),
        }
    }
}
