//! The kinds of thing that the catalog's pages show, and how each is loaded.

use std::collections::HashMap;

use anyhow::Result;
use rondo_app::catalog::{
    dependents::{self, Dependents},
    health::{self, Described},
};
use rondo_core::{catalog::CatalogKind, loops::uses::UseKind, text::in_url};

use crate::web::shared::{visitor::Visitor, words::capitalised};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Entry(CatalogKind),
    Role,
}

impl Kind {
    pub(crate) const ALL: [Self; 5] = [
        Self::Entry(CatalogKind::Connection),
        Self::Entry(CatalogKind::Environment),
        Self::Entry(CatalogKind::Connector),
        Self::Entry(CatalogKind::Source),
        Self::Role,
    ];

    pub(super) fn word(self) -> &'static str {
        match self {
            Self::Entry(kind) => kind.word(),
            Self::Role => "role",
        }
    }

    pub(super) fn title(self) -> String {
        capitalised(&format!("{}s", self.word()))
    }

    pub(crate) fn path(self) -> String {
        format!("/{}s", self.word())
    }

    /// Gives the address at which something is done to the one that has this name.
    pub(super) fn path_to(self, verb: &str, name: &str) -> String {
        format!("{}/{verb}/{}", self.path(), in_url(name))
    }

    /// Says what such things are, and how a loop comes to use one.
    pub(super) fn about(self) -> [&'static str; 2] {
        match self {
            Self::Entry(CatalogKind::Connection) => [
                "Forges and services that events come from, and that pull requests and notices go to.",
                "With one for your forge, loops can hear its events and open pull requests.",
            ],
            Self::Entry(CatalogKind::Environment) => [
                "What a sandbox has: tools, services, secrets, and a setup that is cached.",
                "Save one, and then choose it in a loop's form.",
            ],
            Self::Entry(CatalogKind::Connector) => [
                "MCP servers whose tools runs may use. Their credentials stay outside the sandbox.",
                "Save one, and then give a loop `connectors: [NAME]` in its text.",
            ],
            Self::Entry(CatalogKind::Source) => [
                "Addresses to which your own systems send events, each with its own secret.",
                "Save one, and then give a loop the trigger `on: source:NAME.*` in its text.",
            ],
            Self::Role => {
                ["Saved ways to run an agent, which loops share.", "Save one, and then choose it as a loop's agent."]
            }
        }
    }

    pub(super) async fn load(self, Visitor { app, caller, .. }: &Visitor) -> Result<Vec<Described>> {
        Ok(match self {
            Self::Entry(kind) => health::list(app, caller, kind).await?,
            Self::Role => health::list_roles(app, caller).await?,
        })
    }

    pub(super) async fn dependents(self, visitor: &Visitor, names: Vec<String>) -> Result<HashMap<String, Dependents>> {
        let kind = match self {
            Self::Entry(CatalogKind::Connection) => {
                return Ok(dependents::of_connections(&visitor.app, &visitor.caller).await?);
            }
            Self::Entry(CatalogKind::Environment) => UseKind::Environment,
            Self::Entry(CatalogKind::Connector) => UseKind::Connector,
            Self::Entry(CatalogKind::Source) => UseKind::Source,
            Self::Role => UseKind::Role,
        };
        Ok(dependents::of(&visitor.app, &visitor.caller, kind, names).await?)
    }
}
