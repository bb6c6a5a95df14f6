//! The kinds of loop in a campaign, what each does, and how often each is chosen.

use serde_json::{Value, json};

use super::{Plan, holders, steering::LISTENER, traces};
use crate::support::{FIX, FIXED, Project, model::ask};

/// The cap on the tokens of a [`Kind::Spender`].
pub(super) const TOTAL_TOKENS: u64 = 6000;
/// The cap on the runs of a [`Kind::Counted`].
pub(super) const TOTAL_RUNS: u64 = 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// A loop that hears the campaign's events, and whose agent prints all that it was given.
    Quick,
    Green,
    /// A loop whose agent claims a success that its check denies.
    Red,
    Spender,
    Counted,
    Scheduled,
    /// A loop whose results wait for approval.
    Careful,
    /// A loop on the larger repository, whose sandboxes look for the traces of others and leave their own.
    Tracer,
    /// A loop with a service of its own.
    Served,
    /// A loop with PostgreSQL and Redis as its services.
    Databases,
    /// A loop with an agent, two candidates and a plain command as its stages.
    Staged,
    /// A loop whose agent holds a marker at the model double until that releases it.
    Holder,
}

/// How often each kind is chosen, in thousandths. The cheap kinds come up most, so that there are many runs.
const WEIGHTS: [(Kind, usize); 12] = [
    (Kind::Quick, 430),
    (Kind::Green, 20),
    (Kind::Red, 15),
    (Kind::Spender, 110),
    (Kind::Counted, 140),
    (Kind::Scheduled, 150),
    (Kind::Careful, 80),
    (Kind::Tracer, 22),
    (Kind::Served, 12),
    (Kind::Databases, 1),
    (Kind::Staged, 8),
    (Kind::Holder, 12),
];

impl Kind {
    /// Gives the kinds of a campaign, of which the first is [`Kind::Quick`].
    pub(super) fn all(plan: Plan) -> Vec<Self> {
        Self::weights(plan).map(|(kind, _)| kind).collect()
    }

    pub(super) fn random(plan: Plan, rng: &mut fastrand::Rng) -> Self {
        let mut left = rng.usize(..Self::weights(plan).map(|(_, weight)| weight).sum::<usize>());
        for (kind, weight) in Self::weights(plan) {
            if left < weight {
                return kind;
            }
            left -= weight;
        }
        unreachable!("the number is under the sum of the weights")
    }

    fn weights(plan: Plan) -> impl Iterator<Item = (Self, usize)> {
        WEIGHTS.into_iter().filter(move |(kind, _)| *kind != Self::Databases || plan.has_databases())
    }

    /// Tells whether its agent mends `status.txt`, and its checks ask for that.
    pub(super) fn can_be_verified(self) -> bool {
        matches!(self, Self::Green | Self::Tracer | Self::Served | Self::Databases | Self::Staged)
    }

    /// Gives the definition of a loop of this kind.
    pub(super) fn keys(self, name: &str, project: &Project) -> Value {
        let mut keys = match self {
            Self::Quick => json!({"command": "env", "triggers": {"on": "custom:poke"}}),
            Self::Green => json!({"command": FIX, "checks": FIXED}),
            Self::Red => {
                json!({"command": r#"touch new; echo '{"status": "done"}' > $RONDO_OUT/result.json"#, "checks": FIXED})
            }
            Self::Spender => {
                json!({"command": format!("for _ in 1 2; do timeout 1 {}; done; true", ask(name, 100, 9))})
            }
            Self::Counted => json!({"command": "true"}),
            Self::Scheduled => json!({"command": "true", "triggers": {"every": "2s"}}),
            Self::Careful => json!({"command": LISTENER, "deliver": {"approve": true}}),
            Self::Tracer => traces::keys(),
            Self::Served => with_own_service(),
            Self::Databases => with_databases(),
            Self::Staged => with_stages(),
            Self::Holder => json!({"command": holders::command(name)}),
        };
        if self.can_be_verified() || self == Self::Red {
            let base = if self == Self::Tracer { "main" } else { traces::SMALL_BRANCH };
            keys["repos"] = json!([{"repo": project.path("repo"), "base": base}]);
        }
        // The models have no price, so every loop needs a cap on its tokens in place of one on dollars.
        let tokens = if self == Self::Spender { TOTAL_TOKENS } else { 100_000_000 };
        let total = json!({"tokens": tokens, "runs": (self == Self::Counted).then_some(TOTAL_RUNS)});
        keys["limits"] =
            json!({"failures": 1_000_000, "day": {"runs": 1_000_000}, "run": {"attempts": 1}, "total": total});
        keys["name"] = name.into();
        keys["concurrency"] = json!({"mode": "allow"});
        keys
    }
}

fn with_own_service() -> Value {
    let is_up = "grep -qx sleep /proc/$(cat ~/.services/beacon/pid)/comm";
    let service = json!({"name": "beacon", "run": "echo $$ > ~/.services/beacon/pid; exec sleep 900", "ready": is_up});
    json!({
        "environment": {"services": [service]},
        "command": format!("{is_up} && {FIX}"),
        "checks": format!("{is_up} && {FIXED}"),
    })
}

/// The check fails unless its databases answer, and lack what the agent put into its own.
fn with_databases() -> Value {
    let has_no_table = "[ \"$(psql -Atc 'SELECT to_regclass($$trace$$) IS NULL')\" = t ]";
    let has_no_key = "[ \"$(redis-cli exists trace)\" = 0 ]";
    json!({
        "environment": {"services": ["postgres@17", "redis"]},
        "command": format!("psql -c 'CREATE TABLE IF NOT EXISTS trace ()' && redis-cli set trace 1 && {FIX}"),
        "checks": format!("{has_no_table} && {has_no_key} && {FIXED}"),
    })
}

/// Each candidate leaves a file of its own name, so a patch shows whose work it holds.
fn with_stages() -> Value {
    let candidate = |name: &str| json!({"command": format!("test -s $RONDO_OUT/plan.md && touch {name} && {FIX}")});
    json!({
        "stages": [
            {"name": "plan", "instructions": "Plan.", "command": "echo Mend it. > $RONDO_OUT/plan.md"},
            {"name": "build", "candidates": [candidate("first"), candidate("second")]},
            {"name": "format", "command": "touch formatted"},
        ],
        "checks": format!("test -e formatted && {FIXED}"),
    })
}
