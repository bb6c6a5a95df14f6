//! A loop with every kind of stage, which hangs at one step so that a test can kill whatever runs it.

use serde_json::{Value, json};

use super::{FIX, FIXED, Project, Sleeper, model::ask};

/// Gives the loop's keys. Each of its three agents makes one model call, and the second candidate is the better. The
/// step hangs until the file `go` is in its folder.
pub fn staged(project: &Project, step: &str, sleeper: &Sleeper) -> Value {
    let wait = |name: &str| match name == step {
        true => format!("{}; until [ -e go ]; do sleep 0.02; done; rm go", sleeper.detach()),
        false => "true".to_owned(),
    };
    let work = |name: &str, line: &str| format!("echo {name} >> $RONDO_OUT/passes; {line}; {}", wait(name));
    let call = ask("any", 10, 10);
    let first = work("first", &format!("{call}; {FIX}; seq 9 > noise"));
    let second = work("second", &format!("{call}; {FIX}; rm -f draft; touch second"));
    json!({
        "repos": [project.path("repo")],
        "stages": [
            {"name": "plan", "instructions": "Plan.", "command": work("plan", &format!("{call}; touch draft kept")), "checks": wait("plan-check")},
            {"name": "agree", "approve": true},
            {"name": "build", "candidates": [{"command": first}, {"command": second}],
             "checks": format!("if [ -e second ]; then {}; fi", wait("second-check"))},
            {"name": "format", "command": work("format", "touch formatted")},
        ],
        "reviewer": {"command": format!("if [ -n \"$RONDO_CANDIDATES\" ]; then {}; fi", wait("choice"))},
        "checks": [FIXED, format!("if [ -e formatted ]; then test -e kept -a ! -e draft || exit 1; {}; fi", wait("result-check"))],
    })
}

/// Gives what the artifact `passes` holds if only `step` was done twice.
pub fn passes(step: &str) -> String {
    ["plan", "second", "format"].map(|name| format!("{name}\n").repeat(if name == step { 2 } else { 1 })).concat()
}
