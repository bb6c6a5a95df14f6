//! The fire of a run that goes on with a finished one, because someone has sent that a message.

use jiff::Timestamp;
use rondo_core::{
    fire::{Fire, Source},
    ids::RunId,
    loops::Loop,
};
use rondo_store as store;
use rondo_store::{Tx, runs::StoredRun};
use serde_json::Value;

use super::admit::{FireRequest, admit};
use crate::{App, Result};

/// Fires the loop as it is defined now, with all that the first run of the line was fired with. `latest` is the latest
/// run of that line, and `id` is for the new one. The caller saves the fire and the loop.
pub(crate) async fn fire_continuation(
    app: &App,
    tx: &mut Tx,
    loop_: &mut Loop,
    latest: &StoredRun,
    id: RunId,
    now: Timestamp,
) -> Result<Fire> {
    // A run that ended before its agent began has no work, so the one before it is continued.
    let before = match latest.continues.filter(|_| !latest.progress.has_work()) {
        Some(before) => store::runs::find(tx, before).await?,
        None => None,
    };
    let earlier = before.as_ref().unwrap_or(latest);
    let first = latest.first_of_line();
    let first_payload =
        store::runs::fires::causes(tx, first).await?.into_iter().next().and_then(|(_, payload)| payload);
    let payload: Value = first_payload.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
    let request = FireRequest {
        run: id,
        payload: &payload,
        subject: earlier.subject.as_ref(),
        origin_issue: earlier.origin_issue.clone(),
        inputs: earlier.inputs.clone(),
        with: earlier.overrides.clone(),
        continues: Some(earlier),
        ..FireRequest::new(Source::Message)
    };
    if !loop_.home.is_served() {
        // Foreground loops are known by name alone, so the stored one may have come from another repository since.
        let mut own = loop_.clone();
        own.redefine(earlier.definition.clone());
        let base = earlier.base.clone();
        let base = base.map(|base| base.continued_after(&earlier.progress.deliveries).without_carried_work());
        return admit(app, tx, &mut own, &FireRequest { base: base.as_ref(), ..request }, now).await;
    }
    let key = store::runs::fires::first_of_run(tx, first).await?.and_then(|fire| fire.trigger);
    let trigger = loop_.definition.triggers.iter().position(|trigger| Some(&trigger.key) == key.as_ref());
    admit(app, tx, loop_, &FireRequest { trigger, ..request }, now).await
}
