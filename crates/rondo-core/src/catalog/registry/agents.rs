//! The agents that an org registers, and where each is installed from. The serialised names are public.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::limits::{LARGEST_RECORD, check_label};
use crate::{
    catalog::resources::InstallSource,
    definition::{Agent, Builtin, Package, Source, web_address},
    ids::AgentId,
    problem::Problem,
    string_enum,
    text::{self, is_word},
};

const MOST_SETUP_LINES: usize = 100;

string_enum! {
    /// The kind of place that a registered agent is installed from.
    pub enum SourceKind { Npm, Pip, Git, Object }
}

/// An agent that an org has registered. The record never changes; registering its name again makes a later version.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RegisteredAgent {
    pub id: AgentId,
    pub name: String,
    pub version: Option<String>,
    pub source: Option<AgentSource>,
    /// Whether the operator registered the agent, whose source may then be at a private address.
    pub is_operators: bool,
    pub created_at: Timestamp,
}

/// Where an agent is installed from. Give `type`, and only the one field that it names.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AgentSource {
    #[serde(rename = "type")]
    pub kind: SourceKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub npm: Option<PackageSource>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pip: Option<PackageSource>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub git: Option<GitSource>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<ObjectSource>,
}

/// A package of npm or PyPI that holds an agent.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PackageSource {
    pub package_name: String,
    pub registry_url: Option<String>,
    pub agent_setup: Option<Vec<String>>,
}

/// A git repository that holds an agent.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GitSource {
    pub repository: String,
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    pub agent_setup: Option<Vec<String>>,
}

/// An uploaded object that holds an agent.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ObjectSource {
    pub object_id: String,
    pub agent_setup: Option<Vec<String>>,
}

/// Where an agent comes from, as far as that can be told without the store.
pub enum SourceLocation<'a> {
    Known(InstallSource),
    Object(&'a str),
}

/// The conditions of a search for agents, all of which must hold. `name` is a part of the name, and `search` is a part
/// of the name or the id, in any letter case.
#[derive(Debug, Default)]
pub struct AgentFilter {
    pub name: Option<String>,
    pub search: Option<String>,
    /// The version to find. `latest` finds the newest record of each name.
    pub version: Option<String>,
}

impl RegisteredAgent {
    /// Validates the record alone. Nothing is fetched until a run needs the agent.
    pub fn check(&self) -> Result<(), Problem> {
        check_label(&self.name, "name")?;
        self.version.iter().try_for_each(|version| check_label(version, "version"))?;
        if Builtin::named(&self.name).is_some() {
            let message = format!("in a loop, `{}` always means the built-in agent", self.name);
            return Err(Problem::new(message, "choose another name").at_key("name"));
        }
        let as_in_a_loop = Agent::Registered { name: self.name.clone(), version: None };
        if self.name.parse() != Ok(as_in_a_loop) || self.name.parse::<AgentId>().is_ok() {
            let remedy =
                "use letters, digits and . _ - /, in a name that is no id and not a slip of `claude` or `codex`";
            return Err(Problem::new(format!("no loop could name the agent `{}`", self.name), remedy).at_key("name"));
        }
        let Some(source) = &self.source else { return Ok(()) };
        let setup = source.setup();
        let key = format!("source.{}.agent_setup", source.kind);
        if setup.len() > MOST_SETUP_LINES || setup.concat().len() > LARGEST_RECORD || setup.concat().contains('\0') {
            return Err(
                Problem::new("it is too long, or holds a NUL", "give up to 100 lines, of 64 KiB in all").at_key(key)
            );
        }
        source.location(self.version.as_deref()).map(drop)
    }
}

impl AgentSource {
    /// Gives the commands that are run after the agent has been installed.
    pub fn setup(&self) -> &[String] {
        let packages = self.npm.iter().chain(&self.pip).map(|package| &package.agent_setup);
        let others =
            self.git.iter().map(|git| &git.agent_setup).chain(self.object.iter().map(|object| &object.agent_setup));
        packages.chain(others).flatten().next().map_or(&[], Vec::as_slice)
    }

    /// Validates the source and says where it points. `version` pins a package, and is only a label otherwise.
    pub fn location(&self, version: Option<&str>) -> Result<SourceLocation<'_>, Problem> {
        let at = |key: &'static str| move |problem: Problem| problem.at_key(format!("source.{}.{key}", self.kind));
        let package = |source, given: &PackageSource| {
            Package::new(source, &given.package_name, None).map_err(at("package_name"))?;
            let package =
                Package::new(source, &given.package_name, version).map_err(|problem| problem.at_key("version"))?;
            let registry = given.registry_url.as_deref().map(web_address).transpose().map_err(at("registry_url"))?;
            Ok(SourceLocation::Known(InstallSource::Package { package, registry }))
        };
        match (self.kind, &self.npm, &self.pip, &self.git, &self.object) {
            (SourceKind::Npm, Some(npm), None, None, None) => package(Source::Npm, npm),
            (SourceKind::Pip, None, Some(pip), None, None) => package(Source::Pip, pip),
            (SourceKind::Git, None, None, Some(git), None) => {
                let reference = git.reference.as_deref().unwrap_or("HEAD");
                let repository = git_repository(&git.repository).map_err(at("repository"))?;
                Ok(SourceLocation::Known(InstallSource::Git {
                    repository,
                    reference: git_reference(reference).map_err(at("ref"))?,
                }))
            }
            (SourceKind::Object, None, None, None, Some(object)) => {
                check_label(&object.object_id, "source.object.object_id")
                    .map(|()| SourceLocation::Object(&object.object_id))
            }
            (kind, ..) => {
                let problem = Problem::new(format!("its type is {kind}"), format!("give `{kind}`, and no other part"));
                Err(problem.at_key("source"))
            }
        }
    }
}

fn git_repository(text: &str) -> Result<String, Problem> {
    check_label(text, "")?;
    match text.strip_prefix("file://").unwrap_or(text) {
        folder if folder.starts_with('/') => Ok(folder.to_owned()),
        url => web_address(url).map(String::from),
    }
}

fn git_reference(text: &str) -> Result<String, Problem> {
    let is_valid = is_word(text, "._-+/@");
    let problem =
        || Problem::new(format!("`{}` is not a ref", text::one_line(text, 100)), "give a branch, a tag or a commit");
    is_valid.then(|| text.to_owned()).ok_or_else(problem)
}
