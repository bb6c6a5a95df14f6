//! `docs/guides/from-runloop.md`.

use super::reader::Reader;
use crate::support::{packages, server::Server};

#[test]
fn an_agent_that_runloops_sdk_registers_gets_a_verified_run() {
    let python = packages::pip("runloop_api_client==2.0.0");
    let server = Server::new();
    let mut reader = Reader::new("guides/from-runloop.md", &server.project)
        .replacing("http://127.0.0.1:7447", &server.url)
        .replacing("python3 register.py", &format!("'{}' register.py", python.display()))
        // Whatever the page exports, the SDK must never fall back on its own service.
        .env("RUNLOOP_BASE_URL", &server.url)
        .env("RONDO_KEY", &server.key);

    reader.follow("Point the SDK at Rondo");
    let agents = reader.follow("Register your agent");
    assert!(agents.contains("helper"), "{agents}");
    let ran = reader.follow("Run it in a loop");
    assert!(ran.contains("== verified (checks_passed)"), "{ran}");
    reader.finish();
}
