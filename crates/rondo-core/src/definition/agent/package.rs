//! The names by which a loop asks for an agent or a tool.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use strum::VariantNames;

use crate::{definition::reader::Field, models::provider::Provider, problem::Problem, string_enum, text::is_word};

string_enum! {
    /// An agent that Rondo can drive by its own protocol.
    pub enum Builtin { Claude, Codex }
}

string_enum! {
    pub enum Source { Npm, Pip }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Agent {
    Package(Package),
    /// An agent in the org's registry. `name` may also be a record's id.
    Registered {
        name: String,
        version: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Package {
    pub builtin: Option<Builtin>,
    pub source: Source,
    pub name: String,
    pub version: Option<String>,
}

impl Builtin {
    pub const ALL: [Self; 2] = [Self::Claude, Self::Codex];

    pub fn provider(self) -> Provider {
        match self {
            Self::Claude => Provider::Anthropic,
            Self::Codex => Provider::Openai,
        }
    }

    /// Gives the model for a loop that names none. Rondo chooses it, and not the agent, so that it has a known price
    /// and the default `usd` limits hold.
    pub fn default_model(self) -> &'static str {
        match self {
            Self::Claude => "claude-sonnet-5-5",
            Self::Codex => "gpt-6.2-sol",
        }
    }

    /// Gives the agent's package, at the version that Rondo is tested with.
    pub fn package(self) -> Package {
        let (name, version) = match self {
            Self::Claude => ("@anthropic-ai/claude-code", "2.1.358"),
            Self::Codex => ("@openai/codex", "0.177.3"),
        };
        Package { builtin: Some(self), source: Source::Npm, name: name.into(), version: Some(version.into()) }
    }

    /// Finds a built-in agent by its name, or by its id in the registry.
    pub fn named(name: &str) -> Option<Self> {
        let name = name.to_lowercase();
        name.strip_prefix("agt_").unwrap_or(&name).parse().ok()
    }
}

impl Package {
    /// Checks a package's name and version, neither of which may be readable as an option, a path or a URL.
    pub fn new(source: Source, name: &str, version: Option<&str>) -> Result<Self, Problem> {
        let is_package = match (source, name.strip_prefix('@').and_then(|scoped| scoped.split_once('/'))) {
            (Source::Npm, Some((scope, name))) => is_word(scope, "._-") && is_word(name, "._-"),
            _ => is_word(name, "._-"),
        };
        if !is_package {
            let remedy = format!("give its bare name as {source} knows it; `agent_setup` can install more");
            return Err(Problem::new(format!("`{name}` is not a package"), remedy));
        }
        let version = version.filter(|version| *version != "latest").map(exact_version).transpose()?;
        Ok(Self { builtin: None, source, name: name.into(), version })
    }
}

fn exact_version(version: &str) -> Result<String, Problem> {
    let inexact = || Problem::new(format!("`{version}` is not a version"), "give an exact one, like 1.2.3");
    is_word(version, ".-+").then(|| version.to_owned()).ok_or_else(inexact)
}

/// The parts of `[SOURCE:]NAME[@VERSION]`.
struct Spelling<'a> {
    source: Option<&'a str>,
    name: &'a str,
    version: Option<&'a str>,
}

impl<'a> Spelling<'a> {
    fn split(text: &'a str) -> Self {
        let (source, rest) = text.split_once(':').map_or((None, text), |(source, rest)| (Some(source), rest.trim()));
        match rest.rsplit_once("==").or_else(|| rest.rsplit_once('@')) {
            Some((name, version)) if !name.is_empty() => Self { source, name, version: Some(version) },
            _ => Self { source, name: rest, version: None },
        }
    }
}

impl Agent {
    pub(crate) fn read(field: &Field<'_>) -> Option<Self> {
        field.parse_or_keep(str::parse, Self::parse_unchecked)
    }

    /// Parses an agent with no rule for names and versions. Gives `None` if its source is unknown.
    pub(crate) fn parse_unchecked(text: &str) -> Option<Self> {
        let Spelling { source, name, version } = Spelling::split(text);
        let version = version.map(str::to_owned);
        if let Some(source) = source {
            let source = source.trim().to_lowercase().parse().ok()?;
            let version = version.filter(|version| version != "latest");
            return Some(Self::Package(Package { builtin: None, source, name: name.to_lowercase(), version }));
        }
        Some(match Builtin::named(name).map(Builtin::package) {
            Some(pinned) => Self::Package(Package { version: version.or(pinned.version), ..pinned }),
            None => Self::Registered { name: name.into(), version },
        })
    }
}

impl FromStr for Agent {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let unknown = |remedy: &str| Problem::new(format!("`{text}` is not a known agent"), remedy);
        let forms =
            "use claude, codex, a registered NAME or id, npm:PACKAGE or pip:PACKAGE, each with an optional @VERSION";
        let agent = Self::parse_unchecked(text).ok_or_else(|| unknown(forms))?;
        match &agent {
            Self::Package(Package { source, name, version, .. }) => {
                Package::new(*source, name, version.as_deref())?;
            }
            Self::Registered { name, version } => {
                let is_near = |builtin: &&&str| strsim::damerau_levenshtein(builtin, &name.to_lowercase()) == 1;
                if let Some(builtin) = Builtin::VARIANTS.iter().find(is_near) {
                    return Err(unknown(&format!("did you mean `{builtin}`?")));
                }
                if !is_word(name, "._-/") || !version.as_ref().is_none_or(|version| is_word(version, "._-+/")) {
                    return Err(unknown(forms));
                }
            }
        }
        Ok(agent)
    }
}

impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.builtin {
            Some(builtin) => write!(f, "{builtin}")?,
            None => write!(f, "{}:{}", self.source, self.name)?,
        }
        self.version.iter().try_for_each(|version| write!(f, "@{version}"))
    }
}

impl fmt::Display for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Package(package) => package.fmt(f),
            Self::Registered { name, version: Some(version) } => write!(f, "{name}@{version}"),
            Self::Registered { name, version: None } => name.fmt(f),
        }
    }
}
