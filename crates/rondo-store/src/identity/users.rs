//! An org's people.

use rondo_core::{
    identity::{
        User,
        access::{UserRole, UserStatus},
    },
    ids::ActorId,
    page::{Listing, Page},
};

use crate::{
    Conn, Result, Tx,
    db::{columns::from_row, sql::sql},
};

from_row!(User { id, number, name, role, status });

/// Tells whether the name was free.
pub async fn insert(tx: &mut Tx, org: &str, user: &User) -> Result<bool> {
    sql!(
        "INSERT INTO users (id, org, number, name, role, status) VALUES ($1, $2, $3, $4, $5, $6)
          ON CONFLICT DO NOTHING RETURNING id",
        user.id,
        org,
        user.number,
        user.name,
        user.role,
        user.status
    )
    .exists(tx)
    .await
}

/// With no `org`, it finds any org's user.
pub async fn find(db: &mut Conn, org: Option<&str>, id: ActorId) -> Result<Option<User>> {
    sql!("SELECT * FROM users WHERE id = $1 AND org = COALESCE($2, org)", id, org).optional(db).await
}

pub async fn list(db: &mut Conn, org: &str, page: &Page) -> Result<Listing<User>> {
    sql!("SELECT * FROM users WHERE org = $1", org).page(db, "id", page).await
}

pub async fn edit(
    tx: &mut Tx,
    org: &str,
    id: ActorId,
    role: Option<UserRole>,
    status: Option<UserStatus>,
) -> Result<Option<User>> {
    sql!(
        "UPDATE users SET role = COALESCE($3, role), status = COALESCE($4, status)
         WHERE id = $1 AND org = $2 RETURNING *",
        id,
        org,
        role,
        status
    )
    .optional(tx)
    .await
}

pub async fn names(db: &mut Conn, org: &str) -> Result<Vec<String>> {
    sql!("SELECT name FROM users WHERE org = $1", org).all(db).await
}
