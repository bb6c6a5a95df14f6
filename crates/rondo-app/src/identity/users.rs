//! An org's people, and what becomes of their loops when they leave.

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

/// The keys of a user who is not active open nothing. Their loops are paused, and their runs cancelled.
pub async fn set_status(app: &App, caller: &Caller, id: ActorId, new: UserStatus) -> Result<User> {
    caller.needs(KeyScope::Admin)?;
    let now = app.now();
    let mut tx = app.write(Scope::Installation).await?;
    let user =
        store::identity::users::set_status(&mut tx, &caller.org, id, new).await?.ok_or(Denied::NotFound("user"))?;
    keys::check_an_admin_is_left(&mut tx, &caller.org).await?;
    let cause = match new {
        UserStatus::Active => None,
        UserStatus::Deactivated => Some(StatusCause::OwnerDeactivated),
        UserStatus::Removed => Some(StatusCause::OwnerRemoved),
    };
    for mut loop_ in store::loops::owned_by(&mut tx, id).await? {
        loop_.state.owner_is_inactive = cause.is_some();
        if let Some(cause) = cause {
            let why = format!("its owner, {}, has been {new}", user.name);
            unfinished::cancel(&mut tx, &mut loop_, None, &why, now).await?;
            loop_.pause_itself(cause, why, now);
        } else {
            loop_.note_restored_owner(&user.name);
        }
        status::update(&mut tx, &mut loop_, now).await?;
    }
    audit::record(&mut tx, caller, &format!("user.{new}"), id, now).await?;
    app.commit_and_wake(tx).await?;
    Ok(user)
}

/// A new role holds at once. A key only has an admin's rights if it was made with the scope `admin`.
pub async fn set_role(app: &App, caller: &Caller, id: ActorId, role: UserRole) -> Result<User> {
    caller.needs(KeyScope::Admin)?;
    let mut tx = app.write(Scope::Installation).await?;
    let user =
        store::identity::users::set_role(&mut tx, &caller.org, id, role).await?.ok_or(Denied::NotFound("user"))?;
    keys::check_an_admin_is_left(&mut tx, &caller.org).await?;
    audit::record(&mut tx, caller, &format!("user.{role}"), id, app.now()).await?;
    tx.commit().await?;
    Ok(user)
}

pub(super) async fn insert(tx: &mut Tx, org: &str, name: &str, role: UserRole) -> Result<User> {
    let number = store::identity::counters::next(tx, &format!("user {org}")).await?;
    let user = User { id: store::ids::next(), number, name: name.to_owned(), role, status: UserStatus::Active };
    match store::identity::users::insert(tx, org, &user).await? {
        true => Ok(user),
        false => Err(Denied::Conflict(format!("the user `{name}` exists")).into()),
    }
}
