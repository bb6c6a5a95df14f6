//! Real package managers install through the gateway, which lets nothing be written and keeps the logins to itself.

use std::fs;

use axum::{http::header::LOCATION, response::IntoResponse};
use serde_json::{Value, json};

use crate::support::{
    Project,
    model::Model,
    packages, patience,
    registry::{Registry, TOKEN},
    server::Server,
};

/// Gives a project on a machine whose package managers are all set to use the registry, each with its login.
fn machine_for(registry: &Registry) -> Project {
    let url = &registry.url;
    let project = Project::new().with_patience(patience::INSTALL).trusting_only(&registry.tls.authority());
    project.write("home/.npmrc", format!("//{}/npm/:_authToken={TOKEN}\n", registry.tls.address()));
    project.write(
        "home/cargo/config.toml",
        format!("[source.crates-io]\nreplace-with = 'own'\n[registries.own]\nindex = 'sparse+{url}/cargo/index/'\n"),
    );
    project.write("home/cargo/credentials.toml", format!("[registries.own]\ntoken = '{TOKEN}'\n"));
    let cargo_home = project.path("home/cargo").display().to_string();
    project
        .env("CARGO_HOME", cargo_home)
        .env("NPM_CONFIG_REGISTRY", format!("{url}/npm/"))
        .env("PIP_INDEX_URL", format!("https://bot:{TOKEN}@{}/pypi/simple", registry.tls.address()))
}

/// Gives a shell line that prints the status of a request.
fn status_of(request: &str) -> String {
    format!("curl -s -o /dev/null -w '%{{http_code}} ' {request}")
}

#[test]
fn every_package_manager_installs_with_a_login_that_the_agent_cannot_read() {
    let registry = Registry::start();
    let module = |package: &str, name: &str| packages::npm(package).join("node_modules").join(name);
    let uv = packages::pip("uv==0.14.0").with_file_name("uv");
    let project = machine_for(&registry);
    fs::create_dir(project.path("uv")).unwrap();
    fs::copy(uv, project.path("uv/uv")).unwrap();
    let tools = [
        module("pnpm@10.34.10", "pnpm"),
        module("yarn@1.22.22", "yarn"),
        module("@yarnpkg/cli-dist@4.19.0", "@yarnpkg/cli-dist"),
        project.path("uv"),
    ];
    let with_node =
        |install: &str| format!("echo '{{}}' >package.json; {install} greeting; node node_modules/greeting");
    let installs = [
        ("npm", with_node("npm install")),
        ("pnpm", with_node("node /opt/tools/pnpm/bin/pnpm.cjs add")),
        ("yarn", with_node("node /opt/tools/yarn/bin/yarn.js add")),
        ("berry", with_node("YARN_NODE_LINKER=node-modules node /opt/tools/cli-dist/bin/yarn.js add")),
        ("pip", "python3 -m venv v; v/bin/pip install greeting; v/bin/python -m greeting".into()),
        ("uv", "uv venv v; uv pip install -p v greeting; v/bin/python -m greeting".into()),
        (
            "cargo",
            "cargo init --lib --vcs none; echo 'greeting = \"1\"' >>Cargo.toml; cargo fetch; \
             cut -c 4- ~/.cargo/registry/src/*/greeting-1.0.0/src/lib.rs"
                .into(),
        ),
    ];
    let mut lines: Vec<String> = installs
        .iter()
        .map(|(name, line)| {
            format!("mkdir /tmp/{name}; cd /tmp/{name}; ({line}) >log 2>&1; tail -1 log | grep -x hello || cat log")
        })
        .collect();
    lines.push("grep -o 'https://[^#\"]*' /tmp/yarn/yarn.lock".into());
    lines.push(format!("curl -s {}/npm/missing >/tmp/error", registry.url));
    let (start, end) = TOKEN.split_at(9);
    lines.push(format!("{{ env; grep -rsh '' /etc/ /tmp/ ~/; }} | grep -ac '{start}''{end}'; true"));

    let ran = project.run(json!({"command": lines.join("; "), "environment": {"tools": tools}}));
    let expected = format!("{}{}/npm/greeting/-/greeting-1.0.0.tgz\n0", "hello\n".repeat(7), registry.url);
    assert_eq!(ran.ended("unverified", "no_checks").text("summary"), expected);
}

#[test]
fn a_projects_own_registry_outranks_the_machines() {
    let yarn = packages::npm("yarn@1.22.22").join("node_modules/yarn");
    let project = machine_for(&Registry::start());
    project.commit(&[(".yarnrc", "registry \"https://own.example/\"\n")]);
    let command = "node /opt/tools/yarn/bin/yarn.js config get registry; env | grep -c ^UV_.*INDEX; true";
    let ran = project.run(json!({"command": command, "environment": {"tools": [yarn]}}));
    assert_eq!(ran.text("summary"), "https://own.example/\n0");
}

#[test]
fn a_registry_takes_no_write_and_its_login_goes_nowhere_else() {
    let registry = Registry::start();
    let url = &registry.url;
    let requests = [
        format!("{url}/npm/greeting"),
        format!("-T status.txt {url}/npm/greeting"),
        format!("--noproxy '' -d @status.txt {url}/npm/greeting"),
        format!("-d @status.txt {url}/npm/git-upload-pack"),
        format!("{url}/npm/-/npm/v1/tokens"),
        format!("-X GET -H 'x-http-method-override: PUT' -d @status.txt {url}/npm/greeting"),
        format!("{url}/admin"),
        format!("--path-as-is {url}/npm/..%2fadmin"),
    ];
    let command = requests.map(|request| status_of(&request)).join("; ");
    let ran = machine_for(&registry).run(json!({"command": command}));
    assert_eq!(ran.text("summary"), "200 403 403 403 403 200 401 401");
    assert!(ran.notes().contains("a PUT to 127.0.0.1"), "{}", ran.notes());
    let is_a_write = |request: &crate::support::model::Request| {
        !request.raw.1.is_empty() || request.headers.contains_key("x-http-method-override")
    };
    assert_eq!(registry.server.count(is_a_write), 0);
}

#[test]
fn a_registry_that_the_loop_names_takes_writes_but_not_with_the_saved_login() {
    let registry = Registry::start();
    let package = format!("{}/npm/greeting", registry.url);
    let requests =
        [package.clone(), format!("-T status.txt {package}"), format!("-T status.txt --oauth2-bearer $OWN {package}")];
    let command = requests.map(|request| status_of(&request)).join("; ");
    let keys = json!({"command": command, "network": [registry.tls.address()], "secrets": ["OWN"]});
    assert_eq!(machine_for(&registry).env("OWN", TOKEN).run(keys).text("summary"), "200 401 200");
}

#[test]
fn a_registry_cannot_redirect_the_gateway_to_a_private_address() {
    let private = Model::using(1);
    let target = private.url.clone();
    let registry = Model::new(move |request| match request.path.as_str() {
        "/moved" => (axum::http::StatusCode::FOUND, [(LOCATION, target.clone())]).into_response(),
        _ => "{}".into_response(),
    });
    let project = Project::new().env("NPM_CONFIG_REGISTRY", &registry.url);
    let ran = project.run(json!({"command": format!("curl -sL {}/moved", registry.url)}));
    assert!(ran.text("summary").contains("is a private address"), "{}", ran.stdout);
    assert_eq!(private.calls().len(), 0);
}

#[test]
fn the_machines_logins_are_the_operators_and_another_org_saves_its_own() {
    let registry = Registry::start();
    let server = Server::start(machine_for(&registry), &[]);
    let guest = server.as_new_org("guest");
    let command =
        format!("{}; env | grep -c REGISTRY_TOKEN; true", status_of(&format!("{}/npm/greeting", registry.url)));
    let summary = |run: Value| run["summary"].as_str().unwrap().to_owned();
    assert_eq!(summary(server.run(json!({"command": command}))), "200 0");
    assert_eq!(summary(guest.run(json!({"command": command}))), "401 0");

    guest.ok("POST /v1/secrets", json!({"name": "REGISTRY_TOKEN", "value": TOKEN}));
    let own = json!({"registries": [{"url": format!("{}/npm", registry.url), "secret": "REGISTRY_TOKEN"}]});
    assert_eq!(summary(guest.run(json!({"command": command, "environment": own}))), "200 0");

    let private = Model::using(1);
    let keys = json!({"command": status_of(&format!("--noproxy '' {}", private.url)), "environment": {"registries": [private.url]}});
    assert_eq!((summary(guest.run(keys)).as_str(), private.calls().len()), ("502", 0));
}
