//! The rules for the names, addresses and patterns that a user gives.

use ignore::gitignore::GitignoreBuilder;
use url::Url;

use super::reader::Field;
use crate::{models::provider::Provider, paths::Globs, problem::Problem, text::is_word};

const SET_BY_RONDO: [&str; 6] = ["PATH", "HOME", "USER", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"];

pub(super) fn loop_name(name: &str) -> Result<String, Problem> {
    if name.chars().count() > 100 || name.contains(|c: char| c.is_control() || c == '/') {
        let remedy = "use up to 100 characters on one line, with no slash; `label` takes free text";
        return Err(Problem::new(format!("`{name}` cannot name a loop"), remedy));
    }
    Ok(name.to_owned())
}

/// Checks the name of an environment, a skill, a connector or a context. A plain name is safe in a path, a URL and a
/// tool's name.
pub fn plain_name(text: &str) -> Result<String, Problem> {
    let remedy = "use up to 64 letters, digits, `-` and `_`, starting with a letter or digit";
    let is_plain = is_word(text, "_-") && text.len() <= 64;
    is_plain.then(|| text.to_owned()).ok_or_else(|| Problem::new(format!("`{text}` is not a plain name"), remedy))
}

/// Makes a plain name of free text. Text that is already a plain name stays as it is.
pub fn slug(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let joined: String = words.collect::<Vec<_>>().join("-").to_lowercase().chars().take(48).collect();
    plain_name(text).or(plain_name(joined.trim_end_matches('-'))).unwrap_or_else(|_| "unnamed".into())
}

pub fn role_name(text: &str) -> Result<String, Problem> {
    if !is_word(text, "._-") || !text.starts_with(|c: char| c.is_ascii_alphabetic()) {
        let remedy = "start with a letter, and use digits and . _ -";
        return Err(Problem::new(format!("`{text}` cannot name a role"), remedy));
    }
    Ok(text.to_owned())
}

pub(super) fn model_name(text: &str) -> Result<String, Problem> {
    if !is_word(text, "._-:/@[]") {
        return Err(Problem::new(format!("`{text}` is not a model's name"), "write it like claude-sonnet-5-5"));
    }
    Ok(text.to_owned())
}

/// Checks a worker's label and gives it in lower case, because letter case makes no difference to it.
pub fn worker_label(text: &str) -> Result<String, Problem> {
    let remedy = "use up to 64 letters, digits, dots, dashes and underscores";
    match is_word(text, ".-_") && text.len() <= 64 {
        true => Ok(text.to_lowercase()),
        false => Err(Problem::new(format!("`{text}` cannot label a worker"), remedy)),
    }
}

pub fn variable_name(text: &str) -> Result<String, Problem> {
    let is_valid = (1..=255).contains(&text.len())
        && !text.starts_with(|c: char| c.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let remedy = "use letters, digits and `_`, and start with no digit";
    is_valid.then(|| text.to_owned()).ok_or_else(|| Problem::new(format!("`{text}` cannot name a variable"), remedy))
}

/// Checks the name of a variable that a user wants set in a sandbox.
pub fn sandbox_variable(name: &str) -> Result<String, Problem> {
    if is_gateway_variable(name) {
        return Err(Problem::new("a model key never enters a sandbox", "remove it: the gateway adds the key"));
    }
    if name.starts_with("RONDO_") || SET_BY_RONDO.iter().any(|set| set.eq_ignore_ascii_case(name)) {
        return Err(Problem::new(format!("Rondo sets `{name}` itself"), "choose another name"));
    }
    variable_name(name)
}

/// Tells whether this is one of the variables in which a sandbox gets the gateway's address and token.
fn is_gateway_variable(name: &str) -> bool {
    let mut names = Provider::ALL.into_iter().flat_map(|provider| [provider.key_variable(), provider.url_variable()]);
    names.any(|known| known.eq_ignore_ascii_case(name))
}

/// Checks a service's token. The problem never quotes it.
pub(super) fn token(text: &str) -> Result<String, Problem> {
    let is_valid = text.chars().all(|c| c.is_ascii_graphic());
    is_valid.then(|| text.to_owned()).ok_or_else(|| Problem::new("it holds a space or is not ASCII", "copy it again"))
}

/// Parses an HTTP or HTTPS address. It may hold no login, because an address is shown to everyone who may read.
pub fn web_address(text: &str) -> Result<Url, Problem> {
    let has_no_login = |url: &Url| url.username().is_empty() && url.password().is_none();
    let problem = || Problem::new("it is not a web address, or holds a login", "use http or https, with no login");
    http_url(text).filter(has_no_login).ok_or_else(problem)
}

pub(super) fn http_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme()))
}

pub(super) fn read_web_address(field: &Field<'_>) -> Option<Url> {
    field.parse_or_keep(web_address, http_url)
}

/// Gives a key that is the same for every spelling of a repository's web address.
pub fn repo_key(repo: &str) -> String {
    let Ok(url) = Url::parse(repo) else { return repo.to_owned() };
    url.as_str().to_lowercase().trim_end_matches('/').trim_end_matches(".git").to_owned()
}

/// Checks a branch's name, and refuses whatever git would take for an option, a range or a refspec.
pub fn branch_name(text: &str) -> Result<String, Problem> {
    let is_valid = text.len() <= 250
        && !text.starts_with(['-', '+'])
        && !text.split('/').any(|part| part.is_empty() || part.starts_with('.'))
        && !text.contains("..")
        && !text.contains("@{")
        && !text.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c));
    is_valid
        .then(|| text.to_owned())
        .ok_or_else(|| Problem::new(format!("`{text}` is not a branch"), "name one like main"))
}

/// Normalises the path of a folder inside a repository. A path that leaves the repository has no meaning, even if it
/// is stored.
pub(super) fn inner_folder(text: &str) -> Result<String, Problem> {
    let parts: Vec<&str> = text.split('/').filter(|part| !["", "."].contains(part)).collect();
    if text.starts_with('/') || parts.contains(&"..") || text.contains(char::is_control) {
        return Err(Problem::new(format!("`{text}` is not inside the repository"), "write it like services/api"));
    }
    Ok(parts.join("/"))
}

/// Reads a pattern in the syntax of `.gitignore`. A stored one only has to compile.
pub(super) fn read_glob(field: &Field<'_>) -> Option<String> {
    field.parse_or_keep(Globs::validate, |text| {
        let (negation, path) = text.split_at(text.starts_with('!').into());
        let pattern = path.strip_prefix("./").map_or_else(|| text.to_owned(), |rest| format!("{negation}/{rest}"));
        GitignoreBuilder::new("").add_line(None, &pattern).ok()?.build().ok()?;
        Some(pattern)
    })
}
