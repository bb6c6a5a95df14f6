//! `guides/container.md`. There is no engine here, so bubblewrap gives Rondo the conditions of the guide's container.

use serde_json::json;

use crate::support::Project;

/// No capability, no new privileges, its own processes and network, and read-only cgroups.
const CONTAINER: &str = "bwrap --unshare-user --unshare-pid --unshare-net --die-with-parent \
                         --bind / / --ro-bind /sys /sys --dev /dev --proc /proc";

#[test]
fn a_loop_runs_in_a_container_that_has_no_capability() {
    let project = Project::new().unprivileged().launched_by(CONTAINER);
    let keys = json!({"command": "echo fixed > status.txt", "checks": "grep -q fixed status.txt"});
    let ran = project.run(keys).ended("verified", "checks_passed");
    assert_eq!(ran.text("limits_enforced_by"), "rlimits");
}

#[test]
fn a_container_that_masks_part_of_proc_gives_the_error_that_the_guide_names() {
    let project = Project::new().unprivileged().launched_by(&format!("{CONTAINER} --ro-bind /proc/sys /proc/sys"));
    let doctor = project.rondo(&["doctor"]);
    assert!(doctor.exit == 1 && doctor.stdout.contains("Can't mount proc"), "{}", doctor.stdout);
}
