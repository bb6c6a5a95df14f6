//! Two servers and two workers are busy when something fails. Whatever it was, the same promises hold afterwards.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
        mpsc,
    },
    thread,
    time::Duration,
};

use axum::{http::StatusCode, response::IntoResponse};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{
    FIXED, Project, Sleeper,
    cluster::{Cluster, ClusterServer, Worker, id, put_holder_first},
    forge::TestForge,
    gitea::Repo,
    mail::Mail,
    model::{Model, ask, message},
    patience, pick,
    server::Api,
    services::{Installation, POSTGRES, Postgres, TEMPORAL, Temporal},
};

/// The number of dear calls that fit the cap of $4.
const DEAR_CALLS: usize = 20;

struct BusyCluster<'a> {
    servers: [ClusterServer; 2],
    /// The workers, of which the first has the run that is to end in a pull request.
    workers: [Worker; 2],
    agent: &'a Sleeper,
    run: String,
    /// The path of a loop that fires every second.
    scheduled: String,
    /// The path of a loop whose runs end at once.
    quick: String,
    /// The paths of the runs that a server has acknowledged.
    acknowledged: Vec<String>,
}

impl BusyCluster<'_> {
    /// Gives the API of the second server, which is never harmed.
    fn api(&self) -> &Api {
        &self.servers[1].api
    }

    fn fire_on(&mut self, server: usize) {
        self.acknowledged.push(self.servers[server].api.fire(&self.quick));
    }

    fn until_moved(&self) {
        patience::FAILOVER.wait_until(
            "the run has moved",
            || self.api().get(&self.run),
            |run| run["worker"] == self.workers[1].name,
        );
    }

    fn slots(&self) -> Vec<Value> {
        let fires = self.api().get(&format!("{}/fires?limit=100", self.scheduled));
        fires["fires"].as_array().unwrap().clone()
    }
}

/// Makes a cluster busy, causes the fault, and asserts the promises. Gives how often the agent of the run with the pull
/// request was started.
fn assert_survives(installation: Installation, lease: &str, fault: impl FnOnce(&mut BusyCluster)) -> usize {
    let repo = Repo::new();
    let agent = Sleeper::with_patience(patience::FAILOVER);
    let may_end = Arc::new(AtomicBool::new(false));
    let seen_by_model = may_end.clone();
    let model = Model::new(move |request| match request.body["model"].as_str() {
        _ if request.is_token_count() => StatusCode::NOT_FOUND.into_response(),
        Some("dear") => message(19_700, 300),
        _ => message(1, if seen_by_model.load(SeqCst) { 7 } else { 1 }),
    });
    let project = Project::new().model(&model);
    project.write("data/prices.toml", "[models]\ndear = { input = 10, output = 10 }");
    let mut cluster = Cluster::on(installation, project);
    let servers = [(); 2].map(|()| cluster.server());
    let mut workers = [(); 2].map(|()| cluster.worker(&format!("--lease {lease} --checkpoint 1s --capacity 8")));
    let api = servers[1].api.clone();
    api.ok("PUT /v1/connections/forge", repo.connection());

    let wait = format!(r#"until {} | grep -q '"output_tokens":7'; do sleep 0.3; done"#, ask("m", 1, 9));
    let command = format!("echo pass >> passes; {}; {wait}; echo fixed > status.txt", agent.detach());
    let run = api
        .fire(&api.create(json!({"repos": repo.url, "command": command, "checks": FIXED, "deliver": "pull_request"})));
    agent.wait_until_alive();
    put_holder_first(&api, &run, &mut workers);
    cluster.until_checkpoint(&run);

    let spending = format!("while :; do {}; sleep 1; done", ask("dear", 19_700, 300));
    let capped =
        api.create(json!({"command": spending, "concurrency": {"mode": "allow"}, "limits": {"day": {"usd": 4}}}));
    let spenders = [0, 1].map(|server| servers[server].api.fire(&capped));
    let scheduled =
        api.create(json!({"command": "true", "triggers": {"every": "1s"}, "limits": {"day": {"runs": 1000}}}));
    let quick = api.create(json!({"command": "true", "concurrency": {"mode": "allow"}}));
    let mut busy =
        BusyCluster { servers, workers, agent: &agent, run: run.clone(), scheduled, quick, acknowledged: Vec::new() };
    [0, 1, 0, 1].into_iter().for_each(|server| busy.fire_on(server));

    let (finished, most_agents) = thread::scope(|scope| {
        let (alive, is_over) = mpsc::sync_channel::<()>(0);
        let watcher = scope.spawn(|| most_at_once(&agent, is_over));
        fault(&mut busy);
        busy.fire_on(1);
        agent.wait_until_alive();
        // An agent that has just moved can end between two of the watcher's looks, so it is counted before it may end.
        let after_fault = agent.count();
        may_end.store(true, SeqCst);
        let finished = api.until_status(&run, "finished");
        drop(alive);
        (finished, watcher.join().unwrap().max(after_fault))
    });
    assert_eq!((pick(&finished, "outcome attempts"), most_agents), (json!(["verified", 1]), 1), "{finished}");
    assert_eq!(repo.list("/pulls").len(), 1);
    for run in &busy.acknowledged {
        assert_eq!(api.until_status(run, "finished")["outcome"], "unverified");
    }
    let slots: Vec<Value> = busy.slots().iter().map(|fire| fire["slot"].clone()).collect();
    assert!(slots.len() > 1 && slots.iter().collect::<HashSet<_>>().len() == slots.len(), "{slots:?}");

    let spent = spenders.map(|run| api.until_status(&run, "finished"));
    let calls_to = |name: &str| model.calls().iter().filter(|request| request.body["model"] == name).count();
    let metered =
        |runs: &[Value]| runs.iter().map(|run| run["spend"]["calls"].as_u64().unwrap() as usize).sum::<usize>();
    assert!(spent.iter().all(|run| run["reason"] == "over_budget"), "{spent:?}");
    assert!(calls_to("dear") <= metered(&spent) && metered(&spent) <= DEAR_CALLS, "{} of {spent:?}", calls_to("dear"));
    assert!(calls_to("m") <= metered(&[finished]));
    api.get(&format!("{run}/artifacts/changes.patch")).as_str().unwrap().matches("+pass\n").count()
}

/// Gives the most agents that were alive at once before the channel closed.
fn most_at_once(agent: &Sleeper, is_over: mpsc::Receiver<()>) -> usize {
    let goes_on = || is_over.recv_timeout(Duration::from_millis(50)) == Err(mpsc::RecvTimeoutError::Timeout);
    std::iter::from_fn(|| goes_on().then(|| agent.count())).max().unwrap_or(0)
}

#[test]
fn the_promises_hold_when_a_worker_is_killed() {
    let starts = assert_survives(Installation::new(), "6s", |busy| {
        busy.workers[0].process.kill();
        busy.fire_on(0);
        busy.until_moved();
        let listed = busy.api().get("/v1/workers")["workers"].take();
        assert!(
            listed
                .as_array()
                .unwrap()
                .iter()
                .any(|it| pick(it, "name status running") == json!([busy.workers[0].name, "lost", 0]))
        );
        // The same activity has gone on, so it is Temporal that has noticed the loss and chosen the other worker.
        let activity = TEMPORAL.first_activity(id(&busy.run));
        assert_eq!(activity["lastWorkerIdentity"], busy.workers[1].name, "{activity}");
    });
    assert_eq!(starts, 2);
}

#[test]
fn the_promises_hold_when_a_worker_freezes_and_wakes_superseded() {
    let starts = assert_survives(Installation::new(), "6s", |busy| {
        busy.workers[0].process.signal(Signal::STOP);
        busy.fire_on(0);
        busy.until_moved();
        busy.agent.wait_until_alive();
        busy.workers[0].process.signal(Signal::CONT);
        busy.workers[0].process.until_it_says("the lease has lapsed");
    });
    assert_eq!(starts, 2);
}

#[test]
fn the_promises_hold_when_the_leading_server_is_killed() {
    let starts = assert_survives(Installation::new(), "30s", |busy| {
        busy.fire_on(0);
        busy.servers[0].process.kill();
        let mail = Mail::start();
        let before = busy.slots().len();
        busy.api().ok("PUT /v1/connections/mail", mail.connection());
        busy.api().run(json!({"command": "false", "notify": "email:owner@example.com"}));
        mail.message("loop-4");
        patience::FAILOVER.wait_until("there are more slots", || busy.slots(), |slots| slots.len() > before);
    });
    assert_eq!(starts, 1);
}

#[test]
fn the_promises_hold_when_temporal_is_down_for_longer_than_a_heartbeat_may_take() {
    let mut temporal = Temporal::start();
    let starts = assert_survives(Installation::on(&POSTGRES, &temporal), "9s", |busy| {
        temporal.0.stop();
        busy.servers[1].process.until_it_says("Temporal is down");
        busy.fire_on(1);
        let count = |busy: &BusyCluster| busy.slots().iter().map(|fire| fire["count"].as_u64().unwrap()).sum::<u64>();
        let before = count(busy);
        patience::FAILOVER.wait_until("ten more slots have passed", || count(busy), |count| *count > before + 9);
        assert_eq!(busy.api().get(busy.acknowledged.last().unwrap())["status"], "queued");
        temporal.0.start_again();
        busy.api().until_status(busy.acknowledged.last().unwrap(), "finished");
    });
    assert_eq!(starts, 1);
}

#[test]
fn the_promises_hold_when_postgresql_is_down_for_longer_than_a_lease() {
    let mut postgres = Postgres::start();
    let starts = assert_survives(Installation::on(&postgres, &TEMPORAL), "6s", |busy| {
        postgres.0.stop();
        let api = busy.api();
        let (status, refusal) = api.call(&api.key, &format!("POST {}/fires", busy.quick), json!({}));
        assert_eq!((status, &refusal["code"]), (503, &json!("unavailable")));
        busy.agent.wait_until_gone();
        postgres.0.start_again();
        let list = || api.call(&api.key, "GET /v1/loops", json!({}));
        patience::FAILOVER.wait_until("the server answers", list, |(status, _)| *status == 200);
    });
    assert_eq!(starts, 2);
}

#[test]
fn the_promises_hold_when_postgresql_restarts_within_a_lease() {
    let mut postgres = Postgres::start();
    let starts = assert_survives(Installation::on(&postgres, &TEMPORAL), "1m", |_| {
        postgres.0.stop();
        postgres.0.start_again();
        postgres.0.until_it_says("ready to accept connections");
    });
    assert_eq!(starts, 1);
}
