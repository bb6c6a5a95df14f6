//! A seeded campaign of fires, edits, stops, messages and approvals among faults. The five promises must hold.
//!
//! It runs on one machine and on a cluster, which differ only in their faults. `RONDO_SOAK` is `long` or a number of
//! runs, and `RONDO_SOAK_SEED` gives another campaign.

mod actions;
mod audit;
#[cfg(feature = "temporal")]
mod cluster;
mod holders;
mod kinds;
mod leaks;
mod one_machine;
mod orders;
mod provider;
mod report;
mod requests;
mod steering;
mod stops;
mod traces;

use std::{collections::HashSet, env, path::PathBuf};

use fastrand::Rng;
use serde_json::Value;

use self::{kinds::Kind, provider::Provider, steering::Steering, stops::StopState};
use crate::support::{Project, Running, server::Api};

const RUNS_PER_FAULT: usize = 100;
const FEWEST_FAULTS: usize = 4;

/// The size and the seed of a campaign.
#[derive(Clone, Copy)]
struct Plan {
    runs: usize,
    faults: usize,
    seed: u64,
}

/// Where a campaign runs: on one machine, or on a cluster.
trait Site {
    /// The most descriptors that one of its processes may have open when it is idle.
    const MOST_DESCRIPTORS: usize;

    fn project(&self) -> &Project;

    /// Gives the API of a server that is not being harmed.
    fn api(&self) -> &Api;

    /// Gives each `rondo` process with its data folder.
    fn processes(&self) -> Vec<(&Running, PathBuf)>;

    /// Audits the rows of the database, if a test can read them.
    fn check_database(&self) {}

    /// Brings forward the removal of leftover folders, if that would otherwise wait for a timer.
    fn hasten_sweep(&mut self) {}
}

struct SoakLoop {
    kind: Kind,
    /// The name of the loop and of its model, by which the double tells its calls.
    name: String,
    path: String,
    stop: Option<StopState>,
    was_stopped: bool,
}

struct Campaign<S> {
    site: S,
    provider: Provider,
    plan: Plan,
    rng: Rng,
    /// All the loops so far. A loop that completes is followed by another of its kind.
    loops: Vec<SoakLoop>,
    acknowledged: HashSet<String>,
    /// Whether a fault is under way, so that a request may get 503 or no answer.
    is_disturbed: bool,
    /// The ids of the processes that were killed.
    killed: Vec<u32>,
    counts: Counts,
    steering: Steering,
}

#[derive(Default)]
struct Counts {
    steps: usize,
    fires: usize,
    events: usize,
    stops: usize,
    unconfirmed_stops: usize,
    commits: usize,
    full_disks: usize,
}

impl Plan {
    /// Reads the plan from the environment, given the numbers of runs in the short and the long form.
    fn from_env(short: usize, long: usize) -> Self {
        let runs = match env::var("RONDO_SOAK").unwrap_or_default().as_str() {
            "" => short,
            "long" => long,
            number => number.parse().expect("RONDO_SOAK must be `long` or a number of runs"),
        };
        let seed = env::var("RONDO_SOAK_SEED").map_or(9, |seed| seed.parse().unwrap());
        Self { runs, faults: FEWEST_FAULTS.max(runs / RUNS_PER_FAULT), seed }
    }

    /// Only a campaign of some length is worth installing PostgreSQL and Redis for its sandboxes.
    fn has_databases(self) -> bool {
        self.runs >= 1000
    }

    /// Gives a value for `--keep-runs` that trims the busiest loops, but leaves the audit every fire and the
    /// transcript of every run that looked for traces.
    fn kept_runs(self) -> String {
        (self.runs / 8).max(1000).to_string()
    }

    /// Gives a project what the loops need. Its data folder must be mounted by now.
    fn equip(self, project: Project) -> Project {
        traces::fill_repository(&project);
        if self.has_databases() { project.with_agent_cache() } else { project }
    }
}

impl<S: Site> Campaign<S> {
    fn new(site: S, provider: Provider, plan: Plan) -> Self {
        Self {
            site,
            provider,
            plan,
            rng: Rng::with_seed(plan.seed),
            loops: Vec::new(),
            acknowledged: HashSet::new(),
            is_disturbed: false,
            killed: Vec::new(),
            counts: Counts::default(),
            steering: Steering::default(),
        }
    }

    /// Makes the plan's runs in rounds, with a fault between each two. `fault` is given the round's number, from 1.
    fn run(&mut self, mut fault: impl FnMut(&mut Self, usize)) {
        self.try_each_kind();
        let Plan { runs, faults, .. } = self.plan;
        for round in 1..=faults {
            self.work_until(round * runs / (faults + 1));
            self.commit();
            // This run meets both the new commit and the fault.
            self.fire(self.latest(Kind::Tracer));
            fault(self, round);
            // A spender soon uses up its tokens, so each round gets a new one.
            self.add(Kind::Spender);
        }
        self.work_until(runs);
    }

    /// Makes and fires a loop of each kind. Those that can be verified must be while nothing disturbs them, or a loop
    /// that never works would pass the audit.
    fn try_each_kind(&mut self) {
        let mut must_pass = Vec::new();
        for kind in Kind::all(self.plan) {
            self.add(kind);
            let fire = self.fire(self.latest(kind));
            if kind.can_be_verified() {
                must_pass.push(format!("/v1/runs/{}", fire["run_id"].as_str().unwrap()));
            }
        }
        for path in must_pass {
            let run = self.site.api().until_status(&path, "finished");
            assert!(run["outcome"] == "verified", "{run}");
        }
    }

    fn work_until(&mut self, runs: usize) {
        while self.acknowledged.len() < runs {
            let steps = self.counts.steps;
            assert!(steps < 100 * self.plan.runs, "{steps} steps have made only {} runs", self.acknowledged.len());
            self.step();
            let queue = || self.get("/v1/runs?status=queued&limit=12");
            self.site.api().patience.wait_until("the queue has room", queue, |page| page["has_more"] == false);
        }
    }
}

/// Gives a field that must be a text.
#[track_caller]
fn text<'a>(value: &'a Value, field: &str) -> &'a str {
    match value[field].as_str() {
        Some(text) => text,
        None => panic!("`{field}` is not a text in {value}"),
    }
}
