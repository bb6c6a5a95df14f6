//! PostgreSQL as it is usually deployed: behind a pooler, with a private CA, and with a failover.

use std::path::PathBuf;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{
    Project,
    cluster::Cluster,
    daemon::{Program, free_port},
    model::{Model, ask},
    packages::succeed,
    patience, pick,
    services::{CERTIFICATES, Installation, POSTGRES, Postgres, TEMPORAL},
};

#[test]
fn a_cluster_works_through_pgbouncer_with_its_default_settings() {
    let installation = Installation::new();
    let installed =
        ["/usr/sbin/pgbouncer", "/usr/bin/pgbouncer"].map(PathBuf::from).into_iter().find(|path| path.exists());
    let pooler = Program::at(installed.expect("PgBouncer is missing; `make test` installs it")).unprivileged();
    let port = free_port();
    pooler.write("users", "\"rondo\" \"\"\n");
    let settings = format!(
        "[databases]\n* = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
         unix_socket_dir =\nauth_type = trust\nauth_file = users\ndefault_pool_size = 40\n",
        POSTGRES.0.port
    );
    pooler.write("pgbouncer.ini", &settings);
    let _pooler = pooler.start(&["pgbouncer.ini"], port);

    let model = Model::using(10);
    let database = format!("postgres://rondo@127.0.0.1:{port}/{}", installation.name);
    let mut cluster = Cluster::on(Installation { database, ..installation }, Project::new().model(&model));
    let server = cluster.server();
    let worker = cluster.worker("");
    let finished = server.api.run(json!({"command": ask("m", 10, 10), "checks": "true"}));
    assert_eq!(pick(&finished, "worker spend.calls"), json!([worker.name, 1]));
    for process in [&server.process, &worker.process] {
        assert!(!process.stderr().contains("ERROR"), "{}", process.stderr());
    }
}

#[test]
fn a_private_ca_is_trusted_if_the_url_or_the_machine_names_it() {
    let postgres = Postgres::after(|program| {
        succeed(program.command_for("sh".as_ref()).args(["-ec", CERTIFICATES]));
        "-c ssl=on -c ssl_cert_file=../own.pem -c ssl_key_file=../own.key"
    });
    let authority = postgres.0.folder.path().join("ca.pem").display().to_string();
    let installation = Installation::on(&postgres, &TEMPORAL);
    let project = installation.configure(Project::new());
    let strict = format!("{}?sslmode=verify-full", installation.database);
    project.rondo(&["worker", "--database", &strict]).refused(&["UnknownIssuer", "sslrootcert=FILE"]);
    drop(project.daemon(&["worker", "--database", &format!("{strict}&sslrootcert={authority}")], "ready for runs"));
    project.env("SSL_CERT_FILE", authority).daemon(&["worker", "--database", &strict], "ready for runs");
}

#[test]
fn a_database_that_is_read_only_for_a_while_is_waited_for() {
    let postgres = Postgres::start();
    let set_read_only = |value: &str| {
        let statements = [
            "SET default_transaction_read_only = off",
            &format!("ALTER SYSTEM SET default_transaction_read_only = {value}"),
            "SELECT pg_reload_conf()",
        ];
        postgres.in_one_session(&statements);
        let show = || Postgres::query(&postgres.url("postgres"), "SHOW transaction_read_only");
        patience::FAILOVER.wait_until("the setting counts", show, |shown| shown.trim() == value);
    };
    let model = Model::using(10);
    let mut cluster = Cluster::on(Installation::on(&postgres, &TEMPORAL), Project::new().model(&model));
    let server = cluster.server();
    let api = &server.api;
    let worker = cluster.worker("--lease 1m");
    let command = format!("echo pass >> passes; until [ -e go ]; do sleep 0.05; done; {}", ask("m", 10, 10));
    let run = api.fire(&api.create(json!({"command": command, "checks": "test $(wc -l < passes) = 1"})));
    cluster.project.until_exists(&worker.path(&run, "agent/work/passes"));

    set_read_only("on");
    std::fs::write(worker.path(&run, "agent/work/go"), "").unwrap();
    cluster.project.rondo(&["worker"]).refused(&["it is read-only", "leads to the primary"]);
    server.process.until_it_says("it is read-only");
    assert_eq!(model.calls().len(), 0);
    set_read_only("off");
    assert_eq!(pick(&api.until_status(&run, "finished"), "outcome attempts spend.calls"), json!(["verified", 1, 1]));
}

#[test]
fn a_worker_that_is_told_to_end_does_not_outwait_its_database() {
    let mut postgres = Postgres::start();
    let mut cluster = Cluster::on(Installation::on(&postgres, &TEMPORAL), Project::new());
    let _server = cluster.server();
    let worker = cluster.worker("--lease 3s");

    postgres.0.stop();
    worker.process.signal(Signal::TERM);
    worker.process.wait().refused(&["cannot reach the database", &format!("rondo workers rm {}", worker.name)]);
}
