//! Contexts and findings.

use rondo_app::memory::{contexts, findings};
use rondo_core::{
    identity::access::Author,
    memory::{
        contexts::ContextPart,
        findings::{FindingEdit, FindingState},
    },
    page::Page,
};
use rondo_testkit::{TestApp, on_both};
use serde_json::{from_value, json};

on_both!(only_one_of_two_racing_updates_of_a_context_is_kept, findings_are_filtered_and_keep_each_observation);

async fn only_one_of_two_racing_updates_of_a_context_is_kept(app: TestApp) {
    let other = app.reopen().await;
    let author = Author::Person(&app.admin);
    let (one, two) =
        tokio::join!(contexts::update(&app, author, "n", "one", 0), contexts::update(&other, author, "n", "two", 0));
    assert_ne!(one.is_ok(), two.is_ok());
    for post in ["a", "b"] {
        contexts::post_to_feed(&app, author, "n", post).await.unwrap();
    }
    let count = async |part| contexts::entries(&app, author, "n", part, &Page::first(9)).await.unwrap().items.len();
    assert_eq!((count(ContextPart::Versions).await, count(ContextPart::Feed).await), (1, 2));
    assert_eq!(contexts::list(&app, &app.admin).await.unwrap()[0].version, 1);
}

async fn findings_are_filtered_and_keep_each_observation(app: TestApp) {
    let author = Author::Person(&app.admin);
    let new = json!({
        "title": "t", "analysis": "a", "recommendation": "r", "expected_improvement": "e",
        "evidence": ["e\0"], "tags": ["Slow"],
    });
    let id = findings::record(&app, author, from_value(new).unwrap()).await.unwrap().id;
    let again = FindingEdit { evidence: Some(vec!["again".into()]), ..FindingEdit::default() };
    findings::edit(&app, author, id, again).await.unwrap();

    let count = async |state, tag| findings::list(&app, author, state, tag, &Page::first(9)).await.unwrap().items.len();
    assert_eq!(count(None, Some("slow")).await, 1);
    assert_eq!(count(None, Some("slo")).await, 0);
    assert_eq!(count(Some(FindingState::Ignored), None).await, 0);
    assert_eq!(findings::observations(&app, author, id, &Page::first(9)).await.unwrap().items.len(), 2);
}
