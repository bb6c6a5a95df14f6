//! What each loop waits for, as an index, and the repositories that are therefore polled.

use std::collections::BTreeSet;

use anyhow::Result;
use jiff::Timestamp;
use rondo_core::{ids::ProjectId, loops::Loop, notices::Topic};
use serde_json::Value;
use sqlx::{AnyConnection, any::AnyRow};

use crate::{
    NewEvent, Store,
    columns::{Columns, number},
    intake::{self, Way},
    loops, notices,
};

/// In one transaction, so that a long outage holds up no other write.
const EVENTS_AT_ONCE: usize = 50;

pub struct Watch {
    pub project: ProjectId,
    pub repo: String,
    pub began: Timestamp,
    pub cursor: Value,
}

impl Store {
    pub async fn due_watches(&self, now: Timestamp) -> Result<Vec<Watch>> {
        let query = sqlx::query("SELECT * FROM watches WHERE look_at <= $1 ORDER BY look_at LIMIT 100");
        let read = |row: &AnyRow| {
            let repo = row.text("repo")?;
            let began = row.time("began")?;
            let cursor = row.json("cursor")?;
            Ok(Watch { project: row.project()?, repo, began, cursor })
        };
        query.bind(now.as_millisecond()).fetch_all(&self.reader).await?.iter().map(read).collect()
    }

    /// To be called before a look, so that a hint which comes during it brings another.
    pub async fn watch_again_at(&self, watch: &Watch, next: Option<Timestamp>) -> Result<()> {
        let update = sqlx::query("UPDATE watches SET look_at = $3 WHERE project_id = $1 AND repo = $2");
        self.write_alone(update.bind(number(watch.project)).bind(&watch.repo).bind(next.map(Timestamp::as_millisecond)))
            .await
    }

    pub async fn awaited(&self, watch: &Watch) -> Result<BTreeSet<String>> {
        let query = sqlx::query("SELECT DISTINCT pattern FROM subscriptions WHERE project_id = $1 AND repo = $2");
        let rows = query.bind(number(watch.project)).bind(&watch.repo).fetch_all(&self.reader).await?;
        rows.iter().map(|row| row.text("pattern")).collect()
    }

    /// The cursor moves only once all that came before it is stored.
    pub async fn record_poll(&self, watch: &Watch, sender: &str, events: Vec<NewEvent>, now: Timestamp) -> Result<()> {
        let mut tx = self.write().await?;
        for (count, event) in (1..).zip(events) {
            intake::keep(&mut tx, watch.project, (sender, Way::Polled), event, now).await??;
            if count % EVENTS_AT_ONCE == 0 {
                tx.commit().await?;
                tx = self.write().await?;
            }
        }
        let update = sqlx::query("UPDATE watches SET cursor = $3, is_broken = 0 WHERE project_id = $1 AND repo = $2");
        update.bind(number(watch.project)).bind(&watch.repo).bind(watch.cursor.to_string()).execute(&mut *tx).await?;
        Ok(tx.commit().await?)
    }

    /// Tells a loop that waits for the repository, once until it has been read again.
    pub async fn report_broken_watch(&self, project: ProjectId, repo: &str, cause: &str, now: Timestamp) -> Result<()> {
        let mut tx = self.write().await?;
        let update = sqlx::query(
            "UPDATE watches SET is_broken = 1 WHERE project_id = $1 AND repo = $2 AND is_broken = 0 RETURNING repo",
        );
        if update.bind(number(project)).bind(repo).fetch_optional(&mut *tx).await?.is_some() {
            let waiting = sqlx::query(
                "SELECT DISTINCT loop_id FROM subscriptions JOIN loops ON loops.id = loop_id
                 WHERE subscriptions.project_id = $1 AND repo = $2 AND status = 'active' LIMIT 10",
            );
            for row in waiting.bind(number(project)).bind(repo).fetch_all(&mut *tx).await? {
                let mut of = loops::load(&mut tx, row.parsed("loop_id")?).await?;
                of.tell(Topic::Attention, None, format!("The events of {repo} are held up: {cause}"));
                notices::post(&mut tx, &mut of, now).await?;
            }
        }
        Ok(tx.commit().await?)
    }
}

/// Makes the index match the loop's triggers.
pub(crate) async fn subscribe(db: &mut AnyConnection, of: &Loop, now: Timestamp) -> Result<()> {
    let delete = sqlx::query("DELETE FROM subscriptions WHERE loop_id = $1 RETURNING repo");
    let earlier = delete.bind(of.id.to_string()).fetch_all(&mut *db).await?;
    let mut wanted = BTreeSet::new();
    for trigger in of.definition.triggers.iter().filter(|_| !of.state.is_archived()) {
        wanted.extend(
            trigger.patterns().iter().flat_map(|pattern| {
                trigger.repos(&of.definition, pattern).into_iter().map(move |repo| (repo, pattern))
            }),
        );
    }
    for (repo, pattern) in &wanted {
        let insert =
            sqlx::query("INSERT INTO subscriptions (project_id, repo, pattern, loop_id) VALUES ($1, $2, $3, $4)");
        insert.bind(number(of.project)).bind(repo).bind(pattern).bind(of.id.to_string()).execute(&mut *db).await?;
        let watch = sqlx::query(
            "INSERT INTO watches (project_id, repo, began, cursor, look_at) VALUES ($1, $2, $3, '{}', 0)
                 ON CONFLICT (project_id, repo) DO NOTHING",
        );
        if !repo.is_empty() {
            watch.bind(number(of.project)).bind(repo).bind(now.as_millisecond()).execute(&mut *db).await?;
        }
    }
    for row in earlier {
        let unwatch = sqlx::query(
            "DELETE FROM watches WHERE project_id = $1 AND repo = $2
                AND NOT EXISTS (SELECT 1 FROM subscriptions WHERE project_id = $1 AND repo = $2)",
        );
        unwatch.bind(number(of.project)).bind(row.text("repo")?).execute(&mut *db).await?;
    }
    Ok(())
}

pub(crate) async fn wake(db: &mut AnyConnection, project: ProjectId, repo: &str) -> Result<()> {
    let update = sqlx::query("UPDATE watches SET look_at = 0 WHERE project_id = $1 AND repo = $2");
    update.bind(number(project)).bind(repo).execute(db).await?;
    Ok(())
}
