//! What a sandbox can see and use, for root and for an ordinary user.

use std::{env, fs, os::unix::fs::symlink};

use serde_json::json;

use crate::support::{Project, patience};

fn both_users() -> [Project; 2] {
    [Project::new(), Project::new().unprivileged()]
}

#[test]
fn the_doctor_proves_the_host() {
    for project in both_users() {
        let ran = project.rondo(&["doctor", "--json"]);
        let findings = ran.run["findings"].as_array().unwrap();
        let proved: Vec<_> = findings.iter().filter(|found| found["required"] == true && found["ok"] == true).collect();
        assert_eq!((ran.exit, proved.len()), (0, 8), "{}", ran.stdout);
    }
}

#[test]
fn without_a_working_bubblewrap_nothing_runs_and_the_fix_is_given() {
    let project = Project::new();
    let git = env::split_paths(&env::var_os("PATH").unwrap()).map(|folder| folder.join("git")).find(|git| git.exists());
    project.write_program(
        "bin/git",
        &format!("PATH='{}' exec {} \"$@\"", env::var("PATH").unwrap(), git.unwrap().display()),
    );
    let path = project.path("bin").display().to_string();
    let project = project.env("PATH", path).unprivileged();
    let keys = json!({"command": "true"});
    project.run(keys.clone()).refused(&["bubblewrap is missing", "install bubblewrap"]);

    project.write_program("bin/bwrap", "echo 'bwrap: No permissions to create new namespace' >&2; exit 1");
    let ran = project.run(keys).ended("failed", "setup_failed");
    // The remedy depends on this machine. The sandbox's own tests have the exact one for each kind of machine.
    let has_remedy = |text: &str| text.contains("allow user namespaces") || text.contains("start the container as");
    assert!(ran.run["attempts"] == 0 && has_remedy(ran.text("detail")), "{}", ran.text("detail"));
    let doctor = project.rondo(&["doctor"]);
    assert!(doctor.exit == 1 && has_remedy(&doctor.stdout), "{}", doctor.stdout);
}

#[test]
fn toolchains_on_the_path_work_without_the_credentials_beside_them() {
    for project in both_users() {
        project.write_program("home/.tool/bin/greet", r#"cat "$(dirname "$0")/../lib/node_modules/greeting""#);
        project.write("home/.tool/lib/node_modules/greeting", "hello\n");
        for secret in [".tool/credentials.toml", ".tool/etc/npmrc", ".ssh/id", ".netrc"] {
            project.write(&format!("home/{secret}"), "SECRET");
        }
        project.git(&["remote", "add", "origin", "https://SECRET@example.com/r.git"]);
        project.write("repo/status.txt", "SECRET");
        project.git(&["stash", "-q"]);
        let home = project.path("home").display().to_string();
        let root = project.path("").display().to_string();
        let project =
            project.env("PATH", format!("{home}/.tool/bin:{}", env::var("PATH").unwrap())).env("TOKEN", "SECRET");

        let command = format!(
            "greet; touch '{home}/.tool/bin/x' 2>&1 | grep -o Read-only; \
             {{ env; git cat-file --batch-all-objects --batch; grep -r '' '{root}' /work /rondo/mirror /etc/*.conf; }} | grep -c 'SEC''RET'"
        );
        assert_eq!(project.run(json!({"command": command})).text("summary"), "hello\nRead-only\n0");
    }
}

#[test]
fn a_toolchain_below_a_folder_of_programs_works() {
    let project = Project::new();
    project.write_program("home/pnpm/greet", r#"cat "$(dirname "$0")/global/greeting" "$JAVA_HOME/release""#);
    project.write("home/pnpm/global/greeting", "hello\n");
    project.write_program("home/pnpm/jdk/bin/java", "");
    project.write("home/pnpm/jdk/release", "21");
    std::os::unix::fs::symlink("pnpm/jdk", project.path("home/current")).unwrap();
    let home = project.path("home").display().to_string();
    let path = format!("{home}/pnpm:{home}/current/bin:{}", env::var("PATH").unwrap());
    let project = project.env("PATH", path).env("JAVA_HOME", format!("{home}/current"));
    assert_eq!(project.run(json!({"command": "greet"})).text("summary"), "hello\n21");
}

#[test]
fn a_checkout_inside_a_shown_folder_stays_hidden() {
    let project = Project::new();
    project.write_program("tool/bin/x", "");
    project.write("tool/pyvenv.cfg", "");
    project.git(&["clone", "-q", ".", "../tool/lib/app"]);
    project.write("tool/lib/app/.env", "SECRET");
    let lib = project.path("tool/lib").display().to_string();
    project.write("tool/lib/app/task.md", format!("---\ncommand: cd '{lib}' && ls && ! grep -rl SEC''RET .\n---"));
    let path = format!("{lib}/../bin:{}", env::var("PATH").unwrap());
    let ran = project.env("PATH", path).rondo(&["run", "../tool/lib/app/task.md", "--json"]);
    assert_eq!(ran.ended("unverified", "no_checks").text("summary"), "app");
}

#[test]
fn a_limit_on_disk_or_memory_ends_the_run_and_keeps_its_work() {
    for project in both_users().map(|project| project.with_patience(patience::FLOOD)) {
        for fill in [
            "yes > /tmp/big",
            "for n in {1..60}; do exec {fd}> /tmp/x; rm /tmp/x; head -c 4M /dev/zero >&$fd; sleep 0.1; done; sleep 900",
            "for n in {1..20}; do head -c 1M /dev/zero > /dev/shm/$n; done; sleep 900",
        ] {
            let ran = project.run(json!({"command": format!("touch work; {fill}"), "limits": {"run": {"disk": "8M"}}}));
            assert_eq!(ran.ended("failed", "out_of_disk").changed(), ["work"]);
        }
        let ran = project.run(json!({"command": "touch work; tail /dev/zero", "limits": {"run": {"memory": "64M"}}}));
        // Under rlimits the allocation fails, and the program reports that itself.
        let reason = if ran.text("limits_enforced_by") == "cgroups" { "out_of_memory" } else { "agent_error" };
        assert_eq!(ran.ended("failed", reason).changed(), ["work"]);
    }
}

#[test]
fn an_agent_cannot_end_or_read_the_process_that_supervises_it() {
    for project in both_users() {
        let command = "kill -9 1; kill -STOP 1; ls /proc/1/fd 2>&1 | grep -o denied; ls /proc/self/fd | xargs; touch /x /dev/x 2>&1 | wc -l";
        assert_eq!(
            project.run(json!({"command": command})).ended("unverified", "no_checks").text("summary"),
            "denied\n0 1 2 3\n2"
        );
    }
}

#[test]
fn of_a_folder_on_the_path_that_is_no_toolchain_only_the_programs_are_shown() {
    let project = Project::new();
    project.write_program("app/bin/greet", "echo hello");
    project.write_program("elsewhere/real", "echo linked");
    for secret in ["app/bin/.env", "app/bin/deep/id_rsa", "app/lib/settings", "app/share/data", "elsewhere/key"] {
        project.write(secret, "SECRET");
    }
    symlink("../../elsewhere/real", project.path("app/bin/link")).unwrap();
    symlink("../../elsewhere/key", project.path("app/bin/key")).unwrap();
    let root = project.path("").display().to_string();
    let project = project.env("PATH", format!("{root}app/bin:{}", env::var("PATH").unwrap()));
    let ran = project.run(json!({"command": format!("greet; link; cd '{root}' && find . ! -type d | sort")}));
    assert_eq!(ran.text("summary"), "hello\nlinked\n./app/bin/greet\n./app/bin/link\n./elsewhere/real");
}

#[test]
fn rare_system_calls_are_refused_and_user_namespaces_need_their_key() {
    let script = r#"import ctypes, errno, socket
libc = ctypes.CDLL(None, use_errno=True)
def error_of(result): return errno.errorcode[ctypes.get_errno()] if result < 0 else "none"
print(error_of(libc.syscall(425, 1, None)), error_of(libc.socket(socket.AF_ALG, socket.SOCK_SEQPACKET, 0)))
print(error_of(libc.klogctl(10, None, 0)), error_of(libc.ioctl(0, 0x5412, b"x")), error_of(libc.unshare(0x10000000)))
"#;
    for project in both_users() {
        project.commit(&[("calls.py", script)]);
        for (is_allowed, unshare) in [(false, "EPERM"), (true, "none")] {
            let ran = project
                .run(json!({"command": "/usr/bin/python3 calls.py", "environment": {"user_namespaces": is_allowed}}));
            assert_eq!(ran.text("summary"), format!("ENOSYS EAFNOSUPPORT\nEPERM EPERM {unshare}"));
        }
    }
}

#[test]
fn an_agent_yields_the_processor_and_goes_first_when_memory_runs_out() {
    let own_score: i32 = fs::read_to_string("/proc/self/oom_score_adj").unwrap().trim().parse().unwrap();
    let own_niceness = rustix::process::nice(0).unwrap();
    for project in both_users() {
        let ran = project.run(json!({"command": "renice -n 0 $$ &>/dev/null; nice; cat /proc/self/oom_score_adj"}));
        assert_eq!(ran.text("summary"), format!("{}\n{}", (own_niceness + 10).min(19), (own_score + 500).min(1000)));
    }
}
