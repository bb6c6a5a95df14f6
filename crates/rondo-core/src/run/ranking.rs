//! Which of a stage's candidates is the best, and why. An agent's own claim of success counts for nothing here.

use std::cmp::Ordering;

use super::{ReviewVerdict, progress::Progress};
use crate::{
    definition::Definition,
    outcome::{Outcome, Reason},
    text::{counted, one_line},
};

/// What candidates are compared by. The first that tells two of them apart decides.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Criterion {
    Ending,
    /// A patch goes before mere files, and those before nothing. Giving up is the smallest change of all, and breaks no
    /// check, so it would otherwise win.
    Output,
    /// The loop's checks, where they need not pass yet.
    LoopChecks,
    OldTests,
    NewTests,
    Metric,
    ReviewVerdict,
    ReviewersChoice,
    Size,
}

const CRITERIA: [Criterion; 9] = {
    use Criterion::*;
    [Ending, Output, LoopChecks, OldTests, NewTests, Metric, ReviewVerdict, ReviewersChoice, Size]
};

/// The candidate that the reviewer prefers, and its reason.
pub struct Choice {
    pub candidate: u64,
    pub reason: String,
}

/// The candidates of one stage, which have all ended.
pub struct Ranking<'a> {
    definition: &'a Definition,
    /// The candidates, with the best first. Equals keep the order of the loop file.
    ordered: Vec<&'a Progress>,
    reviewers_choice: Option<Choice>,
}

impl<'a> Ranking<'a> {
    pub fn new(
        definition: &'a Definition,
        candidates: impl IntoIterator<Item = &'a Progress>,
        reviewers_choice: Option<Choice>,
    ) -> Self {
        let mut ranking = Self { definition, ordered: Vec::new(), reviewers_choice };
        let mut ordered: Vec<&Progress> = candidates.into_iter().collect();
        ordered.sort_by(|one, other| ranking.difference(other, one).map_or(Ordering::Equal, |(_, order)| order));
        ranking.ordered = ordered;
        ranking
    }

    /// Gives the candidate whose work the run goes on with. If none has passed, it is the one that came nearest.
    pub fn best(&self) -> Option<&'a Progress> {
        self.ordered.first().copied()
    }

    /// Lists the different results between which only a reviewer's choice or their size can decide. It is empty if
    /// there is nothing to choose.
    pub fn finalists(&self) -> Vec<&'a Progress> {
        let Some(best) = self.best().filter(|best| best.has_passed()) else { return Vec::new() };
        let mut finalists: Vec<&Progress> = Vec::new();
        for candidate in &self.ordered {
            let is_level = self.difference(best, candidate).is_none_or(|(by, _)| by >= Criterion::ReviewersChoice);
            if is_level && finalists.iter().all(|other| other.work.fingerprint != candidate.work.fingerprint) {
                finalists.push(candidate);
            }
        }
        finalists.sort_by_key(|finalist| finalist.candidate);
        if finalists.len() > 1 { finalists } else { Vec::new() }
    }

    /// Says why a candidate has won or lost.
    pub fn why(&self, candidate: &Progress) -> String {
        match self.ordered[..] {
            [best, ..] if best.candidate != candidate.candidate => self.why_behind(candidate, best),
            [best, ..] if !best.has_passed() => {
                format!("{}; no candidate passed, and this one came nearest", how_it_ended(best))
            }
            [best, second, ..] => self.why_ahead(best, second),
            _ => "it is the only candidate".to_owned(),
        }
    }

    fn why_ahead(&self, best: &Progress, second: &Progress) -> String {
        let words = match self.difference(best, second).map(|(by, _)| by) {
            Some(Criterion::Ending) if second.checks.iter().any(|check| !check.passed) => {
                "it is the only one whose work was accepted, and the next best fails the checks"
            }
            Some(Criterion::Ending) => "it is the only one whose work was accepted",
            Some(Criterion::LoopChecks) => "it is the only one that passes the loop's checks too",
            Some(Criterion::Output) if best.has_changed_the_patch() => "it is the only one that passed with a change",
            Some(Criterion::Output) => "the others that passed changed and made nothing",
            Some(Criterion::OldTests) => "the others pass only because they changed tests",
            Some(Criterion::NewTests) => "it has the best evidence: its new tests fail on the old code",
            Some(Criterion::Metric) => {
                return format!("it has the best metric, {}", against(metric(best), metric(second)));
            }
            Some(Criterion::ReviewVerdict) => "the reviewer judged it best",
            Some(Criterion::ReviewersChoice) => match self.reviewers_choice.as_ref().filter(|it| !it.reason.is_empty())
            {
                Some(choice) => return format!("the reviewer chose it: {}", one_line(&choice.reason, 500)),
                None => "the reviewer chose it",
            },
            Some(Criterion::Size) => {
                return format!("it is the smallest change, {}", against(size(best), size(second)));
            }
            None => "it is the first of the equally good",
        };
        words.to_owned()
    }

    fn why_behind(&self, candidate: &Progress, best: &Progress) -> String {
        let words = match self.difference(best, candidate).map(|(by, _)| by) {
            _ if !candidate.has_passed() => how_it_ended(candidate),
            Some(Criterion::Ending | Criterion::LoopChecks) => "it does not pass the loop's checks",
            Some(Criterion::Output) if candidate.has_made_something() => "it made files, but no change",
            Some(Criterion::Output) => "it changed and made nothing",
            Some(Criterion::OldTests) => "it passes only because tests changed",
            Some(Criterion::NewTests) => "it has no new test that fails on the old code, and the winner has",
            Some(Criterion::Metric) => {
                return format!("its metric is worse, {}", against(metric(candidate), metric(best)));
            }
            Some(Criterion::ReviewVerdict) => "the reviewer did not accept it",
            Some(Criterion::ReviewersChoice) => "the reviewer chose another",
            Some(Criterion::Size) => return format!("its change is larger, {}", against(size(candidate), size(best))),
            None => "it is no better than the winner, which is listed first",
        };
        words.to_owned()
    }

    /// Gives the criterion that tells two candidates apart, and whether the first is greater, which is better.
    fn difference(&self, one: &Progress, other: &Progress) -> Option<(Criterion, Ordering)> {
        CRITERIA.into_iter().map(|by| (by, self.compare(by, one, other))).find(|(_, order)| order.is_ne())
    }

    fn compare(&self, criterion: Criterion, one: &Progress, other: &Progress) -> Ordering {
        let by = |is_good: &dyn Fn(&Progress) -> bool| is_good(one).cmp(&is_good(other));
        let verdict = |candidate: &Progress| match candidate.review.as_ref().and_then(|review| review.verdict) {
            Some(ReviewVerdict::Accept) => 2,
            None => 1,
            Some(ReviewVerdict::Revise) => 0,
        };
        match criterion {
            Criterion::Ending => rank_of_ending(one).cmp(&rank_of_ending(other)),
            Criterion::LoopChecks if !one.has_passed() => checks_passed(one).cmp(&checks_passed(other)),
            Criterion::LoopChecks => by(&|candidate| candidate.checks.iter().all(|check| check.passed)),
            Criterion::Output => by(&Progress::has_changed_the_patch).then(by(&Progress::has_made_something)),
            Criterion::OldTests => by(&|candidate| !candidate.evidence.relies_on_changed_tests()),
            Criterion::NewTests => by(&|candidate| candidate.evidence.new_tests_fail_on_base == Some(true)),
            Criterion::Metric => match (&self.definition.metric, measured(one), measured(other)) {
                (Some(metric), Some(one), Some(other)) => metric.improves(other, one).cmp(&metric.improves(one, other)),
                (_, one, other) => one.is_some().cmp(&other.is_some()),
            },
            Criterion::ReviewVerdict => verdict(one).cmp(&verdict(other)),
            Criterion::ReviewersChoice => {
                by(&|candidate| candidate.candidate == self.reviewers_choice.as_ref().map(|it| it.candidate))
            }
            Criterion::Size => size_for_order(other).cmp(&size_for_order(one)),
        }
    }
}

/// A question goes before finding nothing to do, since a person can settle it. Work that was judged and turned down goes
/// before work that was cut short.
fn rank_of_ending(candidate: &Progress) -> u8 {
    match candidate.ending.as_ref().map(|ending| (ending.reason.outcome(), ending.reason)) {
        Some((Outcome::Verified | Outcome::Unverified, _)) => 5,
        Some((Outcome::NeedsInput, _)) => 4,
        Some((Outcome::NothingToDo, _)) => 3,
        Some((_, Reason::ChecksFailed | Reason::NoProgress | Reason::NoImprovement | Reason::ReviewRejected)) => 2,
        Some((Outcome::Failed | Outcome::Stopped, _)) => candidate.has_work().into(),
        None => 0,
    }
}

fn how_it_ended(candidate: &Progress) -> &str {
    candidate.ending.as_ref().map_or("it did not end", |ending| &ending.detail)
}

fn checks_passed(candidate: &Progress) -> usize {
    candidate.checks.iter().filter(|check| check.passed).count()
}

fn measured(candidate: &Progress) -> Option<f64> {
    candidate.metric?.after
}

fn metric(candidate: &Progress) -> String {
    measured(candidate).map_or("none".to_owned(), |value| value.to_string())
}

/// A binary file has no lines, so it would otherwise count for nothing.
fn size_for_order(candidate: &Progress) -> (usize, u64, u64) {
    let changes = &candidate.work.changes;
    let binary_files = changes.files.iter().filter(|file| file.binary).count();
    (binary_files, changes.insertions + changes.deletions, changes.files_changed)
}

fn size(candidate: &Progress) -> String {
    let (binary_files, lines, files) = size_for_order(candidate);
    let binary = if binary_files > 0 { format!(" ({binary_files} binary)") } else { String::new() };
    format!("{} in {}{binary}", counted(lines, "line"), counted(files, "file"))
}

fn against(own: String, other: String) -> String {
    format!("{own} against {other}")
}
