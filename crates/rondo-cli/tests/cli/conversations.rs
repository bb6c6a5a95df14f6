//! The real Claude Code and Codex ask, are answered, and are steered while they work.

use std::fs;

use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::{
    agents::with_both_agents,
    support::{FIXED, Project, model::Model, pick, script::scripted, server::Server},
};

with_both_agents!(
    its_own_question_is_answered_in_the_same_conversation,
    it_takes_a_message_in_mid_turn,
    a_message_is_in_its_conversation_once_after_a_crash,
    without_its_conversation_it_gets_the_work_and_a_summary,
);

/// A directive whose output, `before-42`, only the conversation holds.
const EARLIER: &str = "[[sh:echo half > partial.txt; echo before-$((6*7))]]";
const ANSWER: &str = "Write fixed. [[sh:echo fixed > status.txt]]";
const WAIT: &str = "[[sh:touch ready; until test -e go; do sleep 0.05; done; rm ready go]]";

fn last_request(model: &Model) -> String {
    model.calls().last().unwrap().body.to_string()
}

fn serve(model: &Model) -> Server {
    Server::on(None, Project::new().model(model).with_agent_cache(), &[])
}

fn fixer(server: &Server, agent: &str, instructions: &str) -> Value {
    json!({"agent": agent, "repos": server.project.path("repo"), "checks": FIXED, "instructions": instructions})
}

fn its_own_question_is_answered_in_the_same_conversation(agent: &str) {
    let model = scripted(100);
    let project = Project::new().model(&model).with_agent_cache();
    let ask = if agent == "claude" {
        let options = ["fixed", "mended"].map(|label| json!({"label": label, "description": "A word"}));
        let question = json!({"question": "Which word?", "header": "Word", "multiSelect": false, "options": options});
        format!("[[tool:AskUserQuestion {} ]]", json!({"questions": [question]}))
    } else {
        let question = json!({"options": ["fixed", "mended"], "title": "Which word?"});
        format!("[[direct:request_user_input_async {} ]]", json!({"questions": [question]}))
    };
    let first = project.run(json!({"agent": agent, "checks": FIXED, "instructions": format!("{EARLIER} {ask}")}));
    let first = first.ended("needs_input", "agent_asked");
    assert_eq!(pick(&first.run, "summary choices"), json!(["Which word?", ["fixed", "mended"]]));

    let kept = WalkDir::new(project.path("data/conversations")).into_iter().flatten();
    let kept: Vec<Vec<u8>> = kept.filter_map(|file| fs::read(file.path()).ok()).collect();
    let is_readable =
        |bytes: &[u8]| bytes.starts_with(b"\x1f\x8b") || String::from_utf8_lossy(bytes).contains("before-42");
    assert!(kept.len() == 1 && !is_readable(&kept[0]));

    let second = project.rondo(&["reply", first.text("id"), ANSWER, "--json"]).ended("verified", "checks_passed");
    assert_eq!((second.changed(), second.notes()), (vec!["partial.txt", "status.txt"], String::new()));
    let request = last_request(&model);
    assert!(request.contains("before-42") && request.matches("Write fixed.").count() == 1, "{request}");
}

fn it_takes_a_message_in_mid_turn(agent: &str) {
    let model = scripted(100);
    let server = serve(&model);
    // The agent would go on like this for long, were it not told otherwise between two calls.
    let run = server.fire(&server.create(fixer(&server, agent, &"[[sh:sleep 0.3]]".repeat(200))));
    server.patience.wait_until("the agent is at work", || model.calls().len(), |calls| *calls > 1);
    assert_eq!(server.say(&run, ANSWER), run);

    let finished = server.until_status(&run, "finished");
    assert_eq!(pick(&finished, "outcome attempts"), json!(["verified", 1]), "{finished}");
    assert!(model.calls().len() < 200 && last_request(&model).matches("Write fixed.").count() == 1);
    let transcript = server.transcript(&finished);
    let (before, after) = transcript.split_once("== Message from admin, sent ").unwrap();
    assert!(before.contains("shell: sleep") && after.contains("shell: echo fixed"), "{transcript}");
}

fn a_message_is_in_its_conversation_once_after_a_crash(agent: &str) {
    let model = scripted(100);
    let mut server = serve(&model);
    let run = server.fire(&server.create(fixer(&server, agent, &"[[sh:sleep 0.3]]".repeat(200))));
    server.patience.wait_until("the agent is at work", || model.calls().len(), |calls| *calls > 1);
    server.say(&run, &format!("{ANSWER} {WAIT}"));
    server.project.until_live_file("ready");
    server.say(&run, "Then stop.");
    server.kill();
    fs::write(server.project.live_run().unwrap().join("agent/work/go"), "").unwrap();
    server.restart();

    let finished = server.until_status(&run, "finished");
    let request = last_request(&model);
    assert_eq!(finished["outcome"], "verified", "{finished}");
    assert_eq!(["Write fixed.", "Then stop."].map(|text| request.matches(text).count()), [1, 1], "{request}");
    assert_eq!(server.transcript(&finished).matches("== Message from").count(), 2);
}

fn without_its_conversation_it_gets_the_work_and_a_summary(agent: &str) {
    let model = scripted(100);
    let project = Project::new().model(&model).with_agent_cache();
    let first = project.run(json!({"agent": agent, "instructions": EARLIER})).ended("unverified", "no_checks");
    assert_eq!(project.rondo(&["gc", "--keep-conversations", "1ms"]).exit, 0);

    let second = project.rondo(&["reply", "task", ANSWER, "--json"]).ended("unverified", "no_checks");
    assert!(second.notes().contains("the earlier conversation is no longer kept"), "{}", second.notes());
    assert_eq!(second.changed(), ["partial.txt", "status.txt"]);
    let request = model.calls()[2].body.to_string();
    assert!(!request.contains("before-42") && request.contains(first.text("summary")), "{request}");
}
