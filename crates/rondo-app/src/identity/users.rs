//! An org's people, and what becomes of their loops when they leave.

use jiff::Timestamp;
use rondo_core::{
    identity::{
        User,
        access::{Caller, Denied, KeyScope, UserRole, UserStatus},
    },
    ids::ActorId,
    loops::StatusCause,
    page::{Listing, Page},
};
use rondo_store as store;
use rondo_store::{Scope, Tx};

use super::keys;
use crate::{
    App, Result,
    base::audit,
    loops::{status, unfinished},
};

pub async fn create(app: &App, caller: &Caller, name: &str, role: UserRole) -> Result<User> {
    caller.needs(KeyScope::Admin)?;
    keys::check_persons_name(name)?;
    let mut tx = app.write(Scope::Installation).await?;
    let known = store::identity::users::names(&mut tx, &caller.org).await?;
    if let Some(known) = known.iter().find(|known| known.to_lowercase() == name.to_lowercase()) {
        return Err(Denied::Conflict(format!("the user `{known}` exists")).into());
    }
    let user = insert(&mut tx, &caller.org, name, role).await?;
    audit::record(&mut tx, caller, "user.create", user.id, app.now()).await?;
    tx.commit().await?;
    Ok(user)
}

pub async fn list(app: &App, caller: &Caller, page: &Page) -> Result<Listing<User>> {
    caller.needs(KeyScope::Admin)?;
    Ok(store::identity::users::list(&mut app.read(), &caller.org, page).await?)
}

/// Finds the owner or the creator of something that a caller has been shown. A service's key is no user.
pub async fn behind(app: &App, actor: Option<ActorId>) -> Result<Option<User>> {
    let Some(actor) = actor else { return Ok(None) };
    Ok(store::identity::users::find(&mut app.read(), None, actor).await?)
}

/// A new role holds at once, but a key only has an admin's rights if it was made with the scope `admin`. The keys of a
/// user who is not active open nothing.
pub async fn edit(
    app: &App,
    caller: &Caller,
    id: ActorId,
    role: Option<UserRole>,
    status: Option<UserStatus>,
) -> Result<User> {
    caller.needs(KeyScope::Admin)?;

    let now = app.now();
    let mut tx = app.write(Scope::Installation).await?;
    let user =
        store::identity::users::edit(&mut tx, &caller.org, id, role, status).await?.ok_or(Denied::NotFound("user"))?;
    keys::check_an_admin_is_left(&mut tx, &caller.org).await?;
    if let Some(role) = role {
        audit::record(&mut tx, caller, &format!("user.{role}"), id, now).await?;
    }
    if let Some(status) = status {
        tell_loops(&mut tx, &user, now).await?;
        audit::record(&mut tx, caller, &format!("user.{status}"), id, now).await?;
    }
    app.commit_and_wake(tx).await?;
    Ok(user)
}

/// Pauses the loops of a user who is not active, and cancels their runs.
async fn tell_loops(tx: &mut Tx, user: &User, now: Timestamp) -> Result<()> {
    let cause = match user.status {
        UserStatus::Active => None,
        UserStatus::Deactivated => Some(StatusCause::OwnerDeactivated),
        UserStatus::Removed => Some(StatusCause::OwnerRemoved),
    };
    for mut loop_ in store::loops::owned_by(tx, user.id).await? {
        loop_.state.owner_is_inactive = cause.is_some();
        if let Some(cause) = cause {
            let why = format!("its owner, {}, has been {}", user.name, user.status);
            unfinished::cancel(tx, &mut loop_, None, &why, now).await?;
            loop_.pause_itself(cause, why, now);
        } else {
            loop_.note_restored_owner(&user.name);
        }
        status::update(tx, &mut loop_, now).await?;
    }
    Ok(())
}

pub(super) async fn insert(tx: &mut Tx, org: &str, name: &str, role: UserRole) -> Result<User> {
    let number = store::identity::counters::next(tx, &format!("user {org}")).await?;
    let user = User { id: store::ids::next(), number, name: name.to_owned(), role, status: UserStatus::Active };
    match store::identity::users::insert(tx, org, &user).await? {
        true => Ok(user),
        false => Err(Denied::Conflict(format!("the user `{name}` exists")).into()),
    }
}
