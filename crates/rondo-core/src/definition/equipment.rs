//! What a loop asks to be given besides its agent: an environment, secrets, skills, connectors and a context.

use super::{
    ContextRef, Environment, Provider, SkillRef, is_word,
    reader::{Field, Table},
};
use crate::{problem::Problem, words};

const SET_BY_RONDO: [&str; 6] = ["PATH", "HOME", "USER", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"];

#[derive(Clone, Debug, Default)]
pub struct Equipment {
    pub environment: Option<EnvironmentRef>,
    /// A second environment, whose tools and cached setup are used.
    pub snapshot: Option<String>,
    pub secrets: Vec<String>,
    /// Whether the first of `skills` is the task.
    pub has_task_skill: bool,
    pub skills: Vec<SkillRef>,
    pub connectors: Vec<String>,
    pub context: Option<ContextRef>,
    pub rondo_tools: ToolAccess,
    pub layout: Option<Layout>,
}

#[derive(Clone, Debug)]
pub enum EnvironmentRef {
    Named(String),
    Written(Box<Environment>),
}

words! {
    /// How much of Rondo's own tools a run gets.
    #[derive(Default)]
    pub enum ToolAccess {
        #[default]
        Full,
        ReadOnly,
    }
}

words! {
    /// Another product's files and variables, for skills that were written for it.
    pub enum Layout { Tessl }
}

impl Layout {
    pub(super) fn setup_hook(self) -> String {
        match self {
            Self::Tessl => {
                "cd /work; [ ! -f .tessl/cloud-launch-setup.sh ] || bash .tessl/cloud-launch-setup.sh".into()
            }
        }
    }
}

impl Equipment {
    pub(super) fn read(root: &Table<'_>) -> Self {
        let environment = |field: Field<'_>| match field.value.is_object() {
            true => Some(EnvironmentRef::Written(Box::new(Environment::read_inline(&field)))),
            false => field.parse(plain_name).map(EnvironmentRef::Named),
        };
        let task = root.parse("skill", str::parse);
        Self {
            snapshot: root.parse("snapshot", plain_name),
            has_task_skill: task.is_some(),
            rondo_tools: root.word("rondo_tools").unwrap_or_default(),
            layout: root.word("layout"),
            environment: root.get("environment").and_then(environment),
            secrets: root.list("secrets", |secret| secret.parse(given_variable)),
            skills: task.into_iter().chain(root.list("skills", |skill| skill.parse(str::parse))).collect(),
            connectors: root.list("connectors", |connector| connector.parse(plain_name)),
            context: ContextRef::read(root),
        }
    }
}

/// A plain name for free text. One that is plain already stays as it is.
pub fn slug(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let made: String = words.collect::<Vec<_>>().join("-").to_lowercase().chars().take(48).collect();
    plain_name(text).or(plain_name(made.trim_end_matches('-'))).unwrap_or_else(|_| "unnamed".into())
}

/// For an environment, a skill, a connector or a context. It is safe in a path, a URL and a tool's name.
pub fn plain_name(text: &str) -> Result<String, Problem> {
    let remedy = "use up to 64 letters, digits, `-` and `_`, starting with a letter or digit";
    let is_plain = is_word(text, "_-") && text.len() <= 64;
    is_plain.then(|| text.to_owned()).ok_or_else(|| Problem::new(format!("`{text}` is not a plain name"), remedy))
}

pub fn variable_name(text: &str) -> Result<String, Problem> {
    let is_valid = (1..=255).contains(&text.len())
        && !text.starts_with(|c: char| c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let remedy = "use letters, digits and `_`, and start with no digit";
    is_valid.then(|| text.to_owned()).ok_or_else(|| Problem::new(format!("`{text}` cannot name a variable"), remedy))
}

/// Whether it is one of the variables in which a sandbox gets the gateway's address and token.
fn is_for_models(name: &str) -> bool {
    let mut names = Provider::ALL.into_iter().flat_map(|provider| [provider.key_variable(), provider.url_variable()]);
    names.any(|known| known.eq_ignore_ascii_case(name))
}

/// A variable that may be set in a sandbox.
pub(super) fn given_variable(name: &str) -> Result<String, Problem> {
    if is_for_models(name) {
        return Err(Problem::new("a model key never enters a sandbox", "remove it: the gateway adds the key"));
    }
    if name.starts_with("RONDO_") || SET_BY_RONDO.iter().any(|set| set.eq_ignore_ascii_case(name)) {
        return Err(Problem::new(format!("Rondo sets `{name}` itself"), "choose another name"));
    }
    variable_name(name)
}
