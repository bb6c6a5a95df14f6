//! What a cluster runs on: real PostgreSQL, Temporal and an S3 server, on loopback.

use std::{
    fs,
    path::PathBuf,
    process::Command,
    sync::{
        LazyLock,
        atomic::{AtomicU32, Ordering},
    },
};

use serde_json::{Value, json};

use super::{
    Project,
    daemon::{Daemon, Program, free_port},
    packages::{conda, succeed},
    patience,
};

const S3_KEY: &str = "made-up-access-key";
const S3_SECRET: &str = "made-up-secret-key";

/// The tests that break none of these three services share them.
pub static POSTGRES: LazyLock<Postgres> = LazyLock::new(|| shared(Postgres::start(), |it| &it.0));
pub static TEMPORAL: LazyLock<Temporal> = LazyLock::new(|| shared(Temporal::start(), |it| &it.0));
pub static S3: LazyLock<Bucket> = LazyLock::new(|| shared(Bucket::start(), |it| &it.0));

pub struct Postgres(pub Daemon);
pub struct Temporal(pub Daemon);
pub struct Bucket(pub Daemon);

/// An empty database and an empty folder of the bucket, which have the same name.
pub struct Installation {
    pub name: String,
    pub database: String,
    pub temporal: String,
}

/// Makes a service fit to be kept in a static, by ending it with the tests.
pub fn shared<T>(service: T, daemon: impl Fn(&T) -> &Daemon) -> T {
    daemon(&service).end_with_the_tests();
    service
}

pub fn with_bucket_login(project: Project) -> Project {
    project
        .env("AWS_ENDPOINT_URL", S3.url())
        .env("AWS_ALLOW_HTTP", "true")
        .env("AWS_ACCESS_KEY_ID", S3_KEY)
        .env("AWS_SECRET_ACCESS_KEY", S3_SECRET)
}

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

impl Installation {
    pub fn new() -> Self {
        Self::on(&POSTGRES, &TEMPORAL)
    }

    pub fn on(postgres: &Postgres, temporal: &Temporal) -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!("test{}", COUNT.fetch_add(1, Ordering::Relaxed));
        Postgres::query(&postgres.url("postgres"), &format!("CREATE DATABASE {name}"));
        Self { database: postgres.url(&name), temporal: temporal.address(), name }
    }

    /// Gives every `rondo` of the project the variables that make it part of this installation.
    pub fn configure(&self, project: Project) -> Project {
        with_bucket_login(project)
            .env("RONDO_DATABASE", &self.database)
            .env("RONDO_TEMPORAL", &self.temporal)
            .env("RONDO_BLOBS", format!("s3://rondo/{}", self.name))
    }

    /// Gives the keys of the blobs below a folder.
    pub fn blobs(&self, folder: &str) -> Vec<String> {
        let listed = succeed(&mut S3.request(&format!("?list-type=2&prefix={}%2F{folder}%2F", self.name)));
        listed
            .split("<Key>")
            .skip(1)
            .map(|rest| rest[self.name.len() + 1..rest.find('<').unwrap()].to_owned())
            .collect()
    }

    pub fn query(&self, statements: &str) -> String {
        Postgres::query(&self.database, statements)
    }

    pub fn dump(&self) -> String {
        succeed(Command::new(Postgres::program("pg_dump")).arg(&self.database))
    }
}

impl Postgres {
    pub fn start() -> Self {
        Self::after(|_| "")
    }

    /// Starts a server with the further flags that `prepare` gives, once that has made the files which they name.
    pub fn after(prepare: impl FnOnce(&Program) -> &'static str) -> Self {
        let program = Program::at(Self::program("postgres")).unprivileged();
        let port = free_port();
        let flags = prepare(&program);
        succeed(program.command_for(&Self::program("initdb")).args(words("-D data --no-sync -Atrust -Urondo -EUTF8")));
        // A transaction waits for the absent standby only if it asks to.
        let line = format!(
            "-D data -F -h 127.0.0.1 -p {port} -N 300 -c unix_socket_directories= -c autovacuum=off
             -c synchronous_standby_names=absent -c synchronous_commit=local {flags}"
        );
        let daemon = program.start(&words(&line), port);
        daemon.until_it_says("ready to accept connections");
        Self(daemon)
    }

    pub fn url(&self, database: &str) -> String {
        format!("postgres://rondo@127.0.0.1:{}/{database}", self.0.port)
    }

    pub fn query(url: &str, statements: &str) -> String {
        succeed(Command::new(Self::program("psql")).args([url, "-XAtc", statements]))
    }

    /// Runs statements one by one, so that they share no transaction.
    pub fn in_one_session(&self, statements: &[&str]) {
        let mut psql = Command::new(Self::program("psql"));
        succeed(psql.args([&self.url("postgres"), "-X"]).args(statements.iter().flat_map(|line| ["-c", line])));
    }

    /// Finds one of PostgreSQL's programs, which Debian keeps off the path.
    fn program(name: &str) -> PathBuf {
        let debian =
            fs::read_dir("/usr/lib/postgresql").into_iter().flatten().map(|entry| entry.unwrap().path().join("bin"));
        let on_path: Vec<PathBuf> = std::env::split_paths(&std::env::var_os("PATH").unwrap()).collect();
        let bin = debian.chain(on_path).find(|bin| bin.join("initdb").exists());
        bin.expect("PostgreSQL is missing; `make test` installs it").join(name)
    }
}

impl Temporal {
    pub fn start() -> Self {
        Self::with_flags("")
    }

    pub fn with_flags(flags: &str) -> Self {
        let port = free_port();
        let line = format!(
            "server start-dev --headless --ip 127.0.0.1 --port {port} --db-filename t.db --sqlite-pragma journal_mode=WAL
             --namespace other {flags}"
        );
        let daemon = Self::program().start(&words(&line), port);
        daemon.until_it_says("Metrics:");
        Self(daemon)
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.0.port)
    }

    /// Describes the activity that first gave a run to a worker.
    pub fn first_activity(&self, run: &str) -> Value {
        let program = Self::program();
        let line = format!("activity describe --activity-id {run}/1 --output json --address {}", self.address());
        succeed(program.command().args(words(&line))).parse().unwrap()
    }

    fn program() -> Program {
        Program::at(conda("temporal", "temporalio-cli=1.7.0"))
    }
}

impl Bucket {
    fn start() -> Self {
        let program = Program::at(conda("weed", "seaweedfs=4.18"));
        let port = free_port();
        let login = json!({"name": "rondo", "actions": ["Admin"], "credentials": [{"accessKey": S3_KEY, "secretKey": S3_SECRET}]});
        program.write("s3.json", &json!({"identities": [login]}).to_string());
        let others = [
            "master.port",
            "master.port.grpc",
            "volume.port",
            "volume.port.grpc",
            "filer.port",
            "filer.port.grpc",
            "s3.port.grpc",
        ];
        let line = format!(
            "server -dir=. -ip=127.0.0.1 -master.telemetry=false -master.volumeSizeLimitMB=1024 -volume.max=30 -s3
             -s3.config=s3.json -s3.port={port} -s3.port.iceberg=0 -s3.localSocket=s3.sock -filer.localSocket=filer.sock {}",
            others.map(|flag| format!("-{flag}={}", free_port())).join(" ")
        );
        let bucket = Self(program.start(&words(&line), port));
        for path in ["", "/ready"] {
            let put =
                || bucket.request(path).args(["-X", "PUT", "-d", if path.is_empty() { "" } else { "yes" }]).output();
            patience::SERVICE_START.wait_until(
                "the bucket takes a write",
                || put().unwrap(),
                |curl| curl.status.success(),
            );
        }
        bucket
    }

    fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.0.port)
    }

    fn request(&self, path: &str) -> Command {
        let mut curl = Command::new("curl");
        curl.args([
            "-fsS",
            "--noproxy",
            "*",
            "--aws-sigv4",
            "aws:amz:us-east-1:s3",
            "-u",
            &format!("{S3_KEY}:{S3_SECRET}"),
        ]);
        curl.args(["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", &format!("{}/rondo{path}", self.url())]);
        curl
    }
}

/// A script that makes `ca.pem`, and under that authority `own.pem` and `own.key` for the loopback address.
pub const CERTIFICATES: &str = "
    new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
    $new -subj /CN=ca -keyout ca.key -out ca.pem
    $new -subj /CN=own -keyout own.key -out own.pem -CA ca.pem -CAkey ca.key \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
