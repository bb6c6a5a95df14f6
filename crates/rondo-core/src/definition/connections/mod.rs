//! Connections, which say how to reach a forge, Linear, or a service that carries notices.

mod commits;
mod forge;
mod linear;
mod notify;
mod smtp;
mod source;

use serde_json::Value;
use url::Url;

pub use self::{
    commits::{Author, CommitKey},
    forge::{ForgeConnection, Login},
    linear::{Linear, RefreshGrant},
    notify::{Destination, Listener},
    smtp::Smtp,
    source::{source_key, stored_source_key},
};
use crate::{
    definition::{
        names::{http_url, read_web_address, token, web_address},
        reader::{self, Field, Origin, Table},
        written::{EmailKeys, GiteaKeys, GithubKeys, GitlabKeys, LinearKeys, NtfyKeys, SlackKeys, WebhookKeys},
    },
    events::ForgeKind,
    problem::Problem,
    signing::SigningKey,
    string_enum,
};

const GITHUB: &str = "https://github.com/";
const GITLAB: &str = "https://gitlab.com/";
const LINEAR: &str = "https://api.linear.app/";
const SLACK: &str = "https://slack.com/api/";
const NTFY: &str = "https://ntfy.sh/";

string_enum! {
    /// The `type` of a connection.
    enum Service { Github, Gitea, Forgejo, Gitlab, Linear, Slack, Email, Ntfy, Webhook }
}

pub enum Connection {
    Forge(ForgeConnection),
    Linear(Linear),
    Slack { url: Url, token: String },
    Email(Smtp),
    Ntfy { url: Url, token: Option<String> },
    Webhook { url: Url, key: SigningKey },
}

impl Connection {
    /// Validates a user's keys, and lists every problem with them.
    pub fn from_json(keys: &Value) -> Result<Self, Vec<Problem>> {
        Self::load(Origin::Input, keys)
    }

    /// Loads stored keys, and applies no rule for input.
    pub fn from_stored(keys: &Value) -> Result<Self, Vec<Problem>> {
        Self::load(Origin::Stored, keys)
    }

    fn load(origin: Origin, keys: &Value) -> Result<Self, Vec<Problem>> {
        let read = reader::read_from(origin, keys, Self::read)?;
        read.value.ok_or_else(|| vec![Problem::new("it is missing", "add it, as in `type: github`").at_key("type")])
    }

    fn read(field: &Field<'_>) -> Option<Self> {
        let (_, service) = field.entries().into_iter().find(|(key, _)| *key == "type")?;
        let service: Service = service.word()?;
        let own_keys = match service {
            Service::Github => GithubKeys::NAMES,
            Service::Gitea | Service::Forgejo => GiteaKeys::NAMES,
            Service::Gitlab => GitlabKeys::NAMES,
            Service::Linear => LinearKeys::NAMES,
            Service::Slack => SlackKeys::NAMES,
            Service::Email => EmailKeys::NAMES,
            Service::Ntfy => NtfyKeys::NAMES,
            Service::Webhook => WebhookKeys::NAMES,
        };
        let table = field.table(&[&["type"], own_keys].concat());
        table.text("description");
        table.entries("accounts", |_, id| id.text());
        let url = |default: &str| read_base_url(&table).or(default.parse().ok());
        let required_token = || table.require("token")?.checked_text(token);
        Some(match service {
            Service::Github => Self::Forge(ForgeConnection::read(&table, ForgeKind::Github, url(GITHUB))?),
            Service::Gitlab => Self::Forge(ForgeConnection::read(&table, ForgeKind::Gitlab, url(GITLAB))?),
            Service::Gitea | Service::Forgejo => {
                let url = table.require("url").and_then(|_| read_base_url(&table));
                Self::Forge(ForgeConnection::read(&table, ForgeKind::Gitea, url)?)
            }
            Service::Linear => Self::Linear(Linear::read(&table, url(LINEAR))?),
            Service::Slack => Self::Slack { url: url(SLACK)?, token: required_token()? },
            Service::Ntfy => Self::Ntfy { url: url(NTFY)?, token: table.checked_text("token", token) },
            Service::Email => Self::Email(Smtp::read(&table)?),
            Service::Webhook => {
                let url = table.require("url");
                let key = table.require("secret");
                Self::Webhook { url: read_web_address(&url?)?, key: key?.parse(str::parse)? }
            }
        })
    }

    /// Gives the word with which the names of the connection's events and accounts start.
    pub fn provider(&self) -> Option<String> {
        match self {
            Self::Forge(forge) => Some(forge.kind.to_string()),
            Self::Linear(_) => Some("linear".into()),
            Self::Slack { .. } | Self::Email(_) | Self::Ntfy { .. } | Self::Webhook { .. } => None,
        }
    }

    /// Gives the key with which incoming webhooks must be signed.
    pub fn hook_key(&self) -> Option<&SigningKey> {
        match self {
            Self::Forge(ForgeConnection { secret, .. }) | Self::Linear(Linear { secret, .. }) => secret.as_ref(),
            Self::Slack { .. } | Self::Email(_) | Self::Ntfy { .. } | Self::Webhook { .. } => None,
        }
    }

    /// Tells whether this connection, which is saved as `name`, carries notices to a destination. A webhook is chosen
    /// by its name, and the others by their type.
    pub fn carries(&self, name: &str, to: &Destination) -> bool {
        match to {
            Destination::Inbox => false,
            Destination::Slack(_) => matches!(self, Self::Slack { .. }),
            Destination::Email(_) => matches!(self, Self::Email(_)),
            Destination::Ntfy(_) => matches!(self, Self::Ntfy { .. }),
            Destination::Webhook(wanted) => matches!(self, Self::Webhook { .. }) && name == wanted,
        }
    }
}

/// Reads `url` with a slash at its end, so that a route can be joined to it.
fn read_base_url(table: &Table<'_>) -> Option<Url> {
    let with_slash = |url: &str| format!("{}/", url.trim_end_matches('/'));
    table.get("url")?.parse_or_keep(|url| web_address(&with_slash(url)), |url| http_url(&with_slash(url)))
}
