//! Images from a real registry as the sandbox's root.

use base64::{Engine, prelude::BASE64_STANDARD};
use rustix::process::Signal;
use serde_json::json;

use super::{checked_by, source_of};
use crate::support::{
    FIX, FIXED, KEY, Project,
    images::{LIKE_ALPINE, LIKE_DEBIAN, PASSWORD, Registry, USER},
    script::scripted,
    server::Server,
};

#[test]
fn an_image_is_the_root_with_its_layers_and_variables_and_is_pulled_once() {
    let lower = format!("{LIKE_DEBIAN}\nmkdir -p opt/app/bin home/node && touch opt/app/old home/node/file");
    let upper = "mkdir -p opt/app/bin && touch opt/app/.wh.old && echo 'echo hello' > opt/app/bin/greet && chmod 700 opt/app/bin/greet";
    let (image, digest) =
        Registry::open().push(&[&lower, upper], &["PATH=/opt/app/bin:/usr/bin", "MODE=ci", "GOPATH=/go"]);
    let checks = [
        "grep like-debian /etc/os-release && [ $(greet) = hello ] && [ $MODE-$GOPATH = ci- ] && git log -1",
        "[ -e /home/node/file ] && [ ! -e /opt/app/old ] && [ $(id -u) != 0 ] && ! command -v python3",
        "! touch /opt/app/new && ! touch /etc/new && touch ~/new /tmp/new",
    ];
    let project = Project::with_files(&[(".nvmrc", "1")]).unprivileged();
    let ran = project.run(checked_by(&checks, json!({"image": image}))).ended("verified", "checks_passed");
    assert_eq!((source_of(&ran, &image), ran.changed()), (&*format!("{image}@{digest}"), vec!["made"]));

    let by_digest = image.replace(":v1", &format!("@{digest}"));
    let again = project.run(checked_by(&checks, json!({"image": by_digest}))).ended("verified", "checks_passed");
    assert!(ran.file("transcript.log").contains("Pulling") && !again.file("transcript.log").contains("the image"));
}

#[test]
fn both_agents_and_a_database_work_on_glibc_and_on_musl() {
    let model = scripted(100);
    for system in [LIKE_DEBIAN, LIKE_ALPINE] {
        let (image, _) = Registry::open().push(&[system], &[]);
        for agent in ["claude", "codex"] {
            let ran = Project::new().model(&model).with_agent_cache().run(json!({
                "agent": agent,
                "environment": {"image": image, "services": ["redis", "postgres"]},
                "checks": [FIXED, "redis-cli ping | grep PONG", "psql -c 'select 1'"],
                "instructions": format!("[[sh:grep like- /etc/os-release && git status && {FIX}]] [[sh:env > $RONDO_OUT/env.txt]]"),
            }));
            assert!(!ran.ended("verified", "checks_passed").file("env.txt").contains(KEY));
        }
    }
}

#[test]
fn an_agent_of_npm_or_pip_brings_its_own_runtime_into_an_image() {
    let (image, _) = Registry::open().push(&[LIKE_ALPINE], &[]);
    for (agent, command) in
        [("npm:semver@7.6.3", "semver 1.2.3 > made"), ("pip:pyflakes@3.2.0", "pyflakes --version > made")]
    {
        let mut keys = checked_by(&["test -s made"], json!({"image": image}));
        keys["agent"] = agent.into();
        keys["command"] = command.into();
        Project::new().with_agent_cache().run(keys).ended("verified", "checks_passed");
    }
}

#[test]
fn limits_the_network_and_a_stop_hold_on_musl() {
    let (image, _) = Registry::open().push(&[LIKE_ALPINE], &[]);
    let project = Project::new();
    let keys = |command: &str| json!({"command": command, "environment": {"image": image}, "limits": {"run": {"disk": "5MB"}}});
    project.run(keys("head -c 50000000 /dev/zero > big")).ended("failed", "out_of_disk");
    let ran = project.run(keys(&format!(
        "! wget -q http://elsewhere.example/ && ! nc 127.0.0.1 {} && ! unshare -U true && {FIX}",
        Registry::open().0.port
    )));
    assert_eq!(ran.ended("unverified", "no_checks").run["refused_hosts"][0]["host"], "elsewhere.example:80");

    let running = project.start(keys(&format!("{FIX}; touch started; sleep 999")));
    project.until_live_file("started");
    running.signal(Signal::INT);
    assert_eq!(running.wait().ended("stopped", "cancelled").changed(), ["started", "status.txt"]);
}

#[test]
fn an_image_can_neither_run_code_in_init_nor_lead_a_mount_or_a_file_outside() {
    let project = Project::new();
    let outside = project.write("outside/kept", "").with_file_name("");
    let outside = outside.display();
    let links = format!("{LIKE_ALPINE}\nfor name in home opt var work tmp rondo way; do ln -s '{outside}' $name; done");
    let files = "mkdir -p etc way && touch way/escaped && echo /no/such/library.so > etc/ld.so.preload";
    let (image, _) = Registry::open().push(&[&links, files], &["LD_PRELOAD="]);
    let ran = project.run(checked_by(
        &["[ ! -e /etc/ld.so.preload ] && touch ~/a /var/tmp/a", "! ls /way/kept"],
        json!({"image": image}),
    ));
    assert!(!ran.ended("verified", "checks_passed").file("transcript.log").contains("library.so"));
    assert_eq!(project.path("outside").read_dir().unwrap().count(), 1);
}

#[test]
fn a_login_pulls_the_image_and_is_given_to_no_other_run_or_sandbox() {
    let registry = Registry::start(true);
    let (image, _) = registry.push(&[LIKE_ALPINE], &[]);
    let project = Project::new().env("IMAGE_PASSWORD", PASSWORD);
    let login = json!({"url": format!("http://{}", registry.host()), "user": USER, "secret": "IMAGE_PASSWORD"});
    let mut keys = checked_by(&["true"], json!({"image": image, "registries": login}));
    keys["command"] = "cat /proc/*/environ /proc/*/cmdline > $RONDO_OUT/seen; touch made".into();
    let encoded = BASE64_STANDARD.encode(format!("{USER}:{PASSWORD}"));
    let seen = project.run(keys).ended("verified", "checks_passed").file("seen");
    assert!(!seen.contains(PASSWORD) && !seen.contains(&encoded));

    let anonymous = checked_by(&["true"], json!({"image": image}));
    let ran = project.run(anonymous.clone()).ended("failed", "setup_failed");
    assert!(ran.text("detail").contains("give its registry a login in `environment.registries`"), "{}", ran.run);
    project.write("home/.docker/config.json", json!({"auths": {registry.host(): {"auth": encoded}}}).to_string());
    project.run(anonymous).ended("verified", "checks_passed");
}

#[test]
fn a_dev_containers_image_is_used_and_one_that_cannot_be_is_named() {
    let (image, _) = Registry::open().push(&[LIKE_ALPINE], &[]);
    let project = Project::new();
    let on_host = project.path("ran-on-host");
    let run = |file: String, environment| {
        project.commit(&[(".devcontainer/devcontainer.json", &file)]);
        let ran = project.run(checked_by(&["grep like-alpine /etc/os-release"], environment));
        (ran.run["checks"][0]["passed"] == true, ran.notes())
    };
    let file =
        format!("// Ours\n{{\"image\": \"{image}\", \"initializeCommand\": \"touch '{}'\",}}", on_host.display());
    assert_eq!(run(file.clone(), json!({})), (true, String::new()));
    assert_eq!(run(file, json!({"image": "host"})), (false, String::new()));
    assert!(!on_host.exists());

    let (is_in_image, notes) = run(json!({"build": {"dockerfile": "Dockerfile"}}).to_string(), json!({}));
    assert!(!is_in_image && notes.contains("needs Docker") && notes.contains("set `environment.image`"), "{notes}");
    let missing = image.replace(":v1", ":v2");
    assert!(run(json!({"image": missing}).to_string(), json!({})).1.contains("cannot be pulled"));
    let ran = project.run(checked_by(&[], json!({"image": missing}))).ended("failed", "setup_failed");
    assert!(ran.text("detail").contains("ManifestUnknown; check its name and tag"), "{}", ran.run);
}

#[test]
fn a_served_loop_pulls_from_a_private_address_only_with_the_operators_leave() {
    let registry = Registry::open();
    let (image, _) = registry.push(&[LIKE_ALPINE], &[]);
    let keys = checked_by(&["grep like-alpine /etc/os-release"], json!({"image": image}));
    let refused = Server::new().run(keys.clone());
    assert!(refused["detail"].as_str().unwrap().contains("--allow-host"), "{refused}");
    assert_eq!(Server::start(Project::new(), &["--allow-host", &registry.host()]).run(keys)["outcome"], "verified");
}
