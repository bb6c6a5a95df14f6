//! What the first server hands out to the others, and what a process says that has been given something else.

use std::{fs, os::unix::fs::PermissionsExt, thread};

use serde_json::json;

use crate::support::{
    Project,
    cluster::Cluster,
    model::{Model, ask},
    pick,
    server::Api,
    services::with_bucket_login,
};

const PRICES: &str = "[models]\nown = { input = 1000, output = 1000 }\n";

#[test]
fn a_server_and_a_worker_need_only_the_join_file() {
    let model = Model::using(10);
    let project = Project::new().model(&model);
    project.write("data/prices.toml", PRICES);
    let first = Cluster::new(project).project;
    let _first = first.daemon(&["serve", "--listen", "127.0.0.1:0", "--allow-repo", "."], "listening");
    let file = first.path("data/join.json");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    // Each has the bucket's login and the model's key, but no address, no flag and no price.
    let machine = || {
        let project = with_bucket_login(Project::new().model(&model));
        project.write("join.json", format!("\u{feff}{}", fs::read_to_string(&file).unwrap().replace('\n', "\r\n")));
        project.env("RONDO_JOIN", "../join.json")
    };
    let [server, worker] = [(); 2].map(|()| machine());
    let processes = [
        server.daemon(&["serve", "--listen", "127.0.0.1:0"], "listening"),
        worker.daemon(&["worker"], "ready for runs"),
    ];
    let read = |project: &Project, name| fs::read_to_string(project.path(name)).unwrap().trim().to_owned();
    let api = Api::new(read(&server, "data/server.url"), &read(&first, "data/admin.key"));
    api.ok("POST /v1/secrets", json!({"name": "TOKEN", "value": "made-up-value"}));
    let command = format!("{} > /dev/null; echo ${{#TOKEN}}", ask("own", 10, 10));
    let finished = api.run(json!({"repos": first.path("repo"), "secrets": "TOKEN", "command": command}));
    let tokens = finished["spend"]["tokens"].as_f64().unwrap();
    assert_eq!(pick(&finished, "summary spend.usd"), json!(["13", tokens / 1000.0]), "{finished}");
    assert!(tokens > 0.0 && processes.iter().all(|process| !process.stderr().contains("differs")));
    assert!(!server.path("data/join.json").exists());
    assert_eq!(worker.rondo(&["gc"]).exit, 0);
}

#[test]
fn of_new_servers_that_start_together_only_one_is_the_first() {
    let project = Cluster::new(Project::new()).project;
    let folders = ["one", "two", "three"];
    let serve = |folder| {
        project.write(&format!("{folder}/secrets.key"), "ab".repeat(32));
        project.daemon(&["serve", "--listen", "127.0.0.1:0", "--data", &format!("../{folder}")], "listening")
    };
    let _servers = thread::scope(|scope| {
        folders.map(|folder| scope.spawn(move || serve(folder))).map(|starting| starting.join().unwrap())
    });
    assert_eq!(folders.iter().filter(|folder| project.path(folder).join("join.json").exists()).count(), 1);
}

#[test]
fn a_process_that_disagrees_with_the_first_server_says_so() {
    let mut cluster = Cluster::new(Project::new());
    let mut first = cluster.server();
    let agreeing = cluster.worker("--allow-repo .");
    cluster.project.write("data-9/prices.toml", PRICES);
    let other = ["serve", "--listen", "127.0.0.1:0", "--join", "../data/join.json", "--data", "../data-9"];
    let flags = ["--allow-host", "10.0.0.1", "--keep-runs", "5", "--max-memory", "8G"];
    let disagreeing = cluster.project.daemon(&[&other[..], &flags].concat(), "listening");
    for setting in ["--allow-host", "--keep-runs", "--max-memory", "prices.toml"] {
        disagreeing.until_it_says(&format!("{setting} differs from the first server's"));
    }
    assert!(!agreeing.process.stderr().contains("differs") && !disagreeing.stderr().contains("--allow-repo"));

    // A server in the first one's own folder is not the first too.
    let beside = cluster.project.daemon(&["serve", "--listen", "127.0.0.1:0", "--keep-runs", "6"], "listening");
    beside.until_it_says("--keep-runs differs from the first server's");

    first.process.kill();
    let _again = cluster.project.daemon(&["serve", "--listen", "127.0.0.1:0", "--keep-runs", "5"], "listening");
    agreeing.process.until_it_says("the first server now has other flags or prices");

    cluster.project.write("cut.json", r#"{"database": "postgres://me:made-up-password@host/db", "temporal": 7"#);
    let whole = fs::read_to_string(cluster.project.path("data/join.json")).unwrap();
    cluster.project.write("long-key.json", whole.replace(r#""secrets_key": ""#, r#""secrets_key": "0"#));
    let damaged = "it is not such a file";
    for (file, words) in [("../cut.json", damaged), ("../long-key.json", damaged), ("../absent.json", "No such file")] {
        let ran = cluster.project.rondo(&["worker", "--join", file, "--data", "../data-refused"]);
        assert!(!cluster.project.path("data-refused/secrets.key").exists());
        assert!(!ran.stderr.contains("made-up-password"));
        ran.refused(&[words, "a whole copy of join.json"]);
    }
}
