//! The REST APIs of GitHub and Gitea, behind one interface. Gitea's resembles GitHub's, so the few differences are
//! decided where they arise.
//!
//! Nothing here retries. A failure that may pass is [`Unavailable`], and whoever asked stores when to ask again.

mod app;
mod poll;
mod reads;
mod request;
mod timeline;
mod writes;

use std::{
    collections::HashMap,
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use reqwest::Method;
use rondo_core::definition::{Forge, ForgeKind, Login};
use serde_json::Value;
use url::Url;

pub(crate) use self::request::whole;
pub use self::{
    poll::{Cursor, Polled},
    reads::{PullInfo, Reading},
    writes::NewPull,
};

type Pending<T> = Pin<Box<dyn Future<Output = Result<T>> + Send>>;
type Now = Arc<dyn Fn() -> Timestamp + Send + Sync>;
/// Gives a client for an address, unless that is forbidden.
pub type Dial = Arc<dyn Fn(Url) -> Pending<&'static reqwest::Client> + Send + Sync>;

/// Asked at the last moment before each write, which it can forbid.
pub type Guard = Arc<dyn Fn() -> Pending<()> + Send + Sync>;

/// The service is down or busy.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Unavailable {
    pub cause: String,
    pub not_before: Option<Timestamp>,
}

/// The service has said no, and would again.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Refused {
    pub status: u16,
    pub cause: String,
}

/// What is remembered of each credential while the server runs.
pub struct Forges {
    now: Now,
    accounts: Mutex<HashMap<(Url, Login), Arc<Account>>>,
}

#[derive(Default)]
struct Account {
    /// Set by a rate limit.
    silent_until: Mutex<Option<Timestamp>>,
    next_write: tokio::sync::Mutex<Option<tokio::time::Instant>>,
    answers: Mutex<request::Cache>,
    tokens: Mutex<HashMap<String, Arc<app::Slot>>>,
}

/// One repository through one connection.
#[derive(Clone)]
pub struct Repository {
    forge: Forge,
    connection: String,
    /// Like `owner/name`. It is empty when only the connection is tested.
    name: String,
    account: Arc<Account>,
    dial: Dial,
    now: Now,
    guard: Option<Guard>,
}

impl Forges {
    pub fn new(now: Now) -> Self {
        Self { now, accounts: Mutex::default() }
    }

    pub fn repository(&self, connection: &str, forge: &Forge, repo: &str, dial: Dial) -> Repository {
        let account = locked(&self.accounts).entry((forge.url.clone(), forge.login.clone())).or_default().clone();
        let connection = connection.to_owned();
        let name = forge.name_of(repo).unwrap_or_default();
        Repository { forge: forge.clone(), connection, name, account, dial, now: self.now.clone(), guard: None }
    }
}

impl Repository {
    pub fn guarded(self, guard: Guard) -> Self {
        Self { guard: Some(guard), ..self }
    }

    pub fn forge(&self) -> &Forge {
        &self.forge
    }

    pub fn connection(&self) -> &str {
        &self.connection
    }

    pub fn url(&self) -> String {
        format!("{}{}", self.forge.url, self.name)
    }

    /// Shows that the forge answers, and takes the credential.
    pub async fn test(&self) -> Result<()> {
        let (route, token) = match &self.forge.login {
            Login::Token(token) => ("user", token.clone()),
            Login::App { id, private_key } => ("app", self.app_token(id, private_key)?),
        };
        match self.exchange(Method::GET, route, &token, None).await {
            // Gitea says so to a token that it knows, but that may not read its user.
            Err(error) if !self.is_github() && status_of(&error) == Some(403) => {
                self.exchange(Method::GET, "repos/search?limit=1", &token, None).await.map(drop)
            }
            answer => answer.map(drop),
        }
    }

    /// The header with which git logs in. An App's is good for a short time, so it is asked for just before its use.
    pub async fn git_authorization(&self) -> Result<String> {
        Ok(format!(
            "Authorization: Basic {}",
            BASE64_STANDARD.encode(format!("x-access-token:{}", self.token().await?))
        ))
    }

    fn is_github(&self) -> bool {
        self.forge.kind == ForgeKind::Github
    }
}

pub fn status_of(error: &anyhow::Error) -> Option<u16> {
    error.downcast_ref::<Refused>().map(|refused| refused.status)
}

fn locked<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

fn word(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn time(value: &Value) -> Timestamp {
    word(value).parse().unwrap_or_default()
}
