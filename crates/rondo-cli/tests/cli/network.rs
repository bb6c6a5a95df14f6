//! `network`, tried only against servers that the test starts.

use axum::{Json, response::IntoResponse};
use serde_json::json;

use crate::support::{Project, model::Model};

fn server() -> Model {
    Model::new(|request| {
        format!("served {} for {}\n", request.path, request.headers["host"].to_str().unwrap()).into_response()
    })
}

/// Gives a shell line that fetches a URL directly, by the proxy, and through a tunnel of the proxy.
fn three_ways(url: &str) -> String {
    format!("for how in '--noproxy 127.0.0.1' '' -p; do no_proxy= NO_PROXY= curl -sf $how {url} || echo no; done")
}

#[test]
fn a_host_that_is_not_named_is_refused_and_recorded() {
    let server = server();
    for network in ["none", "registries", "full"] {
        let ran = Project::new().run(json!({"command": three_ways(&server.url), "network": network}));
        assert_eq!(ran.text("summary"), "no\nno\nno", "{network}");
        assert_eq!(ran.run["refused_hosts"], json!([{"host": format!("127.0.0.1:{}", server.port()), "count": 2}]));
    }
    assert_eq!(server.calls().len(), 0);
}

#[test]
fn a_named_host_is_reached_on_its_port_only() {
    let allowed = server();
    let other = server();
    let host = format!("127.0.0.1:{}", allowed.port());
    let command = format!("{}; {}", three_ways(&format!("{}/a", allowed.url)), three_ways(&other.url));
    let ran = Project::new().run(json!({"command": command, "network": [host]}));
    assert_eq!(ran.text("summary"), format!("served /a for {host}\n").repeat(3) + "no\nno\nno");
}

#[test]
fn a_request_cannot_name_one_host_and_ask_for_another() {
    let server = server();
    let command = format!("no_proxy= NO_PROXY= curl -s -H 'host: other.example' {}/a", server.url);
    let ran = Project::new().run(json!({"command": command, "network": ["127.0.0.1"]}));
    assert_eq!(ran.text("summary"), format!("served /a for 127.0.0.1:{}", server.port()));
}

#[test]
fn registries_are_the_machines_own_and_the_hosts_that_they_download_from() {
    let files = server();
    let tarball = format!("{}/ms.tgz", files.url);
    let registry =
        Model::new(move |_| Json(json!({"versions": {"1.0.0": {"dist": {"tarball": tarball}}}})).into_response());
    let project = Project::new();
    project.write(
        "home/.npmrc",
        format!("registry={}\n//127.0.0.1:{}/:_authToken=SECRET\n", registry.url, registry.port()),
    );

    let command = format!(
        "curl -s $(npm config get registry)x >/dev/null && no_proxy= NO_PROXY= curl -s {}/x.tgz && ! grep -r SECRET /etc/npmrc ~",
        files.url
    );
    let ran = project.run(json!({"command": command})).ended("unverified", "no_checks");
    assert!(ran.text("summary").starts_with("served /x.tgz"));
    assert!(registry.calls().iter().any(|call| call.path == "/x"));
}
