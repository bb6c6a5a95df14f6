//! However a run ends, nothing of it is left running and its work is kept.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{
    Project, Sleeper,
    model::{Model, ask},
    patience,
};

#[test]
fn a_stop_ends_an_agent_that_ignores_it_and_refuses_its_model_calls() {
    let model = Model::using(10);
    let sleeper = Sleeper::new();
    let project = Project::new().model(&model);
    let command = format!(
        r#"on_term() {{ {} > after-stop; }}; trap on_term TERM; {}; while :; do echo tick >> log; sleep 0.1; done"#,
        ask("m", 1, 9),
        sleeper.detach()
    );
    let running = project.start(json!({"command": command}));
    project.until_live_file("log");
    running.signal(Signal::INT);
    project.until_live_file("after-stop");
    running.signal(Signal::INT);

    let ran = running.wait().ended("stopped", "cancelled");
    assert!(!sleeper.is_alive() && model.calls().is_empty());
    assert!(
        ran.patch().contains("+tick\n") && ran.patch().contains("the run has been stopped\"}} 401"),
        "{}",
        ran.patch()
    );
}

#[test]
fn no_process_outlives_a_clean_exit_a_timeout_or_a_stop() {
    for project in
        [Project::new().with_patience(patience::TIMER), Project::new().with_patience(patience::TIMER).unprivileged()]
    {
        let sleeper = Sleeper::new();
        let start = format!("trap '' TERM; {}; touch work", sleeper.detach());
        project
            .run(json!({"setup": start, "command": format!("{start}; touch more"), "checks": start}))
            .ended("verified", "checks_passed");
        assert!(!sleeper.is_alive());

        let timed_out = project.run(json!({"command": format!("{start}; wait"), "limits": {"run": {"time": "3s"}}}));
        assert_eq!((timed_out.ended("failed", "timeout").changed(), sleeper.is_alive()), (vec!["work"], false));

        let running = project.start(json!({"command": format!("{start}; wait")}));
        sleeper.wait_until_alive();
        running.signal(Signal::TERM);
        running.wait().ended("stopped", "cancelled");
        assert!(!sleeper.is_alive());
    }
}

#[test]
fn a_sandbox_dies_with_rondo_and_the_next_run_saves_its_work() {
    for project in [Project::new(), Project::new().unprivileged()] {
        let sleeper = Sleeper::new();
        let running = project
            .start(json!({"command": format!("echo half > status.txt; trap '' TERM; {}; wait", sleeper.detach())}));
        sleeper.wait_until_alive();
        // A live run is not taken for an abandoned one.
        assert!(!project.run(json!({"command": "true"})).stderr.contains("interrupted") && sleeper.is_alive());
        running.signal(Signal::KILL);
        sleeper.wait_until_gone();

        assert!(project.start_again().wait().ended("unverified", "no_checks").stderr.contains("was interrupted"));
        let folders = fs::read_dir(project.path("data/artifacts")).unwrap().map(|entry| entry.unwrap().path());
        let patches: String =
            folders.filter_map(|folder| fs::read_to_string(folder.join("changes.patch")).ok()).collect();
        assert!(patches.contains("+half"));
        assert_eq!(fs::read_dir(project.path("data/runs")).unwrap().count(), 0);
    }
}

#[test]
fn killing_rondo_while_a_sandbox_starts_leaves_no_process() {
    let project = Project::new();
    let marker = project.path("data").display().to_string();
    let bubblewraps = || {
        let lines =
            fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| fs::read(entry.path().join("cmdline")).ok());
        lines.filter(|line| String::from_utf8_lossy(line).contains(&marker)).count()
    };
    project.write_loop(json!({"command": "sleep 900"}));
    for _ in 0..10 {
        let running = project.start_again();
        project.patience.spin_until("bubblewrap has started", bubblewraps, |count| *count > 0);
        running.signal(Signal::KILL);
        running.wait();
        project.patience.wait_until("no bubblewrap is left", bubblewraps, |count| *count == 0);
    }
}

#[test]
fn silence_stalls_and_a_trickle_meets_the_time_limit() {
    let limits = json!({"run": {"idle": "2s", "time": "5s"}});
    let asking = Project::new();
    let trickling = Project::new();
    let asking = asking.start(json!({"command": "printf 'May I push? [y/N] '; sleep 900", "limits": limits}));
    let trickling = trickling.start(json!({"command": "while :; do printf .; sleep 0.5; done", "limits": limits}));

    let ran = asking.wait().ended("failed", "stalled");
    assert_eq!(
        (ran.text("summary"), ran.text("detail")),
        ("May I push? [y/N]", "the agent was silent for 2s, after: May I push? [y/N]")
    );
    trickling.wait().ended("failed", "timeout");
}

#[test]
fn ctrl_z_suspends_no_limit_and_a_closed_terminal_stops_the_run() {
    // The suite itself may run under `nohup`.
    let project = Project::new().launched_by("env --default-signal=HUP");
    let sleeper = Sleeper::new();
    let running = project.start(json!({"command": format!("touch work; {}; wait", sleeper.detach())}));
    sleeper.wait_until_alive();
    running.signal(Signal::TSTP);
    running.signal(Signal::HUP);
    assert_eq!(running.wait().ended("stopped", "cancelled").changed(), ["work"]);
}

#[test]
fn a_run_under_nohup_outlives_its_terminal() {
    let project = Project::new().launched_by("nohup");
    let running = project.start(json!({"command": "touch begun; until test -e go; do sleep 0.05; done"}));
    project.until_live_file("begun");
    running.signal(Signal::HUP);
    fs::write(project.live_run().unwrap().join("agent/work/go"), "").unwrap();
    assert_eq!(running.wait().ended("unverified", "no_checks").changed(), ["begun", "go"]);
}

#[test]
fn a_stop_during_a_check_keeps_the_patch_and_verifies_nothing() {
    let project = Project::new();
    let sleeper = Sleeper::new();
    let running = project
        .start(json!({"command": "touch work", "checks": [format!("trap 'exit 0' TERM; {}; wait", sleeper.detach())]}));
    sleeper.wait_until_alive();
    running.signal(Signal::INT);
    assert_eq!(running.wait().ended("stopped", "cancelled").changed(), ["work"]);
}

#[test]
fn a_flood_of_output_keeps_its_start_and_end_and_can_be_stopped() {
    let project = Project::new().with_patience(patience::FLOOD);
    let command = "trap 'echo last words; exit' TERM; echo first words; yes | head -c 150M; touch flooded; yes";
    let running = project.start(json!({"command": command, "limits": {"run": {"log": "1M"}}}));
    project.until_live_file("flooded");
    assert!(running.peak_memory() < 24 * 1024, "{} KiB", running.peak_memory());
    running.signal(Signal::INT);

    let log = running.wait().ended("stopped", "cancelled").file("transcript.log");
    let dropped: u64 = log.split_once("[… ").unwrap().1.split(' ').next().unwrap().parse().unwrap();
    assert!(log.len() <= 1 << 20 && dropped >= 149 << 20);
    assert!(log[..200].contains("first words") && log[log.len() - 200..].contains("last words"));
}
