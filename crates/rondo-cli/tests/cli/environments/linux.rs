//! What passes in a plain CI job passes in a sandbox.

use serde_json::json;

use super::checked_by;
use crate::support::{Project, patience};

#[test]
fn the_usual_files_users_and_addresses_are_there() {
    let serve = "python3 -m http.server 8123 2>/dev/null & until curl -sf localhost:8123; do sleep 0.05; done";
    let checks = [
        "lscpu && id nobody && getent hosts $(hostname) && cat /etc/machine-id",
        "touch /var/tmp/a /dev/shm/b \"$(mktemp -d)/c\"",
        "python3 -c 'import multiprocessing, pty; multiprocessing.Lock(); pty.openpty()'",
        &format!("{serve}; for host in 0.0.0.0 127.0.0.2 $(hostname); do curl -sf $host:8123 || exit; done"),
        "! ls /sys/class/net /sys/firmware /etc/shadow",
    ];
    let ran = Project::new().run(checked_by(&checks, json!({}))).ended("verified", "checks_passed");
    assert_eq!(ran.run["refused_hosts"], json!([]));
}

#[test]
fn the_distributions_browser_renders_a_page_with_no_further_flag() {
    let project = Project::with_files(&[("page.html", "<script>document.write(6 * 7)</script>")]);
    let render = "chromium --headless --dump-dom file:///work/page.html | grep 42";
    let mut keys = checked_by(&[render], json!({}));
    keys["network"] = "none".into();
    project.with_patience(patience::FLOOD).run(keys).ended("verified", "checks_passed");
}
