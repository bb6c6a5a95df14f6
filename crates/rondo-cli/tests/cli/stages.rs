//! Stages in the foreground, with commands as their agents.

use serde_json::{Value, json};

use crate::support::{ASK, FIX, FIXED, Project, pick};

const IDLE: &str = r#"echo '{"status": "nothing_to_do"}' > $RONDO_OUT/result.json"#;

/// Makes a stage that is an agent, and that adds its name to the file `order` each time that it works.
fn agent(name: &str, line: &str) -> Value {
    json!({"name": name, "instructions": format!("Do the {name}."), "command": format!("echo {name} >> $RONDO_OUT/order; {line}")})
}

fn plain(name: &str, line: &str) -> Value {
    json!({"name": name, "command": format!("echo {name} >> $RONDO_OUT/order; {line}")})
}

fn statuses(run: &Value) -> Vec<&str> {
    run["stages"].as_array().unwrap().iter().map(|stage| stage["status"].as_str().unwrap()).collect()
}

#[test]
fn each_stage_gets_the_workspace_its_own_instructions_and_the_summaries_before_it() {
    let stages = [
        agent(
            "plan",
            "echo built > ignored; echo ignored > .gitignore; echo fixed > $RONDO_OUT/plan.md; echo The plan stands.",
        ),
        agent(
            "build",
            "test -e ignored && cp $RONDO_OUT/plan.md status.txt; cp $RONDO_PROMPT $RONDO_OUT/prompt; echo It is built.",
        ),
        plain("format", "echo 3 files formatted"),
    ];
    let project = Project::new();
    let ran = project.run(json!({"stages": stages, "checks": FIXED})).ended("verified", "checks_passed");
    let prompt = ran.file("prompt");
    assert!(["Do the task.", "Do the build.", "The plan stands."].iter().all(|it| prompt.contains(it)), "{prompt}");
    assert!(!prompt.contains("Do the plan.") && ran.stderr.contains("Stage build, attempt 1 of 3"), "{}", ran.stderr);
    assert_eq!(
        pick(&ran.run, "summary stages.2.summary stages.2.kind"),
        json!(["It is built.", "3 files formatted", "command"])
    );
    assert_eq!(
        (statuses(&ran.run), ran.file("by-stage/plan/summary.md")),
        (vec!["passed"; 3], "The plan stands.\n".into())
    );
    let stage_of = |name: &str| {
        ran.run["artifacts"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()["stage"].clone()
    };
    assert_eq!(["plan.md", "changes.patch", "order"].map(stage_of), ["plan", "build", "format"]);

    // A second run may replace the folders that the first has written.
    for _ in 0..2 {
        assert_eq!(project.rondo(&["run", ".rondo/task.md", "--out", "../out"]).exit, 0);
    }
}

#[test]
fn a_stage_has_its_own_attempts_and_the_loops_checks_go_back_to_the_last_agent() {
    let on_second_try = |line: &str| format!("if grep -q 'Attempt 2 of 2' $RONDO_PROMPT; then {line}; fi");
    let mut plan = agent("plan", &on_second_try("touch $RONDO_OUT/plan.md"));
    plan["checks"] = "test -e $RONDO_OUT/plan.md".into();
    let keys = |build: &str| {
        let stages = [plan.clone(), agent("build", build), plain("format", "true")];
        json!({"stages": stages, "checks": FIXED, "limits": {"run": {"attempts": 2}}})
    };
    let ran = Project::new().run(keys(&on_second_try(FIX))).ended("verified", "checks_passed");
    assert_eq!(ran.file("order"), "plan\nplan\nbuild\nformat\nbuild\nformat\n");

    let ran = Project::new().run(keys("true")).ended("failed", "checks_failed");
    assert_eq!(pick(&ran.run, "stages.0.attempts stages.1.attempts stages.1.status"), json!([2, 2, "failed"]));
}

#[test]
fn only_the_loops_own_checks_make_a_run_verified() {
    let mut build = agent("build", FIX);
    build["checks"] = FIXED.into();
    Project::new().run(json!({"stages": [build]})).ended("unverified", "no_checks");
    let spoilt = [build, plain("spoil", "echo broken > status.txt")];
    Project::new().run(json!({"stages": spoilt, "checks": FIXED})).ended("failed", "checks_failed");
}

#[test]
fn an_ending_stops_the_run_at_its_stage_and_a_reply_goes_on_from_there() {
    for (line, outcome, reason) in
        [(IDLE, "nothing_to_do", "no_change"), (ASK, "needs_input", "agent_asked"), ("exit 3", "failed", "agent_error")]
    {
        let project = Project::new();
        let second =
            format!("if grep -q 'Go on' $RONDO_PROMPT; then grep -q 'It is planned' $RONDO_PROMPT; else {line}; fi");
        let stages = [agent("plan", "echo It is planned."), agent("decide", &second), agent("build", FIX)];
        let ran = project.run(json!({"stages": stages, "checks": FIXED})).ended(outcome, reason);
        assert_eq!(statuses(&ran.run), ["passed", outcome, "skipped"]);

        let run = project.rondo(&["reply", "task", "Go on.", "--json"]).ended("verified", "checks_passed").run;
        let order = project.rondo(&["artifacts", run["id"].as_str().unwrap(), "order"]).stdout;
        assert_eq!((order.as_str(), &run["stages"][0]["attempts"]), ("plan\ndecide\ndecide\nbuild\n", &json!(0)));
    }
}

#[test]
fn a_rejection_with_text_goes_to_the_stage_before_and_an_approval_to_the_stage_after() {
    let project = Project::new();
    let plan = "if grep -q 'Use fixed' $RONDO_PROMPT; then echo fixed; else echo mended; fi > $RONDO_OUT/plan.md";
    let stages = json!([
        agent("look", "true"), agent("plan", plan), {"name": "agree", "approve": true},
        agent("build", "grep -q 'Go ahead' $RONDO_PROMPT && cp $RONDO_OUT/plan.md status.txt"), {"name": "accept", "approve": true},
    ]);
    let waiting = project.run(json!({"stages": stages, "checks": FIXED})).run;
    assert_eq!(statuses(&waiting), ["passed", "passed", "waiting", "pending", "pending"]);
    let shown = project.rondo(&["approve", "task", "--show"]).stdout;
    assert!(shown.contains("plan.md:\n  │ mended") && shown.contains("starts the stage `build`"), "{shown}");

    assert_eq!(project.rondo(&["reject", "task", "Use fixed.", "--json"]).run["status"], "waiting");
    let built = project.rondo(&["approve", "task", "Go ahead.", "--json"]).run;
    assert_eq!(statuses(&built), ["passed", "passed", "passed", "passed", "waiting"]);
    assert_eq!(built["checks"][0]["passed"], true);
    let run = project.rondo(&["approve", "task", "--json"]).ended("verified", "checks_passed").run;
    assert_eq!((statuses(&run), &run["id"]), (vec!["passed"; 5], &waiting["id"]));
    assert_eq!(project.rondo(&["artifacts", "task", "order"]).stdout, "look\nplan\nplan\nbuild\n");
}

#[test]
fn a_message_never_gets_a_run_past_an_approval() {
    let project = Project::new();
    let stages = json!([{"name": "allow", "approve": true}, agent("build", "grep -c 'Be quick' $RONDO_PROMPT > seen")]);
    assert_eq!(project.run(json!({"stages": stages})).run["attempts"], 0);
    project.rondo(&["reply", "task", "Be quick."]);
    assert_eq!(project.rondo(&["reject", "task", "--json"]).run["reason"], "rejected");
    let again = project.rondo(&["reply", "task", "Do it after all.", "--json"]).run;
    assert_eq!(pick(&again, "status attempts"), json!(["waiting", 0]));
    assert_eq!(project.rondo(&["approve", "task", "--json"]).ended("unverified", "no_checks").changed(), ["seen"]);
}

#[test]
fn a_message_that_comes_during_a_plain_command_goes_to_an_agent() {
    let project = Project::new();
    let build = agent("build", "if grep -q 'Write fixed' $RONDO_PROMPT; then echo fixed > status.txt; fi");
    let format = plain("format", &format!("touch ready; until {FIXED} || [ -e go ]; do sleep 0.02; done"));
    let running = project.start(json!({"stages": [build, format]}));
    project.until_live_file("ready");
    project.rondo(&["reply", "task", "Write fixed."]);
    std::fs::write(project.live_run().unwrap().join("agent/work/go"), "").unwrap();
    let ran = running.wait().ended("unverified", "no_checks");
    assert!(ran.file("order") == "build\nformat\nbuild\nformat\n" && ran.patch().contains("+fixed"), "{}", ran.stderr);
}

#[test]
fn work_that_a_later_stage_calls_off_is_not_carried() {
    let project = Project::new();
    let keys = json!({"stages": [agent("build", FIX), agent("judge", IDLE), agent("docs", "true")], "carry": true});
    let ran = project.run(keys).ended("nothing_to_do", "no_change");
    assert!(ran.patch().contains("+fixed") && !ran.has_file("carried.patch"));

    // The last agent cannot call off a patch that only plain commands and the checks are still to see.
    let stages = [agent("build", FIX), agent("docs", IDLE), plain("format", "true")];
    project.run(json!({"stages": stages, "checks": FIXED})).ended("verified", "checks_passed");
}

#[test]
fn a_plain_command_that_fails_is_named_and_a_reply_shows_the_agent_what_it_printed() {
    let project = Project::new();
    let build = agent("build", &format!("if grep -q 'line 7' $RONDO_PROMPT; then {FIX}; fi"));
    let format = plain("format", &format!("{FIXED} || {{ echo Bad line $((3+4)); exit 2; }}"));
    let ran = project.run(json!({"stages": [build, format]})).ended("failed", "agent_error");
    assert_eq!(pick(&ran.run, "detail attempts"), json!(["the stage `format` exited with 2", 1]));
    project.rondo(&["reply", "task", "Mend that.", "--json"]).ended("unverified", "no_checks");
}

#[test]
fn a_patch_that_was_rejected_between_stages_cannot_be_delivered() {
    let project = Project::new();
    let mut build = agent("build", FIX);
    build["checks"] = FIXED.into();
    project.run(json!({"stages": [build, {"name": "agree", "approve": true}, agent("docs", "true")], "checks": FIXED}));
    project.rondo(&["reject", "task"]);
    let refused = project.rondo(&["deliver", "task"]);
    assert!(refused.exit != 0 && refused.stderr.contains("ended before its last stage"), "{}", refused.stderr);
}
