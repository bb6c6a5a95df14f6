//! What each loop names outside itself.

use rondo_core::{
    ids::{LoopId, ProjectId},
    loops::{
        Loop,
        uses::{self, UseKind},
    },
    text,
};

use super::Viewer;
use crate::{Conn, Result, Tx, db::sql::sql};

/// An index of PostgreSQL takes no much longer text, and nothing that can be saved has so long a name.
const LONGEST_NAME: usize = 1000;

pub async fn replace(tx: &mut Tx, loop_: &Loop) -> Result<()> {
    sql!("DELETE FROM loop_uses WHERE loop_id = $1", loop_.id).run(tx).await?;
    for (kind, name) in uses::of(&loop_.definition) {
        sql!(
            "INSERT INTO loop_uses (project_id, kind, name, loop_id) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
            loop_.home,
            kind,
            text::head(&name, LONGEST_NAME),
            loop_.id
        )
        .run(tx)
        .await?;
    }
    Ok(())
}

/// Lists the names of one kind that a project's loops have.
pub async fn names(db: &mut Conn, project: ProjectId, kind: UseKind) -> Result<Vec<String>> {
    sql!("SELECT DISTINCT name FROM loop_uses WHERE project_id = $1 AND kind = $2", project, kind).all(db).await
}

/// Lists the ids and names of the newest loops that name something, and are active or paused.
pub async fn users(
    db: &mut Conn,
    viewer: Viewer,
    (kind, name): &(UseKind, String),
    only_active: bool,
    limit: usize,
) -> Result<Vec<(LoopId, String)>> {
    sql!(
        "SELECT loops.id, loops.name FROM loop_uses CROSS JOIN loops
         WHERE loop_uses.project_id = $1 AND kind = $3 AND loop_uses.name = $4 AND loops.id = loop_id
             AND COALESCE(private_to, $2) = $2 AND loops.name IS NOT NULL AND status IN ('active', $5)
         ORDER BY loop_id DESC LIMIT $6",
        viewer.project,
        viewer.actor,
        kind,
        name,
        if only_active { "active" } else { "paused" },
        limit as u64
    )
    .all(db)
    .await
}

/// Lists some of the loops that were last saved before there was such a record.
pub async fn unlisted(db: &mut Conn, limit: u64) -> Result<Vec<LoopId>> {
    sql!("SELECT id FROM unlisted_loops LIMIT $1", limit).all(db).await
}

pub async fn mark_listed(tx: &mut Tx, id: LoopId) -> Result<()> {
    sql!("DELETE FROM unlisted_loops WHERE id = $1", id).run(tx).await
}
