//! A loop's definition, which is the keys of a loop file or the same keys as JSON, and the definitions of the roles,
//! environments, connectors and connections that loops name.
//!
//! `written` declares every key, `reader` walks the JSON and collects its problems, and the folder of each subject
//! turns its keys into typed values. `loop_` puts those together as a [`Definition`]. To add a key, add a field to its
//! struct in `written`, and read it in its subject's `read` function.

mod agent;
mod connections;
mod equipment;
mod file;
mod filter;
mod loop_;
mod names;
mod ranges;
pub mod reader;
mod report;
mod settings;
mod size;
#[cfg(test)]
mod tests;
mod triggers;
mod variants;
mod written;

pub use self::{
    agent::{Agent, AgentConfig, Builtin, Package, Reviewer, Source, Stage, StageAgent, StageKind, Stages},
    connections::{
        Author, CommitKey, Connection, Destination, ForgeConnection, Linear, Listener, Login, RefreshGrant, Smtp,
        source_key, stored_source_key,
    },
    equipment::{
        Connector, ContextRef, Database, Environment, EnvironmentRef, Equipment, ForkAccess, HOST_IMAGE, HostRule,
        Network, Registry, Remote, Service, Setup, SkillRef, ToolRef, ToolchainRef,
    },
    file::{KeysFile, LoopFile, amend_file, file_with_keys, on_one_line, write_file, write_keys},
    loop_::{Ceilings, Definition, FireParameters, Place, Plan, Purpose, check_role},
    names::{
        branch_name, plain_name, repo_key, role_name, sandbox_variable, slug, variable_name, web_address, worker_label,
    },
    report::render_problems,
    settings::{
        Caps, Concurrency, Deliver, FailurePolicy, Limits, Metric, Pool, RepoRef, RunLimits, TITLE_PLACEHOLDER,
    },
    size::LARGEST_FILE,
    triggers::{Trigger, TriggerKind},
    variants::{Accounts, AskedInput, Overrides, as_list, check_inputs, missing_account},
    written::{
        AllowedWrite, ConnectionKeys, ConnectorKeys, Effort, EnvironmentKeys, Form, Layout, Mode, Protocol, RoleKeys,
        Security, SourceKeys, ToolAccess, WrittenKeys, schema,
    },
};
pub(crate) use self::{file::front_matter, loop_::Variation};
