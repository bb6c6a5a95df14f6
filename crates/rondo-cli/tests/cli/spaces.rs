//! Workspaces are cleaned and used again. Each must be just as one that was built anew, whatever was done in it before.

use std::{fs, os::unix::fs::MetadataExt};

use serde_json::{Value, json};

use crate::support::{Project, pick, server::Server};

/// It spells out no path that a test commits, since such a file would be an input, and `setup` would run again.
const SETUP: &str = "mkdir -p deps/{a,b,c,d,empty} deps/closed/in ~/lib; for name in deps/{a,b,c,d,closed/in}/file ~/lib/file \
    /tmp/file; do echo made > $name; done; ln deps/a/f?le deps/a/link; ln -s a deps/symlink; chmod -R a-w deps/closed";

/// Prints all that a sandbox can see of its space, apart from times and from git's own files.
const DESCRIBE: &str = r#"
import hashlib, os, stat
for top in ["/work", "/home/rondo", "/tmp"]:
    for folder, folders, files in sorted(os.walk(top)):
        for path in sorted([folder] + [os.path.join(folder, name) for name in folders + files]):
            if "/.git" in path or path.startswith("/tmp/tmp."):
                continue
            about = os.lstat(path)
            content = open(path, "rb").read() if stat.S_ISREG(about.st_mode) else b""
            target = os.readlink(path) if os.path.islink(path) else ""
            print(path, oct(about.st_mode), hashlib.md5(content).hexdigest(), target, os.listxattr(path, follow_symlinks=False))
"#;

/// Changes the space in ways that leave as little sign as a sandbox can.
const SPOIL: &str = r#"
import mmap, os
def quietly(path):
    before = os.stat(path)
    with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[0:1] = mapped[1:2].upper()
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
for path in ["deps/a/link", "/home/rondo/lib/file", "/tmp/file"]:
    quietly(path)
os.rename("deps/b", "deps/swap"); os.rename("deps/c", "deps/b"); os.rename("deps/swap", "deps/c")
os.rename("src/1", "src/renamed")
os.rename("deps/d", "/work/deps/elsewhere"); os.symlink("elsewhere", "deps/d")
os.rmdir("deps/empty")
os.chmod("deps/closed/in/file", 0o644); quietly("deps/closed/in/file"); os.chmod("deps/closed/in/file", 0o444)
for path in ["/work", "/home/rondo", "src/2", "src/3/300"]:
    os.setxattr(path, "user.trace", b"left")
os.makedirs("/home/rondo/new/closed"); os.chmod("/home/rondo/new", 0)
os.mkfifo("/tmp/pipe"); os.chmod("/home/rondo/lib", 0o700)
open(".git/hooks/post-checkout", "w").write("left")
"#;

fn large_project() -> Project {
    let names: Vec<String> = (100..400).map(|number| format!("src/{}/{number}", number / 100)).collect();
    let mut files: Vec<(&str, &str)> = names.iter().map(|name| (name.as_str(), "tracked\n")).collect();
    files.extend([(".gitignore", "deps/\n.rondo/\n"), ("describe.py", DESCRIBE), ("spoil.py", SPOIL)]);
    Project::with_files(&files)
}

fn spares(project: &Project) -> usize {
    let keys = fs::read_dir(project.path("data/setups")).unwrap().flatten();
    keys.filter_map(|key| fs::read_dir(key.path().join("spares")).ok()).flatten().count()
}

#[test]
fn nothing_that_a_sandbox_did_reaches_the_next_and_what_it_left_alone_is_kept() {
    for project in [large_project(), large_project().unprivileged()] {
        let server = Server::on(None, project, &[]);
        let look = "test ! -e .git/hooks/post-checkout && python3 describe.py";
        let loop_path = server.create(json!({
            "repos": server.project.path("repo"), "environment": {"setup": SETUP},
            "command": format!("{look} > $RONDO_OUT/seen && stat -c %i src/2/200 && python3 spoil.py"),
            "checks": format!("git mv src/renamed src/1 && {look} | md5sum && python3 spoil.py"),
        }));
        let runs = [(); 3].map(|()| {
            let path = server.fire(&loop_path);
            let run = server.until_status(&path, "finished");
            assert_eq!(pick(&run, "outcome changes.files_changed"), json!(["verified", 100]), "{run}");
            server.patience.wait_until("both spaces are spares", || spares(&server.project), |count| *count == 2);
            (server.get(&format!("{path}/artifacts/seen")), run)
        });
        assert!(runs[0].0.as_str().unwrap().contains("/work/deps/closed/in/file 0o100444"), "{}", runs[0].0);
        for (by_agent, run) in &runs[1..] {
            assert_eq!((by_agent, &run["checks"]), (&runs[0].0, &runs[0].1["checks"]));
        }
        let kept = walkdir::WalkDir::new(server.project.path("data/setups")).into_iter().flatten();
        let kept = kept.filter(|entry| entry.path().ends_with("src/2/200"));
        let inodes: Vec<Value> = kept.map(|file| file.metadata().unwrap().ino().to_string().into()).collect();
        assert!(runs.iter().all(|(_, run)| inodes.contains(&run["summary"])), "{inodes:?}");
    }
}

#[test]
fn a_spare_is_brought_to_the_commit_of_each_run() {
    let project = large_project();
    let keys =
        json!({"environment": {"setup": SETUP}, "command": "python3 describe.py > $RONDO_OUT/seen", "checks": "true"});
    let look = || project.run(keys.clone()).file("seen");
    let first = look();

    // The commit hides two of the setup's files, one of them by a folder.
    project.git(&["rm", "-rq", "src/1"]);
    project.write("repo/deps/a/file", "tracked");
    project.write("repo/deps/b/file/inside", "tracked");
    project.git(&["add", "-f", "deps"]);
    project.commit(&[("src/2/200", "edited"), ("src/4/new", "")]);
    let from_spare = look();
    let anew = project.rondo(&["gc", "--keep-caches", "0s"]);
    assert_eq!((anew.exit, spares(&project)), (0, 0));
    assert!(!from_spare.contains("src/1") && from_spare.contains("src/4/new") && from_spare.contains("b/file/inside"));

    let reverted = || {
        project.git(&["revert", "--no-edit", "HEAD"]);
        look()
    };
    assert_eq!([reverted(), reverted(), reverted()], [first.clone(), from_spare, first]);
}

#[test]
fn files_of_the_setup_stay_out_of_the_patch_when_a_commit_stops_hiding_them() {
    let project = large_project();
    let keys =
        json!({"environment": {"setup": "mkdir -p deps; echo made | tee deps/x src/1/{y,y}"}, "command": "touch new"});
    project.commit(&[("src/1/.gitignore", "y\n")]);
    let changed = || project.run(keys.clone()).changed().join(" ");
    assert_eq!([changed(), changed()], ["new", "new"]);
    project.commit(&[("src/1/.gitignore", "")]);
    assert_eq!([changed(), changed()], ["new", "new"]);

    // A tracked file hides the setup's, which comes back once that is removed.
    project.commit(&[("src/1/y", "tracked")]);
    assert_eq!(changed(), "new");
    project.git(&["rm", "-q", "src/1/y"]);
    project.commit(&[]);
    assert_eq!(changed(), "new");
}

#[test]
fn the_loops_own_setup_and_earlier_stages_reach_checks_and_candidates_as_changes() {
    let project = large_project();
    let own =
        "rm -r deps/b src/3/300; chmod u+w deps/closed/in; touch deps/closed/in/own ~/own; chmod u-w deps/closed/in";
    let as_set_up = "test ! -e deps/b -a ! -e src/3/300 -a -e deps/closed/in/own -a -e deps/closed/in/file -a -e ~/own";
    let keys = json!({
        "environment": {"setup": SETUP}, "setup": own,
        "stages": [
            {"name": "first", "command": "rm src/fresh; mv src/1 src/one; touch deps/agents"},
            {"name": "second", "candidates": 2,
             "command": format!("{as_set_up} -a -e deps/agents -a ! -e src/fresh -a ! -e src/1 -a ! -e deps/rival && touch new deps/rival")},
        ],
        "checks": format!("{as_set_up} -a ! -e deps/agents -a ! -e deps/rival -a -e new -a -e src/one/100 -a ! -e src/fresh"),
    });
    // Each run's commit has a file that the spares' commit lacks.
    project.run(json!({"environment": {"setup": SETUP}, "command": "touch new", "checks": "true"}));
    for text in ["one", "two"] {
        project.commit(&[("src/fresh", text)]);
        let ran = project.run(keys.clone()).ended("verified", "checks_passed");
        let expected = json!([102, "passed", "passed"]);
        assert_eq!(pick(&ran.run, "changes.files_changed candidates.0.status candidates.1.status"), expected);
    }
}

#[test]
fn a_link_that_one_commit_has_in_the_place_of_a_setups_file_spoils_no_spare() {
    let project = large_project();
    let setup = "mkdir deps; for it in old new; do echo ${it}er > deps/${it}er; done; touch -d 2020-01-01 deps/older";
    let look = || project.run(json!({"environment": {"setup": setup}, "command": "cat deps/older deps/newer | xargs"}));
    assert_eq!(look().run["summary"], "older newer");
    fs::create_dir(project.path("repo/deps")).unwrap();
    std::os::unix::fs::symlink("older", project.path("repo/deps/newer")).unwrap();
    project.git(&["add", "-f", "deps"]);
    project.commit(&[("src/2/200", "edited")]);
    for _ in 0..3 {
        assert_eq!(look().run["summary"], "older older");
    }
    project.git(&["revert", "--no-edit", "HEAD"]);
    assert_eq!(look().run["summary"], "older newer");
}

#[test]
fn a_file_that_a_winning_candidate_deleted_stays_deleted_for_later_candidates() {
    let project = large_project();
    project.run(json!({"command": "touch new", "checks": "true"}));
    project.commit(&[("src/fresh", "")]);
    let stages = json!([
        {"name": "first", "candidates": 2, "command": "rm src/fresh"},
        {"name": "second", "candidates": 2, "command": "test ! -e src/fresh && echo new > new"},
    ]);
    let ran = project.run(json!({"stages": stages, "checks": "test ! -e src/fresh"}));
    assert_eq!(ran.ended("verified", "checks_passed").run["changes"]["files_changed"], 2);
}

#[test]
fn checks_see_the_line_ends_that_the_patchs_attributes_ask_for() {
    let keys = json!({"command": "echo 'src/** eol=crlf' > .gitattributes", "checks": "test $(wc -c < src/1/100) = 9"});
    large_project().run(keys).ended("verified", "checks_passed");
}

/// One git writes the list of tags while another reads it to check out the files. A list this long takes several writes.
#[test]
fn every_workspace_has_all_of_many_tags() {
    let project = large_project();
    let head = project.git(&["rev-parse", "HEAD"]);
    let tags: String = (1000..1500).map(|number| format!("{} refs/tags/v{number}\n", head.trim())).collect();
    project.write("repo/.git/packed-refs", &tags);
    let has_all = "test $(git tag | wc -l) = 500";
    for _ in 0..8 {
        let keys = json!({"command": format!("{has_all} && touch new"), "checks": has_all});
        project.run(keys).ended("verified", "checks_passed");
    }
}

/// Tools that are built on libgit2, such as Cargo, refuse an index that git wrote without a checksum.
#[test]
fn the_index_of_a_workspace_always_has_its_checksum() {
    let is_whole =
        "test $(head -c -20 .git/index | sha1sum | head -c 40) = $(tail -c 20 .git/index | od -An -tx1 | tr -d ' \\n')";
    let project = large_project();
    for setup in [json!([]), json!("touch made")] {
        let stages = json!([
            {"name": "first", "command": format!("{is_whole} && rm src/1/100 && touch new")},
            {"name": "second", "candidates": 2, "command": is_whole},
        ]);
        let checks = json!([format!("{is_whole} && rm src/2/200"), is_whole]);
        project.run(json!({"setup": setup, "stages": stages, "checks": checks})).ended("verified", "checks_passed");
    }
}

#[test]
fn removing_a_nested_repository_that_was_committed_by_accident_is_a_change() {
    let project = large_project();
    project.git(&["update-index", "--add", "--cacheinfo", &format!("160000,{},stray", "1".repeat(40))]);
    project.git(&["commit", "-qm", "Add a stray repository"]);
    assert_eq!(project.run(json!({"command": "git rm -q stray"})).run["changes"]["files_changed"], 1);
}

#[test]
fn a_file_that_cannot_be_read_still_goes_into_the_patch() {
    let command = "echo hidden | tee src/1/100 > src/new; chmod 0 src/1/100 src/new .gitignore; mkfifo src/2/.git{ignore,attributes}";
    let ran =
        large_project().unprivileged().run(json!({"command": command, "checks": "grep -q hidden src/new src/1/100"}));
    assert_eq!(ran.ended("verified", "checks_passed").run["changes"]["files_changed"], 2);
}

#[test]
fn team_loops_share_a_setup_where_project_base_environment_and_secrets_are_the_same() {
    let server = Server::new();
    server.project.git(&["branch", "release"]);
    server.ok("POST /v1/secrets", json!({"name": "TOKEN", "value": "made-up-value"}));
    let repo = server.project.path("repo");
    let stamp = |more: Value| {
        let mut keys =
            json!({"repos": repo, "environment": {"setup": "echo $RANDOM$RANDOM > ~/stamp"}, "command": "cat ~/stamp"});
        keys.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        let run = server.run(keys);
        assert_eq!(run["outcome"], "unverified", "{run}");
        run["summary"].clone()
    };
    let shared = stamp(json!({}));
    assert_eq!(stamp(json!({"command": "cat ~/stamp; touch other"})), shared);
    for other in [
        json!({"repos": [{"repo": repo, "base": "release"}]}),
        json!({"secrets": "TOKEN"}),
        json!({"visibility": "personal"}),
    ] {
        assert_ne!(stamp(other.clone()), shared, "{other}");
    }
}

#[test]
fn a_run_with_no_repository_gets_the_ready_sandbox_with_nothing_of_the_run_before() {
    let server = Server::new();
    let stand_ins = || {
        let ready = walkdir::WalkDir::new(server.project.path("data/sandbox")).max_depth(2).into_iter().flatten();
        let ready = ready.filter(|entry| entry.path().to_string_lossy().contains("/ready-"));
        ready.filter_map(|entry| Some(entry.metadata().ok()?.ino().to_string())).collect::<Vec<_>>()
    };
    let command = "test ! -e left -a ! -e ~/left -a ! -e /tmp/left && touch left ~/left /tmp/left && stat -c %i /work";
    server.run(json!({"command": command}));
    for _ in 0..2 {
        let waiting = server.patience.wait_until("a sandbox is ready", stand_ins, |inodes| inodes.len() > 4);
        let run = server.run(json!({"command": command}));
        assert_eq!(pick(&run, "outcome changes.files_changed"), json!(["unverified", 1]), "{run}");
        assert!(waiting.iter().any(|inode| run["summary"] == **inode), "{waiting:?} {run}");
    }
}
