//! An org's people, and what becomes of their loops when they leave.

use anyhow::{Result, bail};
use jiff::Timestamp;
use rondo_core::{
    access::{Caller, Denied, KeyScope, UserRole, UserStatus},
    ids::ActorId,
    loops::StatusCause,
    run::Reason,
};
use schemars::JsonSchema;
use serde::Serialize;
use sqlx::{AnyConnection, any::AnyRow};
use uuid::Uuid;

use crate::{
    Listing, Page, Store, audit,
    columns::{Columns, integer},
    lifecycle, loops, queue, tallies,
    tenancy::{check_an_admin_is_left, check_name},
};

#[derive(Debug, Serialize, JsonSchema)]
pub struct User {
    pub id: ActorId,
    /// Counts up within the org.
    pub number: u64,
    pub name: String,
    pub role: UserRole,
    pub status: UserStatus,
}

impl Store {
    pub async fn create_user(&self, caller: &Caller, name: &str, role: UserRole, now: Timestamp) -> Result<User> {
        caller.needs(KeyScope::Admin)?;
        check_name(name, "._-@+")?;
        let mut tx = self.write().await?;
        let user = insert(&mut tx, &caller.org, name, role).await?;
        audit::record(&mut tx, caller, "user.create", user.id, now).await?;
        tx.commit().await?;
        Ok(user)
    }

    pub async fn users(&self, caller: &Caller, page: &Page) -> Result<Listing<User>> {
        caller.needs(KeyScope::Admin)?;
        let query = sqlx::query("SELECT * FROM users WHERE org = $1 AND id < $2 ORDER BY id DESC LIMIT $3");
        page.fetch(query.bind(&caller.org), &self.reader, read).await
    }

    /// None for a service's key. For the server's own use: it checks no rights.
    pub async fn user(&self, id: Option<ActorId>) -> Result<Option<User>> {
        let query = sqlx::query("SELECT * FROM users WHERE id = $1").bind(id.map(|id| id.to_string()));
        query.fetch_optional(&self.reader).await?.as_ref().map(read).transpose()
    }

    /// The keys of a user who is not active open nothing. Their loops are paused, and their runs cancelled.
    pub async fn set_user_status(
        &self,
        caller: &Caller,
        id: ActorId,
        status: UserStatus,
        now: Timestamp,
    ) -> Result<User> {
        caller.needs(KeyScope::Admin)?;
        let mut tx = self.write().await?;
        let update = sqlx::query("UPDATE users SET status = $3 WHERE id = $1 AND org = $2 RETURNING *");
        let update = update.bind(id.to_string()).bind(&caller.org).bind(status.to_string());
        let user = read(&update.fetch_optional(&mut *tx).await?.ok_or(Denied::NotFound("user"))?)?;
        check_an_admin_is_left(&mut tx, &caller.org).await?;
        let cause = match status {
            UserStatus::Active => None,
            UserStatus::Deactivated => Some(StatusCause::OwnerDeactivated),
            UserStatus::Removed => Some(StatusCause::OwnerRemoved),
        };
        let owned = sqlx::query("SELECT * FROM loops WHERE owner = $1").bind(id.to_string());
        for row in owned.fetch_all(&mut *tx).await? {
            let mut owned = loops::read(&row)?;
            let why = format!("its owner, {}, has been {status}", user.name);
            owned.state.owner_is_inactive = cause.is_some();
            if let Some(cause) = cause {
                queue::cancel_queued(&mut tx, &mut owned, None, &why, now).await?;
                queue::halt_running(&mut tx, owned.id, None, &Reason::Cancelled.because(&why)).await?;
                owned.pause_itself(cause, why, now);
            }
            lifecycle::settle(&mut tx, &mut owned, now).await?;
        }
        audit::record(&mut tx, caller, &format!("user.{status}"), id, now).await?;
        tx.commit().await?;
        Ok(user)
    }
}

pub(crate) async fn insert(db: &mut AnyConnection, org: &str, name: &str, role: UserRole) -> Result<User> {
    let number = tallies::next_number(db, &format!("user {org}")).await?;
    let insert = sqlx::query(
        "INSERT INTO users (id, org, number, name, role, status) VALUES ($1, $2, $3, $4, $5, 'active')
         ON CONFLICT DO NOTHING RETURNING *",
    );
    let insert =
        insert.bind(Uuid::now_v7().to_string()).bind(org).bind(integer(number)).bind(name).bind(role.to_string());
    match insert.fetch_optional(db).await? {
        Some(row) => read(&row),
        None => bail!(Denied::Conflict(format!("the user `{name}` exists"))),
    }
}

fn read(row: &AnyRow) -> Result<User> {
    let role = row.parsed("role")?;
    let status = row.parsed("status")?;
    Ok(User { id: row.parsed("id")?, number: row.count("number")?, name: row.text("name")?, role, status })
}
