//! Runs: their progress while they go on, and their record once they have finished.

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use rondo_core::{
    access::{Action, Author, Caller, Denied, KeyScope},
    definition::Definition,
    delivery::Request,
    events::Subject,
    ids::{LoopId, ProjectId, RunId},
    loops::Loop,
    notices::Topic,
    progress::Progress,
    run::{Artifact, Base, Outcome, Park, Run, RunStatus},
    template::Inputs,
};
use sqlx::{AssertSqlSafe, any::AnyRow};

use crate::{
    Listing, Page, Store,
    columns::{Columns, integer, number, storable},
    contexts, fires, lane, ledger, lifecycle, loops, notices,
    peers::{self, Channel},
    pulls, queue, trends,
};

const MOST_REQUESTS: usize = 20;

/// A run with all that the engine needs to go on with it.
#[derive(Clone, Debug)]
pub struct StoredRun {
    pub id: RunId,
    pub loop_id: LoopId,
    pub project: ProjectId,
    pub loop_created_at: Timestamp,
    /// Frozen when the run was admitted.
    pub definition: Definition,
    pub base: Option<Base>,
    pub inputs: Inputs,
    pub subject: Option<Subject>,
    pub(crate) thread: String,
    pub requests: Vec<Request>,
    pub status: RunStatus,
    pub progress: Progress,
    pub awaits: Option<Park>,
    pub attention: Vec<String>,
    pub(crate) sealed_kit: Option<String>,
    pub held_by: Option<String>,
    /// The stint that made its current workspace.
    pub built_in: Option<u64>,
    pub created_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
}

impl Store {
    pub async fn stored_run(&self, id: RunId) -> Result<StoredRun> {
        let row = sqlx::query(
            "SELECT runs.*, loops.created_at AS loop_created_at
             FROM runs JOIN loops ON loops.id = runs.loop_id WHERE runs.id = $1",
        )
        .bind(id.to_string())
        .fetch_optional(&self.reader)
        .await?
        .ok_or(Denied::NotFound("run"))?;
        Ok(StoredRun {
            id,
            loop_id: row.parsed("loop_id")?,
            project: row.project()?,
            loop_created_at: row.time("loop_created_at")?,
            definition: row.json("definition")?,
            base: row.optional("base", AnyRow::json)?,
            inputs: row.json("inputs")?,
            subject: row.optional("subject", AnyRow::json)?,
            thread: row.text("thread")?,
            requests: row.json("requests")?,
            status: row.parsed("status")?,
            progress: row.json("progress")?,
            awaits: row.optional("awaits", AnyRow::json)?,
            attention: row.text("attention")?.lines().map(str::to_owned).collect(),
            sealed_kit: row.optional("kit", AnyRow::text)?,
            held_by: row.optional("held_by", AnyRow::text)?.filter(|name| !name.is_empty()),
            built_in: row.optional("built_in", AnyRow::count)?,
            created_at: row.time("created_at")?,
            started_at: row.optional("started_at", AnyRow::time)?,
            finished_at: row.optional("finished_at", AnyRow::time)?,
        })
    }

    pub async fn run(&self, id: RunId) -> Result<Run> {
        let StoredRun {
            loop_id,
            definition,
            base,
            inputs,
            requests,
            status,
            progress,
            awaits,
            attention,
            held_by,
            created_at,
            started_at,
            finished_at,
            ..
        } = self.stored_run(id).await?;
        let ending = progress.ending.filter(|_| status == RunStatus::Finished);
        let fire = fires::first_of(&mut *self.reader.acquire().await?, id).await?;
        Ok(Run {
            source: fire.as_ref().map(|fire| fire.source),
            trigger: fire.and_then(|fire| fire.trigger),
            id,
            loop_id,
            status,
            outcome: ending.as_ref().map(|ending| ending.reason.outcome()),
            reason: ending.as_ref().map(|ending| ending.reason),
            detail: ending.map(|ending| ending.detail),
            summary: progress.summary,
            inputs,
            attempts: progress.attempts,
            spend: self.spend(id).await?,
            limits_enforced_by: progress.prepared.as_ref().map(|prepared| prepared.enforcement),
            agent: progress.prepared.as_ref().map(|prepared| prepared.agent.clone()),
            equipment: progress.prepared.map(|prepared| prepared.outfit.used).unwrap_or_default(),
            worker: held_by,
            model: definition.worker.model().map(str::to_owned),
            loop_name: definition.name,
            base_commit: base.map(|base| base.commit),
            changes: progress.work.changes,
            checks: progress.checks,
            evidence: progress.evidence,
            metric: progress.metric,
            review: progress.review,
            awaits,
            attention,
            requests,
            deliveries: progress.deliveries,
            artifacts: self.artifacts(id).await?,
            refused_hosts: progress.refused_hosts,
            notes: [progress.notes, progress.work.notes].concat(),
            created_at,
            started_at,
            finished_at,
        })
    }

    /// The runs that the caller may see, of one loop or of all, and with one status or any.
    pub async fn runs(
        &self,
        caller: &Caller,
        of: Option<LoopId>,
        status: Option<RunStatus>,
        page: &Page,
    ) -> Result<Listing<Run>> {
        let all = [RunStatus::Queued, RunStatus::Running, RunStatus::Finished];
        self.runs_among(caller, of, (status.as_ref().map_or(&all, std::slice::from_ref), &[]), page).await
    }

    /// The same, with any of these statuses or outcomes.
    pub async fn runs_among(
        &self,
        caller: &Caller,
        of: Option<LoopId>,
        (statuses, outcomes): (&[RunStatus], &[Outcome]),
        page: &Page,
    ) -> Result<Listing<Run>> {
        caller.needs(KeyScope::Read)?;
        // A lone status is spelt out, so that the few runs which have it are found by its index.
        let lone = match (statuses, outcomes) {
            ([status @ (RunStatus::Queued | RunStatus::Running)], []) => Some(format!("runs.status = '{status}' AND")),
            _ => None,
        };
        let project = if lone.is_some() { "runs.project_id + 0" } else { "runs.project_id" };
        let lone = lone.unwrap_or_default();
        let query = match of {
            Some(id) => sqlx::query(AssertSqlSafe(format!(
                r#"SELECT id FROM runs WHERE {lone} loop_id = $1 AND ($2 LIKE '%"' || status || '"%' OR $2 LIKE '%"' || outcome || '"%')
                   AND id < $3 ORDER BY id DESC LIMIT $4"#
            )))
            .bind(self.loop_for(caller, id, Action::ReadRuns).await?.id.to_string()),
            None => sqlx::query(AssertSqlSafe(format!(
                r#"SELECT runs.id FROM runs JOIN loops ON loops.id = runs.loop_id
                   WHERE {lone} {project} = $1 AND COALESCE(private_to, $2) = $2
                   AND ($3 LIKE '%"' || runs.status || '"%' OR $3 LIKE '%"' || outcome || '"%')
                   AND runs.id < $4 ORDER BY runs.id DESC LIMIT $5"#
            )))
            .bind(number(caller.project))
            .bind(caller.actor.to_string()),
        };
        let query = query.bind(serde_json::to_string(&(statuses, outcomes))?);
        let Listing { items: ids, has_more } = page.fetch(query, &self.reader, |row| row.parsed("id")).await?;
        let mut items = Vec::new();
        for id in ids {
            items.push(self.run(id).await?);
        }
        Ok(Listing { items, has_more })
    }

    pub async fn find_run(&self, caller: &Caller, id: RunId) -> Result<Run> {
        caller.needs(KeyScope::Read)?;
        let run = self.run(id).await?;
        self.loop_for(caller, run.loop_id, Action::ReadRuns).await.map_err(|error| match error.is::<Denied>() {
            true => Denied::NotFound("run").into(),
            false => error,
        })?;
        Ok(run)
    }

    /// The runs of `rondo run` that have not finished.
    pub async fn unfinished_runs(&self) -> Result<Vec<RunId>> {
        let query = sqlx::query("SELECT id FROM runs WHERE status = 'running' AND project_id = $1 ORDER BY id");
        let rows = query.bind(number(ProjectId::FOREGROUND)).fetch_all(&self.reader).await?;
        rows.iter().map(|row| row.parsed("id")).collect()
    }

    /// All that a loop has had, finished or not.
    pub async fn count_runs(&self, of: &Loop) -> Result<u64> {
        let unfinished = queue::unfinished(&mut *self.reader.acquire().await?, of.id).await?;
        Ok(of.state.finished_runs + unfinished.running + unfinished.queued)
    }

    /// How many summaries, patches and files a loop's runs have made.
    pub async fn count_work(&self, of: LoopId) -> Result<u64> {
        let query = sqlx::query(
            "SELECT COUNT(*) AS made FROM artifacts JOIN runs ON runs.id = run_id
             WHERE loop_id = $1 AND kind IN ('summary', 'patch', 'file')",
        );
        query.bind(of.to_string()).fetch_one(&self.reader).await?.count("made")
    }

    /// Fixes the commit of a run that is starting.
    pub async fn set_base(&self, id: RunId, base: &Base) -> Result<()> {
        let update = sqlx::query("UPDATE runs SET base = $2 WHERE id = $1");
        self.write_own(update.bind(id.to_string()).bind(serde_json::to_string(base)?)).await
    }

    /// Does nothing to a finished run.
    pub async fn save_progress(&self, id: RunId, progress: &Progress) -> Result<()> {
        let update = sqlx::query("UPDATE runs SET progress = $2 WHERE id = $1 AND status <> 'finished'");
        self.write_own(update.bind(id.to_string()).bind(serde_json::to_string(progress)?)).await
    }

    /// Keeps a write for the run's delivery. Asking twice asks once.
    pub async fn add_request(&self, run: RunId, request: Request) -> Result<()> {
        let mut tx = self.write().await?;
        let row =
            sqlx::query("SELECT requests FROM runs WHERE id = $1").bind(run.to_string()).fetch_one(&mut *tx).await?;
        let mut requests: Vec<Request> = row.json("requests")?;
        requests.extend((!requests.contains(&request)).then_some(request));
        ensure!(requests.len() <= MOST_REQUESTS, "a run may ask for {MOST_REQUESTS} writes");
        let update = sqlx::query("UPDATE runs SET requests = $2 WHERE id = $1").bind(run.to_string());
        update.bind(serde_json::to_string(&requests)?).execute(&mut *tx).await?;
        Ok(tx.commit().await?)
    }

    /// Takes one line.
    pub async fn ask_for_attention(&self, run: &StoredRun, message: &str, now: Timestamp) -> Result<()> {
        let mut tx = self.write().await?;
        let update = sqlx::query("UPDATE runs SET attention = attention || $2 WHERE id = $1");
        update.bind(run.id.to_string()).bind(format!("{message}\n")).execute(&mut *tx).await?;
        if run.project.is_served() {
            let mut of = loops::load(&mut tx, run.loop_id).await?;
            of.tell(Topic::Attention, Some(run.id), message.to_owned());
            notices::post(&mut tx, &mut of, now).await?;
        }
        Ok(tx.commit().await?)
    }

    /// Records the ending and the artifacts, whose blobs must already be stored. Only the first call has an effect.
    pub async fn finish(&self, id: RunId, progress: &Progress, artifacts: &[Artifact], now: Timestamp) -> Result<()> {
        let ending = progress.ending.as_ref().context("a run cannot finish without an ending")?;
        let mut tx = self.write().await?;
        let updated = sqlx::query(
            "UPDATE runs SET status = 'finished', outcome = $2, progress = $3, finished_at = $4, kit = NULL,
                             awaits = NULL, worker = NULL, hand_at = NULL, checkpoint = NULL
             WHERE id = $1 AND status <> 'finished' RETURNING loop_id, thread, subject",
        )
        .bind(id.to_string())
        .bind(ending.reason.outcome().to_string())
        .bind(serde_json::to_string(progress)?)
        .bind(now.as_millisecond())
        .fetch_optional(&mut *tx)
        .await?;
        let Some(updated) = updated else { return Ok(()) };
        for artifact in artifacts {
            if progress.is_redelivery {
                let replaced = sqlx::query("DELETE FROM artifacts WHERE run_id = $1 AND name = $2");
                replaced.bind(id.to_string()).bind(&artifact.name).execute(&mut *tx).await?;
            }
            sqlx::query(
                "INSERT INTO artifacts (run_id, position, name, kind, bytes, made_by, folder)
                 VALUES ($1, (SELECT COALESCE(MAX(position) + 1, 0) FROM artifacts WHERE run_id = $1), $2, $3, $4, $5, $6)",
            )
            .bind(id.to_string())
            .bind(&artifact.name)
            .bind(artifact.kind.to_string())
            .bind(integer(artifact.bytes))
            .bind(&artifact.made_by)
.bind(self.artifacts_folder(id))
            .execute(&mut *tx)
            .await?;
        }
        ledger::close_lost_calls(&mut tx, id).await?;
        lane::leave(&mut tx, id).await?;
        if self.address.is_some() {
            sqlx::query("DELETE FROM live_logs WHERE run_id = $1").bind(id.to_string()).execute(&mut *tx).await?;
            peers::signal(&mut tx, Channel::Changes, Some(updated.parsed("loop_id")?)).await?;
        }
        let mut of = loops::load(&mut tx, updated.parsed("loop_id")?).await?;
        if progress.accepted.is_some() || !progress.deliveries.is_empty() || of.definition.deliver.pushes() {
            pulls::after_run(&mut tx, of.id, id, &updated.text("thread")?).await?;
        }
        if let Some(kept) = &progress.kept {
            of.state.kept = Some(kept.clone());
            of.state.kept_by = Some(id);
        }
        if let Some(context) = of.definition.equipment.context.as_ref().filter(|context| context.feed) {
            let author = Author::Run { project: of.project, loop_id: of.id, loop_name: &of.definition.name, run: id };
            let post = format!("{}: {}\n\n{}", ending.reason.outcome(), ending.detail, progress.summary);
            contexts::post_run(&mut tx, author, &context.name, &post, now).await?;
        }
        if of.project.is_served() {
            trends::count(&mut tx, of.project, ending.reason.outcome(), 1, now).await?;
            of.tell_of_run(id, ending, &progress.summary, now);
            let is_follow_up = matches!(updated.optional("subject", AnyRow::json)?, Some(Subject::FollowUp { .. }));
            of.after_run(ending, progress.is_on_target(&of.definition), is_follow_up, now);
            lifecycle::settle(&mut tx, &mut of, now).await?;
        } else {
            loops::save(&mut tx, &of).await?;
        }
        Ok(tx.commit().await?)
    }

    /// Of its blob.
    pub async fn artifact_key(&self, run: RunId, name: &str) -> Result<Option<String>> {
        let query = sqlx::query_scalar("SELECT folder || '/' || name FROM artifacts WHERE run_id = $1 AND name = $2");
        Ok(query.bind(run.to_string()).bind(storable(name)).fetch_optional(&self.reader).await?)
    }

    async fn artifacts(&self, id: RunId) -> Result<Vec<Artifact>> {
        let query = sqlx::query("SELECT * FROM artifacts WHERE run_id = $1 ORDER BY position").bind(id.to_string());
        let read = |row: &AnyRow| {
            let name = row.parsed("name")?;
            let made_by = row.parsed("made_by")?;
            Ok(Artifact { name, kind: row.parsed("kind")?, bytes: row.count("bytes")?, made_by })
        };
        query.fetch_all(&self.reader).await?.iter().map(read).collect()
    }
}
