//! The agents, tools, skills, connectors and secrets that a loop's names stood for when a run began.

use std::{collections::BTreeMap, fmt, path::PathBuf};

use serde::{Deserialize, Serialize};
use url::Url;

pub use super::logins::{RegistryAccess, RegistryLogin};
use crate::{
    catalog::object_format::ObjectFormat,
    definition::{AgentConfig, Connector, Definition, ForkAccess, Network, Package, Service, Setup, ToolchainRef},
    paths::file_name,
    text::mask::Mask,
};

/// All that a run is given. It holds secrets, so it is only ever stored encrypted.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ResolvedResources {
    #[serde(flatten)]
    pub agents: AgentInstalls,
    pub tools: Vec<Tool>,
    pub toolchains: Vec<ToolchainRef>,
    pub services: Vec<Service>,
    pub image: Option<String>,
    pub network: Network,
    /// Whether the operator wrote `network`. Nobody else can open a private address.
    pub network_is_operators: bool,
    pub registries: RegistryAccess,
    /// Whether the run's own sandboxes go without the registries' logins. Its agents and tools are still installed with
    /// them.
    pub withholds_logins: bool,
    pub user_namespaces: bool,
    pub variables: Vec<(String, String)>,
    pub secrets: Vec<Secret>,
    pub setup: Setup,
    pub skills: Vec<Skill>,
    pub connectors: Vec<ResolvedConnector>,
    /// The loop's repositories that a connection serves.
    pub connected: Vec<String>,
}

/// How to install each of a run's agents.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentInstalls {
    /// The one that the loop's own `agent` names.
    pub agent: Option<InstallSpec>,
    pub reviewer: Option<InstallSpec>,
    /// The other agents that stages and candidates name, by that name.
    pub other_agents: BTreeMap<String, InstallSpec>,
}

/// How to install an agent or a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InstallSpec {
    /// The name and any version of the agent, if it is a registered one.
    pub registered: Option<(String, Option<String>)>,
    pub origin: InstallSource,
    pub setup: Vec<String>,
    /// Whether the operator named the source, which may then be at a private address.
    pub is_operators: bool,
}

/// Where the files of an agent or a tool are fetched from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum InstallSource {
    Package {
        package: Package,
        registry: Option<Url>,
    },
    /// A git repository. `repository` is a web address, or a folder of the host.
    Git {
        repository: String,
        reference: String,
    },
    /// An uploaded object. `file` is its name in the folder of objects.
    Object {
        file: String,
        digest: String,
        name: String,
        packing: ObjectFormat,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Tool {
    Installed(InstallSpec),
    Folder(PathBuf),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Secret {
    pub name: String,
    pub value: String,
    /// A mark that changes whenever the value does.
    pub revision: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Skill {
    /// A folder of the repository, and the name of one of the skills in it.
    Repository(PathBuf, Option<String>),
    Uploaded {
        name: String,
        digest: String,
    },
    BuiltIn(String),
    Bundle {
        name: String,
        digest: String,
    },
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ResolvedConnector {
    pub name: String,
    pub connector: Connector,
    pub is_operators: bool,
}

impl ResolvedResources {
    /// Takes away what a run on a fork's commit may not have, and names the secrets and connectors among that.
    pub fn withhold_from_fork(&mut self, allowed: &ForkAccess) -> Vec<String> {
        let connectors = self.connectors.extract_if(.., |offered| !allowed.connectors.contains(&offered.name));
        let mut withheld: Vec<String> = connectors.map(|offered| format!("the connector `{}`", offered.name)).collect();
        let is_needed_by_a_connector = |name: &String| {
            self.connectors
                .iter()
                .any(|offered| matches!(&offered.connector, Connector::Stdio { secrets, .. } if secrets.contains(name)))
        };
        let secrets = self
            .secrets
            .extract_if(.., |it| !allowed.secrets.contains(&it.name) && !is_needed_by_a_connector(&it.name));
        withheld.extend(secrets.map(|secret| format!("the secret {}", secret.name)));
        self.withholds_logins = !allowed.registry_logins;
        withheld
    }

    /// Gives the registries as the run's own sandboxes have them.
    pub fn registries_in_sandboxes(&self) -> RegistryAccess {
        if self.withholds_logins { self.registries.without_logins() } else { self.registries.clone() }
    }

    /// Builds the mask for the run's secrets. A remote connector's credentials are left out, since they never enter a
    /// sandbox.
    pub fn mask(&self) -> Mask {
        let secrets = self.secrets.iter().map(|secret| (secret.name.as_str(), secret.value.as_str()));
        Mask::new(secrets)
    }
}

impl AgentInstalls {
    /// Gives what is installed for the agent of a stage or a candidate, unless that is only a command.
    pub fn for_agent(&self, config: &AgentConfig, definition: &Definition) -> Option<&InstallSpec> {
        match &config.program {
            program if *program == definition.agent.program => self.agent.as_ref(),
            program => self.other_agents.get(&program.as_ref()?.to_string()),
        }
    }

    /// Replaces what is installed for that agent, once its exact version is known.
    pub fn pin(&mut self, config: &AgentConfig, definition: &Definition, recipe: InstallSpec) {
        match &config.program {
            program if *program == definition.agent.program => self.agent = Some(recipe),
            program => self.other_agents.extend(program.as_ref().map(|program| (program.to_string(), recipe))),
        }
    }

    /// Gives the exact name and version of that agent.
    pub fn name_of(&self, config: &AgentConfig, definition: &Definition) -> String {
        InstallSpec::name_or_command(self.for_agent(config, definition))
    }
}

impl InstallSpec {
    pub fn name_or_command(recipe: Option<&Self>) -> String {
        recipe.map_or("command".to_owned(), Self::to_string)
    }

    pub fn of(package: Package) -> Self {
        Self {
            registered: None,
            origin: InstallSource::Package { package, registry: None },
            setup: vec![],
            is_operators: false,
        }
    }

    /// Gives the name without a version, source or scope.
    pub fn short_name(&self) -> String {
        let name = match (&self.registered, &self.origin) {
            (None, InstallSource::Package { package: Package { builtin: Some(builtin), .. }, .. }) => {
                &builtin.to_string()
            }
            (Some((name, _)), _)
            | (None, InstallSource::Git { repository: name, .. } | InstallSource::Object { name, .. }) => name,
            (None, InstallSource::Package { package, .. }) => &package.name,
        };
        file_name(name)
    }
}

impl fmt::Display for InstallSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.registered {
            Some((name, Some(version))) => write!(f, "{name}@{version}"),
            Some((name, None)) => name.fmt(f),
            None => self.origin.fmt(f),
        }
    }
}

impl fmt::Display for InstallSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Package { package, .. } => package.fmt(f),
            Self::Git { repository, reference } => write!(f, "git:{repository}#{reference}"),
            Self::Object { digest, .. } => write!(f, "object:sha256:{digest}"),
        }
    }
}
