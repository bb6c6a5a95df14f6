//! What lists and totals need of a finished run, and what it leaves for a person to do.

use crate::{
    definition::Definition, delivery::DeliveryKind, outcome::Outcome, run::progress::Progress, string_enum, text,
};

/// The number of changed files by whose paths a search finds a run.
const MOST_PATHS: usize = 5;

string_enum! {
    /// What a finished run leaves for a person: a question to answer, a failure to look into, a patch or files to
    /// review, or a pull request to review.
    pub enum Todo { Question, Failure, Result, PullRequest }
}

impl Todo {
    pub fn of(definition: &Definition, outcome: Outcome, progress: &Progress) -> Option<Self> {
        let has_pull = progress.deliveries.iter().any(|delivery| delivery.kind == DeliveryKind::PullRequest);
        let has_work = progress.work.changes.files_changed > 0 || progress.work.files_made > 0;
        // Whoever approves a result has reviewed it.
        let is_approved = progress.approval.as_ref().is_some_and(|approval| approval.approved_by.is_some());
        match outcome {
            _ if definition.is_a_try() => None,
            Outcome::NeedsInput => Some(Self::Question),
            Outcome::Failed => Some(Self::Failure),
            Outcome::Verified | Outcome::Unverified if is_approved => None,
            Outcome::Verified | Outcome::Unverified if has_pull => Some(Self::PullRequest),
            Outcome::Verified | Outcome::Unverified => has_work.then_some(Self::Result),
            Outcome::NothingToDo | Outcome::Stopped => None,
        }
    }
}

/// Gives the text in which a search looks for a loop. It is in lower case, which SQLite cannot make of all letters.
pub fn search_text_of_loop(definition: &Definition) -> String {
    text::one_line(&format!("{} {}", definition.name, definition.label.as_deref().unwrap_or_default()), 400)
        .to_lowercase()
}

/// Gives the same for a run: its loop, the start of its summary, how it ended, and its first changed files.
pub fn search_text(definition: &Definition, progress: &Progress) -> String {
    let detail = progress.ending.as_ref().map_or("", |ending| &ending.detail);
    let paths = progress.work.changes.files.iter().take(MOST_PATHS).map(|file| text::one_line(&file.path, 100));
    let parts = [search_text_of_loop(definition), text::one_line(&progress.summary, 400), text::one_line(detail, 150)];
    parts.into_iter().chain(paths).collect::<Vec<_>>().join(" ").to_lowercase()
}
