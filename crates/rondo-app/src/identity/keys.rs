//! API keys, and finding out who holds one. A key belongs to one project of its org.

use jiff::{SignedDuration, Timestamp};
use rondo_core::{
    identity::{
        ApiKey,
        access::{Caller, Denied, KeyScope, UserRole},
    },
    ids::{ActorId, ProjectId},
    page::{Listing, Page},
    text,
};
use rondo_store as store;
use rondo_store::{Conn, Scope, Tx, identity::keys::KeyHolder};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use crate::{App, Result, base::audit};

const USE_RECORDED_EVERY: SignedDuration = SignedDuration::from_hours(1);
/// So much of a key is stored in the clear: `rk_` and 6 of its 64 digits.
const PREFIX_LENGTH: usize = 9;

/// A key, a session or a link in the clear. It is shown once and never stored.
pub struct Token(pub String);

impl Token {
    pub(super) fn new(prefix: &str) -> Self {
        Self(format!("{prefix}_{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple()))
    }

    /// A fast hash is enough, because a token is random and too long to guess.
    pub(super) fn hash(&self) -> String {
        hex::encode(Sha256::digest(&self.0))
    }
}

pub async fn authenticate(app: &App, key: &Token) -> Result<Option<Caller>> {
    let holder = store::identity::keys::holder_by_hash(&mut app.read(), &key.hash()).await?;
    Ok(holder.inspect(|holder| note_use(app, holder)).map(caller))
}

/// Records in the background that a key is in use, so that no request waits for that or fails by it.
fn note_use(app: &App, holder: &KeyHolder) {
    let now = app.now();
    if holder.last_used_at.is_none_or(|last| now.duration_since(last).abs() >= USE_RECORDED_EVERY) {
        let store = app.store.clone();
        let key = holder.key_id;
        tokio::spawn(async move {
            if let Err(error) = store::identity::keys::record_use(&store, key, now).await {
                tracing::debug!("the use of a key is not recorded: {error:#}");
            }
        });
    }
}

/// Lets a caller act in a project of their org under their own name. Only a key with an admin's rights may name another
/// than its own, since it could make itself a key for that one.
pub async fn enter_project(app: &App, caller: Caller, project: ProjectId) -> Result<Caller> {
    if project == caller.project {
        return Ok(caller);
    }
    let refuse = |message: String| Err(Denied::Forbidden(message).into());
    if caller.needs(KeyScope::Admin).is_err() {
        let own = caller.project;
        return refuse(format!(
            "the key opens only the project {own}; use a key of the project {project}, or one with an admin's rights"
        ));
    }
    if store::identity::projects::org(&mut app.read(), project).await?.as_ref() != Some(&caller.org) {
        return refuse(format!("the org has no project {project}; `rondo projects ls` lists them"));
    }
    Ok(Caller { project, ..caller })
}

/// A key with no user is a service's. A member's key does not get the scope `admin`, which would do nothing.
pub async fn create(
    app: &App,
    caller: &Caller,
    name: &str,
    project: ProjectId,
    user: Option<ActorId>,
    mut scopes: Vec<KeyScope>,
) -> Result<(ApiKey, Token)> {
    caller.needs(KeyScope::Admin)?;
    check_persons_name(name)?;
    let mut tx = app.write(Scope::Installation).await?;
    store::identity::projects::org(&mut tx, project)
        .await?
        .filter(|org| *org == caller.org)
        .ok_or(Denied::NotFound("project"))?;
    if let Some(user) = user {
        let user =
            store::identity::users::find(&mut tx, Some(&caller.org), user).await?.ok_or(Denied::NotFound("user"))?;
        scopes.retain(|scope| *scope != KeyScope::Admin || user.role == UserRole::Admin);
    }
    if scopes.is_empty() {
        return Err(Denied::invalid("scopes", "the key could do nothing", "give it `read`, `fire` or `write`").into());
    }
    let (key, token) = insert(&mut tx, project, name, user, scopes, app.now()).await?;
    audit::record(&mut tx, caller, "key.create", key.id, app.now()).await?;
    tx.commit().await?;
    Ok((key, token))
}

pub async fn list(app: &App, caller: &Caller, page: &Page) -> Result<Listing<ApiKey>> {
    caller.needs(KeyScope::Admin)?;
    Ok(store::identity::keys::list(&mut app.read(), &caller.org, page).await?)
}

pub async fn revoke(app: &App, caller: &Caller, id: ActorId) -> Result<ApiKey> {
    caller.needs(KeyScope::Admin)?;
    let now = app.now();
    let mut tx = app.write(Scope::Installation).await?;
    let key = store::identity::keys::revoke(&mut tx, &caller.org, id, now).await?.ok_or(Denied::NotFound("key"))?;
    check_an_admin_is_left(&mut tx, &caller.org).await?;
    audit::record(&mut tx, caller, "key.revoke", id, now).await?;
    tx.commit().await?;
    Ok(key)
}

pub(super) async fn holder(app: &App, key: Option<ActorId>) -> Result<Option<Caller>> {
    let Some(key) = key else { return Ok(None) };
    let holder = store::identity::keys::holder(&mut app.read(), key).await?;
    Ok(holder.inspect(|holder| note_use(app, holder)).map(caller))
}

pub(super) async fn insert(
    tx: &mut Tx,
    project_id: ProjectId,
    name: &str,
    user_id: Option<ActorId>,
    scopes: Vec<KeyScope>,
    now: Timestamp,
) -> Result<(ApiKey, Token)> {
    let token = Token::new("rk");
    let key = ApiKey {
        id: store::ids::next(),
        name: name.to_owned(),
        project_id,
        user_id,
        scopes,
        prefix: Some(token.0[..PREFIX_LENGTH].to_owned()),
        created_at: Some(now),
        last_used_at: None,
        revoked_at: None,
    };
    store::identity::keys::insert(tx, &key, &token.hash()).await?;
    Ok((key, token))
}

pub(super) async fn check_an_admin_is_left(db: &mut Conn, org: &str) -> Result<()> {
    let holders = store::identity::keys::holders_with_admin_scope(db, org).await?;
    if !holders.into_iter().any(|holder| caller(holder).is_admin) {
        return Err(
            Denied::Conflict("it is the org's last key with an admin's rights; make another first".into()).into()
        );
    }
    Ok(())
}

/// Checks the name of a user, or of a key, which is often named after one. It may be in any script. A colon is kept
/// for the names that Rondo gives to services and loops.
pub(super) fn check_persons_name(name: &str) -> Result<(), Denied> {
    let is_allowed = |c: char| c.is_alphanumeric() || " ._-@+'’".contains(c) || ('\u{300}'..='\u{36f}').contains(&c);
    let is_tidy = name.starts_with(char::is_alphanumeric) && !name.ends_with(' ') && !name.contains("  ");
    if is_tidy && name.chars().all(is_allowed) && name.chars().count() <= 100 {
        return Ok(());
    }
    let remedy = "use up to 100 letters, digits, single spaces and `._-@+'`, starting with a letter or digit";
    Err(Denied::invalid("name", "it is not a plain name", remedy))
}

/// Checks the name of an org. `also` holds the characters that it may have besides letters and digits.
pub(super) fn check_name(name: &str, also: &str) -> Result<(), Denied> {
    let remedy = format!("use up to 100 letters, digits and `{also}`, starting with a letter or digit");
    if text::is_word(name, also) { Ok(()) } else { Err(Denied::invalid("name", "it is not a plain name", remedy)) }
}

/// A user is an admin by their role, and a service by its key's scopes.
fn caller(holder: KeyHolder) -> Caller {
    Caller {
        is_admin: holder.role.map_or(holder.scopes.contains(&KeyScope::Admin), |role| role == UserRole::Admin),
        is_service: holder.user_id.is_none(),
        org: holder.org,
        project: holder.project_id,
        actor: holder.user_id.unwrap_or(holder.key_id),
        key: holder.key_id,
        name: holder.user_name.unwrap_or_else(|| format!("key:{}", holder.key_name)),
        scopes: holder.scopes,
    }
}
