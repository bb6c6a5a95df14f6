//! Turns a project's connections into clients. Only one that the operator saved, or allowed, may be at a private address.

use std::{net::SocketAddr, sync::Arc};

use anyhow::{Context, Result, bail, ensure};
use rondo_core::{
    definition::{Connection, Forge, Linear},
    ids::ProjectId,
};
use rondo_forge::{Dial, Remote, Repository, Tracker, Unavailable};
use rondo_gateway::{client_for, is_public, proxy};
use rondo_store::Saved;
use url::Url;

use crate::Engine;

/// A repository on a forge.
pub(crate) struct Reach {
    pub(crate) api: Repository,
    may_be_private: bool,
}

impl Engine {
    pub(crate) async fn reach(&self, project: ProjectId, repo: &str) -> Result<Option<Reach>> {
        Ok(self.store.forge_for(project, repo).await?.map(|saved| self.reach_by(&saved, repo)))
    }

    pub(crate) async fn must_reach(&self, project: ProjectId, repo: &str) -> Result<Reach> {
        self.reach(project, repo).await?.with_context(|| format!("no connection serves {repo}"))
    }

    pub(crate) fn reach_by(&self, saved: &Saved<Forge>, repo: &str) -> Reach {
        let api = self.forges.repository(&saved.name, &saved.connection, repo, self.dial(saved.is_operators));
        Reach { api, may_be_private: saved.is_operators || self.gateway.opens_url(&saved.connection.url) }
    }

    pub(crate) async fn tracker(&self, project: ProjectId, name: &str) -> Result<Tracker> {
        match self.store.stored_connection(project, name).await? {
            Some(Saved { connection: Connection::Linear(connection), name, is_operators }) => {
                Ok(self.tracker_by(Saved { name, connection, is_operators }))
            }
            _ => bail!("there is no Linear connection `{name}`"),
        }
    }

    pub(crate) fn tracker_by(&self, saved: Saved<Linear>) -> Tracker {
        Tracker { linear: saved.connection, connection: saved.name, dial: self.dial(saved.is_operators) }
    }

    fn dial(&self, is_operators: bool) -> Dial {
        let gateway = self.gateway.clone();
        Arc::new(move |url| {
            let may_be_private = is_operators || gateway.opens_url(&url);
            Box::pin(async move { client_for(&url, may_be_private).await })
        })
    }
}

impl Reach {
    /// For one fetch or push, which should follow at once.
    pub(crate) async fn remote(&self) -> Result<Remote> {
        let authorization = Some(self.api.git_authorization().await?);
        Ok(Remote { authorization, ..remote(&format!("{}.git", self.api.url()).parse()?, self.may_be_private).await? })
    }
}

/// Unless it may be private, git dials the addresses that were judged, and not what a second look-up gives.
pub(crate) async fn remote(url: &Url, may_be_private: bool) -> Result<Remote> {
    let proxy = proxy::for_url(url.as_str()).map(|proxy| proxy.url());
    let mut remote = Remote { url: url.to_string(), proxy, ..Remote::default() };
    if !may_be_private {
        let host =
            format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
        let unresolved = |error| Unavailable { cause: format!("cannot resolve {host}: {error}"), not_before: None };
        let addresses: Vec<SocketAddr> = match remote.proxy {
            Some(_) => proxy::known_addresses(&host).await,
            None => tokio::net::lookup_host(&host).await.map_err(unresolved)?.collect(),
        };
        ensure!(addresses.iter().all(|it| is_public(it.ip())), "{host} is a private address, which needs --allow-repo");
        let listed: Vec<String> = addresses.iter().map(|found| found.ip().to_string()).collect();
        remote.pinned = remote.proxy.is_none().then(|| format!("{host}:{}", listed.join(",")));
    }
    Ok(remote)
}
