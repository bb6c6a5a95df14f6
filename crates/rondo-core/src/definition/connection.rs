//! A connection: how to reach a forge, Linear, or a service that carries notices. And a source,
//! through which events come in.

use serde_json::Value;
use url::Url;

use super::{
    Destination, Forge, ForgeKind, Linear,
    reader::{self, Field, Table},
    web_address,
};
use crate::{problem::Problem, signing::SigningKey, words};

const GITHUB: &str = "https://github.com/";
const LINEAR: &str = "https://api.linear.app/";
const SLACK: &str = "https://slack.com/api/";
const NTFY: &str = "https://ntfy.sh/";

words! {
    enum Service { Github, Gitea, Forgejo, Linear, Slack, Email, Ntfy, Webhook }
}

pub enum Connection {
    Forge(Forge),
    Linear(Linear),
    Slack { url: Url, token: String },
    Email(Smtp),
    Ntfy { url: Url, token: Option<String> },
    Webhook { url: Url, key: SigningKey },
}

pub struct Smtp {
    pub host: String,
    pub port: u16,
    pub security: Security,
    pub login: Option<(String, String)>,
    pub from: String,
}

words! {
    pub enum Security { Tls, Starttls, None }
}

impl Connection {
    pub fn from_json(keys: &Value) -> Result<Self, Vec<Problem>> {
        reader::read(keys, Self::read)?.ok_or_else(|| vec![Problem::new("it is missing", "add it").at_key("type")])
    }

    fn read(field: &Field<'_>) -> Option<Self> {
        let service: Service = field.entries().into_iter().find(|(key, _)| *key == "type")?.1.word()?;
        let own: &[&str] = match service {
            Service::Github => &["url", "token", "app_id", "private_key", "secret", "poll", "repos", "accounts"],
            Service::Gitea | Service::Forgejo => &["url", "token", "secret", "poll", "repos", "accounts"],
            Service::Linear => &["url", "token", "secret", "accounts"],
            Service::Slack | Service::Ntfy => &["url", "token"],
            Service::Email => &["host", "port", "security", "user", "password", "from"],
            Service::Webhook => &["url", "secret"],
        };
        let table = field.table(&[&["type", "description"], own].concat());
        table.text("description");
        table.get("accounts").iter().flat_map(Field::entries).for_each(|(_, id)| drop(id.text()));
        let url = |usual: &str| {
            table.parse("url", |url| web_address(&format!("{}/", url.trim_end_matches('/')))).or(usual.parse().ok())
        };
        Some(match service {
            Service::Github => Self::Forge(Forge::read(&table, ForgeKind::Github, url(GITHUB))?),
            Service::Gitea | Service::Forgejo => {
                Self::Forge(Forge::read(&table, ForgeKind::Gitea, table.require("url").and_then(|_| url("")))?)
            }
            Service::Linear => {
                let secret = table.parse("secret", SigningKey::plain);
                Self::Linear(Linear { url: url(LINEAR)?, token: table.require("token")?.parse(token)?, secret })
            }
            Service::Slack => Self::Slack { url: url(SLACK)?, token: table.require("token")?.parse(token)? },
            Service::Ntfy => Self::Ntfy { url: url(NTFY)?, token: table.parse("token", token) },
            Service::Email => Self::Email(Smtp::read(&table)?),
            Service::Webhook => {
                let url = table.require("url");
                let key = table.require("secret");
                Self::Webhook { url: url?.parse(web_address)?, key: key?.parse(str::parse)? }
            }
        })
    }

    /// The start of the names of its events and its accounts.
    pub fn provider(&self) -> Option<String> {
        match self {
            Self::Forge(forge) => Some(forge.kind.to_string()),
            Self::Linear(_) => Some("linear".into()),
            Self::Slack { .. } | Self::Email(_) | Self::Ntfy { .. } | Self::Webhook { .. } => None,
        }
    }

    /// What the webhooks that it takes are signed with.
    pub fn hook_key(&self) -> Option<&SigningKey> {
        match self {
            Self::Forge(Forge { secret, .. }) | Self::Linear(Linear { secret, .. }) => secret.as_ref(),
            Self::Slack { .. } | Self::Email(_) | Self::Ntfy { .. } | Self::Webhook { .. } => None,
        }
    }

    /// A webhook is chosen by its name, and the others by their type.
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

impl Smtp {
    fn read(table: &Table<'_>) -> Option<Self> {
        let port =
            table.parse("port", |port| port.parse().map_err(|_| Problem::new("it is not a port", "give one like 587")));
        let security =
            table.word("security").unwrap_or(if port == Some(465) { Security::Tls } else { Security::Starttls });
        let password = table.get("user").and_then(|_| table.require("password")?.text());
        let host = table.require("host");
        let from = table.require("from");
        Some(Self {
            port: port.unwrap_or(if security == Security::Tls { 465 } else { 587 }),
            security,
            login: table.get("password").and_then(|_| table.require("user")?.text()).zip(password),
            host: host?.text()?,
            from: from?.parse(|from| {
                format!("email:{from}")
                    .parse::<Destination>()
                    .map(|_| from.to_owned())
                    .map_err(|_| Problem::new("it is not an address", "write it like rondo@example.com"))
            })?,
        })
    }
}

/// The secret of a source, from its keys.
pub fn source_key(keys: &Value) -> Result<SigningKey, Vec<Problem>> {
    let read = |field: &Field<'_>| {
        let table = field.table(&["description", "secret"]);
        table.text("description");
        table.require("secret")?.parse(str::parse)
    };
    reader::read(keys, read)?.ok_or_else(Vec::new)
}

/// The message never quotes it.
pub(super) fn token(text: &str) -> Result<String, Problem> {
    let is_valid = text.chars().all(|c| c.is_ascii_graphic());
    is_valid.then(|| text.to_owned()).ok_or_else(|| Problem::new("it holds a space or is not ASCII", "copy it again"))
}
