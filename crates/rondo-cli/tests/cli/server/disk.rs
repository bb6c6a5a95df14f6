//! What grows on disk stays in step with the work, and goes when nothing needs it.

use std::{fs, path::Path};

use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::support::{Project, Ran, server::Server};

fn bytes_in(folder: &Path) -> u64 {
    let files = WalkDir::new(folder).into_iter().flatten().filter_map(|entry| entry.metadata().ok());
    files.filter(fs::Metadata::is_file).map(|file| file.len()).sum()
}

fn with_setup(server: &Server) -> Value {
    json!({"command": "true", "repos": server.project.path("repo"), "environment": {"setup": "head -c 2M /dev/zero > ~/big"}})
}

#[test]
fn old_carried_patches_take_no_space_and_are_given_byte_for_byte() {
    let server = Server::new();
    let command = "head -c 9000 /dev/urandom | base64 > $(date +%s%N).txt; date +%N >> status.txt";
    let loop_path = server.create(json!({"command": command, "carry": true, "repos": server.project.path("repo")}));
    let patch_of = |run: &String| server.get(&format!("{run}/artifacts/carried.patch"));
    let runs = [(); 5].map(|()| {
        let run = server.fire(&loop_path);
        server.until_status(&run, "finished");
        (patch_of(&run), run)
    });
    let whole = || server.blobs("artifacts").iter().filter(|key| key.ends_with("carried.patch")).count();
    server.patience.wait_until("one patch is whole", whole, |count| *count == 1);
    assert!(runs.iter().all(|(patch, run)| patch_of(run) == *patch));
    server.project.write("third.patch", runs[2].0.as_str().unwrap());
    server.project.git(&["apply", "../third.patch"]);
    assert_eq!(server.project.git(&["status", "--short"]).lines().count(), 4);
}

#[test]
fn embedded_a_binary_file_that_changes_in_place_is_carried_in_little_space() {
    let project = Project::new();
    let command = "[ -e data.bin ] || seq -w 100000 | tr '\\n0' '\\0\\n' > data.bin; echo >> runs
                   { cat runs; echo -n changed; } | dd of=data.bin conv=notrunc status=none; git hash-object data.bin";
    let runs = [(); 4].map(|()| project.run(json!({"command": command, "carry": true})));
    let deltas = WalkDir::new(project.path("data/artifacts")).into_iter().flatten();
    let deltas = deltas.filter(|file| file.path().extension() == Some("delta".as_ref()));
    let sizes: Vec<u64> = deltas.map(|file| file.metadata().unwrap().len()).collect();
    assert!(sizes.len() == 3 && sizes.iter().all(|size| *size < 2000), "{sizes:?}");

    project.write("second.patch", project.rondo(&["carried", runs[1].text("id")]).stdout);
    project.git(&["apply", "../second.patch"]);
    assert_eq!(project.git(&["hash-object", "data.bin"]).trim(), runs[1].text("summary"));
}

#[test]
fn embedded_carried_work_that_a_conflict_has_stranded_stays_whole() {
    let project = Project::new();
    let run = || project.run(json!({"command": "date +%N > status.txt", "carry": true}));
    let [first, stranded] = [run(), run()];
    project.commit(&[("status.txt", "changed by hand\n")]);
    let [afresh, _, last] = [run(), run(), run()];
    let is_whole = |ran: &Ran| project.path(&format!("data/artifacts/{}/carried.patch", ran.text("id"))).exists();
    assert_eq!([&first, &stranded, &afresh, &last].map(is_whole), [false, true, false, true]);
}

#[test]
fn embedded_an_earlier_foreground_runs_carried_patch_is_made_on_request() {
    let project = Project::new();
    let runs = [(); 3].map(|()| project.run(json!({"command": "date +%N >> status.txt", "carry": true})));
    assert_eq!(project.rondo(&["carried", runs[1].text("id")]).stdout, runs[1].file("carried.patch"));
}

#[test]
fn embedded_a_kept_workspace_holds_only_what_no_patch_does_and_expires() {
    let project = Project::with_files(&[("large.txt", &"line\n".repeat(400_000))]);
    project.git(&["update-index", "--add", "--cacheinfo", &format!("160000,{},vendored", "1".repeat(40))]);
    project.git(&["commit", "-qm", "Add a submodule"]);
    let server = Server::start(project, &[]);
    let command = "head -c 2M /dev/zero > ~/cache; echo mine > vendored/note.txt; echo new > new.txt";
    let run = server.run(json!({"command": command, "checks": "true", "repos": server.project.path("repo")}));
    let folder = server.project.path(&format!("data/runs/{}", run["id"].as_str().unwrap()));
    server.patience.wait_until("the folder is small", || bytes_in(&folder), |bytes| *bytes < 1000);
    server.rondo(&["gc"]);
    assert_eq!(fs::read_to_string(folder.join("agent/work/vendored/note.txt")).unwrap(), "mine\n");
    server.rondo(&["gc", "--keep-workspaces", "0s"]);
    assert!(!folder.exists());
}

#[test]
fn embedded_a_mirror_is_packed_as_it_grows() {
    let mut random = fastrand::Rng::with_seed(16);
    let mut lines: Vec<String> = (0..24_000).map(|_| format!("{:032x}\n", random.u128(..))).collect();
    let server = Server::new();
    let loop_path = server.create(json!({"command": "true", "repos": server.project.path("repo")}));
    for number in 0..10 {
        lines[number] = "changed\n".into();
        server.project.commit(&[("lock.json", &lines.concat())]);
        assert_eq!(server.until_status(&server.fire(&loop_path), "finished")["outcome"], "unverified");
    }
    // Unpacked, it would hold ten copies of 440 kB.
    let size = || bytes_in(&server.project.path("data/mirrors"));
    server.patience.wait_until("the mirror is compact", size, |bytes| *bytes < 2_500_000);
}

#[test]
fn embedded_archiving_a_repositorys_last_loop_frees_its_setup_and_its_mirror() {
    let server = Server::new();
    let loops = [(); 2].map(|()| server.create(with_setup(&server)));
    let kept = || {
        let setups = bytes_in(&server.project.path("data/setups"));
        (setups > 1 << 20, bytes_in(&server.project.path("data/mirrors")) > 0)
    };
    for loop_path in &loops {
        server.until_status(&server.fire(loop_path), "finished");
    }
    server.ok(&format!("POST {}/archive", loops[0]), json!({}));
    server.rondo(&["gc"]);
    assert_eq!(kept(), (true, true));
    server.ok(&format!("POST {}/archive", loops[1]), json!({}));
    server.patience.wait_until("both are gone", kept, |kept| *kept == (false, false));
}

#[test]
fn embedded_gc_shows_what_takes_space_and_frees_caches_but_never_carried_work() {
    let server = Server::new();
    let mut keys = with_setup(&server);
    keys["command"] = "echo line >> notes; wc -l < notes".into();
    keys["carry"] = true.into();
    let loop_path = server.create(keys);
    server.until_status(&server.fire(&loop_path), "finished");
    server.patience.wait_until("the run's folder is gone", || server.project.live_run(), Option::is_none);
    let setups = |flags: &[&str]| {
        let usage = server.rondo(&[&["gc", "--keep-caches", "0s"], flags].concat())["usage"].take();
        let setups = usage.as_array().unwrap().iter().find(|it| it["kind"] == "setups").unwrap();
        ["bytes", "freed_bytes"].map(|key| setups[key].as_u64().unwrap() > 1 << 20)
    };
    assert_eq!(setups(&["--dry-run"]), [true, false]);
    assert_eq!(setups(&[]), [false, true]);
    assert_eq!(server.until_status(&server.fire(&loop_path), "finished")["summary"], "2");
}
