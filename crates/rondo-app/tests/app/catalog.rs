//! What people save for their loops, and how a loop's names are resolved to it.

use bytes::Bytes;
use flate2::{Compression, write::GzEncoder};
use futures_util::stream;
use jiff::SignedDuration;
use rondo_app::{
    catalog::{
        WriteContext, agents, entries, health,
        objects::{self, Transfer},
        secrets, skills,
    },
    reconcilers::reaper,
    resources::resolve,
};
use rondo_core::{
    catalog::{
        CatalogKind,
        registry::{AgentFilter, NewObject, ObjectFilter, ObjectFormat, ObjectState, SecretKey},
    },
    definition::Definition,
    page::Page,
};
use rondo_store as store;
use rondo_testkit::{TestApp, at, on_both};
use serde_json::{from_value, json};
use tokio::net::TcpListener;

on_both!(
    agents_are_filtered_and_paged_and_a_repeated_request_makes_none,
    an_object_is_deleted_when_its_lifetime_ends,
    a_loops_names_are_resolved_to_what_was_last_saved,
    a_test_that_overlaps_a_save_leaves_no_result_on_the_new_keys,
);

fn by_admin(app: &TestApp) -> WriteContext {
    WriteContext { caller: app.admin.clone(), request_id: None }
}

/// Uploads a version of the skill `review`, and gives its digest without the name of the hash.
async fn upload_skill(app: &TestApp, body: &str) -> String {
    let file = format!("---\nname: review\ndescription: d\n---\n{body}\n");
    let mut header = tar::Header::new_gnu();
    header.set_size(file.len() as u64);
    header.set_mode(0o644);
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
    archive.append_data(&mut header, "SKILL.md", file.as_bytes()).unwrap();
    let tgz = archive.into_inner().unwrap().finish().unwrap();
    skills::upload(app, &app.admin, tgz.into()).await.unwrap().digest.replace("sha256:", "")
}

async fn agents_are_filtered_and_paged_and_a_repeated_request_makes_none(app: TestApp) {
    let requests = [("Tool_a", "1", "a"), ("Tool_a", "2", "b"), ("Tool_a", "2", "b"), ("toolba", "1", "c")];
    for (name, version, request) in requests {
        let context = WriteContext { request_id: Some(request.into()), ..by_admin(&app) };
        agents::register(&app, &context, name.into(), Some(version.into()), None).await.unwrap();
    }
    let count = async |name: Option<&str>, version: Option<&str>| {
        let filter = AgentFilter { name: name.map(str::to_owned), version: version.map(str::to_owned), search: None };
        let found = agents::list(&app, &app.admin, &filter, &Page::first(2)).await.unwrap();
        (found.total, found.page.has_more)
    };
    assert_eq!(count(None, None).await, (3, true));
    assert_eq!(count(Some("L_A"), None).await, (2, false));
    assert_eq!(count(None, Some("latest")).await, (2, false));
    assert_eq!(count(Some("\0"), Some("1")).await, (0, false));
}

async fn an_object_is_deleted_when_its_lifetime_ends(app: TestApp) {
    let lifetime = SignedDuration::from_mins(1);
    let new = NewObject { name: "a".into(), packing: ObjectFormat::Tgz, metadata: None, lifetime: Some(lifetime) };
    let id = objects::create(&app, &by_admin(&app), new).await.unwrap().id;
    let token = objects::sign_transfer(&app, id, Transfer::Upload, at("02T00:00")).unwrap();
    objects::upload(&app, id, &token, 1, stream::iter([Ok(Bytes::from("x"))])).await.unwrap();
    objects::complete(&app, &by_admin(&app), id).await.unwrap();
    let listed = async |state| {
        let filter = ObjectFilter { state, packing: Some(ObjectFormat::Tgz), ..ObjectFilter::default() };
        objects::list(&app, &app.admin, &filter, &Page::first(9)).await.unwrap().total
    };
    let files = || std::fs::read_dir(app.data.0.join("objects")).unwrap().count();
    assert_eq!((listed(Some(ObjectState::ReadOnly)).await, files()), (1, 1));

    app.clock.advance(lifetime);
    reaper::expire_by_age(&app).await.unwrap();
    assert!(store::catalog::objects::expired(&mut app.read(), app.now()).await.unwrap().is_empty());
    assert_eq!((listed(None).await, listed(Some(ObjectState::Deleted)).await, files()), (0, 1, 0));
}

async fn a_loops_names_are_resolved_to_what_was_last_saved(app: TestApp) {
    let other = app.reopen().await;
    let admin = &app.admin;
    let context = by_admin(&app);
    let secret = SecretKey::Name("MADE_UP_TOKEN".into());
    let source = from_value(json!({"type": "git", "git": {"repository": "https://forge.example/a"}})).unwrap();
    agents::register(&app, &context, "own".into(), None, source).await.unwrap();
    secrets::create(&app, &context, "MADE_UP_TOKEN", "first-value").await.unwrap();
    secrets::update(&app, &context, &secret, "second-value").await.unwrap();
    entries::save(&app, admin, CatalogKind::Environment, "ci", json!({"secrets": "MADE_UP_TOKEN"})).await.unwrap();
    entries::save(&app, admin, CatalogKind::Connector, "local", json!({"command": "serve"})).await.unwrap();
    let older = upload_skill(&app, "older").await;
    let newer = upload_skill(&app, "newer").await;

    let keys = json!({
        "name": "n", "agent": "own", "environment": "ci", "connectors": "local",
        "skills": ["review", "review@1", format!("review@sha256:{}", &older[..12])],
    });
    let definition = Definition::from_json(keys).unwrap();
    let found = json!(resolve::for_foreground(&other, &definition).await.unwrap().unwrap());
    let digests = [0, 1, 2].map(|index| &found["skills"][index]["Uploaded"]["digest"]);
    assert_eq!(
        json!([found["secrets"][0]["value"], digests, found["connectors"][0]["name"]]),
        json!(["second-value", [newer, older, older], "local"])
    );

    secrets::delete(&app, &context, &secret).await.unwrap();
    entries::delete(&app, admin, CatalogKind::Connector, "local").await.unwrap();
    skills::delete(&app, admin, "review").await.unwrap();
    assert_eq!(resolve::for_foreground(&other, &definition).await.unwrap().err().unwrap().len(), 5);
    assert_eq!(secrets::list(&app, admin, &Page::first(1)).await.unwrap().total, 0);
    assert!(agents::count_at_work(&app, admin).await.unwrap().is_empty());
}

async fn a_test_that_overlaps_a_save_leaves_no_result_on_the_new_keys(app: TestApp) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let save = async |path: &str| {
        let keys = json!({"url": format!("http://{address}/{path}")});
        entries::save(&app, &app.admin, CatalogKind::Connector, "docs", keys).await.unwrap();
    };
    let test = async || health::test(&app, &app.admin, CatalogKind::Connector, "docs").await.unwrap();
    let has_result =
        async || health::list(&app, &app.admin, CatalogKind::Connector).await.unwrap()[0].last_test.is_some();
    save("old").await;

    let save_while_it_is_tested = async {
        let _request = listener.accept().await.unwrap();
        app.clock.advance(SignedDuration::from_secs(1));
        save("new").await;
        drop(listener);
    };
    let (error, ()) = tokio::join!(test(), save_while_it_is_tested);
    assert!(error.is_some() && !has_result().await);
    assert!(test().await.is_some() && has_result().await);
}
