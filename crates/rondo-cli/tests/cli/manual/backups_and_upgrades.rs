//! guides/backups-and-upgrades.md.

use std::fs;

use serde_json::json;

use super::reader::Reader;
use crate::support::{
    FIX, FIXED, Project,
    server::{Api, Server},
};

#[test]
fn a_restored_server_has_its_history_and_runs_a_loop_once_that_is_resumed() {
    let mut old = Server::on(None, Project::new(), &[]);
    let nightly = old.create(json!({"name": "nightly", "command": FIX, "checks": FIXED}));
    let first_run = old.fire(&nightly);
    let before = old.until_status(&first_run, "finished");
    let mut reader = Reader::new("guides/backups-and-upgrades.md", &old.project);

    assert!(reader.follow("Backups").contains("It opens every secret"));
    old.process.kill();
    assert!(reader.follow("Restore a backup").contains("paused 1 loop"));
    assert!(reader.follow("Resume the loops").contains("it has been restored from a backup"));

    let url = fs::read_to_string(old.project.path("home/rondo-restored/server.url")).unwrap();
    let restored = Api::new(url.trim().to_owned(), &old.key);
    assert_eq!(restored.get(&first_run), before);
    assert_eq!(restored.until_status(&restored.fire(&nightly), "finished")["outcome"], "verified");
    reader.finish();
}
