//! The pull requests that a loop has opened, and what it does about their CI and reviews.
//!
//! Invariant: each failed commit and each review starts at most one run, and a pull request has at most `rounds`.

use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp};
use regex::Regex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    definition::Deliver,
    fire::FireReason,
    ids::{LoopId, PullId, RunId},
    money::Usd,
    string_enum,
    text::{self, counted},
};

/// How long a failure waits for the other checks, so that one round sees them all.
const WAIT_FOR_OTHER_CHECKS: SignedDuration = SignedDuration::from_mins(30);
/// The number of different notices with which one pull request can ask for attention.
const MOST_NOTICES: usize = 50;

string_enum! {
    /// The state of a pull request. It is `opening` until the forge has confirmed it.
    pub enum PullState { Opening, Open, Merged, Closed }
}

/// A pull request that a loop has opened.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "PullRequest")]
pub struct Pull {
    pub id: PullId,
    pub loop_id: LoopId,
    pub repo: String,
    pub state: PullState,
    /// The number that the forge gave it. This and `url` are null while the state is `opening`.
    pub number: Option<u64>,
    pub url: Option<String>,
    pub title: String,
    pub branch: String,
    /// The runs that have pushed to the pull request, oldest first.
    pub run_ids: Vec<RunId>,
    /// The number of follow-up runs that the pull request has had, for failed checks and for reviews.
    pub rounds: u64,
    #[schemars(with = "String")]
    pub created_at: Timestamp,
    /// The time at which the pull request was merged or closed.
    #[schemars(with = "Option<String>")]
    pub ended_at: Option<Timestamp>,
}

/// The failures and reviews of one pull request that the loop has already dealt with. A round is one follow-up run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct FollowUpState {
    /// A commit that the loop has pushed on top of, which a forge may show as the head for a moment longer.
    pub superseded: String,
    /// The ids of the reviews that have been seen.
    pub reviews: Vec<u64>,
    /// Why the last round was not admitted. It is kept so that the refusal is recorded only once.
    pub refused: Option<FireReason>,
    /// The latest head whose failed checks have had a round.
    failed_head: String,
    /// The head that the latest review had its round on.
    reviewed_head: String,
    /// The head on which a check has failed, and the time at which that was first seen.
    failing_since: Option<(String, Timestamp)>,
    /// The texts of the notices that the owner has had about the pull request.
    #[serde(rename = "told")]
    notices: Vec<String>,
}

string_enum! {
    /// The state of a check on a forge. A check that is `Held` waits for a person.
    pub enum CheckState { Pending, Passed, Failed, Held }
}

/// A CI check of a pull request, as the follow-up run is shown it.
#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub name: String,
    pub state: CheckState,
    pub url: String,
    pub output: String,
    /// The job whose log the forge can give.
    #[serde(skip)]
    pub job: Option<u64>,
}

/// An open pull request, as its forge shows it now.
#[derive(Clone, Debug, Default)]
pub struct PullSnapshot {
    pub head: String,
    pub checks: Vec<Check>,
    /// The id of each new review, with what it asks for if it calls for a round.
    pub reviews: Vec<(u64, Option<Value>)>,
}

/// What a loop is to do about the state of one of its pull requests.
#[derive(Debug, Default)]
pub struct FollowUpPlan {
    /// The payload of the follow-up run, if one is due.
    pub fix: Option<Value>,
    /// The texts of the notices to send to the owner.
    pub attention: Vec<String>,
}

impl Check {
    /// Whether the check enforces a policy, which no change to the code can satisfy.
    pub fn is_gate(&self, deliver: &Deliver) -> bool {
        static POLICY: LazyLock<Regex> = LazyLock::new(|| {
            let words = "cla|dco|sign-?off|approvals?|required.reviews?|reviews?.required|policy.bot|pr.title|semantic.pull.request";
            Regex::new(&format!("(^|[^a-z])({words})($|[^a-z])")).expect("the pattern is well formed")
        });
        let name = self.name.to_lowercase();
        self.state == CheckState::Held
            || POLICY.is_match(&name)
            || deliver.gates.iter().any(|gate| name.contains(&gate.to_lowercase()))
    }
}

impl FollowUpState {
    /// Decides what to do about a pull request that no run is working on. If the round is then not admitted, the caller
    /// must drop the change to `self`.
    pub fn respond(&mut self, snapshot: &PullSnapshot, rounds: u64, deliver: &Deliver, now: Timestamp) -> FollowUpPlan {
        let checks = snapshot.checks.iter().filter(|_| snapshot.head != self.superseded);
        let (gates, checks): (Vec<&Check>, Vec<&Check>) = checks.partition(|check| check.is_gate(deliver));
        let failed: Vec<&Check> = checks.iter().copied().filter(|check| check.state == CheckState::Failed).collect();
        let new: Vec<_> = snapshot.reviews.iter().filter(|(id, _)| !self.reviews.contains(id)).collect();
        let asked: Vec<&Value> = new.iter().filter_map(|(_, review)| review.as_ref()).collect();
        self.reviews.extend(new.iter().map(|(id, _)| id));

        let mut attention = Vec::new();
        for gate in gates.iter().filter(|gate| matches!(gate.state, CheckState::Failed | CheckState::Held)) {
            attention.push(format!("The check `{}` needs a person, not a change.", text::one_line(&gate.name, 100)));
        }
        let is_new_failure = !failed.is_empty() && snapshot.head != self.failed_head;
        let is_due = is_new_failure && self.has_waited(&snapshot.head, &checks, now);
        if !failed.is_empty() && !is_new_failure && asked.is_empty() && rounds < deliver.rounds {
            attention.push(format!("CI still fails on {:.10}, and the loop's round pushed no fix.", snapshot.head));
        }
        if asked.is_empty()
            && std::mem::take(&mut self.reviewed_head) == snapshot.head
            && snapshot.head != self.superseded
        {
            attention.push(format!("A review of {:.10} has had its round, which pushed no change.", snapshot.head));
        }
        if !asked.is_empty() && rounds < deliver.rounds {
            self.reviewed_head = snapshot.head.clone();
        }
        let mut fix = None;
        if is_due || !asked.is_empty() {
            if !failed.is_empty() {
                self.failed_head = snapshot.head.clone();
            }
            fix = Some(json!({"commit": snapshot.head, "failed_checks": failed, "reviews": asked}));
        }
        if rounds >= deliver.rounds && (fix.take().is_some() || (!failed.is_empty() && !is_new_failure)) {
            attention.push(format!("It needs more work, and the loop has used its {}.", counted(rounds, "round")));
        }
        attention.retain(|words| self.is_news(words));
        FollowUpPlan { fix, attention }
    }

    /// Whether the owner has yet to be told this text. The text is recorded as told.
    pub fn is_news(&mut self, words: &str) -> bool {
        let is_news = self.notices.len() < MOST_NOTICES && !self.notices.iter().any(|sent| sent == words);
        self.notices.extend(is_news.then(|| words.to_owned()));
        is_news
    }

    /// Whether the other checks of a failed head have ended, or have had long enough.
    fn has_waited(&mut self, head: &str, checks: &[&Check], now: Timestamp) -> bool {
        self.failing_since.take_if(|(failing, _)| failing != head);
        let (_, since) = self.failing_since.get_or_insert((head.to_owned(), now));
        checks.iter().all(|check| check.state != CheckState::Pending)
            || now.duration_since(*since) >= WAIT_FOR_OTHER_CHECKS
    }
}

/// What has become of a loop's pull requests over its whole life. The dollars are null once a model with no price has
/// been called.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "PullRequestTotals")]
pub struct Totals {
    pub open: u64,
    pub merged: u64,
    pub closed: u64,
    /// The cost of all of the loop's runs, whether or not they led to a pull request.
    pub usd: Option<Usd>,
    pub usd_per_merged: Option<Usd>,
}

#[cfg(test)]
mod tests {
    use super::{CheckState::*, *};
    use crate::definition::Definition;

    /// One poll of a pull request: its head, its checks, and the minute.
    type Poll<'a> = (&'a str, &'a [(&'a str, CheckState)], i64);

    /// Gives for each poll either `fix`, or the first words of its notice.
    fn responses(polls: &[Poll<'_>]) -> Vec<String> {
        let keys =
            json!({"name": "n", "command": "c", "deliver": {"as": "pull_request", "rounds": 2, "gates": "Legal"}});
        let deliver = Definition::from_json(keys).unwrap().deliver;
        let mut followed = FollowUpState::default();
        let mut rounds = 0;
        let check = |(name, state): &(&str, _)| Check {
            name: name.to_string(),
            state: *state,
            url: String::new(),
            output: String::new(),
            job: None,
        };
        let respond = |(head, checks, minute): &Poll<'_>| {
            let snapshot =
                PullSnapshot { head: head.to_string(), checks: checks.iter().map(check).collect(), reviews: vec![] };
            let response = followed.respond(&snapshot, rounds, &deliver, Timestamp::from_second(minute * 60).unwrap());
            rounds += u64::from(response.fix.is_some());
            response.fix.map_or_else(|| format!("{:.14}", response.attention.concat()), |_| "fix".into())
        };
        polls.iter().map(respond).collect()
    }

    #[test]
    fn each_failed_commit_gets_one_round_until_they_are_used_up() {
        let red: &[_] = &[("tests", Failed)];
        assert_eq!(
            responses(&[("a", red, 0), ("a", red, 1), ("a", red, 2), ("b", red, 3), ("c", red, 4), ("c", red, 5)]),
            ["fix", "CI still fails", "", "fix", "It needs more ", ""]
        );
    }

    #[test]
    fn a_failure_waits_for_the_other_checks_but_not_for_ever() {
        let mixed: &[_] = &[("lint", Failed), ("tests", Pending)];
        assert_eq!(
            responses(&[("a", mixed, 0), ("b", mixed, 20), ("b", mixed, 49), ("b", mixed, 50)]),
            ["", "", "", "fix"]
        );
    }

    #[test]
    fn a_gate_uses_no_round_and_holds_none_up() {
        for gate in [("license/cla", Failed), ("DCO", Failed), ("legal team", Failed), ("deploy", Held)] {
            assert!(responses(&[("a", &[gate], 0)])[0].starts_with("The check"), "{gate:?}");
        }
        assert_eq!(responses(&[("a", &[("Approvals", Pending), ("clang", Failed)], 0)]), ["fix"]);
    }
}
