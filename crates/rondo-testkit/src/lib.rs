//! What the tests of Rondo's crates share: an application in a temporary folder, a clock that the test moves, and waits.
//!
//! Nothing runs in the background of a [`TestApp`]. A test moves the clock, runs one pass of a reconciler, and plays the
//! runner's part itself, so it never waits for real time. A helper panics when the use case behind it fails. To test a
//! refusal, call the use case itself.

mod app;
mod archives;
mod callers;
mod clock;
mod installation;
mod loops;
pub mod manual;
mod postgres;
mod runs;
mod wait;

pub use self::{
    app::TestApp,
    archives::zip,
    callers::{ALL_SCOPES, MEMBER_SCOPES, TestKey},
    clock::{TestClock, at},
    installation::{Database, Installation},
    loops::{TestLoop, call_with, loop_edit, partial_edit, verdict},
    postgres::Postgres,
    runs::{PRICE, ended, granted, model_request},
    wait::{Patience, TextEnd, wait_until, wait_until_async},
};

/// Makes two tests of each named `async fn(TestApp)`, one on SQLite and one on PostgreSQL.
#[macro_export]
macro_rules! on_both {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[tokio::test]
            async fn sqlite() {
                super::$test($crate::TestApp::open($crate::Database::Sqlite).await).await;
            }

            #[tokio::test]
            async fn postgres() {
                super::$test($crate::TestApp::open($crate::Database::Postgres).await).await;
            }
        }
    )*};
}
