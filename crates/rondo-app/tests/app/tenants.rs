//! What belongs to one project or one person, and stays theirs.

use rondo_app::{
    catalog::{WriteContext, agents, entries, objects, secrets},
    events, loops,
    memory::{contexts, findings},
    resources::resolve,
};
use rondo_core::{
    catalog::{
        CatalogKind,
        registry::{NewObject, ObjectFormat, SecretKey},
    },
    identity::access::{Author, Caller, Denied, Visibility},
    loops::edit::Edit,
    memory::contexts::ContextPart,
    money::Usd,
    outcome::Reason,
    page::Page,
};
use rondo_testkit::{MEMBER_SCOPES, TestApp, TestLoop, loop_edit, on_both, verdict};
use serde_json::{Value, from_value, json};

use crate::support::denied;

on_both!(
    a_secret_is_its_projects_until_an_admin_shares_it,
    only_an_admin_or_whoever_saved_a_secret_changes_it,
    a_secret_that_cannot_be_masked_or_named_is_refused,
    every_secret_variable_is_masked_and_outlives_an_edit_of_the_others,
    an_agents_name_is_its_first_owners_and_must_fit_a_loop,
    the_name_of_a_deleted_agent_is_not_free_while_anothers_loop_names_it,
    only_an_admin_or_whoever_made_an_object_deletes_it,
    no_loop_can_send_a_models_credential_to_a_registry,
    a_personal_loops_posts_and_findings_are_its_owners,
    a_personal_loops_runs_and_spend_are_in_its_owners_totals_alone,
);

fn by(caller: &Caller) -> WriteContext {
    WriteContext { caller: caller.clone(), request_id: None }
}

fn named(name: &str) -> SecretKey {
    SecretKey::Name(name.into())
}

async fn personal_loop(app: &TestApp, owner: &Caller, keys: Value) -> TestLoop {
    app.create_loop_as(owner, Edit { visibility: Some(Visibility::Personal), ..loop_edit(keys) }).await
}

/// Fires the loop, and gives the secrets that its run is handed by name.
async fn secrets_of_a_run(app: &TestApp, loop_: &TestLoop) -> Value {
    let run = loop_.fire_run().await;
    let (resources, _) = resolve::for_run(app, &app.stored_run(run).await).await.unwrap();
    app.finish(run, Reason::NoChecks).await;
    resources.secrets.into_iter().map(|secret| (secret.name, secret.value)).collect()
}

async fn a_secret_is_its_projects_until_an_admin_shares_it(app: TestApp) {
    secrets::create(&app, &by(&app.admin), "PROD_DB", "made-up-first").await.unwrap();
    let project = app.other_project().await.caller.project;
    let outsider = app.key(project, None, MEMBER_SCOPES).await.caller;
    let wanting = || loop_edit(json!({"secrets": "PROD_DB"}));
    assert!(matches!(denied(loops::create(&app, &outsider, wanting()).await), Denied::Invalid(_)));
    let overwrite = async || denied(secrets::update(&app, &by(&outsider), &named("PROD_DB"), "made-up-other").await);
    assert!(matches!(overwrite().await, Denied::NotFound(_)));
    assert_eq!(secrets::list(&app, &outsider, &Page::first(9)).await.unwrap().total, 0);

    let member = app.member("member").await.caller;
    assert!(matches!(denied(secrets::share(&app, &member, "PROD_DB", vec![project]).await), Denied::Forbidden(_)));
    let foreign = app.other_org("guest").await.caller.project;
    assert!(matches!(denied(secrets::share(&app, &app.admin, "PROD_DB", vec![foreign]).await), Denied::NotFound(_)));
    secrets::share(&app, &app.admin, "PROD_DB", vec![project]).await.unwrap();
    let loop_ = app.create_loop_as(&outsider, wanting()).await;
    assert_eq!(secrets_of_a_run(&app, &loop_).await, json!({"PROD_DB": "made-up-first"}));
    assert!(matches!(overwrite().await, Denied::Forbidden(_)));

    secrets::share(&app, &app.admin, "PROD_DB", Vec::new()).await.unwrap();
    assert_eq!(verdict(&loop_.fire().await), "refused missing_equipment");
    secrets::create(&app, &by(&outsider), "PROD_DB", "made-up-other").await.unwrap();
    assert_eq!(secrets_of_a_run(&app, &loop_).await, json!({"PROD_DB": "made-up-other"}));
    assert_eq!(secrets_of_a_run(&app, &app.create_loop_as(&member, wanting()).await).await["PROD_DB"], "made-up-first");
}

async fn only_an_admin_or_whoever_saved_a_secret_changes_it(app: TestApp) {
    let (owner, other) = (by(&app.member("owner").await.caller), by(&app.member("other").await.caller));
    let key = named("TOKEN");
    secrets::create(&app, &owner, "TOKEN", "made-up-first").await.unwrap();
    assert!(matches!(denied(secrets::update(&app, &other, &key, "made-up-other").await), Denied::Forbidden(_)));
    assert!(matches!(denied(secrets::delete(&app, &other, &key).await), Denied::Forbidden(_)));
    secrets::update(&app, &by(&app.admin), &key, "made-up-second").await.unwrap();
    secrets::delete(&app, &owner, &key).await.unwrap();
}

async fn a_secret_that_cannot_be_masked_or_named_is_refused(app: TestApp) {
    let admin = by(&app.admin);
    secrets::create(&app, &admin, "TOKEN", "made-up-first").await.unwrap();
    for (value, cause) in
        [("", "empty"), (" \r\n", "empty"), ("abc", "`variables`"), ("a\nb\nc\nd\ne\n", "`variables`")]
    {
        let refusal = denied(secrets::update(&app, &admin, &named("TOKEN"), value).await);
        assert!(format!("{refusal:?}").contains(cause), "{refusal:?}");
    }
    assert!(matches!(denied(secrets::create(&app, &admin, "RONDO_KEY", "made-up-first").await), Denied::Invalid(_)));
    let short = json!({"secret_variables": {"PIN": "12"}});
    let refusal = denied(entries::save(&app, &app.admin, CatalogKind::Environment, "ci", short).await);
    assert!(format!("{refusal:?}").contains("secret_variables.PIN"), "{refusal:?}");
}

async fn every_secret_variable_is_masked_and_outlives_an_edit_of_the_others(app: TestApp) {
    for variables in
        [json!({"DB_PW": "hunter2-Xy91", "OLD": "made-up-old"}), json!({"LICENSE": "ABCD-1234", "OLD": null})]
    {
        let keys = json!({"secret_variables": variables});
        entries::save(&app, &app.admin, CatalogKind::Environment, "ci", keys).await.unwrap();
    }
    let loop_ = app.create_loop(json!({"environment": "ci"})).await;
    assert_eq!(secrets_of_a_run(&app, &loop_).await, json!({"DB_PW": "hunter2-Xy91", "LICENSE": "ABCD-1234"}));
}

async fn an_agents_name_is_its_first_owners_and_must_fit_a_loop(app: TestApp) {
    let (owner, other) = (by(&app.member("owner").await.caller), by(&app.member("other").await.caller));
    let register = async |context, name: &str| agents::register(&app, context, name.into(), None, None).await;
    let first = register(&owner, "fixer").await.unwrap();
    assert!(matches!(denied(register(&other, "fixer").await), Denied::Forbidden(_)));
    assert!(matches!(denied(agents::delete(&app, &other, first.id).await), Denied::Forbidden(_)));
    register(&owner, "fixer").await.unwrap();
    let admin = by(&app.admin);
    register(&admin, "fixer").await.unwrap();
    for name in ["coder", "code", "My Agent"] {
        assert!(matches!(denied(register(&admin, name).await), Denied::Invalid(_)), "{name}");
    }
}

async fn the_name_of_a_deleted_agent_is_not_free_while_anothers_loop_names_it(app: TestApp) {
    let (admin, member) = (by(&app.admin), by(&app.member("member").await.caller));
    let source = json!({"type": "git", "git": {"repository": "https://forge.example/a"}});
    let register = async |context| {
        agents::register(&app, context, "fixer".into(), None, from_value(source.clone()).unwrap()).await
    };
    let first = register(&admin).await.unwrap();
    let loop_ = personal_loop(&app, &app.admin, json!({"agent": "fixer", "instructions": "Tidy up."})).await;
    agents::delete(&app, &admin, first.id).await.unwrap();
    assert_eq!(app.inbox().await, ["attention"]);
    assert!(matches!(denied(register(&member).await), Denied::Forbidden(_)));
    register(&admin).await.unwrap();
    assert_eq!(loop_.load().await.trouble(), None);
}

async fn only_an_admin_or_whoever_made_an_object_deletes_it(app: TestApp) {
    let (owner, other) = (by(&app.member("owner").await.caller), by(&app.member("other").await.caller));
    for remover in [&owner, &by(&app.admin)] {
        let new = NewObject { name: "a".into(), packing: ObjectFormat::Tgz, metadata: None, lifetime: None };
        let id = objects::create(&app, &owner, new).await.unwrap().id;
        assert!(matches!(denied(objects::delete(&app, &other, id).await), Denied::Forbidden(_)));
        objects::delete(&app, remover, id).await.unwrap();
    }
}

async fn no_loop_can_send_a_models_credential_to_a_registry(app: TestApp) {
    for name in ["ANTHROPIC_API_KEY", "anthropic_auth_token", "OPENAI_CUSTOM_HEADERS", "AWS_SECRET_ACCESS_KEY"] {
        let environment = json!({"registries": [{"url": "https://registry.example.com", "secret": name}]});
        let refusal = denied(loops::create(&app, &app.admin, loop_edit(json!({"environment": environment}))).await);
        assert!(format!("{refusal:?}").contains("is sent to no registry"), "{refusal:?}");
    }
}

async fn a_personal_loops_posts_and_findings_are_its_owners(app: TestApp) {
    let (owner, other) = (app.member("owner").await.caller, app.member("other").await.caller);
    contexts::update(&app, Author::Person(&other), "notes", "the team's", 0).await.unwrap();
    let loop_ = personal_loop(&app, &owner, json!({"context": {"name": "notes", "feed": true}})).await;
    let listener = app.create_loop(json!({"triggers": {"on": rondo_core::events::FINDING_CREATED}})).await;
    let run = loop_.fire_run().await;
    let private_to = app.stored_run(run).await.private_to;
    let author = Author::Run { project: owner.project, loop_id: loop_.id, loop_name: "own", run, private_to };
    contexts::update(&app, author, "notes", "the owner's", 1).await.unwrap();
    let finding =
        json!({"title": "t", "analysis": "a", "recommendation": "r", "expected_improvement": "e", "evidence": ["e"]});
    findings::record(&app, author, from_value(finding).unwrap()).await.unwrap();
    app.finish_with_summary(run, Reason::NoChecks, "a summary").await;
    app.fan_out().await;

    let page = Page::first(9);
    for (caller, document, count) in
        [(&owner, "the owner's", 1), (&other, "the team's", 0), (&app.admin, "the team's", 0)]
    {
        let reader = Author::Person(caller);
        assert_eq!(contexts::document(&app, reader, "notes").await.unwrap().unwrap().text, document);
        assert_eq!(
            contexts::entries(&app, reader, "notes", ContextPart::Feed, &page).await.unwrap().items.len(),
            count
        );
        assert_eq!(findings::list(&app, reader, None, None, &page).await.unwrap().items.len(), count);
        // The finding is one event, and the end of the run is another.
        assert_eq!(events::list(&app, caller, &page).await.unwrap().items.len(), 2 * count);
    }
    assert!(listener.fires().await.is_empty());
    assert_eq!(
        contexts::document(&app, Author::Person(&owner), "team:notes").await.unwrap().unwrap().text,
        "the team's"
    );
    let stored_name = format!("{}/notes", owner.actor);
    assert!(matches!(
        denied(contexts::document(&app, Author::Person(&other), &stored_name).await),
        Denied::NotFound(_)
    ));
}

async fn a_personal_loops_runs_and_spend_are_in_its_owners_totals_alone(app: TestApp) {
    let owner = app.member("owner").await.caller;
    for (loop_, tokens) in [(personal_loop(&app, &owner, json!({})).await, 700), (app.create_loop(json!({})).await, 20)]
    {
        let run = loop_.fire_run().await;
        app.spend(run, tokens).await;
        app.finish(run, Reason::NoChecks).await;
    }
    for (caller, runs, tokens) in [(&owner, 2, 720), (&app.admin, 1, 20)] {
        let totals = rondo_app::runs::totals::since(&app, caller, jiff::Timestamp::UNIX_EPOCH).await.unwrap();
        assert_eq!((totals.outcomes[0].runs, totals.cost.usd), (runs, Usd(Usd::dollars(tokens).0 / 1_000_000)));
    }
}
