//! Events, which are the same whether a webhook or a poll brings them.

use serde_json::{Value, json};

use crate::support::{
    forge::{Item, Job, Person, SECRET, TestForge},
    gitea::Repo,
    relay::Relay,
    server::Server,
};

on_every_forge!(
    for_a_random_history_polling_and_webhooks_give_the_same_fires,
    a_new_trigger_hears_no_old_comment_and_a_quoted_mention_starts_nothing,
);

/// Makes a loop that hears these kinds of event, and whose filter lets none start a run.
fn listener(server: &Server, forge: &impl TestForge, kinds: &[&str]) -> String {
    let on: Vec<String> = kinds.iter().map(|kind| format!("{}:{kind}", forge.provider())).collect();
    server.create(json!({"command": "true", "repos": forge.url(), "triggers": {"on": on, "when": {"event.never": 1}}}))
}

/// Describes the event of each of a loop's fires, in the order of the alphabet.
fn heard(server: &Server, loop_path: &str) -> Vec<String> {
    let describe = |fire: &Value| {
        let event = server.get(&format!("/v1/events/{}", fire["event_id"].as_str().unwrap()));
        let fields =
            ["/issue/number", "/pull_request/number", "/label/name", "/comment/body", "/after", "/sender/login"];
        let values = fields.map(|field| event["payload"].pointer(field)).into_iter().flatten().map(Value::to_string);
        let kind = event["name"].as_str().unwrap().split_once(':').unwrap().1;
        format!("{kind} {}", values.collect::<Vec<_>>().join(" ")).replace('"', "")
    };
    let mut heard: Vec<String> = server.all(&format!("{loop_path}/fires?"), "fires").iter().map(describe).collect();
    heard.sort();
    heard
}

/// Does random things on the forge, and describes them as [`heard`] would.
fn make_history(forge: &impl TestForge, random: &mut fastrand::Rng) -> Vec<String> {
    let owner = forge.login(Person::Owner);
    let mut history = Vec::new();
    let mut issues: Vec<(u64, [bool; 3])> = Vec::new();
    for step in 0..40 {
        let person = random.choice([Person::Owner, Person::Outsider]).unwrap();
        let kind = if issues.is_empty() { 0 } else { random.u8(..10) };
        let chosen = random.usize(..issues.len().max(1));
        match (kind, issues.get_mut(chosen)) {
            (1 | 2, Some((number, _))) => {
                forge.comment(person, Item::Issue(*number), &format!("Remark{step}"));
                history.push(format!("issue_comment.created {number} Remark{step} {}", forge.login(person)));
            }
            (3..=5, Some((number, flags))) => {
                let index = random.usize(..2);
                let label = ["fix", "seen"][index];
                flags[index] ^= true;
                forge.set_label(Item::Issue(*number), label, flags[index]);
                let action = if flags[index] { "labeled" } else { "unlabeled" };
                history.push(format!("issues.{action} {number} {label} {owner}"));
            }
            (6 | 7, Some((number, [_, _, is_closed]))) => {
                *is_closed ^= true;
                forge.set_open(Item::Issue(*number), !*is_closed);
                history.push(format!("issues.{} {number} {owner}", if *is_closed { "closed" } else { "reopened" }));
            }
            (8, _) => history.push(format!("push {} {owner}", forge.commit("main", &[("count", &step.to_string())]))),
            (9, _) => forge.lag(random.bool()),
            _ => {
                let Item::Issue(number) = forge.open_issue(person, "An issue") else { unreachable!() };
                issues.push((number, [false; 3]));
                history.push(format!("issues.opened {number} {}", forge.login(person)));
            }
        }
    }
    forge.lag(false);
    history.sort();
    history
}

fn for_a_random_history_polling_and_webhooks_give_the_same_fires(forge: &impl TestForge) {
    let first = forge.git_on("main", &["rev-parse", "FETCH_HEAD"]);
    let ways =
        [json!({"poll": "1s"}), json!({"poll": "off", "secret": SECRET}), json!({"poll": "1s", "secret": SECRET})];
    let listeners = ways.map(|keys| {
        let server = forge.connect(keys.clone());
        let loop_path = listener(&server, forge, &["issues.*", "issue_comment.created", "push"]);
        (keys, server, loop_path)
    });
    let history = make_history(forge, &mut fastrand::Rng::with_seed(20));
    for (keys, server, loop_path) in &listeners {
        // The repository's first push may fall into the second in which the loop was made.
        let since = || heard(server, loop_path).into_iter().filter(|line| !line.contains(&first)).collect::<Vec<_>>();
        let fired = server.patience.wait_until("all has fired", since, |fired| fired.len() >= history.len());
        assert_eq!(fired, history, "{keys}");
    }
}

fn a_new_trigger_hears_no_old_comment_and_a_quoted_mention_starts_nothing(forge: &impl TestForge) {
    let server = forge.connect(json!({"poll": "1s"}));
    let earlier = listener(&server, forge, &["issues.opened"]);
    let issue = forge.open_issue(Person::Owner, "A question");
    forge.comment(Person::Owner, issue, "@bot, this is old.");
    let written = jiff::Timestamp::now().as_second();
    server.until_fires(&earlier, 1);
    // A forge gives times in whole seconds.
    server.patience.wait_until("the second has ended", || jiff::Timestamp::now().as_second(), |now| *now > written);

    let triggers = json!({"on": "forge:issue_comment.created", "when": {"event.comment.body": {"mentions": "@bot"}}});
    let loop_path = server.create(json!({"command": "true", "repos": forge.url(), "triggers": triggers}));
    for body in ["> @bot, please look.\n\nIt will.", "```\n@bot\n```", "Write `@bot` to call it.", "@bot, please look."]
    {
        forge.comment(Person::Owner, issue, body);
    }
    let fires = server.until_fires(&loop_path, 4);
    assert_eq!(fires, ["skipped filtered", "skipped filtered", "skipped filtered", "started admitted"]);
}

#[test]
fn a_status_that_comes_by_giteas_webhook_names_its_branch() {
    let repo = Repo::new();
    let server = repo.connect(json!({"poll": "off", "secret": SECRET}));
    let triggers = json!({"on": "forge:status", "when": {"event.branches.*.name": "main"}});
    let loop_path = server.create(json!({"command": "true", "repos": repo.url(), "triggers": triggers}));
    repo.git_on("main", &["push", "-q", "origin", "FETCH_HEAD:refs/heads/other"]);
    repo.report_job(&repo.commit("other", &[("a", "1")]), "tests", Job::Failed);
    assert_eq!(server.until_fires(&loop_path, 1), ["skipped filtered"]);
    repo.report_job(&repo.commit("main", &[("b", "1")]), "tests", Job::Failed);
    assert_eq!(server.until_fires(&loop_path, 2), ["skipped filtered", "started admitted"]);
}

#[test]
fn a_status_whose_branch_gitea_cannot_be_asked_for_is_found_by_a_poll() {
    let repo = Repo::new();
    let address = repo.url.split('/').nth(2).unwrap();
    let mut relay = Relay::to(address.rsplit(':').next().unwrap().parse().unwrap());
    let server = repo.connect(json!({"url": format!("http://{}", relay.address()), "poll": "1s", "secret": SECRET}));
    let triggers = json!({"on": "forge:status", "when": {"event.branches.*.name": "main"}});
    let repos = repo.url.replace(address, &relay.address());
    let loop_path = server.create(json!({"command": "true", "repos": repos, "triggers": triggers}));

    relay.cut();
    repo.report_job(&repo.commit("main", &[("a", "1")]), "tests", Job::Failed);
    let events = || server.get("/v1/events").to_string();
    server.patience.wait_for_words("gitea:status", events);
    relay.heal();
    assert_eq!(server.until_fires(&loop_path, 1), ["started admitted"]);
}

#[test]
fn a_long_timeline_on_gitea_loses_nothing() {
    let repo = Repo::new();
    let server = repo.connect(json!({"poll": "1s"}));
    let loop_path = listener(&server, &repo, &["issue_comment.created"]);
    let issue = repo.open_issue(Person::Owner, "A long talk");
    let mut written = 0;
    for length in [100, 102] {
        (written..length).for_each(|count| repo.comment(Person::Owner, issue, &format!("Remark {count}")));
        written = length;
        let fires = || server.all(&format!("{loop_path}/fires?"), "fires").len();
        assert_eq!(server.patience.wait_until("every comment has fired", fires, |count| *count >= length), length);
    }
}
