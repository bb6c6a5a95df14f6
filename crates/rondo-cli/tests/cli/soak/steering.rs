//! The campaign's messages and decisions, and the audit that none was lost or doubled.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::{
    Campaign, Site, SoakLoop,
    kinds::Kind,
    orders::{Order, Purpose},
    requests::Request,
    text,
};
use crate::support::cluster::id;

/// An agent that leaves a file to approve, and whose summary has the messages that it was given, with no `word-`.
pub(super) const LISTENER: &str = "sed -n 's/^word-//p' $RONDO_PROMPT | tee $RONDO_OUT/heard";

/// What the server has acknowledged.
#[derive(Default)]
pub(super) struct Steering {
    sent: usize,
    pub(super) messages: Vec<String>,
    /// The id of each run that was decided about, with `approve` or `reject`.
    pub(super) decisions: HashMap<String, &'static str>,
}

impl Steering {
    pub(super) fn record_message(&mut self, body: &Value) {
        self.messages.push(text(body, "text").to_owned());
    }
}

impl<S: Site> Campaign<S> {
    pub(super) fn say(&mut self, index: usize) {
        if let Some(order) = self.message_order(index) {
            self.carry_out(order);
        }
    }

    /// Gives a message to one of a loop's latest runs, whatever its status is, unless the loop has had no run.
    pub(super) fn message_order(&mut self, index: usize) -> Option<Order> {
        let page = self.get(&format!("/v1/runs?limit=5&loop_id={}", id(&self.loops[index].path)));
        let run = text(self.rng.choice(page["runs"].as_array().unwrap())?, "id");
        self.steering.sent += 1;
        let body = json!({"text": format!("word-{}", self.steering.sent)});
        let request = Request::new(format!("POST /v1/runs/{run}/messages"), body);
        Some(Order { purpose: Purpose::Message, index, request })
    }

    /// Decides about every waiting run, twice. Only the first decision may hold.
    pub(super) fn decide(&mut self) {
        let page = self.get("/v1/runs?status=waiting&limit=100");
        for run in page["runs"].as_array().unwrap() {
            let run_id = text(run, "id");
            let verb = self.rng.choice(["approve", "approve", "reject"]).unwrap();
            let request = Request::new(format!("POST /v1/runs/{run_id}/{verb}"), json!({}));
            // A message that came as the run began to wait may have sent it back meanwhile.
            let (status, answer) = self.send(&request);
            assert!([200, 409].contains(&status), "{answer}");
            if status == 200 {
                assert_eq!(self.send(&request).0, 409);
                let earlier = self.steering.decisions.insert(run_id.to_owned(), verb);
                assert_eq!(earlier, None, "two decisions held for {answer}");
            }
        }
    }

    pub(super) fn check_nothing_is_lost_or_doubled(&self, runs: &[Value]) {
        let mut stored: Vec<&str> = runs.iter().flat_map(accepted_messages).map(|it| text(it, "text")).collect();
        let mut acknowledged: Vec<&str> = self.steering.messages.iter().map(String::as_str).collect();
        stored.sort();
        acknowledged.sort();
        let first_difference = stored.iter().zip(&acknowledged).find(|(one, other)| one != other);
        assert_eq!((stored.len(), first_difference), (acknowledged.len(), None), "a message is lost or doubled");

        let worked_on = runs.iter().filter(|run| run["attempts"] != 0 && run["outcome"] == "unverified");
        let continued: Vec<&str> = worked_on.filter_map(|run| run["continues"].as_str()).collect();
        assert_eq!(continued.iter().collect::<HashSet<_>>().len(), continued.len(), "a run was continued twice");

        let audit = self.site.api().all("/v1/audit?", "entries");
        for verb in ["approve", "reject"] {
            let action = format!("run.{verb}");
            let logged = audit.iter().filter(|entry| entry["action"] == action).count();
            assert_eq!(logged, self.steering.decisions.values().filter(|made| **made == verb).count(), "{verb}");
        }
    }

    pub(super) fn check_decisions(&self, loop_: &SoakLoop, runs: &[&Value]) {
        for run in runs.iter().filter(|_| loop_.kind == Kind::Careful) {
            let decision = self.steering.decisions.get(text(run, "id")).copied();
            assert_eq!(run["approval"]["approved_by"].is_string(), decision == Some("approve"), "{run}");
            assert_eq!(run["reason"] == "rejected", decision == Some("reject"), "{run}");
            assert!(run["outcome"] != "unverified" || decision == Some("approve"), "nobody approved {run}");
        }
    }
}

/// Asserts that the agent of each run with a result was given its messages, once each.
pub(super) fn check_messages_were_heard(loop_: &SoakLoop, runs: &[&Value], fires: &[Value]) {
    let was_refused = fires.iter().any(|fire| fire["source"] == "message" && fire["run_id"].is_null());
    for run in runs.iter().filter(|run| run["outcome"] == "unverified" || run["outcome"] == "verified") {
        let summary = run["summary"].as_str().unwrap_or_default();
        for message in accepted_messages(run) {
            let word = text(message, "text");
            if message["taken_at"].is_null() {
                assert!(was_refused || loop_.was_stopped, "nothing kept {word} from an agent: {run}");
            } else if loop_.kind == Kind::Careful {
                assert_eq!(summary.lines().filter(|line| format!("word-{line}") == word).count(), 1, "{run}");
            }
        }
    }
}

fn accepted_messages(run: &Value) -> Vec<&Value> {
    run["messages"].as_array().unwrap().iter().filter(|message| message["refusal"].is_null()).collect()
}
