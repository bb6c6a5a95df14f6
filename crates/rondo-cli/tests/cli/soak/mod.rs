//! A seeded campaign of fires, edits, stops, messages and approvals among faults. Afterwards the five promises must hold.
//!
//! `RONDO_SOAK=long` makes it 10,000 runs and 100 kills, and `RONDO_SOAK_SEED` another campaign.

mod audit;
mod faults;
mod steering;

use std::{collections::HashSet, env, io::Write, net::TcpStream};

use fastrand::Rng;
use serde_json::{Value, json};

use self::{
    faults::{Disk, flaky_model, set_clock, with_movable_clock},
    steering::{LISTENER, Steering},
};
use crate::support::{
    FIXED, Project,
    model::{Model, ask},
    patience,
    server::Server,
};

const TOTAL_TOKENS: u64 = 6000;
const TOTAL_RUNS: u64 = 15;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Quick,
    Green,
    /// A loop whose agent claims a success that its check denies.
    Red,
    Spender,
    Counted,
    Scheduled,
    /// A loop whose results wait for approval.
    Careful,
}

struct SoakLoop {
    kind: Kind,
    /// The name of the loop and of its model, by which the double's log tells its calls.
    name: String,
    path: String,
    /// The loop's finished runs and model calls as of the receipt, while the loop is stopped.
    stopped_at: Option<(Value, usize)>,
    was_stopped: bool,
}

struct Campaign {
    server: Server,
    model: Model,
    rng: Rng,
    /// All the loops so far. A loop that completes is followed by another of its kind.
    loops: Vec<SoakLoop>,
    acknowledged: HashSet<String>,
    killed: Vec<u32>,
    events: usize,
    steering: Steering,
}

#[test]
fn the_promises_hold_among_faults() {
    let (runs, kills) =
        if env::var("RONDO_SOAK").is_ok_and(|length| length == "long") { (10_000, 100) } else { (120, 4) };
    let model = flaky_model();
    let seed = env::var("RONDO_SOAK_SEED").map_or(9, |seed| seed.parse().unwrap());
    let project = with_movable_clock(Project::new().model(&model)).with_patience(patience::FLOOD);
    let disk = Disk::below(&project.path("data"));
    let server = Server::on(None, project, &["--capacity", "4"]);
    let mut campaign = Campaign {
        server,
        model,
        rng: Rng::with_seed(seed),
        loops: Vec::new(),
        acknowledged: HashSet::new(),
        killed: Vec::new(),
        events: 0,
        steering: Steering::default(),
    };
    [Kind::Quick, Kind::Green, Kind::Red, Kind::Spender, Kind::Counted, Kind::Scheduled, Kind::Careful]
        .into_iter()
        .for_each(|kind| campaign.add(kind));
    campaign.server.fire(&campaign.loops[campaign.latest(Kind::Careful)].path);

    let mut stops = 0;
    let mut fills = 0;
    let mut steps = 0;
    for round in 1..=kills + 1 {
        while campaign.acknowledged.len() < round * runs / (kills + 1) {
            steps += 1;
            assert!(steps < 100 * runs, "{steps} steps have made only {} runs", campaign.acknowledged.len());
            match campaign.rng.u8(..100) {
                ..55 => campaign.fire(),
                55..72 => campaign.say(),
                72..80 => campaign.decide(),
                80..85 => campaign.edit(),
                85..88 => stops += usize::from(campaign.stop()),
                88..97 => campaign.resume(),
                _ => campaign.post_event(),
            }
            let queue = || campaign.server.get("/v1/runs?status=queued&limit=12");
            campaign.server.patience.wait_until("the queue has room", queue, |page| page["has_more"] == false);
        }
        if round <= kills {
            set_clock(&campaign.server.project, campaign.rng.u32(..2 * 86_400));
            fills += usize::from(round % 2 == 0 && disk.while_full(|| (0..8).for_each(|_| campaign.fire())));
            campaign.decide();
            if round % 4 < 2 {
                campaign.kill_during_a_fire()
            } else {
                campaign.kill_during_a_message()
            }
            // A spender soon uses up its tokens, so each round gets a new one.
            campaign.add(Kind::Spender);
        }
    }
    let outcomes = campaign.audit();
    println!(
        "Seed {seed}: {kills} kills and clock jumps, {fills} full disks, {stops} stops, {} messages, {} decisions, \
         {} model calls; {outcomes:?}",
        campaign.steering.messages.len(),
        campaign.steering.decisions.len(),
        campaign.model.calls().len()
    );
    campaign.server.kill();
    drop(disk);
}

impl Campaign {
    fn add(&mut self, kind: Kind) {
        let name = format!("loop-{}", self.loops.len());
        let repo = self.server.project.path("repo");
        let mut keys = match kind {
            Kind::Quick => json!({"command": "env", "triggers": {"on": "custom:poke"}}),
            Kind::Green => json!({"command": "echo fixed > status.txt", "repos": repo, "checks": FIXED}),
            Kind::Red => {
                json!({"command": r#"touch new; echo '{"status": "done"}' > $RONDO_OUT/result.json"#, "repos": repo, "checks": FIXED})
            }
            Kind::Spender => {
                json!({"command": format!("for _ in 1 2; do timeout 1 {}; done; true", ask(&name, 100, 9))})
            }
            Kind::Counted => json!({"command": "true"}),
            Kind::Scheduled => json!({"command": "true", "triggers": {"every": "2s"}}),
            Kind::Careful => json!({"command": LISTENER, "deliver": {"approve": true}}),
        };
        let total = json!({"tokens": TOTAL_TOKENS, "runs": (kind == Kind::Counted).then_some(TOTAL_RUNS)});
        keys["limits"] =
            json!({"failures": 1_000_000, "day": {"runs": 1_000_000}, "run": {"attempts": 1}, "total": total});
        keys["name"] = name.as_str().into();
        keys["concurrency"] = json!({"mode": "allow"});
        let path = format!("/v1/loops/{}", self.server.ok("POST /v1/loops", keys)["id"].as_str().unwrap());
        self.loops.push(SoakLoop { kind, name, path, stopped_at: None, was_stopped: false });
    }

    /// Gives the index of the latest loop of a random kind. The cheap kinds come up most, so that there are many runs.
    fn choose(&mut self) -> usize {
        use Kind::*;
        let kind = self
            .rng
            .choice([Quick, Quick, Quick, Quick, Counted, Counted, Spender, Spender, Scheduled, Green, Red, Careful])
            .unwrap();
        self.latest(kind)
    }

    fn latest(&self, kind: Kind) -> usize {
        self.loops.iter().rposition(|loop_| loop_.kind == kind).unwrap()
    }

    fn calls_of(&self, loop_: &SoakLoop) -> usize {
        self.model.count(|request| request.body["model"] == loop_.name && !request.is_token_count())
    }

    /// Fires a loop. Only a full disk may keep the fire from being acknowledged.
    fn fire(&mut self) {
        let index = self.choose();
        let SoakLoop { path, stopped_at, kind, .. } = &self.loops[index];
        let (status, fire) = self.server.call(&self.server.key, &format!("POST {path}/fires"), json!({}));
        assert!(status == 202 || fire["code"] == "unavailable", "{fire}");
        assert!(stopped_at.is_none() || fire["run_id"].is_null(), "{fire}");
        self.acknowledged.extend(fire["run_id"].as_str().map(str::to_owned));
        if stopped_at.is_none() && fire["reason"] == "ended" && !Disk::is_full(&self.server.project.path("data")) {
            self.add(*kind);
        }
    }

    fn edit(&mut self) {
        let index = self.choose();
        let mode = self.rng.choice(["allow", "allow", "queue", "join", "skip", "replace"]);
        let patch = json!({"label": self.rng.u32(..).to_string(), "concurrency": {"mode": mode}});
        if index > 0 {
            self.server.ok(&format!("PATCH {}", self.loops[index].path), patch);
        }
    }

    fn post_event(&mut self) {
        self.server.ok("POST /v1/events", json!({"name": "custom:poke"}));
        self.events += 1;
    }

    fn stop(&mut self) -> bool {
        let index = self.choose();
        let loop_ = &self.loops[index];
        let is_new = loop_.stopped_at.is_none();
        if is_new {
            let receipt = self.server.ok(&format!("POST {}/stop", loop_.path), json!({}));
            assert!(receipt["confirmed"] == true && receipt["processes_left"] == 0, "{receipt}");
            self.loops[index].stopped_at =
                Some((self.server.get(&loop_.path)["finished_runs"].take(), self.calls_of(loop_)));
            self.loops[index].was_stopped = true;
        }
        is_new
    }

    fn resume(&mut self) {
        let index = self.choose();
        if self.loops[index].stopped_at.is_some() {
            self.check_still_stopped(&self.loops[index]);
            self.server.ok(&format!("POST {}/resume", self.loops[index].path), json!({}));
            self.loops[index].stopped_at = None;
        }
    }

    fn kill_during_a_fire(&mut self) {
        let fire = self.kill_and_ask_again(&format!("POST {}/fires", self.loops[0].path), &json!({}));
        self.acknowledged.extend(fire["run_id"].as_str().map(str::to_owned));
    }

    /// Kills the server during a request for a fire. The caller never hears the answer, and asks again under the same key.
    fn kill_and_ask_again(&mut self, line: &str, body: &Value) -> Value {
        let once = format!("kill-{}", self.killed.len());
        let Self { server, rng, killed, .. } = self;
        let mut socket = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
        let headers = format!("x-api-key: {}\r\nidempotency-key: {once}\r\ncontent-type: application/json", server.key);
        write!(socket, "{line} HTTP/1.0\r\n{headers}\r\ncontent-length: {}\r\n\r\n{body}", body.to_string().len())
            .unwrap();
        (0..rng.u8(..4)).for_each(|_| drop(server.get("/healthz")));
        killed.push(server.process.pid());
        server.restart();
        let ask = || {
            server.answer(server.request(line).bearer_auth(&server.key).header("idempotency-key", &once).json(body)).1
        };
        let fire = ask();
        assert_eq!((fire["id"].is_string(), &fire), (true, &ask()));
        fire
    }
}
