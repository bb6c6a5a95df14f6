//! Sign-in links and sessions.

use rondo_app::identity::{
    keys,
    sessions::{self, LINK_LIFE, SESSION_LIFE},
};
use rondo_testkit::{TestApp, on_both};

on_both!(a_link_works_once_and_neither_it_nor_a_session_outlives_its_time, a_session_ends_with_its_key);

async fn a_link_works_once_and_neither_it_nor_a_session_outlives_its_time(app: TestApp) {
    let other = app.reopen().await;
    let began = app.now();
    let link = sessions::create_link(&app, &app.admin).await.unwrap();
    let session = sessions::begin(&app, &app.admin).await.unwrap();

    app.clock.set(began + LINK_LIFE);
    assert!(sessions::use_link(&other, &link).await.unwrap().is_none());
    app.clock.set(began + SESSION_LIFE);
    assert!(sessions::authenticate(&other, &session).await.unwrap().is_none());

    // One kind of token never serves as another.
    app.clock.set(began);
    assert!(sessions::use_link(&other, &session).await.unwrap().is_none());
    assert!(sessions::authenticate(&other, &link).await.unwrap().is_none());
    assert!(keys::authenticate(&other, &session).await.unwrap().is_none());

    let (first, second) = tokio::join!(sessions::use_link(&app, &link), sessions::use_link(&other, &link));
    assert_eq!(first.unwrap().into_iter().chain(second.unwrap()).count(), 1);
    assert_eq!(sessions::authenticate(&other, &session).await.unwrap().unwrap().key, app.admin.key);
}

async fn a_session_ends_with_its_key(app: TestApp) {
    let member = app.member("ann").await;
    let link = sessions::create_link(&app, &member.caller).await.unwrap();
    let session = sessions::begin(&app, &member.caller).await.unwrap();
    assert!(sessions::authenticate(&app, &session).await.unwrap().is_some());

    keys::revoke(&app, &app.admin, member.caller.key).await.unwrap();
    assert!(app.authenticate(&member.token).await.is_none());
    assert!(sessions::authenticate(&app, &session).await.unwrap().is_none());
    assert!(sessions::use_link(&app, &link).await.unwrap().is_none());
}
