//! Reads and checks the variables of one upstream, from the host or from an org's secrets.

use std::{fs, path::Path};

use hyper::{
    HeaderMap,
    header::{HeaderName, HeaderValue},
};
use rondo_core::{
    models::variables::DEPLOYMENTS,
    problem::Problem,
    text::{self, is_word},
};
use secrecy::SecretString;
use url::Url;

use super::configured_url::ConfiguredUrl;

/// The words that mark a header as holding a credential, when its name has one of them.
const CREDENTIAL_WORDS: [&str; 9] =
    ["auth", "cookie", "credential", "jwt", "key", "password", "secret", "signature", "token"];

/// The secrets that an org has saved in place of the host's variables.
pub struct OrgVariables<'a> {
    pub org: &'a str,
    pub value: &'a dyn Fn(&str) -> Option<String>,
    /// Whether the URL that a variable gives may be at a private address.
    pub may_be_private: &'a dyn Fn(&str, &Url) -> bool,
}

pub(super) struct Variables<'a> {
    value: &'a dyn Fn(&str) -> Option<String>,
    org: Option<&'a OrgVariables<'a>>,
    /// The credentials that have been read, each after the name of its variable.
    pub(super) credentials: Vec<(&'static str, SecretString)>,
}

/// A model that an upstream knows by another name.
#[derive(Clone)]
pub(super) struct Deployment {
    pub(super) model: String,
    /// The name that is sent to the upstream in place of the model's.
    pub(super) name: String,
}

impl<'a> Variables<'a> {
    pub(super) fn of_host(value: &'a dyn Fn(&str) -> Option<String>) -> Self {
        Self { value, org: None, credentials: Vec::new() }
    }

    pub(super) fn of_org(org: &'a OrgVariables<'a>) -> Self {
        Self { value: org.value, org: Some(org), credentials: Vec::new() }
    }

    /// Reads a variable. An empty one counts as not set, which is how set-ups for routers switch a key off.
    pub(super) fn text(&self, name: &str) -> Option<String> {
        (self.value)(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    pub(super) fn is_on(&self, name: &str) -> bool {
        self.text(name).is_some_and(|value| ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str()))
    }

    /// Reads and checks a value that goes into a host name or a path, such as a region.
    pub(super) fn word(&self, name: &str) -> Result<Option<String>, Problem> {
        match self.text(name) {
            Some(word) if !is_word(&word, "-_.:") => {
                Err(Problem::new(format!("{name} is malformed"), "give only letters, digits and hyphens"))
            }
            word => Ok(word),
        }
    }

    pub(super) fn required_word(&self, name: &str) -> Result<String, Problem> {
        self.word(name)?.ok_or_else(|| Problem::new(format!("{name} is not set"), format!("export {name}")))
    }

    pub(super) fn credential(&mut self, name: &'static str) -> Result<Option<String>, Problem> {
        let Some(value) = self.text(name) else { return Ok(None) };
        if !value.chars().all(|c| c.is_ascii_graphic()) {
            return Err(Problem::new(
                format!("{name} holds more than a key"),
                "give the key alone, with no spaces or line ends",
            ));
        }
        self.credentials.push((name, value.clone().into()));
        Ok(Some(value))
    }

    /// Reads the JSON that a variable holds. On the host the variable may instead name a file, and if it is not set,
    /// the file at `default` below the home folder is read.
    pub(super) fn json_file(&mut self, name: &'static str, default: &str) -> Result<Option<String>, Problem> {
        let value = self.text(name);
        self.credentials.extend(value.clone().map(|value| (name, value.into())));
        let json = value.as_deref().map(|value| value.trim_start_matches('\u{feff}'));
        if self.org.is_some() || json.is_some_and(|json| json.starts_with('{')) {
            return Ok(json.map(str::to_owned));
        }
        let default = self.text("HOME").map(|home| Path::new(&home).join(default)).filter(|file| file.exists());
        let Some(file) = value.map(Into::into).or(default) else { return Ok(None) };
        let unreadable =
            |error| Problem::new(format!("cannot read {}: {error}", file.display()), format!("correct {name}"));
        text::decode(&fs::read(&file).map_err(unreadable)?).map(Some)
    }

    /// Reads the URL in a variable, or else takes `default`.
    pub(super) fn address(&self, variable: &'static str, default: &str) -> Result<ConfiguredUrl, Problem> {
        self.address_from(variable, self.text(variable).as_deref().unwrap_or(default))
    }

    /// Checks a URL that a variable has led to, such as one inside a credentials file.
    pub(super) fn address_from(&self, variable: &'static str, url: &str) -> Result<ConfiguredUrl, Problem> {
        let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme())).ok_or_else(|| {
            Problem::new(format!("{variable} is not a web address"), "begin it with https:// or http://, or unset it")
        })?;
        let may_be_private = self.org.is_none_or(|org| (org.may_be_private)(variable, &url));
        Ok(ConfiguredUrl { url, variable, may_be_private })
    }

    /// Reads the `Name: value` lines of the variable `list`, and a header for each of `single` whose variable is set.
    pub(super) fn headers(
        &mut self,
        list: &'static str,
        single: &[(&str, &'static str)],
    ) -> Result<HeaderMap, Problem> {
        let mut headers = HeaderMap::new();
        let single =
            single.iter().filter_map(|(header, name)| Some((*name, format!("{header}: {}", self.text(name)?))));
        let all: Vec<(&str, String)> = single.chain(self.text(list).map(|lines| (list, lines))).collect();
        for (variable, lines) in all {
            for line in lines.lines().filter(|line| !line.trim().is_empty()) {
                let (name, value) = header(line).ok_or_else(|| {
                    Problem::new(format!("{variable} has a line that is no header"), "write `Name: value` on each line")
                })?;
                headers.insert(name, value);
            }
        }
        if headers.values().any(HeaderValue::is_sensitive) {
            self.credentials.extend(self.text(list).map(|lines| (list, lines.into())));
        }
        Ok(headers)
    }

    pub(super) fn deployments(&self) -> Result<Vec<Deployment>, Problem> {
        let list = self.text(DEPLOYMENTS).unwrap_or_default();
        let pair = |pair: &str| {
            let names = pair.split_once('=').map(|(model, deployment)| (model.trim(), deployment.trim()));
            let names = names.filter(|(model, deployment)| !model.is_empty() && !deployment.is_empty());
            names.map(|(model, name)| Deployment { model: model.to_owned(), name: name.to_owned() }).ok_or_else(|| {
                let message = format!("{DEPLOYMENTS} has `{}`, which is no pair", text::one_line(pair, 100));
                Problem::new(message, "write it like claude-sonnet-5-5=my-sonnet,gpt-6.2-sol=my-gpt")
            })
        };
        list.split([',', '\n']).filter(|pair| !pair.trim().is_empty()).map(pair).collect()
    }
}

fn header(line: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_once(':')?;
    let mut value = HeaderValue::from_str(value.trim()).ok()?;
    let name: HeaderName = name.trim().parse().ok()?;
    value.set_sensitive(CREDENTIAL_WORDS.iter().any(|word| name.as_str().contains(word)));
    Some((name, value))
}
