//! The inbox, and the outbox of messages for other channels. Both are written in the transaction of what they tell of.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use rondo_core::{
    access::{Caller, Denied, KeyScope},
    definition::Destination,
    ids::{MessageId, NoticeId, ProjectId},
    loops::Loop,
    notices::Notice,
    words,
};
use schemars::JsonSchema;
use serde::Serialize;
use sqlx::{AnyConnection, AssertSqlSafe, any::AnyRow};
use uuid::Uuid;

use crate::{
    Listing, Page, Store,
    columns::{Columns, number},
};

/// The waits between tries, which add up to more than a day.
const RETRY_SECONDS: [i64; 10] = [2, 15, 60, 300, 900, 3600, 7200, 14_400, 28_800, 43_200];

words! {
    pub enum MessageState { Pending, Sent, Failed }
}

#[derive(Debug, Serialize, JsonSchema)]
#[schemars(rename = "NoticeWithMessages")]
pub struct ListedNotice {
    #[serde(flatten)]
    pub notice: Notice,
    pub is_read: bool,
    pub messages: Vec<MessageStatus>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct MessageStatus {
    pub to: String,
    pub state: MessageState,
    pub tries: u64,
    /// Of the latest try.
    pub error: Option<String>,
}

/// A message whose time has come.
pub struct Due {
    pub id: MessageId,
    pub project: ProjectId,
    pub to: Destination,
    pub notice: Notice,
    tries: u64,
}

/// Why a message was not sent.
#[derive(Debug)]
pub enum Unsent {
    /// It may work later, but not before `wait`.
    ForNow {
        cause: String,
        wait: SignedDuration,
    },
    ForGood(String),
}

impl Store {
    /// With `only_unread`, what waits in the inbox. Otherwise all, also those that only went elsewhere.
    pub async fn notices(&self, caller: &Caller, only_unread: bool, page: &Page) -> Result<Listing<ListedNotice>> {
        caller.needs(KeyScope::Read)?;
        let query = sqlx::query(AssertSqlSafe(format!(
            "SELECT notices.id, is_read, COALESCE(inbox_record, record) AS record FROM notices JOIN loops ON loops.id = loop_id
             WHERE notices.project_id = $1 AND COALESCE(private_to, $2) = $2 {}
             AND notices.id < $3 ORDER BY notices.id DESC LIMIT $4",
            if only_unread { "AND in_inbox = 1 AND is_read = 0" } else { "" }
        )));
        let query = query.bind(number(caller.project)).bind(caller.actor.to_string());
        let read = |row: &AnyRow| {
            Ok(ListedNotice { notice: row.json("record")?, is_read: row.flag("is_read")?, messages: Vec::new() })
        };
        let mut listing = page.fetch(query, &self.reader, read).await?;
        for listed in &mut listing.items {
            let query =
                sqlx::query("SELECT * FROM outbox WHERE notice_id = $1 ORDER BY id").bind(listed.notice.id.to_string());
            for row in query.fetch_all(&self.reader).await? {
                let to = row.text("destination")?;
                let error = row.optional("error", AnyRow::text)?;
                listed.messages.push(MessageStatus {
                    to,
                    state: row.parsed("state")?,
                    tries: row.count("tries")?,
                    error,
                });
            }
        }
        Ok(listing)
    }

    pub async fn mark_read(&self, caller: &Caller, id: NoticeId) -> Result<()> {
        caller.needs(KeyScope::Write)?;
        let mut tx = self.write().await?;
        let update = sqlx::query(
            "UPDATE notices SET is_read = 1 WHERE id = $1 AND project_id = $2
                AND EXISTS (SELECT 1 FROM loops WHERE loops.id = loop_id AND COALESCE(private_to, $3) = $3) RETURNING id",
        );
        let update = update.bind(id.to_string()).bind(number(caller.project)).bind(caller.actor.to_string());
        update.fetch_optional(&mut *tx).await?.ok_or(Denied::NotFound("notice"))?;
        Ok(tx.commit().await?)
    }

    /// It stops counting at `most`.
    pub async fn count_unread(&self, caller: &Caller, most: u16) -> Result<u64> {
        caller.needs(KeyScope::Read)?;
        let query = sqlx::query(
            "SELECT COUNT(*) AS total FROM (SELECT 1 AS one FROM notices JOIN loops ON loops.id = loop_id
             WHERE notices.project_id = $1 AND in_inbox = 1 AND is_read = 0 AND COALESCE(private_to, $2) = $2 LIMIT $3) AS unread",
        );
        let query = query.bind(number(caller.project)).bind(caller.actor.to_string()).bind(i64::from(most));
        query.fetch_one(&self.reader).await?.count("total")
    }

    /// Up to the newest that the caller has seen.
    pub async fn mark_all_read(&self, caller: &Caller, newest: NoticeId) -> Result<()> {
        caller.needs(KeyScope::Write)?;
        let update = sqlx::query(
            "UPDATE notices SET is_read = 1 WHERE project_id = $1 AND in_inbox = 1 AND is_read = 0 AND id <= $3
             AND EXISTS (SELECT 1 FROM loops WHERE loops.id = loop_id AND COALESCE(private_to, $2) = $2)",
        );
        self.write_alone(update.bind(number(caller.project)).bind(caller.actor.to_string()).bind(newest.to_string()))
            .await
    }

    /// The next message for each destination, so that a slow one holds up no other, and when a further one is due.
    pub async fn due_messages(&self, now: Timestamp) -> Result<(Vec<Due>, Option<Timestamp>)> {
        let query = sqlx::query(
            "SELECT outbox.*, project_id, record FROM outbox JOIN notices ON notices.id = notice_id
             WHERE outbox.id IN (
                SELECT MIN(outbox.id) FROM outbox JOIN notices ON notices.id = notice_id
                WHERE next_at IS NOT NULL AND next_at <= $1 GROUP BY project_id, destination)
             ORDER BY next_at LIMIT 100",
        );
        let mut due = Vec::new();
        for row in query.bind(now.as_millisecond()).fetch_all(&self.reader).await? {
            let to = row.parsed("destination")?;
            let notice = row.json("record")?;
            let tries = row.count("tries")?;
            due.push(Due { id: row.parsed("id")?, project: row.project()?, to, notice, tries });
        }
        let later = sqlx::query("SELECT MIN(next_at) AS next FROM outbox WHERE next_at IS NOT NULL AND next_at > $1");
        Ok((due, later.bind(now.as_millisecond()).fetch_one(&self.reader).await?.optional("next", AnyRow::time)?))
    }

    /// A message that is given up puts its notice in the inbox, so that it still reaches someone.
    pub async fn record_try(&self, message: &Due, tried: Result<(), Unsent>, now: Timestamp) -> Result<()> {
        let pause = RETRY_SECONDS.get(message.tries as usize).copied().map(SignedDuration::from_secs);
        let (state, error, next_at) = match (tried, pause) {
            (Ok(()), _) => (MessageState::Sent, None, None),
            (Err(Unsent::ForNow { cause, wait }), Some(pause)) => {
                (MessageState::Pending, Some(cause), Some(now + pause.max(wait)))
            }
            (Err(Unsent::ForNow { cause, .. } | Unsent::ForGood(cause)), _) => {
                (MessageState::Failed, Some(cause), None)
            }
        };
        let mut tx = self.write().await?;
        let update =
            sqlx::query("UPDATE outbox SET state = $2, error = $3, next_at = $4, tries = tries + 1 WHERE id = $1");
        let update = update.bind(message.id.to_string()).bind(state.to_string()).bind(error.clone());
        update.bind(next_at.map(|time| time.as_millisecond())).execute(&mut *tx).await?;
        if state == MessageState::Failed {
            let mut notice = message.notice.clone();
            notice.text = format!("(Not sent to {}: {})\n{}", message.to, error.unwrap_or_default(), notice.text);
            sqlx::query("UPDATE notices SET in_inbox = 1, is_read = 0, inbox_record = $2 WHERE id = $1")
                .bind(notice.id.to_string())
                .bind(serde_json::to_string(&notice)?)
                .execute(&mut *tx)
                .await?;
        }
        Ok(tx.commit().await?)
    }
}

/// Stores the loop's drafts, each for those who listen to it.
pub(crate) async fn post(db: &mut AnyConnection, of: &mut Loop, now: Timestamp) -> Result<()> {
    for draft in std::mem::take(&mut of.drafts) {
        let mut destinations: Vec<&Destination> = Vec::new();
        for listener in
            of.definition.notify.iter().filter(|listener| listener.hears(draft.topic) && !draft.is_for_inbox_only)
        {
            destinations.extend((!destinations.contains(&&listener.to)).then_some(&listener.to));
        }
        let in_inbox = draft.topic.needs_a_person() || destinations.contains(&&Destination::Inbox);
        if !in_inbox && destinations.is_empty() {
            continue;
        }
        let notice = draft.into_notice(Uuid::now_v7().into(), of, now);
        sqlx::query("INSERT INTO notices (id, project_id, loop_id, record, in_inbox, created_at) VALUES ($1, $2, $3, $4, $5, $6)")
            .bind(notice.id.to_string())
            .bind(number(of.project))
            .bind(of.id.to_string())
            .bind(serde_json::to_string(&notice)?)
            .bind(i64::from(in_inbox))
            .bind(now.as_millisecond())
            .execute(&mut *db)
            .await?;
        for to in destinations.into_iter().filter(|to| **to != Destination::Inbox) {
            let insert = sqlx::query(
                "INSERT INTO outbox (id, notice_id, destination, state, tries, next_at) VALUES ($1, $2, $3, 'pending', 0, $4)",
            );
            let insert = insert.bind(Uuid::now_v7().to_string()).bind(notice.id.to_string()).bind(to.to_string());
            insert.bind(now.as_millisecond()).execute(&mut *db).await?;
        }
    }
    Ok(())
}
