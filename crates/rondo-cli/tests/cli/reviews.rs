//! A second agent judges the result.

use serde_json::json;

use crate::support::{FIXED, Project};

fn saying(status: &str) -> String {
    format!(r#"echo '{{"status": "{status}", "summary": "Say please."}}' > $RONDO_OUT/result.json"#)
}

#[test]
fn a_reviewer_sees_the_result_and_cannot_change_or_block_it() {
    let command = "grep -c +fixed $RONDO_PATCH; cat status.txt $RONDO_MADE/notes; echo spoilt | tee status.txt $RONDO_MADE/notes; true";
    let work = "echo fixed > status.txt; echo noted > $RONDO_OUT/notes";
    let ran = Project::new()
        .run(json!({"command": work, "checks": FIXED, "reviewer": {"command": command}}))
        .ended("verified", "checks_passed");
    assert!(
        ran.file("review.md").starts_with("1\nfixed\nnoted\n")
            && ran.file("notes") == "noted\n"
            && !ran.patch().contains("spoilt")
    );

    let ran = Project::new()
        .run(json!({"command": work, "reviewer": {"command": saying("revise")}}))
        .ended("unverified", "no_checks");
    assert_eq!(ran.run["review"], json!({"reviewer": "command", "verdict": "revise", "summary": "Say please."}));
}

#[test]
fn a_required_reviewer_must_accept() {
    let run = |reviewer: String| {
        let work = "grep -o 'Say please' $RONDO_PROMPT > answer; true";
        Project::new()
            .run(json!({"command": work, "checks": "true", "reviewer": {"command": reviewer, "required": true}}))
    };
    let persuaded = run(format!("if [ -s answer ]; then {}; else {}; fi", saying("accept"), saying("revise")));
    assert_eq!(persuaded.ended("verified", "checks_passed").run["attempts"], 2);
    run(saying("revise")).ended("failed", "review_rejected");
    run("echo Looks fine.".into()).ended("failed", "review_rejected");
    run(format!("{}; exit 1", saying("accept"))).ended("failed", "review_rejected");
}
