//! Gives the next step on the command line for what a server has refused.
//!
//! A server's messages name no command where the vendors' APIs and the web app share them, so it is added here.

use rondo_core::{fire::FireReason, identity::access::Denied, problem::Problem};

use super::client::refusal_of;

/// The kinds of thing that `rondo KINDs ls` lists.
#[rustfmt::skip]
const LISTED: [&str; 17] = [
    "agent", "connection", "connector", "context", "environment", "event", "finding", "key", "object", "org", "project",
    "role", "secret", "skill", "source", "user", "worker",
];

const MEND_THE_PATCH: &str =
    "`rondo reply RUN TEXT` has the agent go on, and `rondo checkout RUN` makes a branch of it";

/// The words with which a refusal begins, each with its remedy.
#[rustfmt::skip]
const REMEDIES: [(&str, &str); 21] = [
    ("there is no such loop", "`rondo ls` lists the loops"),
    ("there is no such run", "`rondo runs LOOP` lists a loop's runs"),
    ("there is no such artifact", "`rondo artifacts RUN` lists a run's artifacts"),
    ("there is no such document", "`rondo contexts ls` lists the contexts"),
    ("there is no such repository", "`rondo repos` lists those that are synced"),
    ("there is no such route", "leave any path such as /v1 out of RONDO_URL, and use the same release of Rondo as the server"),
    ("the key lacks the scope `admin`", "ask an admin to do it, or set RONDO_KEY to an admin's key"),
    ("only an admin", "ask such a person to do it"),
    ("only its owner, which `take_ownership`", "`rondo apply FILE --take-ownership` makes you its owner"),
    ("only its ", "ask such a person to do it"),
    ("a loop that is archived cannot", "`rondo apply FILE` makes a new loop"),
    ("a loop that is stopping cannot", "wait until `rondo ls` shows it as stopped"),
    ("a loop that is ", "`rondo resume LOOP` makes it active again"),
    ("the run is not waiting for approval", "`rondo runs LOOP` shows which runs are waiting"),
    ("the run has no delivery that failed", "`rondo deliver RUN` offers a finished run's patch as a pull request"),
    ("the run has no patch", "`rondo logs RUN` shows what its agent did"),
    ("the run has not finished", "`rondo logs RUN --follow` waits for its end"),
    ("the checks have not passed", MEND_THE_PATCH),
    ("the run's patch changes protected files", MEND_THE_PATCH),
    ("the run's patch holds a secret", MEND_THE_PATCH),
    ("the agent did not finish its patch", MEND_THE_PATCH),
];

/// Turns a refusal by a server, or by the data folder, into a problem with a remedy. Other errors stay as they are.
pub(super) fn with_remedy(error: anyhow::Error) -> anyhow::Error {
    let found = match (refusal_of(&error), error.downcast_ref::<Denied>()) {
        (Some(body), _) if body.code == "unauthorized" => Some(refused_key()),
        (Some(body), _) => as_problem(&body.message, &body.problems),
        (None, Some(Denied::Invalid(problems))) => as_problem("", problems),
        (None, Some(denied)) => as_problem(&denied.to_string(), &[]),
        (None, None) => None,
    };
    found.map_or(error, anyhow::Error::from)
}

/// Says what gets a loop running after a fire that has started no run, unless waiting does or the fire's own detail says.
pub(super) fn for_fire(reason: FireReason, loop_: &str) -> Option<String> {
    Some(match reason {
        FireReason::Paused => format!("`rondo resume {loop_}` makes the loop active again"),
        FireReason::Ended => {
            format!("`rondo resume {loop_}` makes the loop active again; first raise any limit that has ended it")
        }
        FireReason::Archived | FireReason::Unreadable => "`rondo apply FILE` saves the loop anew".into(),
        FireReason::OwnerInactive => {
            format!("take it over with `rondo apply FILE --take-ownership`, and then run `rondo resume {loop_}`")
        }
        FireReason::OrgSuspended => "the operator ends that with `rondo orgs resume ORG`".into(),
        FireReason::InvalidRole => "correct the role with `rondo roles save NAME` and its flags".into(),
        FireReason::InvalidOverride => "correct the `with` of the trigger or of the call".into(),
        FireReason::MissingInput => format!("`rondo fire {loop_} --input NAME=VALUE` gives an input"),
        FireReason::DayRuns | FireReason::DayBudget | FireReason::IssueRuns | FireReason::PoolRuns => {
            "raise that limit in the loop file and run `rondo apply FILE`, or wait for the next day".into()
        }
        FireReason::TotalRuns | FireReason::TotalBudget | FireReason::TotalTime => {
            format!("raise that limit in the loop file, and run `rondo apply FILE` and `rondo resume {loop_}`")
        }
        FireReason::ProjectRuns | FireReason::ProjectBudget => {
            "an admin raises the project's limits with `rondo projects limit ID` and its flags".into()
        }
        FireReason::TooManyOpen => format!("merge or close one of those that `rondo pulls {loop_}` lists"),
        FireReason::TooManyWaiting => format!("approve or reject one of those that `rondo runs {loop_}` lists"),
        FireReason::QueueFull => "try again later, or start the server with a larger --queue".into(),
        FireReason::LowDisk => "free space on the server's machine, as with `rondo gc --keep-caches 0s`".into(),
        _ => return None,
    })
}

fn refused_key() -> Problem {
    Problem::new(
        "the server refuses the key in RONDO_KEY",
        "set it to a key that is not revoked, and whose user is active; an admin makes one with \
         `rondo keys add NAME --user USER`",
    )
}

fn as_problem(message: &str, problems: &[Problem]) -> Option<Problem> {
    match problems {
        [] => remedy_for(message).map(|remedy| Problem::new(message, remedy)),
        // A command has no argument that is called `body`.
        [only] => Some(Problem { key: only.key.clone().filter(|key| key != "body"), ..only.clone() }),
        _ => None,
    }
}

fn remedy_for(message: &str) -> Option<String> {
    if let Some((_, remedy)) = REMEDIES.into_iter().find(|(opening, _)| message.starts_with(*opening)) {
        return Some(remedy.to_owned());
    }
    if let Some(scope) = message.strip_prefix("the key lacks the scope ") {
        let scope = scope.trim_matches('`');
        let scopes = if scope == "read" { scope.to_owned() } else { format!("read,{scope}") };
        return Some(format!("an admin makes a key that has it with `rondo keys add NAME --scopes {scopes}`"));
    }
    let kind = message.strip_prefix("there is no such ")?;
    LISTED.contains(&kind).then(|| format!("`rondo {kind}s ls` lists them"))
}
