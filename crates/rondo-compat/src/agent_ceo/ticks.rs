//! Shows finished runs as ticks, and their artifacts as outputs.

use rondo_core::{
    loops::Loop,
    run::{Artifact, ArtifactKind, Run},
    text,
};
use serde_json::{Value, json};

use super::annotation::annotation;

/// The number of bytes at the start of an artifact that its preview shows.
pub const PREVIEW_BYTES: u64 = 2000;

pub fn describe_tick(loop_: &Loop, run: &Run) -> Value {
    let observer = run.review.as_ref().map(|review| {
        let member = annotation(loop_).observer.unwrap_or_else(|| review.reviewer.clone());
        json!({"member_id": member, "verdict": review.verdict, "summary": review.summary})
    });
    json!({
        "tick_id": run.id,
        "ran_at": run.created_at,
        "finished_at": run.finished_at,
        "outcome": run.outcome,
        "summary": summary(run),
        "observer": observer,
    })
}

/// Whether agent.ceo lists the artifact as one of a tick's outputs.
pub fn is_output(artifact: &Artifact) -> bool {
    !matches!(artifact.kind, ArtifactKind::Transcript | ArtifactKind::Review)
}

/// Shows an artifact as an output. `preview` has the artifact's first bytes.
pub fn describe_output(loop_: &Loop, run: &Run, artifact: &Artifact, preview: &[u8]) -> Value {
    let annotation = annotation(loop_);
    json!({
        "member_id": annotation.member_of(artifact).unwrap_or(&artifact.made_by),
        "artifact_kind": annotation.artifact_kind.clone().unwrap_or_else(|| artifact.kind.to_string()),
        "tick_id": run.id,
        "name": artifact.name,
        "preview": text::plain(String::from_utf8_lossy(preview).trim()),
        "created_at": run.finished_at,
    })
}

/// Gives the run's summary on one line, or the reason for its outcome if it has no summary.
pub(super) fn summary(run: &Run) -> String {
    text::one_line(if run.summary.is_empty() { run.detail.as_deref().unwrap_or_default() } else { &run.summary }, 500)
}
