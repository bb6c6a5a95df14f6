//! Translates Tessl's findings, which differ from Rondo's in their spelling and in how an observation is given.

use jiff::{Timestamp, tz::TimeZone};
use rondo_core::{
    definition::reader::{self, Field, Table},
    identity::access::Denied,
    ids::ProjectId,
    memory::findings::{Finding, FindingEdit, FindingState, NewFinding, Observation},
    units,
};
use serde_json::{Value, json};

use super::project::project_id;

const FIELDS: [&str; 7] =
    ["schemaVersion", "title", "analysis", "recommendation", "expectedImprovement", "tags", "observations"];

pub fn new_finding(body: &Value) -> Result<NewFinding, Denied> {
    let read = |root: &Field<'_>| {
        let table = root.table(&FIELDS);
        if table.require("schemaVersion").is_some_and(|version| version.value != 1) {
            table.reject("schemaVersion", "it is not known", "give 1");
        }
        let text = |key: &str| table.require(key).and_then(|field| field.text()).unwrap_or_default();
        let (evidence, observed_at) =
            table.require("observations").and_then(|_| observation(&table)).unwrap_or_default();
        NewFinding {
            title: text("title"),
            analysis: text("analysis"),
            recommendation: text("recommendation"),
            expected_improvement: text("expectedImprovement"),
            tags: table.list("tags", Field::text),
            evidence,
            observed_at,
        }
    };
    reader::read(body, read).map_err(Denied::Invalid)
}

pub fn finding_edit(body: &Value) -> Result<FindingEdit, Denied> {
    let read = |root: &Field<'_>| {
        let table = root.table(&[&FIELDS[..], &["state"]].concat());
        let (evidence, observed_at) = observation(&table).unzip();
        FindingEdit {
            state: table.word("state"),
            title: table.text("title"),
            analysis: table.text("analysis"),
            recommendation: table.text("recommendation"),
            expected_improvement: table.text("expectedImprovement"),
            tags: table.get("tags").map(|_| table.list("tags", Field::text)),
            evidence,
            observed_at: observed_at.flatten(),
            ..FindingEdit::default()
        }
    };
    reader::read(body, read).map_err(Denied::Invalid)
}

/// Reads the value of the filter `state`.
pub fn finding_state(state: &str) -> Result<FindingState, Denied> {
    let unknown = |_| Denied::invalid("state", "it is not known", "use open, in-progress, resolved or ignored");
    state.replace('-', "_").parse().map_err(unknown)
}

pub fn describe_finding(finding: &Finding, observations: &[Observation], project: ProjectId) -> Value {
    let observation = |observation: &Observation| {
        json!({
            "observedAt": observation.observed_at,
            "evidence": observation.evidence,
            "loopId": observation.loop_id,
            "runId": observation.run_id,
        })
    };
    json!({
        "schemaVersion": 1,
        "projectId": project_id(project),
        "state": finding.state.to_string().replace('_', "-"),
        "title": finding.title,
        "analysis": finding.analysis,
        "recommendation": finding.recommendation,
        "expectedImprovement": finding.expected_improvement,
        "tags": finding.tags,
        "links": finding.links,
        "observations": observations.iter().rev().map(observation).collect::<Value>(),
        "createdAt": finding.created_at,
        "updatedAt": finding.updated_at,
    })
}

/// Reads the one observation of a request, as its evidence and its time.
fn observation(table: &Table<'_>) -> Option<(Vec<String>, Option<Timestamp>)> {
    let [only] = &table.get("observations")?.list()[..] else {
        table.reject("observations", "a request has exactly one", "give one");
        return None;
    };
    let only = only.table(&["observedAt", "evidence"]);
    Some((only.list("evidence", Field::text), only.parse("observedAt", |time| units::moment(time, &TimeZone::UTC))))
}
