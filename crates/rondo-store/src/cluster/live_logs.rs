//! The transcripts of unfinished runs on workers, as pieces that other machines can read.

use base64::{Engine, prelude::BASE64_STANDARD as BASE64};
use rondo_core::ids::RunId;

use crate::{Conn, Result, Store, Tx, db::sql::sql};

/// Gives how many bytes of a run's transcript are stored.
pub async fn length(db: &mut Conn, run: RunId) -> Result<u64> {
    sql!("SELECT COALESCE(MAX(after), 0) FROM live_logs WHERE run_id = $1", run).one(db).await
}

pub async fn append(store: &Store, run: RunId, offset: u64, piece: &[u8]) -> Result<()> {
    sql!(
        "INSERT INTO live_logs (run_id, after, piece) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
        run,
        offset + piece.len() as u64,
        BASE64.encode(piece)
    )
    .run_alone(store)
    .await
}

/// Reads some of what follows `offset`.
pub async fn read(db: &mut Conn, run: RunId, offset: u64) -> Result<Vec<u8>> {
    let query = sql!(
        "SELECT after, piece FROM live_logs WHERE run_id = $1 AND after > $2 ORDER BY after LIMIT 32",
        run,
        offset
    );
    let mut log = Vec::new();
    for (end, piece) in query.all::<(u64, String)>(db).await? {
        let piece = BASE64.decode(piece).map_err(anyhow::Error::from)?;
        let wanted = end - offset - log.len() as u64;
        log.extend(&piece[piece.len().saturating_sub(wanted as usize)..]);
    }
    Ok(log)
}

pub async fn delete(tx: &mut Tx, run: RunId) -> Result<()> {
    sql!("DELETE FROM live_logs WHERE run_id = $1", run).run(tx).await
}
