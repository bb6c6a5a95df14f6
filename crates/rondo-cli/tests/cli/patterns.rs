//! `carry` and `metric`, and the examples of the patterns.

use std::{fs, path::Path};

use serde_json::json;

use crate::support::{Project, script::scripted, server::Server};

#[test]
fn only_a_result_that_improves_the_metric_is_kept_and_carried() {
    let project = Project::with_files(&[("score", "5\n")]);
    let run = |change: i8| {
        let metric = json!({"command": "echo noise 1 >&2; echo score: $(cat score)", "better": "higher", "target": 7});
        let command = format!("echo $(($(git show HEAD:score) + {change})) > score");
        project.run(json!({"command": command, "carry": true, "metric": metric, "limits": {"run": {"attempts": 1}}}))
    };
    assert_eq!(run(1).ended("unverified", "no_checks").run["metric"], json!({"before": 5.0, "after": 6.0}));
    assert_eq!(run(-1).ended("failed", "no_improvement").text("detail"), "the metric went from 6 to 5");

    project.commit(&[("other", "the repository moves on\n")]);
    let ran = run(1).ended("unverified", "no_checks");
    assert!(
        ran.patch().ends_with("-6\n+7\n")
            && ran.file("carried.patch").ends_with("-5\n+7\n")
            && !ran.file("carried.patch").contains("other")
    );
    assert_eq!(run(1).ended("nothing_to_do", "target_reached").run["attempts"], 0);

    project.commit(&[("score", "1\n")]);
    let conflicting = run(1).ended("unverified", "no_checks");
    assert!(
        conflicting.run["metric"]["before"] == 1.0
            && conflicting.run["notes"][0].as_str().unwrap().contains("cannot be merged")
    );
}

/// Makes the demo's repository, with an example as its loop. The scripted model runs `line` for the task and for the
/// review.
fn with_example(name: &str, line: &str) -> Project {
    let read = |name: &str| {
        fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples").join(name)).unwrap()
    };
    let project = Project::with_files(&[
        ("invoice.py", &read("demo/invoice.py")),
        ("test_invoice.py", &read("demo/test_invoice.py")),
    ]);
    project.write("repo/.rondo/task.md", format!("{}[[sh:{line}]]", read(name).replace("every: 1m", "every: 1s")));
    project.with_agent_cache()
}

#[test]
fn the_solo_and_observed_examples_work() {
    let model = scripted(100);
    let line =
        r#"if [ -n "$RONDO_PATCH" ]; then echo '{"status": "accept"}' > $RONDO_OUT/result.json; else touch new; fi"#;
    for example in ["solo.md", "observed.md"] {
        let ran = with_example(example, line).model(&model).start_again().wait().ended("verified", "checks_passed");
        assert_eq!(ran.run["review"]["verdict"], "accept", "{example}");
    }
}

#[test]
fn the_ralph_and_optimize_examples_run_until_they_complete() {
    let model = scripted(100);
    for (example, line, reason) in [
        ("ralph.md", "if [ -e one ]; then touch two; else touch one; fi", "a run ended as nothing_to_do"),
        (
            "optimize.md",
            "sed -i -e 1d -e '/^import/d' -e '/^$/d' -e 's/    / /g' invoice.py",
            "the metric has reached its target",
        ),
    ] {
        let server = Server::start(with_example(example, line).model(&model), &[]);
        let id = server.project.rondo(&["apply", ".rondo/task.md", "--json"]).text("id").to_owned();
        let path = format!("/v1/loops/{id}");
        let ended = server.patience.wait_until(
            "the loop has ended",
            || server.get(&path),
            |seen| seen["status"] != "active" && seen["status"] != "draining",
        );
        assert_eq!(
            (&ended["status"], &ended["status_reason"]),
            (&json!("completed"), &json!(reason)),
            "{}",
            server.get("/v1/runs")
        );
    }
}

#[test]
fn the_stages_and_candidates_examples_work() {
    let model = scripted(100);
    let line = "if [ -e $RONDO_OUT/plan.md ]; then echo 'x = 1  ' > new.py; else echo Plan > $RONDO_OUT/plan.md; fi";
    let project = with_example("stages.md", line).model(&model);
    assert_eq!(project.start_again().wait().run["status"], "waiting");
    project.rondo(&["approve", "task", "--json"]).ended("verified", "checks_passed");
    assert!(project.rondo(&["artifacts", "task", "changes.patch"]).stdout.ends_with("+x = 1\n"));

    let ran = with_example("candidates.md", "touch new")
        .model(&model)
        .start_again()
        .wait()
        .ended("verified", "checks_passed");
    assert_eq!([&ran.run["candidates"][0]["status"], &ran.run["candidates"][1]["status"]], ["passed"; 2]);
}

#[test]
fn the_chain_example_follows_the_solo_loop() {
    let model = scripted(100);
    let line = "grep new $RONDO_PREVIOUS/changes.patch > $RONDO_OUT/release-note.md";
    let server = Server::start(with_example("chain.md", line).model(&model), &[]);
    let path = format!("/v1/loops/{}", server.rondo(&["apply", ".rondo/task.md"])["id"].as_str().unwrap());
    server.run(json!({"name": "solo", "command": "touch new", "checks": "true"}));
    assert_eq!(server.until_runs(&path, 1)[0]["outcome"], "verified");
}
