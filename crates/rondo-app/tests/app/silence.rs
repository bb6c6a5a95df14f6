//! A loop that does not do its work is not left looking well, and its owner is told once.

use rondo_app::catalog::{WriteContext, dependents, entries, secrets};
use rondo_core::{
    catalog::{CatalogKind, registry::SecretKey},
    loops::uses::UseKind,
    outcome::Reason,
};
use rondo_testkit::{TestApp, on_both};
use serde_json::json;

use crate::support::{REPO, connect_forge};

on_both!(
    a_night_of_missed_slots_raises_one_notice_and_a_restart_none,
    a_loop_that_loses_its_connection_source_or_secret_raises_one_notice,
    a_loop_that_loses_one_of_two_connections_raises_one_notice,
    a_loop_that_loses_its_model_key_raises_one_notice,
    a_repeated_question_is_told_once,
);

async fn a_night_of_missed_slots_raises_one_notice_and_a_restart_none(app: TestApp) {
    let nightly = app.create_loop(json!({"triggers": [{"cron": "0 2,3 * * *"}]})).await;
    app.tick_at("01T07:00").await;
    app.tick_at("02T07:00").await;
    assert_eq!(app.inbox().await, ["attention"]);
    assert!(nightly.load().await.trouble().unwrap().to_string().contains("missed its slots"));
    app.finish(nightly.fire_run().await, Reason::NoChange).await;
    assert_eq!(nightly.load().await.trouble(), None);

    let frequent = app.create_loop(json!({"triggers": [{"every": "1m"}]})).await;
    app.tick_at("02T07:03").await;
    assert_eq!(frequent.load().await.trouble(), None);
}

async fn a_loop_that_loses_its_connection_source_or_secret_raises_one_notice(app: TestApp) {
    let admin = WriteContext { caller: app.admin.clone(), request_id: None };
    let equip = async || {
        connect_forge(&app).await;
        let source = json!({"secret": "made-up-signing-secret"});
        entries::save(&app, &app.admin, CatalogKind::Source, "ci", source).await.unwrap();
        secrets::create(&app, &admin, "TOKEN", "made-up-value").await.unwrap();
    };
    equip().await;
    let loops = [
        app.create_loop(json!({"name": "hears", "repos": REPO, "triggers": {"on": "gitea:issues.labeled"}})).await,
        app.create_loop(json!({"triggers": {"on": "source:ci.failed"}})).await,
        app.create_loop(json!({"name": "deploys", "secrets": "TOKEN"})).await,
    ];
    assert_eq!(dependents::of_connections(&app, &app.admin).await.unwrap()["forge"][0].1, "hears");
    let of_secrets = dependents::of(&app, &app.admin, UseKind::Secret, vec!["TOKEN".into()]).await.unwrap();
    assert_eq!(of_secrets["TOKEN"], [(loops[2].id, "deploys".to_owned())]);

    entries::delete(&app, &app.admin, CatalogKind::Connection, "forge").await.unwrap();
    entries::delete(&app, &app.admin, CatalogKind::Source, "ci").await.unwrap();
    secrets::delete(&app, &admin, &SecretKey::Name("TOKEN".into())).await.unwrap();
    for loop_ in &loops {
        assert!(loop_.load().await.trouble().unwrap().to_string().contains("has lost something"));
    }
    assert_eq!(loops[2].fire().await.run_id, None);
    assert_eq!(app.inbox().await, ["attention"; 3]);

    equip().await;
    for loop_ in &loops {
        assert_eq!(loop_.load().await.trouble(), None);
    }
}

async fn a_loop_that_loses_one_of_two_connections_raises_one_notice(app: TestApp) {
    connect_forge(&app).await;
    let second = json!({"type": "gitea", "url": "https://other.example.com", "token": "made-up"});
    entries::save(&app, &app.admin, CatalogKind::Connection, "other", second).await.unwrap();
    let repos = [REPO, "https://other.example.com/acme/lib"];
    app.create_loop(json!({"repos": repos, "triggers": {"on": "gitea:issues.labeled"}})).await;
    entries::delete(&app, &app.admin, CatalogKind::Connection, "other").await.unwrap();
    assert_eq!(app.inbox().await, ["attention"]);
}

async fn a_loop_that_loses_its_model_key_raises_one_notice(app: TestApp) {
    let admin = WriteContext { caller: app.admin.clone(), request_id: None };
    let names = ["ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"];
    for (name, value) in names.into_iter().zip(["made-up-key", "http://127.0.0.1:9"]) {
        secrets::create(&app, &admin, name, value).await.unwrap();
    }
    for keys in [json!({"agent": "claude", "instructions": "Tidy up."}), json!({})] {
        app.create_loop(keys).await;
    }
    for name in names {
        secrets::delete(&app, &admin, &SecretKey::Name(name.into())).await.unwrap();
    }
    assert_eq!(app.inbox().await, ["attention"]);
}

async fn a_repeated_question_is_told_once(app: TestApp) {
    let loop_ = app.create_loop(json!({})).await;
    for question in ["Which port?", "which port", "Which host?", "Which port?"] {
        app.finish_with_summary(loop_.fire_run().await, Reason::AgentAsked, question).await;
    }
    assert_eq!(app.inbox().await, ["needs_input"; 2]);
}
