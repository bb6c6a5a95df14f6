//! What a loop asks to be given besides its agent: an environment, secrets, skills, connectors and a context.

mod connector;
mod context;
mod environment;
mod forks;
mod network;
mod registry;
mod service;
mod setup;
mod skill;
mod tool;

pub use self::{
    connector::{Connector, Remote},
    context::ContextRef,
    environment::{Environment, HOST_IMAGE},
    forks::ForkAccess,
    network::{HostRule, Network},
    registry::Registry,
    service::{Database, Service},
    setup::Setup,
    skill::SkillRef,
    tool::{ToolRef, ToolchainRef},
};
use crate::definition::{
    names::{plain_name, sandbox_variable},
    reader::{Field, Table},
    written::{Layout, ToolAccess},
};

#[derive(Clone, Debug, Default)]
pub struct Equipment {
    pub environment: Option<EnvironmentRef>,
    /// The name of a second environment, of which only the tools and the cached setup are used. Its key is `snapshot`.
    pub base_environment: Option<String>,
    pub secrets: Vec<String>,
    /// Whether the first of `skills` is the task itself, which the key `skill` names.
    pub has_task_skill: bool,
    pub skills: Vec<SkillRef>,
    pub connectors: Vec<String>,
    pub context: Option<ContextRef>,
    pub forks: ForkAccess,
    pub rondo_tools: ToolAccess,
    pub layout: Option<Layout>,
}

/// A loop's environment, which is either saved under a name or written out in the loop.
#[derive(Clone, Debug)]
pub enum EnvironmentRef {
    Named(String),
    Written(Box<Environment>),
}

impl Equipment {
    pub(crate) fn read(root: &Table<'_>) -> Self {
        let environment = |field: Field<'_>| match field.value.is_object() {
            true => Some(EnvironmentRef::Written(Box::new(Environment::read_inline(&field)))),
            false => field.checked_text(plain_name).map(EnvironmentRef::Named),
        };
        let task = root.get("skill").and_then(|field| SkillRef::read(&field));
        Self {
            base_environment: root.checked_text("snapshot", plain_name),
            has_task_skill: task.is_some(),
            rondo_tools: root.word("rondo_tools").unwrap_or_default(),
            layout: root.word("layout"),
            environment: root.get("environment").and_then(environment),
            secrets: root.list("secrets", |secret| secret.checked_text(sandbox_variable)),
            skills: task.into_iter().chain(root.list("skills", SkillRef::read)).collect(),
            connectors: root.list("connectors", |connector| connector.checked_text(plain_name)),
            forks: ForkAccess::read(root),
            context: ContextRef::read(root),
        }
    }
}
