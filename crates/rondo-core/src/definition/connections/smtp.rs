//! The connection through which notices are sent as email.

use super::notify::Destination;
use crate::{
    definition::{reader::Table, written::Security},
    problem::Problem,
};

const TLS_PORT: u16 = 465;
const SUBMISSION_PORT: u16 = 587;

pub struct Smtp {
    pub host: String,
    pub port: u16,
    pub security: Security,
    /// The user's name and password.
    pub login: Option<(String, String)>,
    pub from: String,
}

impl Smtp {
    pub(super) fn read(table: &Table<'_>) -> Option<Self> {
        let port =
            table.parse("port", |port| port.parse().map_err(|_| Problem::new("it is not a port", "give one like 587")));
        let default_security = if port == Some(TLS_PORT) { Security::Tls } else { Security::Starttls };
        let security = table.word("security").unwrap_or(default_security);
        let password = table.get("user").and_then(|_| table.require("password")?.text());
        let host = table.require("host");
        let from = table.require("from");
        Some(Self {
            port: port.unwrap_or(if security == Security::Tls { TLS_PORT } else { SUBMISSION_PORT }),
            security,
            login: table.get("password").and_then(|_| table.require("user")?.text()).zip(password),
            host: host?.text()?,
            from: from?.checked_text(email_address)?,
        })
    }
}

fn email_address(text: &str) -> Result<String, Problem> {
    match format!("email:{text}").parse::<Destination>() {
        Ok(_) => Ok(text.to_owned()),
        Err(_) => Err(Problem::new("it is not an address", "write it like rondo@example.com")),
    }
}
