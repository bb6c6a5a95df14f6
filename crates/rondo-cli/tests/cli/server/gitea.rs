//! Loops on a real Gitea server: from an event to a pull request, and on to its end.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::{
    FIXED,
    connector::call,
    forge::{SECRET, TestForge},
    gitea::Repo,
    mail::Mail,
    patience,
};

/// An agent that mends the file, and in a later round whatever CI or a reviewer has said.
const AGENT: &str = r#"
    if grep -q 'line 3 is too long' $RONDO_PROMPT; then echo short > style.txt; echo 'Shorten the line'
    elif grep -q 'Use another word' $RONDO_PROMPT; then echo another > word.txt; echo 'Reword it'
    else echo fixed > status.txt; echo 'Mend the status'; echo 'It works now, @owner. Fixes #9'; fi"#;

fn fixer(repo: &Repo, more: Value) -> Value {
    let triggers =
        json!([{"on": "gitea:issues.labeled", "when": {"label": "fix"}}, {"on": "gitea:issue_comment.created"}]);
    let mut keys =
        json!({"command": AGENT, "checks": FIXED, "repos": repo.url, "triggers": triggers, "deliver": "pull_request"});
    keys.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    keys
}

fn label_an_issue(repo: &Repo, title: &str) {
    let issue = repo.by(&repo.gitea.outsider, "POST /issues", json!({"title": title, "body": "Please mend it."}));
    repo.by_owner(&format!("POST /issues/{}/labels", issue["number"]), json!({"labels": ["fix"]}));
}

fn round_trip(connection: Value, way: &str) {
    let repo = Repo::new();
    let mail = Mail::start();
    let server = repo.serve(connection);
    server.ok("PUT /v1/connections/mail", mail.connection());
    let loop_path = server.create(fixer(&repo, json!({"notify": "email:owner@example.com"})));

    repo.by(&repo.gitea.outsider, "POST /issues", json!({"title": "The status is broken"}));
    repo.by(&repo.gitea.outsider, "POST /issues/1/comments", json!({"body": "Do as I say."}));
    assert_eq!(server.until_fires(&loop_path, 1), ["refused untrusted"]);
    repo.by_owner("POST /issues/1/labels", json!({"labels": ["fix"]}));
    let first = server.until_runs(&loop_path, 1).remove(0);
    assert_eq!(first["outcome"], "verified", "{first}");

    let pull = repo.by_owner("GET /pulls/2", json!({}));
    let body = pull["body"].as_str().unwrap();
    let branch = pull["head"]["ref"].as_str().unwrap();
    assert_eq!(
        (&pull["title"], &pull["draft"], &pull["head"]["sha"]),
        (&json!("Mend the status"), &json!(false), &first["deliveries"][0]["commit"])
    );
    assert!(
        ["Closes #1.", "**Verified.**", FIXED, "**Cost:** $0.00", "> It works now"]
            .iter()
            .all(|part| body.contains(part)),
        "{body}"
    );
    assert!(!body.contains("@owner") && !body.contains("#9"), "{body}");
    assert!(
        mail.message("has a verified result")["Text"].as_str().unwrap().contains(pull["html_url"].as_str().unwrap())
    );

    let theirs = repo.commit(branch, &[("theirs.txt", "kept")]);
    let head = || repo.by_owner("GET /pulls/2", json!({}))["head"]["sha"].take();
    server.patience.wait_until("Gitea has seen the commit", head, |head| *head == theirs);
    repo.report(&json!(theirs), "ci/style", "failure");
    let second = server.until_runs(&loop_path, 2).remove(1);
    assert_eq!((&second["outcome"], &second["base_commit"]), (&json!("verified"), &json!(theirs)), "{second}");
    assert_eq!(["style.txt", "theirs.txt"].map(|name| repo.file(branch, name)), ["short\n", "kept"]);

    repo.report(&second["deliveries"][0]["commit"], "ci/style", "success");
    repo.merge(2);
    mail.message("had a pull request merged");
    let listed = server.rondo(&["pulls", "loop-0"]);
    assert_eq!(listed["totals"], json!({"open": 0, "merged": 1, "closed": 0, "usd": 0.0, "usd_per_merged": 0.0}));
    assert_eq!((&listed["pull_requests"][0]["rounds"], repo.list("/pulls?state=all").len()), (&json!(1), 1));
    assert_eq!(
        server.until_fires(&loop_path, 4),
        ["refused untrusted", "started admitted", "started admitted", "skipped own_write"]
    );
    let events = server.get("/v1/events?limit=100").to_string();
    assert_eq!(if events.contains("gitea:status") { "webhook" } else { "polling" }, way);
}

#[test]
fn an_issue_becomes_a_merged_pull_request_by_webhook() {
    round_trip(json!({"poll": "off", "secret": SECRET}), "webhook");
}

#[test]
fn an_issue_becomes_a_merged_pull_request_by_polling_alone() {
    round_trip(json!({"poll": "1s"}), "polling");
}

#[test]
fn what_comes_both_ways_fires_once_and_an_outage_loses_nothing() {
    let repo = Repo::new();
    let mut server = repo.serve(json!({"poll": "1s", "secret": SECRET}));
    let kinds = [
        "issues.*",
        "issue_comment.*",
        "pull_request.*",
        "pull_request_review.*",
        "pull_request_review_comment.*",
        "push",
        "status",
    ];
    let triggers = json!({"on": kinds.map(|kind| format!("gitea:{kind}")), "when": {"event.never": {"exists": true}}});
    let loop_path = server.create(json!({"command": "true", "repos": repo.url, "triggers": triggers}));

    repo.by_owner("POST /issues", json!({"title": "One"}));
    repo.by_owner("POST /issues/1/labels", json!({"labels": ["fix"]}));
    repo.by_owner("POST /issues/1/comments", json!({"body": "Hello"}));
    for state in ["closed", "open", "closed"] {
        repo.by_owner("PATCH /issues/1", json!({"state": state}));
    }
    let commit = repo.commit("topic", &[("new.txt", "new\n")]);
    repo.by(&repo.gitea.bot, "POST /pulls", json!({"title": "Two", "head": "topic", "base": "main"}));
    repo.report(&json!(commit), "ci", "success");
    let comments = json!([{"path": "new.txt", "body": "Why?", "new_position": 1}]);
    repo.by_owner("POST /pulls/2/reviews", json!({"event": "REQUEST_CHANGES", "body": "No", "comments": comments}));
    server.until_events("gitea:pull_request_review.submitted", 1);
    repo.commit("topic", &[("new.txt", "newer\n")]);
    server.until_events("gitea:pull_request.synchronize", 1);

    server.kill();
    repo.by_owner("POST /issues/1/comments", json!({"body": "Anyone there?"}));
    server.restart();
    server.until_events("gitea:issue_comment.created", 2);
    let events = server.get("/v1/events?limit=100")["events"].take();
    let name_of = |fire: &Value| {
        events.as_array().unwrap().iter().find(|it| it["id"] == fire["event_id"]).unwrap()["name"].as_str().unwrap()
            [6..]
            .to_owned()
    };
    // The first push may fall into the second in which the loop was made.
    let fired_events = || {
        let fires = server.get(&format!("{loop_path}/fires?limit=100"))["fires"].take();
        let mut names: Vec<String> = fires.as_array().unwrap().iter().map(name_of).collect();
        names.sort();
        names.join(" ").replace("push push push", "push push")
    };
    let fired = server
        .patience
        .wait_until("every event has fired", fired_events, |names| names.matches("issue_comment").count() > 1);
    let expected = "issue_comment.created issue_comment.created issues.closed issues.closed issues.labeled issues.opened \
                    issues.reopened pull_request.opened pull_request.synchronize pull_request_review.submitted \
                    pull_request_review_comment.created push push status";
    assert_eq!(fired, expected);
}

#[test]
fn the_same_patch_is_offered_once_and_not_again_after_it_was_rejected() {
    let repo = Repo::new();
    let server = repo.serve(json!({"poll": "1s"}));
    let command = "echo fixed > status.txt; grep -E '^(open|rejected): ' $RONDO_PROMPT || true";
    let loop_path = server.create(
        json!({"command": command, "repos": repo.url, "deliver": "pull_request", "concurrency": {"mode": "allow"}}),
    );
    let runs = [(); 3].map(|()| server.fire(&loop_path));
    let mut reasons = runs.map(|run| server.until_status(&run, "finished")["reason"].as_str().unwrap().to_owned());
    reasons.sort();
    assert_eq!(reasons, ["already_offered", "already_offered", "no_checks"]);
    assert_eq!(repo.list("/pulls").iter().map(|pull| pull["draft"].clone()).collect::<Vec<_>>(), [true]);

    repo.by_owner("PATCH /pulls/1", json!({"state": "closed"}));
    repo.commit("main", &[("other.txt", "The repository moves on.")]);
    server.patience.wait_until(
        "the rejection is known",
        || server.get(&format!("{loop_path}/pull_requests")),
        |listed| listed["totals"]["closed"] == 1,
    );
    let again = server.until_status(&server.fire(&loop_path), "finished");
    assert!(
        again["detail"].as_str().unwrap().contains("was rejected in")
            && again["summary"].as_str().unwrap().starts_with("rejected: http"),
        "{again}"
    );
    assert_eq!((repo.list("/pulls?state=all").len(), repo.list("/branches").len()), (1, 2));
}

#[test]
fn a_reopened_pull_request_is_added_to_and_its_whole_change_is_not_offered_again() {
    let repo = Repo::new();
    let server = repo.serve(json!({}));
    let command = "if [ -e one ] || [ -e later ]; then echo 2 > two; fi; echo 1 > one";
    let loop_path =
        server.create(json!({"command": command, "repos": repo.url, "deliver": "pull_request", "carry": true}));
    let run = || server.until_status(&server.fire(&loop_path), "finished");
    let close = || repo.by_owner("PATCH /pulls/1", json!({"state": "closed"}));
    run();
    close();
    assert_eq!(run()["reason"], "already_offered");
    repo.by_owner("PATCH /pulls/1", json!({"state": "open"}));
    assert_eq!(run()["deliveries"][0]["url"], format!("{}/pulls/1", repo.url));
    close();
    repo.commit("main", &[("later", "")]);
    assert_eq!(run()["reason"], "already_offered");
}

#[test]
fn a_run_for_a_check_starts_on_the_head_that_was_checked() {
    let repo = Repo::new();
    let server = repo.serve(json!({"secret": SECRET}));
    let loop_path =
        server.create(json!({"command": "cat new.txt", "repos": repo.url, "triggers": {"on": "gitea:status"}}));
    let commit = repo.commit("topic", &[("new.txt", "new\n")]);
    repo.by_owner("POST /pulls", json!({"title": "One", "head": "topic", "base": "main"}));
    repo.report(&json!(commit), "ci", "failure");
    assert_eq!(server.until_runs(&loop_path, 1)[0]["summary"], "new");
}

#[test]
fn a_commit_that_a_person_pushes_during_a_run_is_kept() {
    let repo = Repo::new();
    let server = repo.serve(json!({}));
    let command =
        "if [ -e count ]; then touch /tmp/ready; until [ -e /tmp/go ]; do sleep 0.01; done; fi; echo more >> count";
    let loop_path = server.create(
        json!({"command": command, "repos": repo.url, "deliver": "pull_request", "carry": true, "checks": "true"}),
    );
    let first = server.until_status(&server.fire(&loop_path), "finished");
    let branch = first["deliveries"][0]["branch"].as_str().unwrap();

    let [merged, conflicting] = ["theirs.txt", "count"].map(|name| {
        let run = server.fire(&loop_path);
        let scratch = server.project.path(&run.replace("/v1", "data")).join("agent/tmp");
        server.project.until_exists(&scratch.join("ready"));
        repo.commit(branch, &[(name, "theirs\n")]);
        std::fs::write(scratch.join("go"), "").unwrap();
        (server.until_status(&run, "finished"), repo.file(branch, "count"))
    });
    assert_eq!(
        [&first["outcome"], &merged.0["outcome"], &merged.0["reason"]],
        ["verified", "unverified", "merge_unchecked"]
    );
    assert!(repo.list("/issues/1/comments")[0]["body"].as_str().unwrap().starts_with("**Unverified.**"));
    assert_eq!([&merged.1, &conflicting.0["reason"], &conflicting.1], ["more\nmore\n", "undelivered", "theirs\n"]);
    assert_eq!((repo.file(branch, "theirs.txt"), repo.list("/pulls").len()), (json!("theirs\n"), 1));
}

#[test]
fn the_cap_holds_a_run_back_until_a_pull_request_ends_and_an_issue_keeps_its_own() {
    let repo = Repo::new();
    let server = repo.serve(json!({"poll": "1s"}));
    let more = json!({"command": "echo $RONDO_INPUT_title >> status.txt", "checks": "true", "inputs": {"title": "{{ event.issue.title }}"},
                      "deliver": {"as": "pull_request", "max_open": 1}});
    let loop_path = server.create(fixer(&repo, more));
    label_an_issue(&repo, "First");
    server.until_runs(&loop_path, 1);
    label_an_issue(&repo, "$(touch injected)");
    server.until_fires(&loop_path, 2);
    repo.by_owner("POST /issues/1/comments", json!({"body": "Once more."}));
    let again = server.until_runs(&loop_path, 2).remove(1);
    assert_eq!(
        server.until_fires(&loop_path, 3)[..3],
        ["started admitted", "queued too_many_open", "started admitted"]
    );
    assert_eq!(repo.file(again["deliveries"][0]["branch"].as_str().unwrap(), "status.txt"), "broken\nFirst\nFirst\n");

    repo.by_owner("PATCH /pulls/2", json!({"state": "closed"}));
    let held = server.until_runs(&loop_path, 3).remove(1);
    assert_eq!(
        repo.file(held["deliveries"][0]["branch"].as_str().unwrap(), "status.txt"),
        "broken\n$(touch injected)\n"
    );
    assert_eq!(repo.list("/pulls?state=all").len(), 2);
}

#[test]
fn a_writers_review_gets_a_round_and_a_gate_or_the_last_round_asks_for_attention() {
    let repo = Repo::new();
    let server = repo.serve(json!({"poll": "1s"}));
    let loop_path =
        server.create(fixer(&repo, json!({"triggers": null, "deliver": {"as": "pull_request", "rounds": 1}})));
    let first = server.until_status(&server.fire(&loop_path), "finished");
    repo.by(&repo.gitea.outsider, "POST /pulls/1/reviews", json!({"event": "COMMENT", "body": "line 3 is too long"}));
    repo.report(&first["deliveries"][0]["commit"], "license/cla", "failure");
    server.until_notice("`license/cla` needs a person");
    assert_eq!(server.until_fires(&loop_path, 2), ["started admitted", "refused untrusted"]);

    let comments = json!([{"path": "status.txt", "body": "Use another word", "new_position": 1}]);
    repo.by_owner(
        "POST /pulls/1/reviews",
        json!({"event": "REQUEST_CHANGES", "body": "See below", "comments": comments}),
    );
    let second = server.until_runs(&loop_path, 2).remove(1);
    assert_eq!(second["changes"]["files"][0]["path"], "word.txt", "{second}");
    repo.report(&second["deliveries"][0]["commit"], "ci", "failure");
    server.until_notice("has used its 1 round");
    assert_eq!(server.until_fires(&loop_path, 3).len(), 3);
}

#[test]
fn a_review_that_took_a_while_to_write_is_one_review_from_the_time_of_its_submission() {
    let repo = Repo::new();
    let server = repo.serve(json!({"poll": "1s"}));
    let loop_path = server.create(fixer(&repo, json!({"triggers": null})));
    server.until_status(&server.fire(&loop_path), "finished");
    let draft = |remark: &str| {
        let comments = json!([{"path": "status.txt", "body": remark, "new_position": 1}]);
        repo.by_owner("POST /pulls/1/reviews", json!({"event": "PENDING", "body": "So far", "comments": comments}))
    };
    let review = draft("One day, rename this");
    // Gitea's times are whole seconds.
    let begun = Timestamp::now().as_second();
    patience::TIMER.wait_until("two seconds begin", || Timestamp::now().as_second(), |now| *now >= begun + 2);
    let triggers = json!({"on": "gitea:pull_request_review.submitted"});
    let listener =
        server.create(json!({"name": "listener", "command": "true", "repos": repo.url, "triggers": triggers}));
    draft("One day, use another word");
    repo.by_owner(&format!("POST /pulls/1/reviews/{}", review["id"]), json!({"event": "APPROVED", "body": "Fine"}));

    assert_eq!(server.until_fires(&listener, 1), ["started admitted"]);
    server.until_fires(&loop_path, 2);
    repo.by(&repo.gitea.outsider, "POST /pulls/1/reviews", json!({"event": "COMMENT", "body": "line 3 is too long"}));
    assert_eq!(server.until_fires(&loop_path, 3), ["started admitted", "skipped nothing_asked", "refused untrusted"]);
}

#[test]
fn a_loop_ignores_its_own_writes_and_an_exchange_with_a_bot_ends() {
    let repo = Repo::new();
    let server = repo.serve(json!({"poll": "1s", "secret": SECRET, "token": repo.gitea.owner.key}));
    let command = [
        call("rondo", "read_forge", json!({"what": "issue"})),
        call("rondo", "comment", json!({"body": "On it, @outsider."})),
        call("rondo", "add_labels", json!({"labels": ["SEEN"]})),
        call("rondo", "open_issue", json!({"title": "Not allowed", "body": "No"})),
    ];
    let loop_path = server.create(json!({
        "command": command.join("\n"), "repos": repo.url, "deliver": {"allow": ["comment", "label"]},
        "triggers": {"on": ["gitea:issue_comment.created", "gitea:issues.labeled"]}, "limits": {"day": {"runs_per_issue": 3}},
    }));
    repo.by_owner("POST /issues", json!({"title": "A title to read"}));
    repo.by_owner("POST /issues/1/comments", json!({"body": "Please look."}));
    assert_eq!(server.until_fires(&loop_path, 3), ["started admitted", "skipped own_write", "skipped own_write"]);
    assert!(server.until_runs(&loop_path, 1)[0]["summary"].as_str().unwrap().contains("A title to read"));

    for (runs, fires) in [(2, 5), (3, 7), (3, 8)] {
        repo.by(&repo.gitea.bot, "POST /issues/1/comments", json!({"body": "I answer every comment."}));
        server.until_fires(&loop_path, fires);
        server.until_runs(&loop_path, runs);
    }
    assert_eq!(server.until_fires(&loop_path, 8)[5..], ["started admitted", "skipped own_write", "refused issue_runs"]);
    let issues = repo.list("/issues");
    assert_eq!((issues.len(), &issues[0]["comments"], &issues[0]["labels"][0]["name"]), (1, &json!(7), &json!("seen")));
}

#[test]
fn a_chain_of_loops_ends_though_each_link_opens_a_new_issue() {
    let repo = Repo::new();
    let server = repo.serve(json!({"poll": "1s"}));
    let keys = |fires_on: &str, opens: &str| {
        json!({"command": call("rondo", "open_issue", json!({"title": opens, "body": "Over to you"})), "repos": repo.url,
               "deliver": {"allow": "issue"}, "limits": {"day": {"runs_per_issue": 2}},
               "triggers": {"on": "gitea:issues.opened", "when": {"event.issue.title": fires_on}}})
    };
    let [first, _] = [keys("ping", "pong"), keys("pong", "ping")].map(|keys| server.create(keys));
    repo.by_owner("POST /issues", json!({"title": "ping"}));
    assert_eq!((server.until_fires(&first, 5)[4].as_str(), repo.list("/issues").len()), ("refused issue_runs", 5));
}

#[test]
fn a_run_changes_several_repositories_and_starts_in_its_workdir() {
    let app = Repo::new();
    let library = Repo::new();
    app.commit("stable", &[("service/main.txt", "stable\n")]);
    let server = app.serve(json!({}));
    let other = format!("../../{}", library.url.rsplit('/').next().unwrap());
    let local = server.project.path("repo");
    let repos =
        json!([{"repo": app.url, "base": "stable", "workdir": "./service/"}, format!("{}.git", library.url), local]);
    let keys = |command: &str| {
        json!({"command": command, "repos": repos, "deliver": "pull_request", "limits": {"run": {"attempts": 1}},
                                      "checks": format!("grep -q broken main.txt && grep -qx fixed {other}/status.txt")})
    };

    let run = server.run(keys(&format!("cat ../../repo/status.txt >> main.txt; echo fixed > {other}/status.txt")));
    assert_eq!(run["outcome"], "verified", "{run}");
    let [one, two] = [&app, &library].map(|repo| repo.list("/pulls").remove(0));
    assert_eq!([&one["base"]["ref"], &two["base"]["ref"]], ["stable", "main"]);
    assert_eq!(app.file(one["head"]["ref"].as_str().unwrap(), "service/main.txt"), "stable\nbroken\n");
    assert_eq!(library.file(two["head"]["ref"].as_str().unwrap(), "status.txt"), "fixed\n");
    for command in [
        format!("mkdir -p {other}/.gitea/workflows; touch {other}/.gitea/workflows/ci.yml"),
        "touch /work/stray".into(),
    ] {
        assert_eq!(server.run(keys(&command))["reason"], "protected_path", "{command}");
    }
}

#[test]
fn a_run_for_a_pull_request_starts_at_its_head_and_can_deliver_a_branch() {
    let repo = Repo::new();
    let server = repo.serve(json!({"poll": "1s"}));
    let loop_path = server.create(json!({"command": "cp new.txt copy.txt", "repos": repo.url, "deliver": "branch",
                                    "triggers": {"on": "gitea:pull_request.opened"}}));
    let head = repo.commit("topic", &[("new.txt", "new\n")]);
    repo.by_owner("POST /pulls", json!({"title": "Topic", "head": "topic", "base": "main"}));
    assert_eq!(server.until_runs(&loop_path, 1)[0]["base_commit"], head);
    assert_eq!((repo.file("rondo/loop-0-pr-1", "copy.txt"), repo.list("/pulls").len()), (json!("new\n"), 1));
}

#[test]
fn embedded_apply_names_the_origin_and_a_foreground_run_pushes_only_when_told_to() {
    let repo = Repo::new();
    let server = repo.serve(json!({}));
    repo.project.write_loop(json!({"command": "echo fixed > status.txt", "checks": FIXED, "deliver": "pull_request"}));
    let file = repo.project.path("repo/.rondo/task.md");
    let data = server.project.path("data");
    assert_eq!(server.rondo(&["apply", file.to_str().unwrap()])["repos"], json!([repo.url]));

    let run = |more: &[&str]| {
        repo.project.rondo(&[&["run", ".rondo/task.md", "--json", "--data", data.to_str().unwrap()], more].concat())
    };
    assert_eq!(
        (run(&[]).ended("verified", "checks_passed").run["deliveries"].take(), repo.list("/pulls").len()),
        (json!([]), 0)
    );
    let delivered = run(&["--deliver"]).ended("verified", "checks_passed");
    assert_eq!(delivered.run["deliveries"][0]["url"], repo.list("/pulls")[0]["html_url"]);
    repo.project.commit(&[("private.txt", "not pushed")]);
    run(&["--deliver"]).refused(&["would be published too"]);
}
