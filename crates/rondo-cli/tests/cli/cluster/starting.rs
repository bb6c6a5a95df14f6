//! What a server or worker is told of its services, rightly and wrongly.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use serde_json::json;

use crate::support::{
    Project,
    cluster::Cluster,
    daemon::free_port,
    packages::succeed,
    patience,
    services::{CERTIFICATES, Installation, POSTGRES, Temporal},
};

/// A script that stands in front of Temporal as a hosted cluster's gate does: it wants TLS, a client certificate and a
/// key.
const GATE: &str = r#"
    const http2 = require("http2"), read = require("fs").readFileSync, ca = read("ca.pem");
    const temporal = http2.connect("http://" + process.argv[1]);
    const gate = http2.createSecureServer({key: read("own.key"), cert: read("own.pem"), ca, requestCert: true, rejectUnauthorized: true});
    gate.on("stream", (near, headers) => {
        near.on("error", () => {});
        if (headers.authorization != "Bearer made-up-api-key") {
            const refusal = {"content-type": "application/grpc", "grpc-status": "16", "grpc-message": "wrong key"};
            return near.respond(refusal, {endStream: true});
        }
        let trailers = {};
        const far = temporal.request({...headers, ":scheme": "http"}).on("error", () => {}).on("trailers", got => trailers = got);
        near.on("wantTrailers", () => near.sendTrailers(trailers)).on("close", () => far.close()).pipe(far);
        far.on("response", got => {
            if (near.destroyed) return;
            near.respond(got, got["grpc-status"] ? {endStream: true} : {waitForTrailers: true});
            far.pipe(near);
        });
    });
    gate.listen(0, "127.0.0.1", () => console.log(gate.address().port));
    process.stdin.on("end", process.exit).resume();"#;

#[test]
fn a_wrong_address_or_a_service_that_is_down_is_named() {
    let installation = Installation::new();
    let closed = format!("127.0.0.1:{}", free_port());
    let [no_database, no_bucket] = [format!("postgres://me:made-up-password@{closed}/db"), format!("http://{closed}")];
    let cases = [
        ("RONDO_DATABASE", "mysql://me:made-up-password@host/db", "--database is not such a URL as postgres://"),
        ("RONDO_DATABASE", &no_database, &format!("cannot connect to PostgreSQL at {closed}/db")),
        ("RONDO_DATABASE", &format!("{}-missing", installation.database), "-missing\" does not exist"),
        ("RONDO_BLOBS", "bucket", "--blobs is not such a URL as s3://"),
        ("RONDO_BLOBS", "s3://missing", "cannot use the bucket s3://missing"),
        ("AWS_ENDPOINT_URL", &no_bucket, "cannot use the bucket s3://rondo"),
        ("AWS_SECRET_ACCESS_KEY", "wrong", "SignatureDoesNotMatch"),
        ("RONDO_TEMPORAL", &closed, &format!("cannot use Temporal at {closed}")),
        ("TEMPORAL_NAMESPACE", "missing", "Namespace missing is not found"),
    ];
    let first = installation.configure(Project::new());
    drop(first.daemon(&["serve", "--listen", "127.0.0.1:0"], "listening"));
    for (variable, value, words) in cases {
        let project = installation.configure(Project::new()).env(variable, value).with_patience(patience::BACKOFF);
        project.write("data/secrets.key", std::fs::read(first.path("data/secrets.key")).unwrap());
        for command in [&["serve", "--listen", "127.0.0.1:0"][..], &["worker"]] {
            let ran = project.rondo(command);
            assert!(!ran.stderr.contains("made-up-password"), "{}", ran.stderr);
            ran.refused(&[words]);
        }
    }
    installation
        .configure(Project::new())
        .rondo(&["worker"])
        .refused(&["secrets.key in the data folder is not the one"]);
    first.rondo(&["worker", "--blobs", "s3://rondo/elsewhere"]).refused(&["blobs are somewhere else"]);
    Project::new()
        .rondo(&["serve", "--database", &installation.database])
        .refused(&["give --temporal with --database"]);
    Project::new().rondo(&["worker"]).refused(&["--database"]);
    Project::new().rondo(&["serve", "--temporal", &closed]).refused(&["give --database or --join too"]);
}

#[test]
fn a_temporal_without_standalone_activities_is_named() {
    let temporal = Temporal::with_flags("--dynamic-config-value activity.enableStandalone=false");
    let project = Installation::on(&POSTGRES, &temporal).configure(Project::new());
    project.rondo(&["worker"]).refused(&["has no standalone activities", "`activity.enableStandalone`"]);
}

#[test]
fn temporal_is_reached_over_tls_with_a_certificate_a_key_and_a_namespace() {
    let installation = Installation::new();
    let project = Project::new();
    succeed(Command::new("sh").args(["-ec", CERTIFICATES]).current_dir(project.path("home")));
    let mut node = Command::new("node");
    node.args(["-e", GATE, &installation.temporal]).current_dir(project.path("home"));
    let mut gate = node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut port = String::new();
    BufReader::new(gate.stdout.take().unwrap()).read_line(&mut port).unwrap();

    let mut cluster =
        Cluster::on(Installation { temporal: format!("127.0.0.1:{}", port.trim()), ..installation }, project);
    let steps = [
        (vec![], "cannot use Temporal"),
        (vec![("TEMPORAL_API_KEY", "wrong")], "certificate"),
        (vec![("TEMPORAL_TLS_SERVER_CA_CERT_PATH", "../home/ca.pem")], "cannot use Temporal"),
        (
            vec![
                ("TEMPORAL_TLS_CLIENT_CERT_PATH", "../home/own.pem"),
                ("TEMPORAL_TLS_CLIENT_KEY_PATH", "../home/own.key"),
            ],
            "wrong key",
        ),
    ];
    for (variables, words) in steps {
        cluster.project =
            variables.into_iter().fold(cluster.project, |project, (name, value)| project.env(name, value));
        cluster.project.rondo(&["worker"]).refused(&[words]);
    }
    cluster.project = cluster.project.env("TEMPORAL_API_KEY", "made-up-api-key").env("TEMPORAL_NAMESPACE", "other");
    let server = cluster.server();
    let _worker = cluster.worker("");
    assert_eq!(server.api.run(json!({"command": "touch new", "checks": "true"}))["outcome"], "verified");
    drop(gate.stdin.take());
    gate.wait().unwrap();
}

#[test]
fn processes_on_one_machine_share_a_data_folder_and_need_no_bucket() {
    let installation = Installation::new();
    let project =
        Project::new().env("RONDO_DATABASE", &installation.database).env("RONDO_TEMPORAL", &installation.temporal);
    let _servers =
        [(); 2].map(|()| project.daemon(&["serve", "--listen", "127.0.0.1:0", "--allow-repo", "."], "listening"));
    let _workers = [(); 2].map(|()| project.daemon(&["worker", "--allow-repo", "."], "ready for runs"));
    project.write_loop(json!({"command": "echo done", "checks": "true"}));
    ["apply .rondo/task.md", "fire task", "logs -f task"]
        .iter()
        .for_each(|line| assert_eq!(project.rondo(&line.split(' ').collect::<Vec<_>>()).exit, 0));
    assert_eq!(project.rondo(&["artifacts", "task", "summary.md"]).stdout, "done\n");
    assert_eq!(project.rondo(&["workers", "--json"]).run.as_array().unwrap().len(), 2);
}
