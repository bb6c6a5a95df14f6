//! Sign-in links and sessions, on a clock that the test moves.

use rondo_store::{LINK_LIFE, SESSION_LIFE, Store};

use crate::{NOON, on_both, served::admin};

on_both!(a_link_works_once_and_neither_it_nor_a_session_outlives_its_time);

async fn a_link_works_once_and_neither_it_nor_a_session_outlives_its_time([store, other]: [Store; 2]) {
    let admin = admin(&store).await;
    let link = store.create_link(&admin, NOON).await.unwrap();
    let session = store.begin_session(&admin, NOON).await.unwrap();
    let refused = [
        other.use_link(&link, NOON + LINK_LIFE).await,
        other.use_link(&session, NOON).await,
        other.session(&link, NOON).await,
        other.session(&session, NOON + SESSION_LIFE).await,
        other.authenticate(&session).await,
    ];
    assert_eq!(refused.map(|holder| holder.unwrap().is_none()), [true; 5]);

    let (first, second) = tokio::join!(store.use_link(&link, NOON), other.use_link(&link, NOON));
    assert_eq!(first.unwrap().into_iter().chain(second.unwrap()).count(), 1);
    assert_eq!(other.session(&session, NOON).await.unwrap().unwrap().key, admin.key);
}
