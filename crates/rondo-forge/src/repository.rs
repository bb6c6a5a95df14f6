//! This module gives the client for a repository, and builds on [`Forge`] what is the same for every forge.

use std::{
    collections::HashMap,
    ops::Deref,
    sync::{Arc, Mutex},
};

use anyhow::{Result, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use reqwest::Method;
use rondo_core::{
    definition::{ForgeConnection, Login},
    events::{ForgeKind, Item},
    problem::Problem,
};
use tokio::sync::OnceCell;
use url::Url;

use crate::{
    client::{AccountState, Client, Clock, Dialect, WriteGuard, locked},
    error::{Refused, status_of},
    forge::{Forge, Needs, RepositoryInfo},
    git::Committer,
    gitea::{Gitea, GiteaDialect},
    github::{GitHub, GitHubDialect},
    gitlab::{GitLab, GitLabDialect},
    http::{self, ClientFactory},
};

/// The source of [`Repository`] clients. Clients with the same credential share their rate limit, cache and tokens.
pub struct Forges {
    now: Clock,
    accounts: Mutex<HashMap<(Url, Login), Arc<AccountState>>>,
}

/// One repository as one connection reaches it. It has all the methods of [`Forge`].
#[derive(Clone)]
pub struct Repository {
    client: Client,
    forge: Arc<dyn Forge>,
    info: Arc<OnceCell<RepositoryInfo>>,
}

/// Where a commit comes from.
#[derive(Clone, Debug)]
pub enum CommitOrigin {
    /// The repository's own branches have it. `branch` is the one whose tip it is, unless the default branch has it.
    Own { branch: Option<String> },
    /// It is the head of a pull request from the fork of this owner.
    Fork(String),
    /// Nothing leads to it any more, as when its fork has moved on.
    Unknown,
}

impl Forges {
    pub fn new(now: Clock) -> Self {
        Self { now, accounts: Mutex::default() }
    }

    /// Gives the client for the repository at the address `repo`. With no address, it serves only for what concerns the
    /// connection itself.
    pub fn repository(
        &self,
        connection: &str,
        settings: &ForgeConnection,
        repo: &str,
        client_factory: ClientFactory,
    ) -> Repository {
        let dialect: &dyn Dialect = match settings.kind {
            ForgeKind::Github => &GitHubDialect,
            ForgeKind::Gitea => &GiteaDialect,
            ForgeKind::Gitlab => &GitLabDialect,
        };
        Repository::new(Client {
            settings: settings.clone(),
            connection: connection.to_owned(),
            name: settings.name_of(repo).unwrap_or_default(),
            dialect,
            account: locked(&self.accounts).entry((settings.url.clone(), settings.login.clone())).or_default().clone(),
            client_factory,
            now: self.now.clone(),
            guard: None,
        })
    }
}

impl Deref for Repository {
    type Target = dyn Forge;

    fn deref(&self) -> &Self::Target {
        &*self.forge
    }
}

impl Repository {
    fn new(client: Client) -> Self {
        let forge: Arc<dyn Forge> = match client.settings.kind {
            ForgeKind::Github => Arc::new(GitHub(client.clone())),
            ForgeKind::Gitea => Arc::new(Gitea(client.clone())),
            ForgeKind::Gitlab => Arc::new(GitLab::new(client.clone())),
        };
        Self { client, forge, info: Arc::default() }
    }

    /// Gives a client that calls `guard` before each of its writes.
    pub fn guarded(self, guard: WriteGuard) -> Self {
        Self::new(Client { guard: Some(guard), ..self.client })
    }

    pub fn settings(&self) -> &ForgeConnection {
        &self.client.settings
    }

    pub fn connection(&self) -> &str {
        &self.client.connection
    }

    /// Gives the address by which the repository was asked for.
    pub fn url(&self) -> String {
        format!("{}{}", self.settings().url, self.client.name)
    }

    /// Describes the repository as it was when this client first asked.
    pub async fn info(&self) -> Result<&RepositoryInfo> {
        self.info.get_or_try_init(|| self.describe()).await
    }

    pub async fn default_branch(&self) -> Result<String> {
        Ok(self.info().await?.default_branch.clone())
    }

    /// Gives the address that the repository has now, which is another than [`Self::url`] if it has moved.
    pub async fn present_url(&self) -> Result<String> {
        Ok(format!("{}{}", self.settings().url, self.info().await?.name))
    }

    /// Gives the address for git, which follows no redirect. A move must not lead to a repository that the connection
    /// is not meant to serve.
    pub async fn git_url(&self) -> Result<String> {
        let url = self.present_url().await?;
        if self.settings().name_of(&url).is_none() {
            let cause =
                format!("{} has moved to {url}, which is not in the `repos` of `{}`", self.url(), self.connection());
            bail!(Refused { status: 403, cause });
        }
        Ok(format!("{url}.git"))
    }

    /// Gives the value of the header with which git logs in. An App's token expires soon, so call this just before each
    /// use.
    pub async fn git_authorization(&self) -> Result<String> {
        Ok(format!("Basic {}", BASE64_STANDARD.encode(format!("x-access-token:{}", self.client.token().await?))))
    }

    /// Says whose the connection's commits are, and how they are signed.
    pub async fn committer(&self) -> Result<Committer> {
        let ForgeConnection { author, signing_key, .. } = self.settings();
        // A forge signs only the commits that it makes itself, as its own account's.
        let is_signed_by_forge = self.commit_signer().is_some() && author.is_none() && signing_key.is_none();
        let author = match author {
            Some(author) => author.clone(),
            None => self.author().await?.unwrap_or_default(),
        };
        Ok(Committer { author, key: signing_key.clone(), is_signed_by_forge })
    }

    /// Gives the item's address, and those of `labels` that it lacks in any letter case.
    pub async fn missing_labels(&self, item: Item, labels: &[String]) -> Result<(String, Vec<String>)> {
        let (url, present) = self.labels_of(item).await?;
        let present: Vec<String> = present.iter().map(|name| name.to_lowercase()).collect();
        Ok((url, labels.iter().filter(|label| !present.contains(&label.to_lowercase())).cloned().collect()))
    }

    /// Gives the branch of the open pull request whose head is this commit, unless that branch is in a fork.
    pub async fn branch_at(&self, commit: &str) -> Result<Option<String>> {
        Ok(self.open_pulls().await?.into_iter().filter(|pull| pull.head == commit).find_map(|pull| pull.branch))
    }

    /// Gives the default branch if it has the commit, or else the repository's own branch whose head the commit is.
    pub async fn branch_of(&self, commit: &str) -> Result<Option<String>> {
        Ok(match self.origin_of(commit).await? {
            CommitOrigin::Own { branch: None } => Some(self.default_branch().await?),
            CommitOrigin::Own { branch } => branch,
            CommitOrigin::Fork(_) | CommitOrigin::Unknown => None,
        })
    }

    pub async fn origin_of(&self, commit: &str) -> Result<CommitOrigin> {
        if self.is_in_branch(commit, &self.default_branch().await?).await? {
            return Ok(CommitOrigin::Own { branch: None });
        }
        let mut fork_owner = None;
        for pull in self.open_pulls().await?.into_iter().filter(|pull| pull.head == commit) {
            match pull.fork_owner {
                Some(owner) => fork_owner = Some(owner),
                None => return Ok(CommitOrigin::Own { branch: pull.branch }),
            }
        }
        Ok(match fork_owner {
            Some(owner) => CommitOrigin::Fork(owner),
            None => match self.branch_with_tip(commit).await? {
                branch @ Some(_) => CommitOrigin::Own { branch },
                None => CommitOrigin::Unknown,
            },
        })
    }

    /// Tries the rights that a loop needs on the repository itself, and lists those that are missing. It writes nothing.
    pub async fn missing_rights(&self, needs: Needs) -> Result<Vec<Problem>> {
        match self.try_rights(needs).await {
            Err(error) if matches!(status_of(&error), Some(401 | 403 | 404 | 410)) => {
                let remedy = "check the repository's address, and that the connection's credential reaches it";
                Ok(vec![Problem::new(format!("{} cannot be read: {error}", self.url()), remedy)])
            }
            tried => tried,
        }
    }

    async fn try_rights(&self, needs: Needs) -> Result<Vec<Problem>> {
        let info = self.info().await?;
        let url = self.url();
        let lacking = |what: &str| {
            let cause = format!("the connection `{}` may not {what} {url}", self.connection());
            vec![Problem::new(cause, "give both its account and its token that right")]
        };
        Ok(if info.is_archived && (needs.pushes || needs.writes_issues) {
            vec![Problem::new(format!("{url} is archived"), "take it out of the archive, or change `repos`")]
        } else if needs.opens_pulls && !info.has_pull_requests {
            vec![Problem::new(format!("{url} has pull requests turned off"), "turn them on, or deliver a branch")]
        } else if self.is_git_service_refused("git-upload-pack").await? {
            lacking("fetch from")
        } else if needs.pushes && (self.is_git_service_refused("git-receive-pack").await? || !self.may_push().await?) {
            lacking("push to")
        } else {
            self.missing_scopes(needs).await?
        })
    }

    /// Makes the request with which a fetch or a push begins, for which a forge judges the account and its token.
    async fn is_git_service_refused(&self, service: &str) -> Result<bool> {
        let url = format!("{}/info/refs?service={service}", self.git_url().await?).parse()?;
        let request = self.client.plain_request(Method::GET, url).await?.header("git-protocol", "version=2");
        let response = http::send(request.header("authorization", self.git_authorization().await?)).await;
        Ok(matches!(response.map_err(|error| self.client.unreachable(error))?.status().as_u16(), 401 | 403))
    }
}
