//! Every definition that a served loop has had.

use jiff::Timestamp;
use rondo_core::{
    ids::{LoopId, RevisionId},
    loops::{Loop, history::Revision},
    page::{Listing, Page},
};

use crate::{
    Conn, Result, Tx,
    db::{columns::from_row, sql::sql},
};

from_row!(Revision { id, revision, definition, text, made_by, created_at });

/// Does nothing if the loop's revision is stored already.
pub async fn insert(tx: &mut Tx, loop_: &Loop, text: Option<&str>, made_by: &str, now: Timestamp) -> Result<()> {
    sql!(
        "INSERT INTO revisions (id, loop_id, revision, definition, made_by, created_at, text)
          VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING",
        crate::ids::next::<RevisionId>(),
        loop_.id,
        loop_.revision,
        loop_.definition,
        made_by,
        now,
        text
    )
    .run(tx)
    .await
}

pub async fn find(db: &mut Conn, loop_id: LoopId, revision: u64) -> Result<Option<Revision>> {
    sql!("SELECT * FROM revisions WHERE loop_id = $1 AND revision = $2", loop_id, revision).optional(db).await
}

pub async fn list(db: &mut Conn, loop_id: LoopId, page: &Page) -> Result<Listing<Revision>> {
    sql!("SELECT * FROM revisions WHERE loop_id = $1", loop_id).page(db, "id", page).await
}
