//! The `notify` key: who is told of what.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{
    definition::{names::plain_name, reader::Field, written::ListenerKeys},
    notices::Topic,
    problem::Problem,
    text::is_word,
};

#[derive(Clone, Debug)]
pub struct Listener {
    pub to: Destination,
    /// The topics that are wanted. An empty list stands for all but `nothing_to_do`, and `pull_request_opened`, of
    /// which the run's own notice tells.
    on: Vec<Topic>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum Destination {
    Inbox,
    Slack(String),
    Email(String),
    Ntfy(String),
    /// A webhook, by the name of its connection.
    Webhook(String),
}

impl Listener {
    pub(crate) fn read(field: &Field<'_>) -> Option<Self> {
        if !field.value.is_object() {
            return Some(Self { to: Destination::read(field)?, on: Vec::new() });
        }
        let table = field.table(ListenerKeys::NAMES);
        let on = table.list("on", Field::word);
        Some(Self { to: Destination::read(&table.require("to")?)?, on })
    }

    pub fn hears(&self, topic: Topic) -> bool {
        self.on.contains(&topic)
            || (self.on.is_empty() && ![Topic::NothingToDo, Topic::PullRequestOpened].contains(&topic))
    }
}

impl Destination {
    fn read(field: &Field<'_>) -> Option<Self> {
        field.parse_or_keep(str::parse, Self::parse_unchecked)
    }

    /// Parses `KIND:TARGET` with no rule for the target.
    fn parse_unchecked(text: &str) -> Option<Self> {
        let (kind, target) = text.split_once(':').map_or((text, ""), |(kind, target)| (kind, target.trim()));
        match kind.to_lowercase().as_str() {
            "inbox" if target.is_empty() => Some(Self::Inbox),
            "slack" => Some(Self::Slack(target.into())),
            "email" => Some(Self::Email(target.into())),
            "ntfy" => Some(Self::Ntfy(target.into())),
            "webhook" => Some(Self::Webhook(target.into())),
            _ => None,
        }
    }
}

fn not_a_destination(text: &str) -> Problem {
    let remedy = "write inbox, \"slack:#CHANNEL\", email:ADDRESS, ntfy:TOPIC or webhook:CONNECTION";
    Problem::new(format!("`{text}` is not a destination"), remedy)
}

impl FromStr for Destination {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let destination = Self::parse_unchecked(text).ok_or_else(|| not_a_destination(text))?;
        let is_valid = match &destination {
            Self::Inbox => true,
            Self::Slack(channel) => is_word(channel.trim_start_matches('#'), "._-"),
            Self::Email(address) => {
                address.split_once('@').is_some_and(|(user, host)| is_word(user, ".+-_'") && is_word(host, ".-"))
            }
            Self::Ntfy(name) | Self::Webhook(name) => plain_name(name).map(|_| true)?,
        };
        is_valid.then_some(destination).ok_or_else(|| not_a_destination(text))
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Inbox => write!(f, "inbox"),
            Self::Slack(channel) => write!(f, "slack:{channel}"),
            Self::Email(address) => write!(f, "email:{address}"),
            Self::Ntfy(topic) => write!(f, "ntfy:{topic}"),
            Self::Webhook(connection) => write!(f, "webhook:{connection}"),
        }
    }
}

impl From<Destination> for String {
    fn from(destination: Destination) -> Self {
        destination.to_string()
    }
}

/// Loads the destination of a stored message. A user's text goes through `FromStr`, which also checks the target.
impl TryFrom<String> for Destination {
    type Error = Problem;

    fn try_from(text: String) -> Result<Self, Problem> {
        Self::parse_unchecked(&text).ok_or_else(|| not_a_destination(&text))
    }
}
