//! The campaign's messages and decisions, and the audit that none was lost or doubled.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::{Campaign, Kind};

/// An agent that leaves a file to approve, and whose summary has the messages that it was given, with no `word-`.
pub(super) const LISTENER: &str = "sed -n 's/^word-//p' $RONDO_PROMPT | tee $RONDO_OUT/heard";

/// What the server has acknowledged.
#[derive(Default)]
pub(super) struct Steering {
    sent: usize,
    pub(super) messages: Vec<String>,
    /// The id of each run that was decided about, with `approve` or `reject`.
    pub(super) decisions: Vec<(String, &'static str)>,
}

impl Campaign {
    /// Sends a message to one of a loop's latest runs, whatever its status is.
    pub(super) fn say(&mut self) {
        let index = if self.rng.bool() { self.latest(Kind::Careful) } else { self.choose() };
        let Some((line, body)) = self.next_message(index) else { return };
        let (status, fire) = self.server.call(&self.server.key, &line, body.clone());
        assert!(status == 202 || fire["code"] == "unavailable", "{fire}");
        assert!(self.loops[index].stopped_at.is_none() || fire["run_id"].is_null(), "{fire}");
        self.record_message(&body, &fire);
    }

    pub(super) fn kill_during_a_message(&mut self) {
        let (line, body) = self.next_message(self.latest(Kind::Careful)).unwrap();
        let fire = self.kill_and_ask_again(&line, &body);
        self.record_message(&body, &fire);
    }

    fn next_message(&mut self, index: usize) -> Option<(String, Value)> {
        let runs =
            self.server.get(&format!("/v1/runs?limit=5&loop_id={}", &self.loops[index].path["/v1/loops/".len()..]));
        let run = self.rng.choice(runs["runs"].as_array().unwrap())?["id"].as_str().unwrap();
        self.steering.sent += 1;
        Some((format!("POST /v1/runs/{run}/messages"), json!({"text": format!("word-{}", self.steering.sent)})))
    }

    fn record_message(&mut self, body: &Value, fire: &Value) {
        if let Some(run) = fire["run_id"].as_str() {
            self.acknowledged.insert(run.to_owned());
            self.steering.messages.push(body["text"].as_str().unwrap().to_owned());
        }
    }

    /// Decides about every waiting run, twice. Only the first decision may hold.
    pub(super) fn decide(&mut self) {
        for run in self.server.all("/v1/runs?status=waiting", "runs") {
            let id = run["id"].as_str().unwrap();
            let verb = self.rng.choice(["approve", "approve", "reject"]).unwrap();
            let send = || self.server.call(&self.server.key, &format!("POST /v1/runs/{id}/{verb}"), json!({}));
            // A message that came as the run began to wait may have sent it back meanwhile.
            let (status, answer) = send();
            assert!([200, 409].contains(&status), "{answer}");
            if status == 200 {
                assert_eq!(send().0, 409);
                self.steering.decisions.push((id.to_owned(), verb));
            }
        }
    }

    pub(super) fn check_messages(&self, runs: &[Value]) {
        let accepted = |run: &Value| {
            let messages = run["messages"].as_array().unwrap().iter().filter(|message| message["refusal"].is_null());
            messages
                .map(|message| (message["text"].as_str().unwrap().to_owned(), message["taken_at"].is_string()))
                .collect::<Vec<_>>()
        };
        let mut stored: Vec<String> = runs.iter().flat_map(accepted).map(|(text, _)| text).collect();
        let mut acknowledged = self.steering.messages.clone();
        stored.sort();
        acknowledged.sort();
        assert_eq!(stored, acknowledged, "a message is lost or doubled");

        for run in runs {
            let loop_ = self.loops.iter().find(|loop_| run["loop_name"] == loop_.name).unwrap();
            let has_result = run["outcome"] == "unverified" || run["outcome"] == "verified";
            let heard: Vec<&str> = run["summary"].as_str().unwrap_or_default().lines().collect();
            for (text, is_taken) in accepted(run).into_iter().filter(|_| has_result) {
                if !is_taken {
                    let fires = self.fires_of(loop_);
                    let was_refused = fires.iter().any(|fire| fire["source"] == "message" && fire["run_id"].is_null());
                    assert!(was_refused || loop_.was_stopped, "nothing kept {text} from an agent: {run}");
                } else if loop_.kind == Kind::Careful {
                    assert_eq!(heard.iter().filter(|line| format!("word-{line}") == text).count(), 1, "{run}");
                }
            }
        }
        let worked_on = runs.iter().filter(|run| run["attempts"] != 0 && run["outcome"] == "unverified");
        let continued: Vec<&str> = worked_on.filter_map(|run| run["continues"].as_str()).collect();
        assert_eq!(continued.iter().collect::<HashSet<_>>().len(), continued.len(), "a run was continued twice");
    }

    pub(super) fn check_decisions(&self, runs: &[Value]) {
        let audit = self.server.all("/v1/audit?", "entries");
        for verb in ["approve", "reject"] {
            let logged = audit.iter().filter(|entry| entry["action"] == format!("run.{verb}")).count();
            assert_eq!(logged, self.steering.decisions.iter().filter(|decision| decision.1 == verb).count(), "{verb}");
        }
        let careful = self.loops.iter().filter(|loop_| loop_.kind == Kind::Careful);
        for run in careful.flat_map(|loop_| runs.iter().filter(|run| run["loop_name"] == loop_.name)) {
            let decision = self.steering.decisions.iter().find(|(id, _)| run["id"] == *id).map(|(_, verb)| *verb);
            assert_eq!(run["approval"]["approved_by"].is_string(), decision == Some("approve"), "{run}");
            assert_eq!(run["reason"] == "rejected", decision == Some("reject"), "{run}");
            assert!(run["outcome"] != "unverified" || decision == Some("approve"), "nobody approved {run}");
        }
    }
}
