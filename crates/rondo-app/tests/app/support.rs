//! What the tests of several areas need.

use std::fmt::Debug;

use jiff::{SignedDuration, Timestamp};
use rondo_app::{Error, catalog::entries, fires};
use rondo_core::{
    catalog::CatalogKind, definition::Definition, fire::Fire, identity::access::Denied, ids::RunId, run::Base,
};
use rondo_testkit::{TestApp, at};
use serde_json::{Value, json};
use uuid::Uuid;

/// A repository of the forge that [`connect_forge`] saves. Nothing in these tests contacts it.
pub(crate) const REPO: &str = "https://forge.example.com/acme/app";

pub(crate) async fn connect_forge(app: &TestApp) {
    let forge = json!({"type": "gitea", "url": "https://forge.example.com", "token": "made-up"});
    entries::save(app, &app.admin, CatalogKind::Connection, "forge", forge).await.unwrap();
}

/// Gives the first minutes of the first day.
pub(crate) fn minutes(count: i64) -> impl Iterator<Item = Timestamp> {
    (0..count).map(|minute| at("01T00:00") + SignedDuration::from_mins(minute))
}

/// Fires a loop as `rondo run` does. It is the same loop at every call.
pub(crate) async fn fire_in_foreground(app: &TestApp, limits: &Value) -> Fire {
    let definition = Definition::from_json(json!({"name": "it's", "command": "true", "limits": limits})).unwrap();
    let base = Base { repo: "/repo".into(), commit: "abc".into(), ..Base::default() };
    fires::fire_in_foreground(app, &definition, Some(&base), &fires::FireCall::default(), Uuid::now_v7().into())
        .await
        .unwrap()
}

pub(crate) async fn start_in_foreground(app: &TestApp, limits: &Value) -> RunId {
    fire_in_foreground(app, limits).await.run_id.unwrap()
}

/// Gives why a use case was refused, and fails if it was not.
#[track_caller]
pub(crate) fn denied<T: Debug>(result: Result<T, Error>) -> Denied {
    match result {
        Err(Error::Denied(denied)) => denied,
        other => panic!("the request was not refused: {other:?}"),
    }
}
