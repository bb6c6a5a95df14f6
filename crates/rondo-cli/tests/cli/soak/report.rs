//! Prints a campaign's counts, and traces the runs that Rondo itself has failed to their causes.

use std::collections::{BTreeMap, HashMap};

use serde_json::Value;

use super::{Campaign, Counts, Site, kinds::Kind, text};

/// How the kernel, SQLite and git say that the disk is full. The last is Rondo's wording for when git gives no reason.
const FULL_DISK: [&str; 4] =
    ["No space left on device", "database or disk is full", "Out of diskspace", "the disk is full or failing"];

impl<S: Site> Campaign<S> {
    pub(super) fn print_report(&self, faults: &str, runs: &[Value]) {
        let Counts { events, stops, unconfirmed_stops, commits, .. } = self.counts;
        let calls: usize = self.loops.iter().map(|loop_| self.provider.calls_to(&loop_.name)).sum();
        let restarted = self.provider.holders().sandboxes.values().filter(|sandboxes| sandboxes.len() > 1).count();
        println!("Seed {}: {} runs, {faults}", self.plan.seed, runs.len());
        println!(
            "{stops} stops ({unconfirmed_stops} unconfirmed at first), {} messages, {} decisions, {events} events, \
             {commits} commits, {calls} model calls, {restarted} holders in more than one sandbox",
            self.steering.messages.len(),
            self.steering.decisions.len(),
        );

        let kinds: HashMap<&str, Kind> = self.loops.iter().map(|loop_| (loop_.name.as_str(), loop_.kind)).collect();
        let mut reasons: BTreeMap<&str, usize> = BTreeMap::new();
        let mut reasons_by_kind: BTreeMap<Kind, BTreeMap<&str, usize>> = BTreeMap::new();
        for run in runs {
            let reason = text(run, "reason");
            *reasons.entry(reason).or_default() += 1;
            *reasons_by_kind.entry(kinds[text(run, "loop_name")]).or_default().entry(reason).or_default() += 1;
        }
        println!("{reasons:?}");
        for (kind, reasons) in reasons_by_kind {
            println!("  {kind:?}: {reasons:?}");
        }
        for reason in ["internal_error", "setup_failed"] {
            for (detail, count) in details(runs, reason) {
                println!("{count} × {reason}: {detail}");
            }
        }
    }

    /// Of all the faults, only a full disk may make a run fail in this way.
    pub(super) fn check_internal_errors(&self, runs: &[Value]) {
        let is_explained =
            |detail: &str| self.counts.full_disks > 0 && FULL_DISK.iter().any(|words| detail.contains(*words));
        let mut unexplained = details(runs, "internal_error");
        unexplained.retain(|detail, _| !is_explained(detail));
        assert!(unexplained.is_empty(), "no fault explains these internal errors: {unexplained:#?}");
    }
}

/// Counts the details of the runs that ended for a reason. Each has its run's id taken out, so that like ones add up.
fn details(runs: &[Value], reason: &str) -> BTreeMap<String, usize> {
    let mut details = BTreeMap::new();
    for run in runs.iter().filter(|run| run["reason"] == reason) {
        *details.entry(text(run, "detail").replace(text(run, "id"), "RUN")).or_insert(0) += 1;
    }
    details
}
