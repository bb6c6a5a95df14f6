//! The migration that gives secrets, agents and what personal loops have written an owner.

use rondo_testkit::Database;
use serde_json::{Value, json};

use crate::old_database::{OldDatabase, on_both};

on_both!(
    a_secret_is_shared_with_the_projects_that_name_it_and_with_no_other,
    secrets_and_agents_belong_to_whoever_the_audit_log_names,
    what_a_personal_loop_has_written_becomes_its_owners,
);

const MAKER: &str = "00000000-0000-7000-8000-00000000000a";

/// Gives a database with the projects 1 to 5 of one org and 6 of another, and a user whose key is to the project 2.
async fn before(database: Database) -> OldDatabase {
    let mut db = OldDatabase::new(database, 3).await;
    for id in 1..=6 {
        db.insert("projects", json!({"id": id, "org": if id < 6 { "default" } else { "guest" }, "limits": {}})).await;
    }
    let user =
        json!({"id": MAKER, "org": "default", "name": "maker", "number": 1, "role": "member", "status": "active"});
    db.insert("users", user).await;
    db.insert(
        "api_keys",
        json!({"id": "key", "project_id": 2, "user_id": MAKER, "name": "k", "hash": "h", "scopes": []}),
    )
    .await;
    db
}

async fn insert_secret(db: &mut OldDatabase, number: u8, name: &str) {
    let row = json!({
        "id": format!("sec_{number:032x}"), "org": "default", "name": name,
        "value": db.seal(&format!("secret default/{name}"), &json!("made-up-value")),
        "is_operators": 1, "created_at": 1, "updated_at": 1,
    });
    db.insert("secrets", row).await;
}

async fn insert_loop(db: &mut OldDatabase, id: &str, project: u32, definition: Value, private_to: Option<&str>) {
    let row = json!({
        "id": id, "project_id": project, "name": id, "definition": definition, "revision": 1, "state": {},
        "status": "active", "is_troubled": 0, "created_at": 1, "private_to": private_to,
    });
    db.insert("loops", row).await;
}

async fn a_secret_is_shared_with_the_projects_that_name_it_and_with_no_other(mut db: OldDatabase) {
    insert_secret(&mut db, 1, "TOKEN").await;
    insert_secret(&mut db, 2, "UNUSED").await;
    insert_loop(&mut db, "names", 2, json!({"environment": {"secrets": "TOKEN"}}), None).await;
    db.insert("roles", json!({"project_id": 3, "name": "r", "definition": {"secrets": ["TOKEN"]}})).await;
    let entry = json!({
        "project_id": 4, "kind": "environment", "name": "ci", "is_operators": 1, "id": "entry", "number": 1,
        "definition": db.seal("environment 4/ci", &json!({"secrets": ["TOKEN"]})),
        "owner": MAKER, "is_private": 0, "annotations": {}, "created_at": 1, "updated_at": 1,
    });
    db.insert("catalog", entry).await;
    insert_loop(&mut db, "mentions", 5, json!({"instructions": "TOKEN"}), None).await;
    insert_loop(&mut db, "foreign", 6, json!({"secrets": ["TOKEN"]}), None).await;
    db.migrate().await;

    let shares = "SELECT name, secret_shares.project_id FROM secret_shares JOIN secrets ON id = secret_id ORDER BY 2";
    assert_eq!(db.rows(shares).await, json!([2, 3, 4].map(|project| json!({"name": "TOKEN", "project_id": project}))));
    assert_eq!(db.pairs("SELECT name, project_id FROM secrets").await, json!({"TOKEN": 1, "UNUSED": 1}));
    assert_eq!(db.pairs("SELECT name, allowance FROM orgs").await, json!({"default": "{}", "guest": "{}"}));
}

async fn secrets_and_agents_belong_to_whoever_the_audit_log_names(mut db: OldDatabase) {
    insert_secret(&mut db, 1, "TOKEN").await;
    for id in ["agt_known", "agt_unknown"] {
        db.insert("agents", json!({"id": id, "org": "default", "name": id, "version": "", "record": {}})).await;
    }
    for (action, subject) in [("secret.create", "TOKEN"), ("agent.create", "agt_known")] {
        let entry = json!({"id": action, "org": "default", "actor": "maker", "action": action, "subject": subject, "created_at": 1});
        db.insert("audit", entry).await;
    }
    db.migrate().await;
    assert_eq!(db.rows("SELECT owner, project_id FROM secrets").await, json!([{"owner": MAKER, "project_id": 2}]));
    assert_eq!(db.pairs("SELECT id, owner FROM agents").await, json!({"agt_known": MAKER, "agt_unknown": null}));
}

async fn what_a_personal_loop_has_written_becomes_its_owners(mut db: OldDatabase) {
    for (id, private_to) in [("personal", Some(MAKER)), ("team", None)] {
        insert_loop(&mut db, id, 1, json!({}), private_to).await;
        let run = json!({
            "id": id, "loop_id": id, "project_id": 1, "definition": {}, "inputs": {}, "thread": id, "status": "finished",
            "progress": {}, "mode": "queue", "lane": "", "periods": "", "ready_at": 0, "runs_on": "", "created_at": 1,
        });
        db.insert("runs", run).await;
        let post = json!({"id": id, "project_id": 1, "name": "notes", "text": "t", "author": "a", "run_id": id, "created_at": 1});
        db.insert("context_entries", post).await;
        db.insert("findings", json!({"id": id, "project_id": 1, "state": "open", "tags": "", "record": {}})).await;
        db.insert("observations", json!({"id": id, "finding_id": id, "loop_id": id, "record": {}})).await;
    }
    db.migrate().await;
    let names = db.pairs("SELECT id, name FROM context_entries").await;
    assert_eq!(names, json!({"personal": format!("{MAKER}/notes"), "team": "notes"}));
    for table in ["findings", "observations"] {
        assert_eq!(
            db.pairs(&format!("SELECT id, private_to FROM {table}")).await,
            json!({"personal": MAKER, "team": null})
        );
    }
}
