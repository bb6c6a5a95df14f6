//! Candidates in the foreground, with commands as their agents.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{
    ASK, FIX, FIXED, Project, Ran, Sleeper,
    model::{Model, ask},
    pick,
};

fn among(lines: &[&str]) -> Value {
    lines.iter().map(|line| json!({"command": line})).collect()
}

/// Gives the number of the candidate that won, and why.
fn winner(ran: &Ran) -> (u64, &str) {
    let all = ran.run["candidates"].as_array().unwrap();
    let [won] = all.iter().filter(|it| it["won"] == true).collect::<Vec<_>>()[..] else { panic!("{all:#?}") };
    (won["number"].as_u64().unwrap(), won["why"].as_str().unwrap())
}

#[test]
fn the_smallest_change_that_passes_wins_and_each_ones_work_is_kept_apart() {
    let large = format!("{FIX}; seq 9 > noise.txt; echo large > $RONDO_OUT/report");
    let boaster = r#"echo wrong > status.txt; echo '{"status": "done"}' > $RONDO_OUT/result.json; echo All fixed."#;
    let candidates = among(&[boaster, &large, FIX, "touch ~/mine /tmp/mine; exit 9"]);
    let ran = Project::new().run(json!({"candidates": candidates, "checks": FIXED})).ended("verified", "checks_passed");
    assert_eq!(winner(&ran), (3, "it is the smallest change, 2 lines in 1 file against 11 lines in 2 files"));
    assert_eq!((ran.changed(), ran.has_file("report")), (vec!["status.txt"], false));
    assert_eq!(
        pick(&ran.run, "attempts candidates.0.attempts candidates.0.status candidates.1.status candidates.3.reason"),
        json!([1, 3, "failed", "passed", "agent_error"])
    );
    assert!(
        ran.file("by-candidate/1/changes.patch").contains("+wrong") && ran.file("by-candidate/2/report") == "large\n"
    );
    assert!(
        ran.file("by-candidate/1/transcript.log").contains("All fixed.") && ran.stderr.contains("Candidate 3 wins")
    );
}

#[test]
fn evidence_the_metric_and_the_reviewer_decide_in_that_order() {
    let project = Project::with_files(&[("code", "old\n"), ("score", "5\n"), ("tests/a.sh", "true\n")]);
    let metric = json!({"command": "cat score", "better": "higher"});
    let verdict = r#"if [ -n "$RONDO_CANDIDATES" ]; then
            best=$(grep -l '+best' $RONDO_CANDIDATES/*/changes.patch | cut -d/ -f4)
            echo "{\"status\": \"accept\", \"choice\": ${best:-null}, \"summary\": \"It reads well.\"}"
        elif grep -q '+ugly' $RONDO_PATCH; then echo '{"status": "revise"}'; else echo '{"status": "accept"}'
        fi > $RONDO_OUT/result.json"#;
    let change = |score: u64, more: &str| format!("echo new > code; echo {score} > score; {more}");
    let proven = change(6, "echo 'grep -q new code' > tests/b.sh");
    for (better, worse, why) in [
        (proven, change(9, ""), "it has the best evidence: its new tests fail on the old code"),
        (change(8, "echo ugly > x"), change(7, ""), "it has the best metric, 8 against 7"),
        (change(7, "seq 5 > x"), change(7, "echo ugly > x"), "the reviewer judged it best"),
        (change(7, "echo best > x"), change(7, ""), "the reviewer chose it: It reads well."),
        (
            change(7, ""),
            change(7, "seq 2 > x"),
            "it is the smallest change, 4 lines in 2 files against 6 lines in 3 files",
        ),
    ] {
        let ran = project.run(json!({
            "candidates": among(&[&worse, &better]), "metric": metric, "reviewer": {"command": verdict},
            "checks": "for test in tests/*.sh; do bash $test || exit 1; done",
        }));
        assert_eq!(winner(&ran.ended("verified", "checks_passed")), (2, why));
    }
}

#[test]
fn doing_nothing_does_not_win_and_a_reviewer_that_fails_only_leaves_the_tie() {
    let stages = json!([
        {"name": "plan", "command": "touch $RONDO_OUT/plan.md"},
        {"name": "build", "candidates": among(&["true", "seq 3 > a", "seq 2 > a", "echo I gave up. > $RONDO_OUT/note"])},
    ]);
    let ran = Project::new().run(json!({"stages": stages, "checks": "true", "reviewer": {"command": "exit 4"}}));
    let ran = ran.ended("verified", "checks_passed");
    assert_eq!((winner(&ran).0, &ran.run["candidates"][0]["why"]), (3, &json!("it changed and made nothing")));
    assert!(ran.notes().contains("the reviewer made no choice"), "{}", ran.notes());
}

#[test]
fn the_winner_hands_its_whole_workspace_on_and_alone_mends_what_the_loops_checks_find() {
    let mender = format!(
        "touch a ~/tool; echo one >> $RONDO_OUT/passes; if grep -q 'not accepted' $RONDO_PROMPT; then {FIX}; fi"
    );
    let stages = json!([
        {"name": "build", "candidates": among(&["touch b", &mender]), "checks": "test -e a"},
        {"name": "format", "command": "test -e ~/tool && touch formatted"},
    ]);
    let ran = Project::new().run(json!({"stages": stages, "checks": FIXED})).ended("verified", "checks_passed");
    assert_eq!((ran.changed(), ran.file("passes")), (vec!["a", "formatted", "status.txt"], "one\none\n".into()));

    let stages =
        json!([{"name": "build", "candidates": among(&["touch a", FIX])}, {"name": "format", "command": "true"}]);
    let ran = Project::new().run(json!({"stages": stages, "checks": FIXED})).ended("verified", "checks_passed");
    assert_eq!(winner(&ran), (2, "it is the only one that passes the loop's checks too"));
}

#[test]
fn before_the_last_stage_the_loops_checks_and_reviewer_rank_candidates_and_never_favour_the_idle() {
    let project = Project::new();
    let won = |candidates: &[&str], later: Value, check: &str| {
        let reviewer = r#"grep -qs +good $RONDO_PATCH || status=revise; echo "{\"status\": \"${status:-accept}\"}" > $RONDO_OUT/result.json"#;
        let stages = json!([{"name": "build", "candidates": among(candidates)}, later]);
        let ran = project.run(json!({"stages": stages, "checks": check, "reviewer": {"command": reviewer}}));
        winner(&ran.ended("verified", "checks_passed")).0
    };
    let format = json!({"name": "format", "command": "rm -f untidy"});
    let docs = json!({"name": "docs", "command": "touch docs", "instructions": "Write."});
    assert_eq!(won(&["echo wrong > status.txt", &format!("{FIX}; seq 9 > a")], docs, FIXED), 2);
    assert_eq!(won(&["true", "touch untidy feature"], format.clone(), "test ! -e untidy"), 2);
    assert_eq!(won(&[FIX, &format!("{FIX}; echo good > a")], format, FIXED), 2);
}

#[test]
fn with_no_winner_the_nearest_is_kept_and_a_reply_goes_to_it() {
    let project = Project::new();
    let asker = format!("if grep -q 'Write fixed' $RONDO_PROMPT; then {FIX}; else touch half; {ASK}; fi");
    let ran = project
        .run(json!({"candidates": among(&["exit 1", &asker]), "checks": FIXED}))
        .ended("needs_input", "agent_asked");
    assert_eq!(pick(&ran.run, "summary candidates.1.won"), json!(["Which word?", false]));
    let answered = project.rondo(&["reply", "task", "Write fixed.", "--json"]).ended("verified", "checks_passed");
    assert_eq!((answered.changed(), &answered.run["candidates"]), (vec!["half", "status.txt"], &json!([])));

    let failed = project
        .run(json!({"candidates": among(&["exit 1", "touch a"]), "checks": FIXED}))
        .ended("failed", "checks_failed");
    assert!(failed.text("detail").starts_with("no candidate passed; candidate 2") && failed.changed() == ["a"]);
}

#[test]
fn a_greedy_candidate_gets_only_its_share_of_the_cap() {
    // Each call costs $0.10. The modest candidate begins only once the greedy one has been refused.
    let model = Model::using(9_700);
    let project = Project::new().model(&model);
    project.write("data/prices.toml", "[models]\ndear = { input = 10, output = 10 }");
    let call = ask("dear", 9_700, 300);
    let modest = format!("until [ -e go ]; do sleep 0.02; done; rm go; {call}; {call}; {FIX}");
    let candidates = among(&[&format!("while :; do {call}; done"), &modest]);
    let running = project.start(json!({"candidates": candidates, "checks": FIXED, "limits": {"run": {"usd": 0.7}}}));
    running.until_it_says("Candidate 1: Ended as failed: the candidate's share of limits.run.usd is $0.35");
    running.until_it_says("Candidate 2: Attempt 1");
    std::fs::write(project.live_run().unwrap().join("candidates/2/agent/work/go"), "").unwrap();
    let ran = running.wait().ended("verified", "checks_passed");
    assert_eq!(
        pick(&ran.run, "candidates.0.spend.usd candidates.1.spend.usd stages.0.spend.usd spend.usd"),
        json!([0.3, 0.2, 0.5, 0.5])
    );
}

#[test]
fn a_candidate_that_never_ends_does_not_cost_the_run_its_result() {
    let ran = Project::new()
        .run(json!({"candidates": among(&["sleep 900", FIX]), "checks": FIXED, "limits": {"run": {"time": "12s"}}}));
    assert_eq!(ran.ended("verified", "checks_passed").run["candidates"][0]["reason"], "timeout");
}

#[test]
fn a_signal_ends_them_all_and_keeps_their_work() {
    let project = Project::new();
    let sleeper = Sleeper::new();
    let line = format!("grep -q 'Go on' $RONDO_PROMPT && exit; touch half; {}; wait", sleeper.detach());
    let running = project.start(json!({"command": line, "candidates": 3}));
    project.patience.wait_until("all three are at work", || sleeper.count(), |count| *count == 3);
    running.signal(Signal::INT);
    let ran = running.wait().ended("stopped", "cancelled");
    assert!(!sleeper.is_alive() && (1..=3).all(|number| ran.has_file(&format!("by-candidate/{number}/changes.patch"))));

    // None was judged, so a reply holds the contest again.
    let again = project.rondo(&["reply", "task", "Go on.", "--json"]).ended("unverified", "no_checks");
    assert_eq!((again.changed(), again.run["candidates"].as_array().unwrap().len()), (vec!["half"], 3));
}
