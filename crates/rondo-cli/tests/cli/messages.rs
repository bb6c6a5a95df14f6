//! Messages to a foreground run, and decisions about one, with a command as the agent.

use std::fs;

use serde_json::json;

use crate::support::{ASK, FIX, FIXED, Project, pick};

#[test]
fn an_answer_goes_on_with_the_work_and_the_files_of_the_run_that_asked() {
    let project = Project::new();
    let command = format!(
        "if grep -q 'Write fixed' $RONDO_PROMPT; then {FIX}; cat $RONDO_OUT/plan.md; \
         else echo half > partial.txt; echo 'The plan' > $RONDO_OUT/plan.md; {ASK}; fi"
    );
    project.write_loop(json!({"command": command, "checks": FIXED}));
    let asked = project.rondo(&["run", ".rondo/task.md"]);
    assert!(["Which word?", "mended", "rondo reply"].iter().all(|it| asked.stdout.contains(it)), "{}", asked.stdout);
    let first = project.rondo(&["runs", "task", "--json"]).run[0].take();

    // Neither a later commit nor a changed loop file moves the run that continues.
    project.write_loop(json!({"command": "false"}));
    project.commit(&[("later.txt", "later\n")]);
    project.rondo(&["reply", "task", " \r\n"]).refused(&["the message is empty"]);
    let second = project.rondo(&["reply", "task", "Write fixed.", "--json"]).ended("verified", "checks_passed");
    assert_eq!(
        pick(&second.run, "continues base_commit summary messages.0.text"),
        json!([first["id"], first["base_commit"], "The plan", "Write fixed."])
    );
    assert_eq!(second.changed(), ["partial.txt", "status.txt"]);
}

#[test]
fn go_on_works_after_each_timeout() {
    let project = Project::new();
    let command = "echo step >> steps; [ $(wc -l < steps) = 3 ] || sleep 99";
    let limits = json!({"run": {"time": "4s"}});
    project.run(json!({"command": command, "limits": limits})).ended("failed", "timeout");
    project.rondo(&["reply", "task", "Go on.", "--json"]).ended("failed", "timeout");
    let last = project.rondo(&["reply", "task", "Go on.", "--json"]).ended("unverified", "no_checks");
    assert_eq!(last.run["changes"]["insertions"], 3, "{}", last.stdout);
}

#[test]
fn the_mask_of_a_secret_in_earlier_work_never_passes_for_code() {
    let project = Project::new().env("TOKEN", "made-up-secret");
    let command =
        "[ -e other ] || echo key=$TOKEN > conf; touch other; grep -q 'Remove it' $RONDO_PROMPT && rm conf; true";
    project.run(json!({"command": command, "secrets": "TOKEN"})).ended("failed", "secret_in_patch");
    let masked = project.rondo(&["reply", "task", "Go on.", "--json"]).ended("failed", "secret_in_patch");
    assert!(masked.notes().contains("[secret TOKEN] in its place"), "{}", masked.notes());
    assert_eq!(
        project.rondo(&["reply", "task", "Remove it.", "--json"]).ended("unverified", "no_checks").changed(),
        ["other"]
    );
}

#[test]
fn a_command_is_given_a_message_in_a_further_attempt_even_after_its_last() {
    let project = Project::new();
    let command = format!(
        "if grep -q 'Write fixed' $RONDO_PROMPT; then {FIX}; \
         else touch ready; until [ -e go ]; do sleep 0.01; done; rm ready go; fi"
    );
    let running = project.start(json!({"command": command, "checks": FIXED, "limits": {"run": {"attempts": 1}}}));
    project.until_live_file("ready");
    let folder = project.live_run().unwrap();
    for reason in ["unfinished", "repeated"] {
        let sent = project.rondo(&["reply", "task", "Write fixed.", "--json"]);
        assert_eq!((sent.exit, pick(&sent.run, "verdict reason")), (0, json!(["joined", reason])), "{}", sent.stderr);
    }
    fs::write(folder.join("agent/work/go"), "").unwrap();

    let ran = running.wait().ended("verified", "checks_passed");
    let transcript = ran.file("transcript.log");
    assert_eq!((&ran.run["attempts"], transcript.matches("== Message from").count()), (&json!(2), 1), "{transcript}");
    assert!(ran.run["messages"][0]["taken_at"].is_string());
}

#[test]
fn a_waiting_result_is_shown_sent_back_and_approved_only_as_it_was_seen() {
    let project = Project::new();
    let command = format!("{FIX}; grep -q 'Add a note' $RONDO_PROMPT && echo noted > note.txt; true");
    let reviewer = json!({"command": "echo 'This is risky.'"});
    let waiting =
        project.run(json!({"command": command, "checks": FIXED, "reviewer": reviewer, "deliver": {"approve": true}}));
    assert_eq!((waiting.exit, waiting.text("status")), (1, "waiting"), "{}", waiting.stderr);
    let first_digest = waiting.run["approval"]["digest"].as_str().unwrap();
    let shown = project.rondo(&["approve", "task", "--show"]).stdout;
    assert!(["+fixed", FIXED, "This is risky.", first_digest].iter().all(|part| shown.contains(part)), "{shown}");

    let again = project.rondo(&["reject", "task", "Add a note.", "--json"]);
    assert_eq!(pick(&again.run, "id status changes.files_changed"), json!([waiting.run["id"], "waiting", 2]));
    project.rondo(&["approve", "task", "--digest", first_digest]).refused(&["no longer the one that you saw"]);
    let approved = project.rondo(&["approve", "task", "--json"]).ended("verified", "checks_passed");
    assert_eq!(approved.changed(), ["note.txt", "status.txt"]);
    project.rondo(&["reject", approved.text("id")]).refused(&["has approved it already"]);
}

#[test]
fn a_loops_name_stands_for_its_one_waiting_run() {
    let project = Project::new();
    let keys = json!({"command": FIX, "checks": FIXED, "deliver": {"approve": true}});
    let [first, second] = [(); 2].map(|()| project.run(keys.clone()));
    project.rondo(&["approve", "task"]).refused(&["several runs", "fix:"]);
    assert_eq!(project.rondo(&["reject", second.text("id"), "--json"]).text("reason"), "rejected");
    assert_eq!(project.rondo(&["approve", "task", "--json"]).text("id"), first.text("id"));
}
