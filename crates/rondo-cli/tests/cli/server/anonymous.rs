//! Callers with no key can hold neither the server's memory nor its connections.

use std::{
    io::{Read, Write},
    net::TcpStream,
    time::Duration,
};

use serde_json::json;

use crate::support::{Project, server::Server};

fn send(server: &Server, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(server.url.trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    stream.write_all(text.as_bytes()).unwrap();
    stream
}

fn half_a_hook(source: &str, header: &str) -> String {
    format!("POST /hooks/1/sources/{source} HTTP/1.1\r\nhost: a\r\n{header}content-length: 1000000\r\n\r\n{{")
}

#[test]
fn embedded_a_connection_that_stalls_is_closed() {
    let server = Server::new();
    server.ok("PUT /v1/sources/ci", json!({"secret": "made-up-signing-secret"}));
    let stalled = [
        String::new(),
        "GET /healthz HTTP/1.1\r\nho".into(),
        "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n".into(),
        "GET /healthz HTTP/1.1\r\nhost: a\r\n\r\nGET /".into(),
        half_a_hook("ci", "webhook-signature: v1,AAAA\r\n"),
    ];
    for (mut stream, text) in stalled.each_ref().map(|text| (send(&server, text), text)) {
        assert!(stream.read_to_end(&mut Vec::new()).is_ok(), "{text:?} was not closed");
    }
}

#[test]
fn a_webhook_that_cannot_be_authentic_is_refused_before_its_body() {
    let server = Server::new();
    server.ok("PUT /v1/sources/ci", json!({"secret": "made-up-signing-secret"}));
    for (source, header) in [("unknown", "webhook-signature: v1,AAAA\r\n"), ("ci", "authorization: Bearer wrong\r\n")] {
        let mut status = [0; 12];
        send(&server, &half_a_hook(source, header)).read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 401", "{source}");
    }
}

#[test]
fn callers_with_no_valid_key_are_limited_and_crowd_out_nobody() {
    let server = Server::start(Project::new(), &["--rate", "1"]);
    let status = |request| server.head_of(request).0;
    for key in [None, Some("rk_wrong")] {
        let request = || key.into_iter().fold(server.request("GET /v1/loops"), |request, key| request.bearer_auth(key));
        server.patience.spin_until("a request is over the rate", || status(request()), |status| *status == 429);
        assert_eq!(status(server.request("GET /healthz")), 200);
        server.get("/v1/loops");
    }
}
