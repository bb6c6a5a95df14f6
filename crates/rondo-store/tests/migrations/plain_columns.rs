//! The migration that renames columns, and gives a column to each fact that had to be searched for inside JSON.

use rondo_testkit::Database;
use serde_json::{Value, json};

use crate::old_database::{OldDatabase, on_both};

on_both!(
    renamed_columns_and_tables_keep_their_values,
    the_views_count_running_runs_and_those_that_back_off,
    kept_model_calls_become_estimated,
    a_backoffs_reason_is_not_taken_from_a_providers_words,
    only_keys_with_the_admin_scope_are_flagged,
    a_loops_flags_come_from_its_keys_and_not_from_its_text,
    bundles_are_flagged_in_loops_and_in_unfinished_runs,
);

/// Gives a database with the project 1 and the loop `loop`.
async fn before(database: Database) -> OldDatabase {
    let mut db = OldDatabase::new(database, 3).await;
    db.insert("projects", json!({"id": 1, "org": "default", "limits": {}})).await;
    insert_loop(&mut db, "loop", json!({}), json!({})).await;
    db
}

fn merged(mut base: Value, changes: Value) -> Value {
    base.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    base
}

async fn insert_loop(db: &mut OldDatabase, id: &str, keys: Value, state: Value) {
    let definition = merged(json!({"name": id, "instructions": "Tidy up."}), keys);
    let state = merged(json!({"status": "active", "pending_move": null, "kept": null, "kept_by": null}), state);
    let row = json!({
        "id": id, "project_id": 1, "name": id, "definition": definition, "revision": 1, "state": state,
        "status": "active", "is_troubled": 0, "created_at": 1,
    });
    db.insert("loops", row).await;
}

async fn insert_run(db: &mut OldDatabase, id: &str, columns: Value) {
    let row = json!({
        "id": id, "loop_id": "loop", "project_id": 1, "definition": {"name": "loop"}, "inputs": {},
        "thread": format!("run {id}"), "status": "queued", "progress": {}, "mode": "queue", "lane": "", "periods": "",
        "ready_at": 0, "runs_on": "", "created_at": 1,
    });
    db.insert("runs", merged(row, columns)).await;
}

async fn insert_pull(db: &mut OldDatabase, id: &str, thread: &str, state: &str) {
    let row = json!({
        "id": id, "project_id": 1, "loop_id": "loop", "repo": "r", "thread": thread, "target": "main",
        "first_parent": "p", "fingerprints": "f", "opened_by": "run", "state": state, "record": {}, "followed": {},
    });
    db.insert("pulls", row).await;
}

fn backoff(reason: &str, cause: &str) -> Value {
    json!({"provider": "openai", "cause": cause, "reason": reason, "until": "2027-01-01T00:00:00Z"})
}

async fn renamed_columns_and_tables_keep_their_values(mut db: OldDatabase) {
    let wait = backoff("rate_limited", "busy");
    let columns = json!({
        "thread": "the group", "chain": "the issue", "most_open": 2, "lane": "1 deploy\n", "awaits": wait,
        "kit": "sealed", "stint": 3, "hand_at": 4, "held_by": "worker-a", "held_in": 5, "built_in": 6,
    });
    insert_run(&mut db, "run", columns).await;
    db.insert("run_keys", json!({"run_id": "run", "name": "1 deploy", "most": 7})).await;
    insert_pull(&mut db, "pull", "the group", "open").await;
    let worker = json!({
        "name": "worker-a", "life": "the token", "labels": [], "capacity": 1, "version": "0.1.0", "is_draining": 0,
        "seen_at": 1, "alive_until": 2,
    });
    db.insert("workers", worker).await;
    db.insert("parks", json!({"credential": "openai", "park": wait})).await;
    let write = json!({"project_id": 1, "occurrence": "o", "occurred_at": 8, "run_id": "run", "created_at": 9});
    db.insert("echoes", write.clone()).await;
    db.migrate().await;

    let run = json!({
        "pr_group": "the group", "origin_issue": "the issue", "max_open": 2, "concurrency_keys": "1 deploy\n",
        "backoff": wait.to_string(), "resources": "sealed", "epoch": 3, "last_worker": "worker-a", "workspace_epoch": 6,
    });
    let names = run.as_object().unwrap().keys().map(String::as_str).collect::<Vec<_>>().join(", ");
    assert_eq!(db.rows(&format!("SELECT {names} FROM runs")).await, json!([run]));
    assert_eq!(db.pairs("SELECT name, max_holders FROM run_keys").await, json!({"1 deploy": 7}));
    assert_eq!(db.pairs("SELECT id, pr_group FROM pulls").await, json!({"pull": "the group"}));
    assert_eq!(db.pairs("SELECT name, lease_token FROM workers").await, json!({"worker-a": "the token"}));
    assert_eq!(db.pairs("SELECT credential, record FROM backoffs").await, json!({"openai": wait.to_string()}));
    assert_eq!(db.rows("SELECT * FROM own_writes").await, json!([write]));
}

async fn the_views_count_running_runs_and_those_that_back_off(mut db: OldDatabase) {
    let runs = [
        ("running", json!({"status": "running", "most_open": 9})),
        ("backing off", json!({"awaits": backoff("rate_limited", "busy"), "most_open": 9})),
        ("opens none", json!({"status": "running"})),
        ("queued", json!({"most_open": 9})),
        ("finished", json!({"status": "finished", "most_open": 9})),
    ];
    for (id, columns) in runs {
        insert_run(&mut db, id, columns).await;
        db.insert("run_keys", json!({"run_id": id, "name": "1 deploy", "most": 9})).await;
    }
    for state in ["opening", "open", "merged", "closed"] {
        insert_pull(&mut db, state, state, state).await;
    }
    let holders = db.pairs("SELECT name, running FROM busy_keys").await;
    let groups = db.pairs("SELECT thread, loop_id FROM offers").await;
    assert_eq!(holders, json!({"1 deploy": 3}));
    assert_eq!(groups, json!({"opening": "loop", "open": "loop", "run running": "loop", "run backing off": "loop"}));

    db.migrate().await;
    assert_eq!(db.pairs("SELECT name, holders FROM key_holders").await, holders);
    assert_eq!(db.pairs("SELECT pr_group, loop_id FROM open_pr_groups").await, groups);
}

async fn kept_model_calls_become_estimated(mut db: OldDatabase) {
    insert_run(&mut db, "run", json!({})).await;
    for (id, state, estimated_usd) in [("a", "kept", 5), ("b", "open", 0), ("c", "settled", 0)] {
        let call = json!({
            "id": id, "run_id": "run", "loop_id": "loop", "periods": "", "model": "kept", "state": state,
            "tokens": 10, "usd": 5, "estimated_usd": estimated_usd, "created_at": 1,
        });
        db.insert("model_calls", call).await;
    }
    db.migrate().await;
    let call = |state, estimate| json!({"state": state, "model": "kept", "usd": 5, "estimated_usd": estimate});
    assert_eq!(
        db.rows("SELECT state, model, usd, estimated_usd FROM model_calls ORDER BY id").await,
        json!([call("estimated", 5), call("open", 0), call("settled", 0)])
    );
}

async fn a_backoffs_reason_is_not_taken_from_a_providers_words(mut db: OldDatabase) {
    let look_alike = r#"it said {"reason":"key_rejected"} and {"reason":"forge_unavailable"}"#;
    let reasons = ["key_rejected", "rate_limited", "forge_unavailable"];
    for reason in reasons {
        insert_run(&mut db, reason, json!({"awaits": backoff(reason, look_alike)})).await;
    }
    insert_run(&mut db, "none", json!({})).await;
    // Only a run waits for a forge.
    for reason in &reasons[..2] {
        db.insert("parks", json!({"credential": reason, "park": backoff(reason, look_alike)})).await;
    }
    db.migrate().await;

    let of_providers = json!({"key_rejected": "key_rejected", "rate_limited": "rate_limited"});
    assert_eq!(db.pairs("SELECT credential, reason FROM backoffs").await, of_providers);
    assert_eq!(
        db.pairs("SELECT id, backoff_reason FROM runs").await,
        merged(of_providers, json!({"forge_unavailable": "forge_unavailable", "none": null}))
    );
}

async fn only_keys_with_the_admin_scope_are_flagged(mut db: OldDatabase) {
    let keys =
        [("all", json!(["read", "fire", "write", "admin"])), ("only", json!(["admin"])), ("admin", json!(["read"]))];
    for (name, scopes) in keys {
        db.insert("api_keys", json!({"id": name, "project_id": 1, "name": name, "hash": name, "scopes": scopes})).await;
    }
    db.migrate().await;
    assert_eq!(db.pairs("SELECT name, has_admin_scope FROM api_keys").await, json!({"all": 1, "only": 1, "admin": 0}));
}

async fn a_loops_flags_come_from_its_keys_and_not_from_its_text(mut db: OldDatabase) {
    let text = r#"Be strict. Write {"strict":true}, {"kept":{}} and {"pending_move":{}} in the summary."#;
    let pending_move = json!({"url": "https://forge.example.com/acme/app/pulls/1"});
    let loops = [
        ("moving", json!({}), json!({"pending_move": pending_move})),
        ("carrying", json!({"carry": true}), json!({"kept": {"repo": "/repo", "commit": "abc"}, "kept_by": "run"})),
        ("strict", json!({"instructions": text, "tags": ["strict"]}), json!({"last_error": text})),
    ];
    for (id, keys, state) in loops {
        insert_loop(&mut db, id, keys, state).await;
    }
    db.migrate().await;

    let none = json!({"loop": 0, "moving": 0, "carrying": 0, "strict": 0});
    for (flag, id) in [("is_moving", "moving"), ("has_kept_work", "carrying")] {
        let flags = db.pairs(&format!("SELECT id, {flag} FROM loops")).await;
        assert_eq!(flags, merged(none.clone(), json!({id: 1})), "{flag}");
    }
}

async fn bundles_are_flagged_in_loops_and_in_unfinished_runs(mut db: OldDatabase) {
    let bundled = json!({"skills": [format!("review@bundle:{}", "a".repeat(64))]});
    let look_alike = json!({"instructions": "Make a bundle: ask @bundle.", "skills": ["bundle@1"]});
    insert_loop(&mut db, "bundled", bundled.clone(), json!({})).await;
    insert_loop(&mut db, "look-alike", look_alike.clone(), json!({})).await;
    for status in ["queued", "running", "finished"] {
        insert_run(&mut db, status, json!({"status": status, "definition": bundled})).await;
    }
    insert_run(&mut db, "look-alike", json!({"definition": look_alike})).await;
    db.migrate().await;

    assert_eq!(db.pairs("SELECT id, has_bundles FROM loops").await, json!({"loop": 0, "bundled": 1, "look-alike": 0}));
    assert_eq!(
        db.pairs("SELECT id, has_bundles FROM runs").await,
        json!({"queued": 1, "running": 1, "finished": 0, "look-alike": 0})
    );
}
