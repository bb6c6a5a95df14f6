//! What an org registers: agents, and the objects that some come from. The serialised names are public.

use std::collections::BTreeMap;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    definition::{Builtin, Package, Source, is_word, web_address},
    ids::{AgentId, ObjectId},
    kit::Origin,
    problem::Problem,
    text, words,
};

const LONGEST_NAME: usize = 255;
const MOST_SETUP_LINES: usize = 100;
const LARGEST_RECORD: usize = 64 * 1024;

words! {
    pub enum SourceKind { Npm, Pip, Git, Object }
}

words! {
    pub enum Packing { Unspecified, Text, Binary, Gzip, Tar, Tgz }
}

words! {
    pub enum ObjectState { Uploading, ReadOnly, Deleted }
}

/// It never changes. Registering a name again makes a later version of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RegisteredAgent {
    pub id: AgentId,
    pub name: String,
    pub version: Option<String>,
    pub source: Option<AgentSource>,
    pub is_operators: bool,
    pub created_at: Timestamp,
}

/// Only the part that `type` names may be given.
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

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PackageSource {
    pub package_name: String,
    pub registry_url: Option<String>,
    pub agent_setup: Option<Vec<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GitSource {
    pub repository: String,
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    pub agent_setup: Option<Vec<String>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ObjectSource {
    pub object_id: String,
    pub agent_setup: Option<Vec<String>>,
}

/// Where an agent comes from, as far as that can be told without the store.
pub enum Whence<'a> {
    Known(Origin),
    Object(&'a str),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Object {
    pub id: ObjectId,
    pub name: String,
    pub packing: Packing,
    pub state: ObjectState,
    pub metadata: Option<BTreeMap<String, String>>,
    pub content: Option<Content>,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Content {
    /// Its name in the folder of objects. Each upload has its own, so that a late one cannot replace what is in use.
    pub file: String,
    pub digest: String,
    pub bytes: u64,
}

impl RegisteredAgent {
    /// Looks only at the record: nothing is fetched until a run needs it.
    pub fn check(&self) -> Result<(), Problem> {
        check_label(&self.name, "name")?;
        self.version.iter().try_for_each(|version| check_label(version, "version"))?;
        if Builtin::named(&self.name).is_some() {
            let message = format!("in a loop, `{}` always means the built-in agent", self.name);
            return Err(Problem::new(message, "choose another name").at_key("name"));
        }
        let Some(source) = &self.source else { return Ok(()) };
        let setup = source.setup();
        let key = format!("source.{}.agent_setup", source.kind);
        if setup.len() > MOST_SETUP_LINES || setup.concat().len() > LARGEST_RECORD || setup.concat().contains('\0') {
            return Err(
                Problem::new("it is too long, or holds a NUL", "give up to 100 lines, of 64 KiB in all").at_key(key)
            );
        }
        source.whence(self.version.as_deref()).map(drop)
    }
}

impl AgentSource {
    pub fn setup(&self) -> &[String] {
        let of_package = self.npm.iter().chain(&self.pip).map(|package| &package.agent_setup);
        let others = self.git.iter().map(|git| &git.agent_setup).chain(self.object.iter().map(|of| &of.agent_setup));
        of_package.chain(others).flatten().next().map_or(&[], Vec::as_slice)
    }

    /// `version` pins a package, and is only a label otherwise.
    pub fn whence(&self, version: Option<&str>) -> Result<Whence<'_>, Problem> {
        let at = |key: &'static str| move |problem: Problem| problem.at_key(format!("source.{}.{key}", self.kind));
        let package = |source, given: &PackageSource| {
            Package::new(source, &given.package_name, None).map_err(at("package_name"))?;
            let package =
                Package::new(source, &given.package_name, version).map_err(|problem| problem.at_key("version"))?;
            let registry = given.registry_url.as_deref().map(web_address).transpose().map_err(at("registry_url"))?;
            Ok(Whence::Known(Origin::Package { package, registry }))
        };
        match (self.kind, &self.npm, &self.pip, &self.git, &self.object) {
            (SourceKind::Npm, Some(npm), None, None, None) => package(Source::Npm, npm),
            (SourceKind::Pip, None, Some(pip), None, None) => package(Source::Pip, pip),
            (SourceKind::Git, None, None, Some(git), None) => {
                let reference = git.reference.as_deref().unwrap_or("HEAD");
                let repository = git_repository(&git.repository).map_err(at("repository"))?;
                Ok(Whence::Known(Origin::Git { repository, reference: git_reference(reference).map_err(at("ref"))? }))
            }
            (SourceKind::Object, None, None, None, Some(object)) => {
                check_label(&object.object_id, "source.object.object_id").map(|()| Whence::Object(&object.object_id))
            }
            (kind, ..) => {
                let problem = Problem::new(format!("its type is {kind}"), format!("give `{kind}`, and no other part"));
                Err(problem.at_key("source"))
            }
        }
    }
}

impl Object {
    pub fn check(&self) -> Result<(), Problem> {
        check_label(&self.name, "name")?;
        let bytes: usize = self.metadata.iter().flatten().map(|(key, value)| key.len() + value.len() + 8).sum();
        let too_large = || Problem::new("it is over 64 KiB", "put it in the object itself").at_key("metadata");
        (bytes <= LARGEST_RECORD).then_some(()).ok_or_else(too_large)
    }

    /// The bytes go a little after their time, but nobody is served them meanwhile.
    pub fn as_of(self, now: Timestamp) -> Self {
        match self.expires_at.is_some_and(|end| end <= now) {
            true => Self { state: ObjectState::Deleted, ..self },
            false => self,
        }
    }
}

fn check_label(label: &str, key: &str) -> Result<(), Problem> {
    let is_valid = !label.trim().is_empty() && label.len() <= LONGEST_NAME && text::plain(label) == label;
    let problem = || Problem::new("it is empty, too long or not plain", "give one line of up to 255 bytes").at_key(key);
    (is_valid && !label.contains('\n')).then_some(()).ok_or_else(problem)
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
