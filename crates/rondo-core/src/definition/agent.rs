//! Which agent does the work, and how it is started.

use std::{fmt, str::FromStr};

use strum::VariantNames;

use super::reader::Table;
use crate::{
    problem::{Problem, suggest},
    words,
};

words! {
    pub enum Builtin { Claude, Codex }
}

words! {
    pub enum Source { Npm, Pip }
}

words! {
    pub enum Provider { Anthropic, Openai }
}

words! {
    pub enum Effort { Low, Medium, High, Xhigh, Max }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Worker {
    pub agent: Option<Agent>,
    pub command: Option<String>,
    pub model: Option<String>,
    pub effort: Option<Effort>,
    pub role: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Agent {
    pub builtin: Option<Builtin>,
    pub source: Source,
    pub package: String,
    pub version: Option<String>,
}

impl Worker {
    pub(super) fn read(table: &Table<'_>) -> Self {
        if ["agent", "command", "role"].iter().all(|key| table.get(key).is_none()) {
            table.reject(
                "agent",
                "nothing says who does the work",
                "add `agent: claude`, `agent: codex` or a `command`",
            );
        }
        Self {
            agent: table.parse("agent", str::parse),
            command: table.text("command"),
            model: table.parse("model", model_name),
            effort: table.word("effort"),
            role: table.parse("role", role_name),
        }
    }

    /// The built-in agent that Rondo drives itself. With a `command`, the owner's line drives it instead.
    pub fn driven(&self) -> Option<Builtin> {
        self.agent.as_ref()?.builtin.filter(|_| self.command.is_none())
    }

    pub fn model(&self) -> Option<&str> {
        self.model.as_deref().or(self.driven().map(Builtin::default_model))
    }
}

impl Builtin {
    pub fn provider(self) -> Provider {
        match self {
            Self::Claude => Provider::Anthropic,
            Self::Codex => Provider::Openai,
        }
    }

    /// Chosen by Rondo and not by the agent, so that it has a known price and the default `usd` limits hold.
    pub fn default_model(self) -> &'static str {
        match self {
            Self::Claude => "claude-sonnet-5-5",
            Self::Codex => "gpt-6.2-sol",
        }
    }

    fn package(self) -> (&'static str, &'static str) {
        match self {
            Self::Claude => ("@anthropic-ai/claude-code", "2.1.358"),
            Self::Codex => ("@openai/codex", "0.177.3"),
        }
    }
}

impl Provider {
    pub fn key_variable(self) -> &'static str {
        match self {
            Self::Anthropic => "ANTHROPIC_API_KEY",
            Self::Openai => "OPENAI_API_KEY",
        }
    }

    pub fn url_variable(self) -> &'static str {
        match self {
            Self::Anthropic => "ANTHROPIC_BASE_URL",
            Self::Openai => "OPENAI_BASE_URL",
        }
    }
}

impl FromStr for Agent {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let lower = text.to_lowercase();
        let (source, rest) = match lower.split_once(':') {
            Some((source, rest)) => (Some(source.trim()), rest.trim()),
            None => (None, lower.as_str()),
        };
        let (name, version) = match rest.rsplit_once("==").or_else(|| rest.rsplit_once('@')) {
            Some((name, version)) if !name.is_empty() => (name, Some(version)),
            _ => (rest, None),
        };
        let unknown = |remedy: String| Problem::new(format!("`{text}` is not a known agent"), remedy);
        let forms = "use claude, codex, npm:PACKAGE[@VERSION] or pip:PACKAGE[@VERSION]";
        if !version.is_none_or(|version| is_word(version, ".-+")) {
            return Err(unknown("give an exact version, like 1.2.3".into()));
        }
        let Some(source) = source else {
            let builtin: Builtin = name.parse().map_err(|_| match suggest(name, Builtin::VARIANTS) {
                near if near.ends_with('?') => unknown(near),
                _ => unknown(forms.into()),
            })?;
            let (package, pinned) = builtin.package();
            let version = Some(version.unwrap_or(pinned).to_owned());
            return Ok(Self { builtin: Some(builtin), source: Source::Npm, package: package.into(), version });
        };
        let source = source.parse().map_err(|_| unknown(forms.into()))?;
        // A name must not be readable as an option, a path or a URL.
        let is_package = match (source, name.strip_prefix('@').and_then(|scoped| scoped.split_once('/'))) {
            (Source::Npm, Some((scope, name))) => is_word(scope, "._-") && is_word(name, "._-"),
            _ => is_word(name, "._-"),
        };
        if !is_package {
            return Err(unknown(format!("give the name of a package as {source} knows it")));
        }
        let version = version.filter(|version| *version != "latest").map(str::to_owned);
        Ok(Self { builtin: None, source, package: name.into(), version })
    }
}

impl fmt::Display for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.builtin {
            Some(builtin) => write!(f, "{builtin}")?,
            None => write!(f, "{}:{}", self.source, self.package)?,
        }
        self.version.iter().try_for_each(|version| write!(f, "@{version}"))
    }
}

pub fn role_name(text: &str) -> Result<String, Problem> {
    if !is_word(text, "._-") || !text.starts_with(|c: char| c.is_ascii_alphabetic()) {
        return Err(Problem::new(
            format!("`{text}` cannot name a role"),
            "start with a letter, and use digits and . _ -",
        ));
    }
    Ok(text.to_owned())
}

fn model_name(text: &str) -> Result<String, Problem> {
    if !is_word(text, "._-:/@[]") {
        return Err(Problem::new(format!("`{text}` is not a model's name"), "write it like claude-sonnet-5-5"));
    }
    Ok(text.to_owned())
}

/// Whether `text` is a letter or digit followed by those or by any of `also`, and of a sane length.
pub fn is_word(text: &str, also: &str) -> bool {
    text.len() <= 100
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || also.contains(c))
}
