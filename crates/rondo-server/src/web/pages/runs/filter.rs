//! The filter of a list of runs, as the query of an address has it. A run's page takes the same, to find its neighbours.

use anyhow::Result;
use rondo_app::runs::search::{Query, Show};
use rondo_core::{
    outcome::Outcome,
    run::{RunStatus, listing::Todo},
};

use crate::web::shared::{navigation::with_query, period::Period, visitor::Visitor};

/// Each value of `show`, its label, and what it shows.
pub(super) const CHOICES: [(&str, &str, Show); 14] = [
    ("", "All runs", Show::All),
    ("review", "Still to review", Show::ToReview),
    ("waiting", "Needs approval", Show::Unfinished(RunStatus::Waiting)),
    ("questions", "Open questions", Show::Todo(Todo::Question)),
    ("failures", "Failures to look at", Show::Todo(Todo::Failure)),
    ("results", "Patches to review", Show::Todo(Todo::Result)),
    ("running", "Running", Show::Unfinished(RunStatus::Running)),
    ("queued", "Queued", Show::Unfinished(RunStatus::Queued)),
    ("verified", "Verified", Show::Ended(Outcome::Verified)),
    ("unverified", "Unverified", Show::Ended(Outcome::Unverified)),
    ("nothing_to_do", "Nothing to do", Show::Ended(Outcome::NothingToDo)),
    ("needs_input", "Ended with a question", Show::Ended(Outcome::NeedsInput)),
    ("failed", "Failed", Show::Ended(Outcome::Failed)),
    ("stopped", "Stopped", Show::Ended(Outcome::Stopped)),
];
const PARAMETERS: [&str; 4] = ["show", "period", "loop", "q"];

pub(super) fn of(visitor: &Visitor) -> Result<Query<'_>> {
    let chosen = CHOICES.iter().find(|(word, _, _)| *word == visitor.query.get("show"));
    Ok(Query {
        show: chosen.map(|(_, _, show)| *show).unwrap_or_default(),
        loop_id: visitor.query.get("loop").parse().ok(),
        since: Period::asked_for(visitor).map(|period| period.start(visitor)).transpose()?,
        text: visitor.query.get("q"),
    })
}

/// Gives the address of the list, or of a run in it, with this page's filter.
pub(super) fn carried_to(visitor: &Visitor, path: &str) -> String {
    with_query(path, &PARAMETERS.map(|name| (name, visitor.query.get(name))))
}
