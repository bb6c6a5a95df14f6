//! The registry, through Runloop's published SDKs on their default transports, and by hand where they cannot reach.

use std::process::Command;

use serde_json::json;

use crate::support::{
    packages::{self, succeed},
    patience,
    server::Server,
};

const PYTHON: &str = r#"
import runloop_api_client as runloop
sdk = runloop.RunloopSDK()
api = sdk.api
for version in ["1.0.0", "2.0.0", "3.0.0"]:
    made = api.agents.create(name="Helper", version=version, source={"type": "pip", "pip": {"package_name": "made-up"}})
api.agents.create(name="other_one")
print([agent.version for agent in api.agents.list(name="help", limit=2)], api.agents.list(limit=1).total_count)
print([agent.version for agent in api.agents.list(version="latest")], [agent.name for agent in api.agents.list(search="_o")])
print([agent.name for agent in api.agents.list_public(limit=1)], api.agents.devbox_counts().total_count)
api.agents.delete(made.id)

stored = sdk.storage_object.upload_from_bytes(bytes(range(256)) * 20_000, name="a.bin", content_type="binary")
print(stored.download_as_bytes() == bytes(range(256)) * 20_000, stored.refresh().size_bytes)
secret = api.secrets.create(name="sec_TOKEN", value="first-value")
print(api.secrets.update("sec_TOKEN", value="second-value").id == secret.id)
refused = [
    lambda: api.agents.retrieve(made.id), lambda: api.objects.complete(stored.id), lambda: api.devboxes.create(),
    lambda: api.secrets.create(name="sec_TOKEN", value="x"), lambda: api.agents.create(name="a", source={"type": "git"}),
]
for attempt in refused:
    try:
        attempt()
    except runloop.APIStatusError as error:
        print(error.status_code, error.request.headers["x-stainless-retry-count"], error.body["code"])
print(stored.delete().state, [found.name for found in api.objects.list()])
"#;

const TYPESCRIPT: &str = r#"
const { RunloopSDK } = require("@runloop/api-client");
const http2 = require("node:http2"), connect = http2.connect;
let usesHttp2 = false;
http2.connect = (...all) => ((usesHttp2 = true), connect(...all));
(async () => {
  const sdk = new RunloopSDK();
  const stored = await sdk.storageObject.uploadFromText(`#!/bin/sh\necho from the object`, "hello.sh");
  const agent = await sdk.agent.create({ name: "hello", version: "1", source: { type: "object", object: { object_id: stored.id } } });
  const { name, version, source } = await agent.getInfo();
  await sdk.api.secrets.create({ name: "id", value: "a-value" });
  const deleted = await sdk.api.secrets.delete("id");
  console.log(name, version, source.type, (await stored.downloadAsText()).length, deleted.name, usesHttp2);
  process.exit();
})();
"#;

fn with_sdk(server: &Server, command: &mut Command) -> String {
    let env = [
        ("RUNLOOP_BASE_URL", &server.url),
        ("RUNLOOP_API_KEY", &server.key),
        ("PATH", &std::env::var("PATH").unwrap()),
    ];
    succeed(command.env_clear().envs(env))
}

#[test]
fn the_python_sdk_pages_filters_uploads_and_is_refused_without_retrying() {
    let printed =
        with_sdk(&Server::new(), Command::new(packages::pip("runloop_api_client==2.0.0")).args(["-c", PYTHON]));
    let expected = "['3.0.0', '2.0.0', '1.0.0'] 4\n[None, '3.0.0'] ['other_one']\n['claude', 'codex'] 0\nTrue 5120000\nTrue\n\
                    404 0 not_found\n409 0 conflict\n501 0 not_supported\n400 0 invalid\n400 0 invalid\nDELETED []\n";
    assert_eq!(printed, expected);
}

#[test]
fn an_agent_that_the_typescript_sdk_registers_over_http2_runs_in_a_loop() {
    let server = Server::new();
    let folder = packages::npm("@runloop/api-client@1.32.0");
    let printed = with_sdk(&server, Command::new("node").args(["-e", TYPESCRIPT]).current_dir(folder));
    assert_eq!(printed, "hello undefined object 30 id true\n");
    assert_eq!(server.run(json!({"agent": "hello"}))["summary"], "from the object");
}

#[test]
fn a_signed_url_does_one_thing_until_it_expires() {
    let server = Server::new();
    let object = server.ok("POST /v1/objects", json!({"name": "a", "content_type": "text"}));
    let path = format!("/v1/objects/{}", object["id"].as_str().unwrap());
    let send = |method: &str, url: &str| {
        server.answer(server.request(&format!("{method} {}", url.strip_prefix(&server.url).unwrap())).body("bytes")).0
    };
    let upload = object["upload_url"].as_str().unwrap();
    assert_eq!(
        [send("PUT", &format!("{upload}x")), send("GET", upload), send("PUT", upload), send("PUT", upload)],
        [403, 403, 200, 200]
    );
    server.ok(&format!("POST {path}/complete"), json!({}));

    let [lasting, brief] = [60, 1]
        .map(|seconds| server.get(&format!("{path}/download?duration_seconds={seconds}"))["download_url"].take());
    let lasting = lasting.as_str().unwrap();
    let brief = brief.as_str().unwrap();
    assert_eq!([send("PUT", upload), send("PUT", lasting), send("GET", lasting)], [409, 403, 200]);
    server.patience.wait_until("the URL has expired", || send("GET", brief), |status| *status == 403);
    assert_eq!(server.blobs("objects").len(), 1);
    server.ok(&format!("POST {path}/delete"), json!({}));
    assert_eq!((send("GET", lasting), server.blobs("objects").len()), (404, 0));
}

#[test]
fn an_objects_bytes_go_when_its_time_is_up() {
    let server = Server::new();
    let object = server.ok("POST /v1/objects", json!({"name": "a", "content_type": "text", "ttl_ms": 3000}));
    let upload = object["upload_url"].as_str().unwrap().strip_prefix(&server.url).unwrap();
    assert_eq!(server.send("", &format!("PUT {upload}"), "bytes".into()).0, 200);
    patience::TIMER.wait_until("the bytes are gone", || server.blobs("objects"), Vec::is_empty);
    assert_eq!(server.get(&format!("/v1/objects/{}", object["id"].as_str().unwrap()))["state"], "DELETED");
}
