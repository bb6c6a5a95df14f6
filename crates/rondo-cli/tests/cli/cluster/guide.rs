//! guides/cluster.md. Each further machine is a data folder of its own.

use std::fs;

use serde_json::json;

use crate::{
    manual::reader::Reader,
    support::{
        FIX, FIXED, KEY, Project, patience,
        server::{Api, Server},
        services::{Installation, with_bucket_login},
    },
};

#[test]
fn one_server_becomes_two_servers_and_a_worker_and_keeps_its_history() {
    let installation = Installation::new();
    let mut old = Server::on(None, with_bucket_login(Project::new()).with_patience(patience::SERVICE_START), &[]);
    let nightly = old.create(json!({"name": "nightly", "command": FIX, "checks": FIXED}));
    old.until_status(&old.fire(&nightly), "finished");
    old.kill();
    let mut reader = Reader::new("guides/cluster.md", &old.project)
        .replacing("postgres://rondo@db.example.com/rondo", &installation.database)
        .replacing("temporal.example.com:7233", &installation.temporal)
        .replacing("s3://acme/rondo", &format!("s3://rondo/{}", installation.name))
        .replacing("0.0.0.0:7447", "127.0.0.1:0")
        .replacing("rondo worker --join join.json", "rondo worker --data ../worker --join ../data/join.json")
        .replacing("rondo serve --join join.json", "rondo serve --data ../second --join ../data/join.json")
        .env("PGPASSWORD", "made-up-password")
        .env("ANTHROPIC_API_KEY", KEY);

    reader.follow("Give each machine the credentials");
    assert!(reader.follow("Move the data").contains("and read each back"));
    reader.follow("Start the first server");
    reader.follow("Add a worker");
    reader.follow("Add a second server");
    let printed = reader.follow("Check the cluster");
    assert!(printed.contains(" ready ") && printed.contains("== verified"), "{printed}");

    let read = |name: &str| fs::read_to_string(old.project.path(name)).unwrap().trim().to_owned();
    let second = Api::new(read("second/server.url"), &old.key);
    let runs = second.until_runs(&nightly, 2);
    assert!(runs.iter().all(|run| run["outcome"] == "verified"), "{runs:?}");
    assert_eq!(runs[1]["worker"], read("worker/worker.name"));
    reader.finish();
}
