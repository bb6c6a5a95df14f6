//! Notices, of which some wait in the inbox.

use jiff::Timestamp;
use rondo_core::{
    ids::LoopId,
    ids::{Home, NoticeId},
    notices::{ListedNotice, Notice, Topic},
    page::{Listing, Page},
};

use crate::{
    Conn, Result, Store, Tx,
    db::{columns::from_row, sql::sql},
    loops::Viewer,
    runs::StoredRun,
};

/// The notices of a project's loops, except those of loops that are personal to someone else.
const VISIBLE: &str = "FROM notices JOIN loops ON loops.id = loop_id
                       WHERE notices.project_id = $1 AND COALESCE(private_to, $2) = $2";
const UNREAD: &str = "AND in_inbox = 1 AND is_read = 0";
const IS_VISIBLE: &str = "EXISTS (SELECT 1 FROM loops WHERE loops.id = loop_id AND COALESCE(private_to, $2) = $2)";

from_row!(ListedNotice { notice, is_read } with { messages: Vec::new() });

pub async fn insert(tx: &mut Tx, home: Home, notice: &Notice, in_inbox: bool) -> Result<()> {
    sql!(
        "INSERT INTO notices (id, project_id, loop_id, record, in_inbox, created_at) VALUES ($1, $2, $3, $4, $5, $6)",
        notice.id,
        home,
        notice.loop_id,
        notice,
        in_inbox,
        notice.created_at
    )
    .run(tx)
    .await
}

/// The notices come without their messages.
pub async fn list(db: &mut Conn, viewer: Viewer, only_unread: bool, page: &Page) -> Result<Listing<ListedNotice>> {
    let unread = if only_unread { UNREAD } else { "" };
    let text = format!("SELECT is_read, COALESCE(inbox_record, record) AS notice {VISIBLE} {unread}");
    sql!(text, viewer.project, viewer.actor).page(db, "notices.id", page).await
}

/// It stops counting at `limit`.
pub async fn count_unread(db: &mut Conn, viewer: Viewer, limit: u64) -> Result<u64> {
    let text = format!("SELECT COUNT(*) FROM (SELECT 1 AS one {VISIBLE} {UNREAD} LIMIT $3) AS unread");
    sql!(text, viewer.project, viewer.actor, limit).one(db).await
}

/// Tells whether the viewer has such a notice.
pub async fn mark_read(store: &Store, viewer: Viewer, id: NoticeId) -> Result<bool> {
    let text =
        format!("UPDATE notices SET is_read = 1 WHERE project_id = $1 AND {IS_VISIBLE} AND id = $3 RETURNING id");
    Ok(!sql!(text, viewer.project, viewer.actor, id).alone::<NoticeId>(store).await?.is_empty())
}

pub async fn mark_read_up_to(store: &Store, viewer: Viewer, newest: NoticeId) -> Result<()> {
    let text = format!("UPDATE notices SET is_read = 1 WHERE project_id = $1 {UNREAD} AND {IS_VISIBLE} AND id <= $3");
    sql!(text, viewer.project, viewer.actor, newest).run_alone(store).await
}

/// Marks a run's question, its requests for approval and its failure as read, now that someone has acted on them.
pub async fn mark_answered(tx: &mut Tx, run: &StoredRun) -> Result<()> {
    let is_answered = |notice: &Notice| {
        notice.run_id == Some(run.id)
            && matches!(notice.topic, Topic::NeedsInput | Topic::NeedsApproval | Topic::Failed)
    };
    mark_read_where(tx, run.home, run.loop_id, run.created_at, is_answered).await
}

/// Marks as read those of a loop's notices since a time that a test chooses.
pub async fn mark_read_where(
    tx: &mut Tx,
    home: Home,
    loop_id: LoopId,
    since: Timestamp,
    is_chosen: impl Fn(&Notice) -> bool,
) -> Result<()> {
    let text =
        format!("SELECT record FROM notices WHERE project_id = $1 {UNREAD} AND loop_id = $2 AND created_at >= $3");
    let unread: Vec<Notice> = sql!(text, home, loop_id, since).all(tx).await?;
    for notice in unread {
        if is_chosen(&notice) {
            sql!("UPDATE notices SET is_read = 1 WHERE id = $1", notice.id).run(tx).await?;
        }
    }
    Ok(())
}

/// Puts a notice in the inbox as unread, with the text that it is to have there.
pub async fn move_to_inbox(tx: &mut Tx, notice: &Notice) -> Result<()> {
    sql!("UPDATE notices SET in_inbox = 1, is_read = 0, inbox_record = $2 WHERE id = $1", notice.id, notice)
        .run(tx)
        .await
}

/// Deletes the next notices from before `time`, with their messages, unless one of those is still to be sent.
pub async fn delete_before(tx: &mut Tx, time: Timestamp) -> Result<()> {
    const OLDEST: &str = "SELECT id FROM notices WHERE created_at < $1 ORDER BY created_at LIMIT 1000";
    sql!(format!("DELETE FROM outbox WHERE next_at IS NULL AND notice_id IN ({OLDEST})"), time).run(tx).await?;
    let text = format!(
        "DELETE FROM notices WHERE id IN ({OLDEST}) AND NOT EXISTS (SELECT 1 FROM outbox WHERE notice_id = notices.id)"
    );
    sql!(text, time).run(tx).await
}
