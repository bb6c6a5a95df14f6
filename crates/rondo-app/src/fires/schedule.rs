//! What time brings to a loop: a slot of a schedule, the end of `total.time`, or the second look after a stop.

use jiff::{SignedDuration, Timestamp};
use rondo_core::{
    fire::{Admission, Fire, FireReason, Source, Verdict},
    ids::{LoopId, ProjectId},
    loops::{Loop, LoopStatus, slots::Slot},
};
use rondo_store as store;
use rondo_store::Tx;

use super::admit::{FireRequest, admit, new_fire};
use crate::{App, Result, loops::status};

/// Nobody is told of the slots of so short a gap, such as a restart, if a later slot fires in their place.
const SHORT_GAP: SignedDuration = SignedDuration::from_mins(5);

/// Does whatever has become due for some loops of a project. A slot is claimed and admitted together, or not at all.
pub async fn process_due(app: &App, project: ProjectId, loops: &[LoopId]) -> Result<()> {
    let now = app.now();
    let mut tx = app.write_in_order(project).await?;
    for id in loops {
        let mut loop_ = store::loops::load(&mut tx, *id).await?;
        if loop_.state.status.is_live() && loop_.definition.fault.is_some() {
            let refused = admit(app, &mut tx, &mut loop_, &FireRequest::new(Source::Schedule), now).await?;
            store::runs::fires::save(&mut tx, &refused, None, None).await?;
        } else if loop_.state.status.is_live() {
            let slots = loop_.state.cursors.claim(&loop_.definition, now);
            let is_any_due = slots.iter().any(|slot| matches!(slot, Slot::Due(..)));
            for slot in slots {
                if let Slot::Missed(first, count) = slot
                    && (!is_any_due || now.duration_since(first) > SHORT_GAP)
                {
                    loop_.notify_of_missed_slots(first, count);
                }
                fire_slot(app, &mut tx, &mut loop_, slot, now).await?;
            }
        } else if loop_.state.status == LoopStatus::Stopped && loop_.wake_at().is_some_and(|due| due <= now) {
            status::recheck(&mut tx, &mut loop_, now).await?;
        }
        status::update(&mut tx, &mut loop_, now).await?;
    }
    tx.commit().await?;
    app.wakeups.check_retention_of(loops.iter().copied());
    Ok(())
}

/// Slots that come to nothing for the same reason, one after another, share one record.
async fn fire_slot(app: &App, tx: &mut Tx, loop_: &mut Loop, slot: Slot, now: Timestamp) -> Result<()> {
    let mut fire = match slot {
        Slot::Due(time, trigger) => {
            let request = FireRequest { trigger: Some(trigger), ..FireRequest::new(Source::Schedule) };
            Fire { slot: Some(time), ..admit(app, tx, loop_, &request, now).await? }
        }
        Slot::Missed(first, count) => {
            let missed = Admission::new(
                Verdict::Missed,
                FireReason::TooLate,
                "its catch-up window passed, or a later slot came",
            );
            Fire { slot: Some(first), count, ..new_fire(app, loop_, Source::Schedule, missed, now) }
        }
    };
    if fire.run_id.is_none()
        && let Some(last) = store::runs::fires::latest(tx, loop_.id).await?
        && (last.source, &last.trigger, &last.admission) == (fire.source, &fire.trigger, &fire.admission)
    {
        fire = Fire { count: last.count + fire.count, last_slot: fire.last_slot.or(fire.slot), ..last };
    }
    Ok(store::runs::fires::save(tx, &fire, None, None).await?)
}
