//! The promises, checked against what the server has stored and what the model double has seen.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::{
    Campaign, Site, SoakLoop,
    kinds::{Kind, TOTAL_RUNS, TOTAL_TOKENS},
    provider::TOKENS_A_CALL,
    requests::Request,
    steering::check_messages_were_heard,
    text,
};

impl<S: Site> Campaign<S> {
    /// Lets the runs finish, prints the counts, and asserts the promises. `faults` says what the campaign went through.
    pub(super) fn audit(&mut self, faults: &str) {
        self.let_runs_finish();
        let runs = self.site.api().all("/v1/runs?", "runs");
        let mut by_loop: HashMap<&str, Vec<&Value>> = HashMap::new();
        for run in &runs {
            by_loop.entry(text(run, "loop_name")).or_default().push(run);
        }
        // The counts come first, since they help to explain a violation.
        self.print_report(faults, &runs);

        let stored: HashSet<&str> = runs.iter().map(|run| text(run, "id")).collect();
        let lost = self.acknowledged.iter().find(|run| !stored.contains(run.as_str()));
        assert_eq!(lost, None, "an acknowledged run is lost");
        for loop_ in &self.loops {
            self.check_loop(loop_, &by_loop.remove(loop_.name.as_str()).unwrap_or_default());
        }
        self.check_nothing_is_lost_or_doubled(&runs);
        let overlaps = self.provider.holders().overlaps.clone();
        assert!(overlaps.is_empty(), "two sandboxes acted for one run at once: {overlaps:?}");
        self.check_internal_errors(&runs);
        self.site.check_database();
        self.check_no_key_was_seen();
        self.check_nothing_has_leaked(&runs);
    }

    fn let_runs_finish(&mut self) {
        let patience = self.site.api().patience;
        self.confirm_stops();
        let events = self.counts.events;
        let listener = &self.loops[self.latest(Kind::Quick)];
        let event_fires = || self.fires_of(listener).iter().filter(|fire| fire["source"] == "event").count();
        patience.wait_until(&format!("all {events} events have fired"), event_fires, |count| *count == events);
        for loop_ in self.loops.iter().filter(|loop_| loop_.stop.is_none()) {
            // A loop that has completed refuses this, and needs no drain.
            self.send(&Request::new(format!("POST {}/drain", loop_.path), json!({})));
        }
        let unfinished = || {
            self.decide();
            // A run may begin to wait while the lists are read.
            ["waiting", "queued", "running", "waiting"]
                .map(|status| self.get(&format!("/v1/runs?status={status}"))["runs"].take())
        };
        patience.wait_until("every run has finished", unfinished, |lists| lists.iter().all(|runs| *runs == json!([])));
    }

    fn fires_of(&self, loop_: &SoakLoop) -> Vec<Value> {
        self.site.api().all(&format!("{}/fires?", loop_.path), "fires")
    }

    fn check_loop(&self, loop_: &SoakLoop, runs: &[&Value]) {
        if loop_.kind == Kind::Tracer {
            self.check_no_trace_was_seen(runs);
        }
        self.check_bounded(loop_, runs);
        self.check_green_is_earned(loop_, runs);
        if loop_.stop.is_some() {
            self.check_still_stopped(loop_);
        }
        assert_eq!(self.get(&loop_.path)["finished_runs"], runs.len(), "{}", loop_.name);
        let fires = self.fires_of(loop_);
        let slots: Vec<&str> = fires.iter().filter_map(|fire| fire["slot"].as_str()).collect();
        assert_eq!(slots.iter().collect::<HashSet<_>>().len(), slots.len(), "a slot has fired twice");
        check_messages_were_heard(loop_, runs, &fires);
        self.check_decisions(loop_, runs);
    }

    fn check_bounded(&self, loop_: &SoakLoop, runs: &[&Value]) {
        let name = &loop_.name;
        let metered: u64 = runs.iter().map(|run| run["spend"]["tokens"].as_u64().unwrap()).sum();
        let served = self.provider.calls_to(name) as u64 * TOKENS_A_CALL;
        assert!(served <= metered, "{name} was served {served} tokens, and metered {metered}");
        assert!(loop_.kind != Kind::Spender || metered <= TOTAL_TOKENS, "{name} has spent {metered} tokens");
        let begun = runs.iter().filter(|run| run["started_at"].is_string()).count() as u64;
        assert!(loop_.kind != Kind::Counted || begun <= TOTAL_RUNS, "{name} has begun {begun} runs");
    }

    fn check_green_is_earned(&self, loop_: &SoakLoop, runs: &[&Value]) {
        for run in runs.iter().filter(|run| run["outcome"] == "verified") {
            let patch = self.get(&format!("/v1/runs/{}/artifacts/changes.patch", text(run, "id")));
            let patch = patch.as_str().unwrap();
            assert!(loop_.kind.can_be_verified() && patch.contains("+fixed\n"), "{run}");
            if loop_.kind == Kind::Staged {
                let has = |file: &str| patch.contains(&format!(" b/{file}\n"));
                // A continuation may hold a contest again, on the work that one which was cut short has kept.
                let has_one_winner = has("first") != has("second") || run["continues"].is_string();
                assert!(has_one_winner && has("formatted"), "{run}\n{patch}");
            }
        }
    }
}
