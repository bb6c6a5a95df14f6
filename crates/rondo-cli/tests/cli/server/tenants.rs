//! Orgs, projects and people share one server, and none finds what is another's.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::{
    Project,
    connector::call,
    model::{Model, ask},
    patience,
    server::{Api, Server},
};

/// Prints all that a sandbox can find: its variables, its files, git's objects, its context and the findings. Each line
/// is reversed, so that a secret is not masked.
fn search_command() -> String {
    format!(
        "(env; cat $RONDO_PROMPT; git cat-file --batch-all-objects --batch; git --git-dir=/rondo/mirror log --all; \
         grep -rah MARK /work /rondo /tmp ~; {}; {}) 2>&1 | grep -ao 'MARK[a-z0-9]*END' | sort -u | rev",
        call("rondo", "read_context", json!({})),
        call("rondo", "list_findings", json!({}))
    )
}

struct Person {
    api: Api,
    /// The project's id, which is unique on the server.
    project: u64,
}

/// Something that has been planted, and who may see it.
struct Marker {
    text: String,
    project: u64,
    /// The index of the only person who may see it, if it is personal.
    owner: Option<usize>,
}

/// Gives an admin and two members in each of two projects of the admin's org.
fn people_of(admin: &Api) -> Vec<Person> {
    let first = admin.get("/v1/projects")["projects"][0]["id"].take();
    let second = admin.ok("POST /v1/projects", json!({}))["id"].take();
    let mut people = Vec::new();
    for project in [first, second].map(|id| id.as_u64().unwrap()) {
        for (index, role) in ["admin", "member", "member"].into_iter().enumerate() {
            let user = admin.ok("POST /v1/users", json!({"name": format!("user-{project}-{index}"), "role": role}));
            let scopes = ["read", "write", "fire", "admin"];
            let key = json!({"name": "own", "user_id": user["id"], "project_id": project, "scopes": scopes});
            people
                .push(Person { api: admin.with_key(admin.ok("POST /v1/keys", key)["key"].as_str().unwrap()), project });
        }
    }
    people
}

fn run_as(person: &Person, keys: Value) -> Value {
    let made = person.api.ok("POST /v1/loops", keys);
    let run =
        person.api.until_status(&person.api.fire(&format!("/v1/loops/{}", made["id"].as_str().unwrap())), "finished");
    assert_ne!(run["outcome"], "failed", "{run}");
    run
}

/// Gives the bodies of every route of the API that can be read, filled in with everyone's ids, and of the pages.
fn all_answers(person: &Person, routes: &[String], runs: &[Value]) -> String {
    let api = &person.api;
    let sign_in = api.request("POST /sign-in").header("origin", &api.url).body(format!("key={}", api.key));
    let cookie = api.head_of(sign_in).1["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned();
    let mut paths = BTreeSet::new();
    for (route, run) in routes.iter().flat_map(|route| runs.iter().map(move |run| (route, run))) {
        let is_of_a_run = route.contains("runs/{id}");
        let id = run[if is_of_a_run { "id" } else { "loop_id" }].as_str().unwrap();
        let path = route.replace("{id}", id).replace("{name}", if is_of_a_run { "changes.patch" } else { "notes" });
        let org = if person.project <= 2 { "default" } else { "guest" };
        paths.insert(path.replace("{project}", &person.project.to_string()).replace("{org}", org));
    }
    let events = api.get("/v1/events?limit=100")["events"].take();
    paths
        .extend(events.as_array().unwrap().iter().map(|event| format!("/v1/events/{}", event["id"].as_str().unwrap())));
    let read = |path: &String| {
        let request = api.request(&format!("GET {path}")).bearer_auth(&api.key).header("cookie", &cookie);
        api.answer(request).1.to_string()
    };
    paths.iter().map(read).collect()
}

#[test]
fn no_marker_of_one_org_project_or_person_is_found_by_another() {
    let mut random = fastrand::Rng::with_seed(16);
    let server = Server::start(Project::new().with_patience(patience::FLOOD), &["--rate", "100000"]);
    let mut people = people_of(&server);
    people.extend(people_of(&server.as_new_org("guest")));
    let repo = server.project.path("repo");

    let mut turns: Vec<usize> = (0..people.len()).collect();
    random.shuffle(&mut turns);
    let (mut markers, mut runs) = (Vec::new(), Vec::new());
    for (turn, &index) in turns.iter().enumerate() {
        let person = &people[index];
        let is_personal = turn % 3 != 0;
        let [secret, work] = [(); 2].map(|()| format!("MARK{:016x}END", random.u64(..)));
        person.api.ok("POST /v1/secrets", json!({"name": format!("SECRET_{index}"), "value": secret}));
        let finding = json!({"title": work, "analysis": "a", "recommendation": "r", "expected_improvement": "e", "evidence": [work]});
        let command = format!(
            "echo {work} > {index}.txt; ({}; {}; {}) >&2; echo {work}",
            call("rondo", "record_finding", finding),
            call("rondo", "post_to_feed", json!({"message": work})),
            call("rondo", "ask_for_attention", json!({"message": work})),
        );
        runs.push(run_as(
            person,
            json!({
                "name": format!("plant-{index}"), "label": work, "command": command, "repos": repo, "carry": true,
                "secrets": format!("SECRET_{index}"), "context": {"name": "notes", "feed": true}, "notify": "inbox",
                "visibility": if is_personal { "personal" } else { "team" },
            }),
        ));
        markers.push(Marker { text: secret, project: person.project, owner: None });
        markers.push(Marker { text: work, project: person.project, owner: is_personal.then_some(index) });
    }

    let document = server.get("/openapi.json");
    let readable = document["paths"].as_object().unwrap().iter().filter(|(_, methods)| methods["get"].is_object());
    // A stream would not end.
    let mut routes: Vec<String> =
        readable.map(|(route, _)| route.clone()).filter(|route| !route.ends_with("/stream")).collect();
    let pages = "/ /loops /loops/{id} /runs/{id} /inbox /events /findings /contexts /contexts/{name} /secrets /audit";
    routes.extend(pages.split(' ').map(str::to_owned));
    for (index, person) in people.iter().enumerate() {
        let listed = person.api.get("/v1/secrets")["secrets"].take();
        let secrets: Vec<&Value> = listed.as_array().unwrap().iter().map(|secret| &secret["name"]).collect();
        let search = json!({
            "name": format!("search-{index}"), "command": search_command(), "repos": repo, "secrets": secrets,
            "context": "notes", "visibility": "personal",
        });
        let in_sandbox: String = run_as(person, search)["summary"].as_str().unwrap().chars().rev().collect();
        let found = in_sandbox + &all_answers(person, &routes, &runs);
        for Marker { text, project, owner } in &markers {
            let may_see = *project == person.project && owner.is_none_or(|owner| owner == index);
            assert_eq!(
                found.contains(text),
                may_see,
                "person {index} and {text}, of the project {project} and {owner:?}"
            );
        }
    }
}

#[test]
fn a_sandbox_has_the_history_of_its_own_branch_and_of_no_other() {
    let server = Server::new();
    let project = &server.project;
    project.git(&["tag", "-a", "-m", "First", "v1"]);
    project.git(&["checkout", "-qb", "embargo"]);
    project.commit(&[("fix.txt", "MARKembargoEND")]);
    project.git(&["tag", "v2"]);
    project.git(&["checkout", "-q", "main"]);
    let command = "git describe --tags --abbrev=0; git cat-file --batch-all-objects --batch | grep -ac MARK; true";
    let seen_from = |base: &str| {
        let repos = json!([{"repo": project.path("repo"), "base": base}]);
        server.run(json!({"command": command, "repos": repos}))["summary"].take()
    };
    assert_eq!(["embargo", "main"].map(seen_from), ["v2\n1", "v1\n0"]);
}

#[test]
fn the_operator_lists_caps_and_suspends_an_org() {
    let model = Model::using(100);
    let server = Server::start(Project::new().model(&model), &[]);
    let guest = server.with_key(server.rondo(&["orgs", "add", "guest"])["admin_key"].as_str().unwrap());
    let keys = json!({"command": ask("claude-haiku-4-5", 100, 9), "limits": {"run": {"memory": "1000G"}}});
    let refused = guest.run(keys.clone());
    assert_eq!((&refused["reason"], model.calls().len()), (&json!("over_budget"), 0), "{refused}");
    assert!(refused["notes"].to_string().contains("limits.run.memory was lowered"), "{refused}");

    server.rondo(&["orgs", "cap", "guest", "--usd", "5"]);
    let spent = guest.run(keys)["spend"]["usd"].take();
    assert_eq!((&server.rondo(&["orgs"])[1]["usd_today"], model.calls().len()), (&spent, 1));
    let status_after = |command: &str| {
        server.rondo(&["orgs", command, "guest"]);
        guest.call(&guest.key, "GET /v1/loops", json!({})).0
    };
    assert_eq!(["suspend", "resume"].map(status_after), [401, 200]);
}
