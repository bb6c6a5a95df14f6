//! The connections through which work comes in: GitHub, Gitea or Forgejo, and Linear.

use std::time::Duration;

use url::Url;

use super::{connection::token, is_word, reader::Table, repo_key};
use crate::{problem::Problem, signing::SigningKey, units, words};

const USUAL_POLL: Duration = Duration::from_mins(1);

words! {
    /// Each is also the provider in the names of its events.
    pub enum ForgeKind { Github, Gitea }
}

#[derive(Clone)]
pub struct Forge {
    pub kind: ForgeKind,
    /// Of its web pages, with a slash at the end.
    pub url: Url,
    pub login: Login,
    /// Without one it takes no webhooks.
    pub secret: Option<SigningKey>,
    pub poll: Option<Duration>,
    /// Like `owner/name` or `owner/*`. With none, it serves all that its credential can reach.
    repos: Vec<String>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Login {
    Token(String),
    App { id: String, private_key: String },
}

#[derive(Clone)]
pub struct Linear {
    pub url: Url,
    pub token: String,
    pub secret: Option<SigningKey>,
}

impl Forge {
    pub(super) fn read(table: &Table<'_>, kind: ForgeKind, url: Option<Url>) -> Option<Self> {
        let secret = table.parse("secret", SigningKey::plain);
        let repos = table.list("repos", |it| it.parse(pattern));
        let poll = table.parse("poll", poll).unwrap_or(Some(USUAL_POLL));
        if poll.is_none() && table.get("secret").is_none() {
            table.reject("poll", "with no `secret` for webhooks either, nothing would be heard", "add one, or poll");
        }
        let login = match table.text("app_id") {
            Some(_) if table.get("token").is_some() => {
                table.reject("token", "the connection has an App too", "give either `token` or `app_id`");
                return None;
            }
            Some(id) => Login::App { id, private_key: table.require("private_key")?.text()? },
            None => Login::Token(table.require("token")?.parse(token)?),
        };
        Some(Self { kind, url: url?, login, secret, poll, repos })
    }

    /// A repository's `owner/name`, if this connection serves it.
    pub fn name_of(&self, repo: &str) -> Option<String> {
        let name = repo_key(repo).strip_prefix(&self.url.as_str().to_lowercase())?.to_owned();
        let is_part = |part: &str| is_word(part.trim_start_matches(['.', '_', '-']), "._-");
        let (owner, _) = name.split_once('/').filter(|(owner, rest)| is_part(owner) && is_part(rest))?;
        let is_served = self.repos.is_empty() || self.repos.iter().any(|it| *it == name || *it == format!("{owner}/*"));
        is_served.then_some(name)
    }

    /// Where the routes of its REST API begin, with a slash at the end.
    pub fn api(&self) -> String {
        let host = self.url.host_str().unwrap_or_default();
        match self.kind {
            ForgeKind::Github if host == "github.com" || host.ends_with(".ghe.com") => format!("https://api.{host}/"),
            ForgeKind::Github => format!("{}api/v3/", self.url),
            ForgeKind::Gitea => format!("{}api/v1/", self.url),
        }
    }
}

fn pattern(text: &str) -> Result<String, Problem> {
    let is_valid = text.split_once('/').is_some_and(|(owner, name)| {
        is_word(owner, "._-") && (name == "*" || is_word(name.trim_start_matches(['.', '_', '-']), "._-"))
    });
    let invalid = || Problem::new(format!("`{text}` names no repository"), "write OWNER/NAME or OWNER/*");
    is_valid.then(|| text.to_lowercase()).ok_or_else(invalid)
}

fn poll(text: &str) -> Result<Option<Duration>, Problem> {
    match text.to_lowercase().as_str() {
        "false" | "no" | "off" | "never" => Ok(None),
        "true" | "yes" | "on" => Ok(Some(USUAL_POLL)),
        _ => match units::duration(text)? {
            pause if (Duration::from_secs(1)..=Duration::from_hours(24)).contains(&pause) => Ok(Some(pause)),
            _ => Err(Problem::new(format!("`{text}` is out of range"), "give from 1s to 24h, or `off`")),
        },
    }
}
