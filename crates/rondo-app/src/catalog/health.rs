//! Whether a saved entry works: the result of its last test, the secrets that it lacks, and when a source last sent.

use jiff::Timestamp;
use rondo_core::{
    catalog::{CatalogKind, Entry, credentials, registry::SecretKey},
    definition::{Connector, Environment},
    identity::access::{Caller, Denied, KeyScope},
    loops::uses,
    text,
};
use rondo_gateway::mcp;
use rondo_store as store;
use rondo_store::catalog::entries::{self, StoredEntry};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{entries::LAST_TEST, roles};
use crate::{App, Result, notices::channels};

#[derive(Serialize, Deserialize)]
pub struct Test {
    pub at: Timestamp,
    /// What is wrong, if anything is.
    pub error: Option<String>,
}

/// An entry or a role, with all that a person is told about it.
pub struct Described {
    pub name: String,
    /// The keys as they may be shown.
    pub keys: Value,
    /// The names of the credentials that are set.
    pub credentials: Vec<&'static str>,
    pub last_test: Option<Test>,
    /// What it names and the project lacks, each in words.
    pub lacks: Vec<String>,
    /// The minute in which a source's last event came.
    pub last_event: Option<Timestamp>,
}

pub async fn list(app: &App, caller: &Caller, kind: CatalogKind) -> Result<Vec<Described>> {
    let db = &mut app.read();
    let mut all = Vec::new();
    for entry in super::entries::visible(app, caller, kind).await? {
        let mut lacks = Vec::new();
        for name in named_secrets(kind, &entry) {
            let key = SecretKey::Name(name.clone());
            let found = store::catalog::secrets::find(db, &caller.org, caller.project, &key);
            lacks.extend(found.await?.is_none().then(|| format!("there is no secret `{name}`")));
        }
        let last_event = match kind {
            CatalogKind::Source => {
                store::events::senders::last_seen(db, caller.project, &format!("source:{}", entry.name)).await?
            }
            CatalogKind::Environment | CatalogKind::Connector | CatalogKind::Connection => None,
        };
        all.push(Described {
            name: entry.name.clone(),
            credentials: credentials::set_in(&entry.keys),
            last_test: entry.annotations.get(LAST_TEST).and_then(|test| Test::deserialize(test).ok()),
            lacks,
            last_event,
            keys: super::entries::shown(caller.project, kind, entry),
        });
    }
    Ok(all)
}

pub async fn list_roles(app: &App, caller: &Caller) -> Result<Vec<Described>> {
    let db = &mut app.read();
    let mut all = Vec::new();
    for (name, keys) in roles::list(app, caller).await? {
        let mut lacks = Vec::from_iter(roles::missing_agent(db, caller, &keys).await?.map(|problem| problem.message));
        if let Some(environment) = keys["environment"].as_str()
            && entries::find(db, caller.project, CatalogKind::Environment, environment).await?.is_none()
        {
            lacks.push(format!("there is no environment `{environment}`"));
        }
        all.push(Described { name, keys, credentials: Vec::new(), last_test: None, lacks, last_event: None });
    }
    Ok(all)
}

/// Tests a connection, or a connector that has an address. It keeps the result, and gives what is wrong if anything is.
pub async fn test(app: &App, caller: &Caller, kind: CatalogKind, name: &str) -> Result<Option<String>> {
    caller.needs(KeyScope::Admin)?;
    let found = entries::find(&mut app.read(), caller.project, kind, name).await?;
    let StoredEntry { entry, is_operators } = found.ok_or(Denied::NotFound(kind.word()))?;
    let error = match (kind, Connector::from_stored(&entry.keys)) {
        (CatalogKind::Connection, _) => channels::test_connection(app, caller, name).await?,
        (CatalogKind::Connector, Ok(Connector::Remote(remote))) => {
            let may_be_private = is_operators || app.allowed.has_url(&remote.url);
            mcp::Connection::open(remote, may_be_private).await.err().map(|cause| cause.to_string())
        }
        _ => return Err(Denied::Conflict(format!("this {kind} is only tried by a run")).into()),
    };
    let test = Test { at: app.now(), error: error.as_deref().map(|error| text::one_line(error, 1000)) };
    let mut tx = app.write(caller.project).await?;
    // The entry is read again, since the test may have refreshed its token. If a person has saved it meanwhile, the
    // result is about keys that it no longer has.
    let current = entries::find(&mut tx, caller.project, kind, name).await?.map(|stored| stored.entry);
    if let Some(mut entry) = current.filter(|current| current.updated_at == entry.updated_at) {
        entry.annotations.insert(LAST_TEST.into(), serde_json::to_value(test)?);
        entries::annotate(&mut tx, caller.project, kind, &entry).await?;
    }
    tx.commit().await?;
    Ok(error)
}

pub(super) fn named_secrets(kind: CatalogKind, entry: &Entry) -> Vec<String> {
    match (kind, Connector::from_stored(&entry.keys)) {
        (CatalogKind::Environment, _) => {
            uses::secrets_of(&Environment::from_stored(&entry.keys).unwrap_or_default()).cloned().collect()
        }
        (CatalogKind::Connector, Ok(Connector::Stdio { secrets, .. })) => secrets,
        _ => Vec::new(),
    }
}
