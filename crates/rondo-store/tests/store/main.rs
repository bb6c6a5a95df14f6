//! The store's behaviour. Every test runs on SQLite and on PostgreSQL.
#![allow(clippy::unwrap_used, clippy::disallowed_methods)]

mod equipment;
mod events;
mod postgres;
mod rehearsal;
mod served;
mod sessions;

use futures_util::future::join_all;
use jiff::Timestamp;
use rondo_core::{
    admission::{Fire, FireReason},
    budget::{Amount, Ask, Decision, Scope, Usage},
    charge::Charge,
    definition::{Definition, Provider},
    ids::CallId,
    money::Usd,
    prices::Price,
    progress::Progress,
    run::{Artifact, ArtifactKind, Base, Outcome, Reason, RunStatus, Spend},
};
use rondo_store::{Store, StoredRun};
use serde_json::{Value, json};
use uuid::Uuid;

/// Each test gets two stores on one database, as two processes would have.
macro_rules! on_both {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use rondo_store::Store;

            use crate::{cipher, postgres};

            #[tokio::test]
            async fn sqlite() {
                let folder = tempfile::Builder::new().prefix("odd name?#%41é ").tempdir().unwrap();
                let path = folder.path().join("rondo.db");
                let (one, other) = tokio::join!(Store::sqlite(&path, cipher()), Store::sqlite(&path, cipher()));
                assert!(path.exists());
                super::$test([one.unwrap(), other.unwrap()]).await;
            }

            #[tokio::test]
            async fn postgres() {
                let server = postgres::Postgres::start().await;
                let open = || Store::postgres(&server.url, cipher(), std::time::Duration::from_mins(1));
                let (one, other) = tokio::join!(open(), open());
                super::$test([one.unwrap(), other.unwrap()]).await;
            }
        }
    )*};
}

pub(crate) use on_both;

on_both!(
    a_run_keeps_its_definition_and_finishes_once,
    racing_fires_never_pass_the_days_runs,
    racing_reservations_never_pass_a_shared_cap,
    settling_returns_what_was_not_used,
    an_unpriced_call_makes_the_cost_unknown,
);

fn cipher() -> rondo_store::Cipher {
    rondo_store::Cipher::from_file(&std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("secrets.key")).unwrap()
}

const NOON: Timestamp = Timestamp::constant(1_800_014_400, 0);
const PRICE: Price = Price {
    input: Usd::dollars(1),
    output: Usd::dollars(1),
    cache_read: None,
    cache_write: None,
    long_cache_write: None,
    max_output: None,
    large: None,
    estimated: false,
    retired: false,
};

async fn fire(store: &Store, limits: &Value, now: Timestamp) -> Fire {
    let definition = Definition::from_json(json!({"name": "it's", "command": "true", "limits": limits})).unwrap();
    let base = Base { repo: "/repo".into(), commit: "abc".into(), ..Base::default() };
    store.fire_in_foreground(&definition, Some(&base), Uuid::now_v7().into(), now).await.unwrap()
}

async fn start(store: &Store, limits: &Value) -> StoredRun {
    store.stored_run(fire(store, limits, NOON).await.run_id.unwrap()).await.unwrap()
}

/// Asks for 1,000 tokens in all.
async fn reserve(store: &Store, run: &StoredRun, price: Option<Price>) -> Decision<(CallId, u64)> {
    let model = "m".into();
    let input_is_tight = true;
    let may_cache_long = false;
    let ask = Ask {
        provider: Provider::Openai,
        model,
        price,
        input: 900,
        input_is_tight,
        may_cache_long,
        output: 100,
        least_output: 100,
    };
    store.reserve(run, &ask, NOON).await.unwrap()
}

fn granted(decision: Decision<(CallId, u64)>) -> CallId {
    let Decision::Grant((call, _)) = decision else { panic!("not granted: {decision:?}") };
    call
}

fn ended(reason: Reason) -> Progress {
    Progress { summary: "naïve '; --".into(), ending: Some(reason.because("so")), ..Progress::default() }
}

async fn a_run_keeps_its_definition_and_finishes_once([store, other]: [Store; 2]) {
    let first = start(&store, &json!({"run": {"attempts": 7}})).await;
    let second = start(&store, &json!({})).await;
    assert_eq!(first.loop_id, second.loop_id);
    assert_eq!(other.stored_run(first.id).await.unwrap().definition.limits.run.attempts, 7);

    let artifacts = [Artifact { name: "a.md".into(), kind: ArtifactKind::File, bytes: 1 << 33, made_by: "x".into() }];
    store.finish(first.id, &ended(Reason::ChecksPassed), &artifacts, NOON).await.unwrap();
    other.finish(first.id, &ended(Reason::Timeout), &artifacts, NOON).await.unwrap();
    other.save_progress(first.id, &Progress::default()).await.unwrap();

    let run = other.run(first.id).await.unwrap();
    assert_eq!((run.status, run.outcome, run.finished_at), (RunStatus::Finished, Some(Outcome::Verified), Some(NOON)));
    assert_eq!((run.summary.as_str(), run.base_commit.as_deref()), ("naïve '; --", Some("abc")));
    assert_eq!(run.artifacts, artifacts);
    assert_eq!(store.unfinished_runs().await.unwrap(), [second.id]);
}

async fn racing_fires_never_pass_the_days_runs(stores: [Store; 2]) {
    let limits = json!({"day": {"runs": 3}});
    let fires = join_all((0..12).map(|n| fire(&stores[n % 2], &limits, NOON))).await;
    assert_eq!(fires.iter().filter(|fire| fire.run_id.is_some()).count(), 3);

    assert_eq!(fires.iter().filter(|fire| fire.admission.reason == FireReason::DayRuns).count(), 9);

    let tomorrow = NOON + jiff::SignedDuration::from_hours(12);
    assert_eq!(fire(&stores[0], &limits, tomorrow).await.admission.reason, FireReason::Admitted);
}

async fn racing_reservations_never_pass_a_shared_cap(stores: [Store; 2]) {
    let limits = json!({"day": {"tokens": 5500}});
    let runs = [start(&stores[0], &limits).await, start(&stores[1], &limits).await];
    let decisions = join_all((0..20).map(|n| reserve(&stores[n % 2], &runs[n % 2], Some(PRICE)))).await;
    assert_eq!(decisions.iter().filter(|decision| **decision == Decision::WaitForRoom(Scope::Day)).count(), 15);

    // Runs that end with calls still open are booked their estimates, and nobody waits for those any more.
    for run in &runs {
        stores[0].finish(run.id, &ended(Reason::Interrupted), &[], NOON).await.unwrap();
    }
    let refused = reserve(&stores[1], &start(&stores[1], &limits).await, Some(PRICE)).await;
    assert_eq!(refused, Decision::OverBudget("limits.day.tokens is 5.5k, with 5k used".into()));
}

async fn settling_returns_what_was_not_used([store, other]: [Store; 2]) {
    let run = start(&store, &json!({"run": {"tokens": 1100}})).await;
    let call = granted(reserve(&store, &run, Some(PRICE)).await);
    assert_eq!(reserve(&store, &run, Some(PRICE)).await, Decision::WaitForRoom(Scope::Run));

    let usage = Usage { input: 10, cache_read: 20, cache_write: 25, long_cache_write: 5, output: 40 };
    store.settle(call, Charge::of_usage(usage, Some(PRICE))).await.unwrap();
    other.settle(call, Charge::default()).await.unwrap();
    let settled = Spend {
        usd: Some(Usd(100)),
        estimated_usd: Usd(0),
        tokens: 100,
        input_tokens: 10,
        cache_read_tokens: 20,
        cache_write_tokens: 30,
        output_tokens: 40,
        calls: 1,
        estimated: false,
    };
    assert_eq!(other.spend(run.id).await.unwrap(), settled);

    let lost = granted(reserve(&store, &run, Some(PRICE)).await);
    store.update_open_call(lost, Amount { tokens: 600, usd: Usd(600) }).await.unwrap();
    assert_eq!(other.spend(run.id).await.unwrap(), settled);
    store.abandon_calls(run.id).await.unwrap();
    let kept =
        Spend { usd: Some(Usd(700)), estimated_usd: Usd(600), tokens: 700, calls: 2, estimated: true, ..settled };
    assert_eq!(other.spend(run.id).await.unwrap(), kept);
}

async fn an_unpriced_call_makes_the_cost_unknown([store, _]: [Store; 2]) {
    let run = start(&store, &json!({})).await;
    assert_eq!(store.spend(run.id).await.unwrap().usd, Some(Usd(0)));
    for price in [Some(PRICE), None] {
        let call = granted(reserve(&store, &run, price).await);
        store.settle(call, Charge::of_usage(Usage { input: 7, ..Usage::default() }, price)).await.unwrap();
    }
    let spend = store.spend(run.id).await.unwrap();
    assert_eq!((spend.usd, spend.tokens), (None, 14));
}
