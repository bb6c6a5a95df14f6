//! What the operator has opened to every user of a server. Host paths and private addresses are nobody else's to allow.

use std::{
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::Result;
use rondo_core::{
    definition::{HostRule, web_address},
    problem::Problem,
};
use serde::{Deserialize, Serialize};
use url::Url;

#[derive(Clone, Debug, Default)]
pub struct Allowed {
    pub repos: Vec<Repo>,
    /// The folders that may be mounted as tools. Their paths hold no links.
    pub mounts: Vec<PathBuf>,
    pub hosts: Vec<HostRule>,
}

/// A repository, or what the operator has allowed together with all below it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Repo {
    /// A folder of the host. Its path holds no links.
    Folder(PathBuf),
    Url(Url),
}

impl FromStr for Repo {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(if text.contains("://") {
            Self::Url(web_address(text)?)
        } else {
            Self::Folder(Path::new(text).canonicalize().map_err(|error| {
                Problem::new(
                    format!("the folder cannot be opened: {error}"),
                    "give one that exists, and that this user may enter",
                )
            })?)
        })
    }
}

impl Repo {
    fn holds(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Folder(outer), Self::Folder(inner)) => inner.starts_with(outer),
            (Self::Url(outer), Self::Url(inner)) => {
                outer.origin() == inner.origin() && Path::new(inner.path()).starts_with(outer.path())
            }
            (Self::Folder(_), Self::Url(_)) | (Self::Url(_), Self::Folder(_)) => false,
        }
    }
}

impl Allowed {
    /// Whether the operator lets every user name this host, though it may be at a private address.
    pub fn has_host(&self, host: &str, port: u16) -> bool {
        self.hosts.iter().any(|rule| rule.covers(host, port))
    }

    pub fn has_url(&self, url: &Url) -> bool {
        self.has_host(url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default())
    }

    pub(crate) fn has_repo(&self, repo: &Repo) -> bool {
        self.repos.iter().any(|allowed| allowed.holds(repo))
    }
}
