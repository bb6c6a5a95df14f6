//! guides/team-server.md, with a real Caddy whose certificate is a private authority's, and a real Gitea.

use std::{
    io::{BufRead, BufReader},
    path::Path,
    process::{Command, Stdio},
};

use serde_json::json;

use super::reader::Reader;
use crate::support::{
    daemon::free_port,
    gitea::Repo,
    packages::{conda, succeed},
    server::Api,
    services::CERTIFICATES,
};

/// Keeps Caddy on one port of loopback, and has it ask no authority for a certificate.
const CADDY_OPTIONS: &str = "{\n    admin off\n    auto_https off\n    default_bind 127.0.0.1\n}";

#[test]
fn a_member_runs_a_loop_from_a_laptop_through_a_tls_proxy() {
    let repo = Repo::new();
    let project = &repo.project;
    project.git(&["remote", "set-url", "origin", &repo.url]);
    succeed(Command::new("sh").args(["-ec", CERTIFICATES]).current_dir(project.path("")));
    let authority = project.path("ca.pem");
    let caddy = conda("caddy", "caddy=2.11.2");
    let public_url = format!("https://127.0.0.1:{}", free_port());
    let mut reader = Reader::new("guides/team-server.md", project)
        .replacing("rondo.example.com {", &format!("{CADDY_OPTIONS}\n{public_url} {{\n    tls ../own.pem ../own.key"))
        .replacing("https://rondo.example.com", &public_url)
        .replacing("127.0.0.1:7447", &format!("127.0.0.1:{}", free_port()))
        .replacing("caddy run", &format!("'{}' run", caddy.display()))
        .replacing("https://git.example.com", &repo.gitea.owner.url.replace("/api/v1", ""))
        .env("SSL_CERT_FILE", authority.to_str().unwrap())
        .env("CURL_CA_BUNDLE", authority.to_str().unwrap())
        .env("FORGE_TOKEN", &repo.gitea.bot.key);

    reader.follow("Start the server");
    reader.follow("Put a TLS proxy in front");
    let api = reader.api();
    reader = reader.env("RONDO_KEY", &api.key);
    reader.follow_until("Connect as the admin", "admin  active");
    assert!(reader.follow("Connect your forge").contains(&format!("{public_url}/hooks/1/connections/forge")));
    let printed = reader.follow("Add people and keys");
    let members_key = printed.lines().find_map(|line| line.strip_prefix("key ")).unwrap().trim();
    reader.follow("Set a daily budget");
    assert_eq!(api.get("/v1/projects")["projects"][0]["limits"]["day"]["usd"], 50.0);
    assert!(reader.follow("Monitor the server").contains("rondo_runs_unfinished"));

    reader.forget_variables();
    reader = reader.env("RONDO_KEY", members_key);
    let printed = reader.follow("Use it from a laptop");
    assert!(printed.contains("== verified"), "{printed}");
    assert!(printed.lines().any(|line| line.split_whitespace().eq(["fired_by", "dev"])), "{printed}");
    assert!(reader.follow("Sign in to the web app").contains(&format!("{public_url}/sign-in?link=")));

    assert_a_live_log_arrives(&api, &public_url, &authority);
    reader.finish();
}

/// Reads a line of a run's transcript at the public address, while the run is still going on.
fn assert_a_live_log_arrives(api: &Api, public_url: &str, authority: &Path) {
    let run = api.fire(&api.create(json!({"command": "echo $((6 * 7)) so far; sleep 600"})));
    let mut curl = Command::new("curl");
    curl.args(["-fsSN", "--noproxy", "*", "--max-time", "60", "--cacert"]).arg(authority);
    curl.args(["-H", &format!("Authorization: Bearer {}", api.key), &format!("{public_url}{run}/events")]);
    let mut curl = curl.stdout(Stdio::piped()).spawn().unwrap();
    let has_arrived =
        BufReader::new(curl.stdout.take().unwrap()).lines().any(|line| line.unwrap().contains("42 so far"));
    curl.kill().unwrap();
    curl.wait().unwrap();
    assert!(has_arrived, "the proxy held the log back");
    assert_eq!(api.get(&run)["status"], "running");
}
