//! A project's findings, and each time that one was observed.

use rondo_core::{
    ids::{ActorId, FindingId, LoopId, ProjectId},
    memory::findings::{Finding, FindingState, Observation},
    page::{Listing, Page},
};

use crate::{
    Conn, Result, Tx,
    db::sql::{containing, sql},
};

/// `private_to` counts only for a new finding.
pub async fn save(tx: &mut Tx, project: ProjectId, finding: &Finding, private_to: Option<ActorId>) -> Result<()> {
    let tags = format!("\n{}\n", finding.tags.join("\n"));
    sql!(
        "INSERT INTO findings (id, project_id, state, tags, record, private_to) VALUES ($1, $2, $3, $4, $5, $6)
          ON CONFLICT (id) DO UPDATE SET state = $3, tags = $4, record = $5",
        finding.id,
        project,
        finding.state,
        tags,
        finding,
        private_to
    )
    .run(tx)
    .await
}

/// Finds a finding that is the project's, or personal to the viewer.
pub async fn find(
    db: &mut Conn,
    project: ProjectId,
    viewer: Option<ActorId>,
    id: FindingId,
) -> Result<Option<Finding>> {
    sql!(
        "SELECT record FROM findings WHERE id = $1 AND project_id = $2 AND (private_to IS NULL OR private_to = $3)",
        id,
        project,
        viewer
    )
    .optional(db)
    .await
}

/// A tag matches in any letter case.
pub async fn list(
    db: &mut Conn,
    project: ProjectId,
    viewer: Option<ActorId>,
    state: Option<FindingState>,
    tag: Option<&str>,
    page: &Page,
) -> Result<Listing<Finding>> {
    let tag = tag.map(|tag| format!("\n{tag}\n"));
    sql!(
        r"SELECT record FROM findings WHERE project_id = $1 AND state = COALESCE($2, state)
           AND LOWER(tags) LIKE LOWER($3) ESCAPE '\' AND (private_to IS NULL OR private_to = $4)",
        project,
        state,
        containing(tag.as_deref()),
        viewer
    )
    .page(db, "id", page)
    .await
}

/// Counts the open findings that a loop's runs have observed.
pub async fn count_open(db: &mut Conn, loop_id: LoopId) -> Result<u64> {
    sql!(
        "SELECT COUNT(DISTINCT finding_id) FROM observations JOIN findings ON findings.id = finding_id
          WHERE loop_id = $1 AND state = 'open'",
        loop_id
    )
    .one(db)
    .await
}

pub async fn insert_observation(
    tx: &mut Tx,
    finding: FindingId,
    observation: &Observation,
    private_to: Option<ActorId>,
) -> Result<()> {
    sql!(
        "INSERT INTO observations (id, finding_id, loop_id, record, private_to) VALUES ($1, $2, $3, $4, $5)",
        observation.id,
        finding,
        observation.loop_id,
        observation,
        private_to
    )
    .run(tx)
    .await
}

pub async fn observations(
    db: &mut Conn,
    finding: FindingId,
    viewer: Option<ActorId>,
    page: &Page,
) -> Result<Listing<Observation>> {
    sql!(
        "SELECT record FROM observations WHERE finding_id = $1 AND (private_to IS NULL OR private_to = $2)",
        finding,
        viewer
    )
    .page(db, "id", page)
    .await
}
