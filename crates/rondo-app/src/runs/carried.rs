//! Stores a loop's older `carried.patch` files as deltas, and makes them again when they are asked for.
//!
//! Each holds all the work up to its run, so keeping all of them whole would take the square of the work's size. An
//! older one is stored as its differences from the next, which needs neither git nor a mirror to read.

use anyhow::{Context, Result, ensure};
use rondo_core::{
    delta::Delta,
    ids::{LoopId, RunId},
    run::CARRIED,
    units::MIB,
};
use rondo_forge::MAINTENANCE_LOCK;
use rondo_store::runs::artifacts::{self, CarriedPatch};

use super::binary_hunks;
use crate::App;

/// Two patches are in memory while they are compared, so a larger one stays whole.
const LARGEST_COMPARED: u64 = 512 * MIB;

/// Replaces a loop's whole patches, but for the latest, with deltas.
pub async fn compact(app: &App, loop_id: LoopId) -> Result<()> {
    let keep = app.settings.retention.carried_patches.max(1) as usize;
    if artifacts::whole_carried_patches(&mut app.read(), loop_id).await?.len() <= keep {
        return Ok(());
    }
    let _lock = app.named_lock(MAINTENANCE_LOCK).await?;
    let whole = artifacts::whole_carried_patches(&mut app.read(), loop_id).await?;
    for [older, newer] in whole.array_windows().take(whole.len().saturating_sub(keep)) {
        if older.bytes.max(newer.bytes) <= LARGEST_COMPARED && builds_on(app, loop_id, newer, older).await? {
            replace_with_delta(app, older, newer).await?;
        }
    }
    Ok(())
}

/// After a conflict a loop starts afresh. The patch before that stays whole, as the only copy of undelivered work.
async fn builds_on(app: &App, loop_id: LoopId, newer: &CarriedPatch, older: &CarriedPatch) -> Result<bool> {
    let db = &mut app.read();
    let is_next = artifacts::next_with_carried_patch(db, loop_id, older.run_id).await? == Some(newer.run_id);
    let base = rondo_store::runs::find(db, newer.run_id).await?.and_then(|run| run.base);
    Ok(is_next && base.is_some_and(|base| base.origin.is_some()))
}

async fn replace_with_delta(app: &App, older: &CarriedPatch, newer: &CarriedPatch) -> Result<()> {
    let text = read_blob(app, &older.key).await?.context("the patch is gone")?;
    let base = read_blob(app, &newer.key).await?.context("the next patch is gone")?;
    let blobs = app.blobs.clone();
    let key = delta_key(&older.key);
    let store = move || {
        let Some((text, base)) = unpack(&text).zip(unpack(&base)) else { return Ok(false) };
        let delta = Delta::between(&base, &text).to_bytes();
        let made_again = Delta::from_bytes(&delta).and_then(|delta| delta.apply(&base));
        ensure!(made_again == Some(text), "the delta does not give the patch back");
        Ok(blobs.put(&key, &delta[..]).map(|_| true)?)
    };
    if !tokio::task::spawn_blocking(store).await?? {
        return Ok(());
    }
    app.blobs.publish(&delta_key(&older.key)).await?;
    artifacts::set_based_on(&app.store, older.run_id, newer.run_id).await?;
    Ok(app.blobs.remove(&older.key).await?)
}

/// Makes a run's `carried.patch` from the deltas that lead to a whole one. The caller has checked who may read it.
pub async fn rebuild(app: &App, run: RunId) -> Result<Option<Vec<u8>>> {
    let damaged = || format!("the {CARRIED} of the run {run} cannot be made again");
    let Some(mut patch) = artifacts::carried_patch(&mut app.read(), run).await? else { return Ok(None) };
    let mut composed: Option<Delta> = None;
    loop {
        let next = match patch.based_on {
            Some(newer) => {
                let stored = read_blob(app, &delta_key(&patch.key)).await?;
                let delta = stored.and_then(|bytes| Delta::from_bytes(&bytes)).with_context(damaged)?;
                composed = Some(match composed {
                    Some(so_far) => so_far.through(&delta).with_context(damaged)?,
                    None => delta,
                });
                newer
            }
            None => match (read_blob(app, &patch.key).await?, composed.take()) {
                (Some(whole), Some(delta)) => {
                    let make = move || binary_hunks::pack(&delta.apply(&unpack(&whole)?)?);
                    return Ok(Some(tokio::task::spawn_blocking(make).await?.with_context(damaged)?));
                }
                (Some(whole), None) => return Ok(Some(whole)),
                // The patch has become a delta since its row was read.
                (None, so_far) => {
                    composed = so_far;
                    patch.run_id
                }
            },
        };
        let earlier = std::mem::replace(
            &mut patch,
            artifacts::carried_patch(&mut app.read(), next).await?.with_context(damaged)?,
        );
        ensure!(earlier != patch, damaged());
    }
}

async fn read_blob(app: &App, key: &str) -> Result<Option<Vec<u8>>> {
    let Some(blob) = app.blobs.open(key, 0).await? else { return Ok(None) };
    Ok(Some(blob.read(u64::MAX).await?))
}

fn unpack(patch: &[u8]) -> Option<Vec<u8>> {
    binary_hunks::unpack(patch, LARGEST_COMPARED as usize)
}

fn delta_key(key: &str) -> String {
    format!("{key}.delta")
}
