//! `docs/guides/from-agent-ceo.md`.

use super::reader::Reader;
use crate::support::{FIX, Project, script, server::Server};

#[test]
fn a_script_for_agent_ceo_creates_watches_and_stops_a_loop() {
    let model = script::running(FIX);
    let server = Server::start(Project::new().model(&model).with_agent_cache(), &[]);
    let mut reader = Reader::new("guides/from-agent-ceo.md", &server.project)
        .replacing("http://127.0.0.1:7447", &server.url)
        .env("RONDO_KEY", &server.key);

    reader.follow("Point your scripts at Rondo");
    let agents = reader.follow("Save a role for each member");
    assert!(agents.contains(r#"["claude","codex","writer"]"#), "{agents}");
    reader.follow("Create a loop");
    reader.follow_until("Read what it produced", r#"{"member_id":"writer","name":"summary.md"}"#);
    let stopped = reader.follow("Stop the loop");
    assert!(stopped.contains(r#"{"status":"stopped","step":1,"confirmed":true}"#), "{stopped}");
    reader.finish();
}
