//! Rondo's own API, below `/v1`.

mod admin;
mod contexts;
pub(crate) mod equipment;
mod events;
mod findings;
mod follow;
pub(crate) mod loops;
mod notices;
pub(crate) mod rehearsals;
mod repository;
mod runs;
mod workers;

use axum::{Extension, Json, extract::DefaultBodyLimit, handler::Handler};
use rondo_core::{
    catalog::{CatalogKind, skills::UploadedSkill},
    cluster::Worker,
    delivery::pulls::Pull,
    events::StoredEvent,
    identity::{
        ApiKey, AuditEntry, Project, User,
        access::KeyScope::{Admin, Fire, Read, Write},
    },
    loops::{LoopCommand, Receipt, history::Revision, repository::Repository},
    memory::{
        contexts::{ContextEntry, ContextPart},
        findings::{Finding, FindingEdit, NewFinding, Observation},
    },
    notices::ListedNotice,
    page::Listing,
    rehearsal::RehearsalReport,
    run::Run,
};
use serde::Serialize;
use serde_json::{Map, Value, json};

use self::loops::{FireBody, Keys, OrderBody, View};
use crate::routes::Routes;

type Object = Map<String, Value>;

#[rustfmt::skip]
pub(crate) fn add_to(routes: &mut Routes) {
    routes.add("GET /v1/loops", Read, "List loops", loops::list).parameter("query", "name", "string").lists::<View>("loops");
    routes.add("POST /v1/loops", Write, "Make a loop", loops::create).takes::<Keys>().gives::<View>(201);
    routes.add("GET /v1/loops/{id}", Read, "Read a loop", loops::show).gives::<View>(200);
    routes.add("PUT /v1/loops/{id}", Write, "Replace a loop's keys", loops::replace).takes::<Keys>().gives::<View>(200);
    routes.add("PATCH /v1/loops/{id}", Write, "Merge keys into a loop", loops::patch).takes::<Keys>().gives::<View>(200);
    routes.add("GET /v1/loops/{id}/revisions", Read, "List a loop's revisions", loops::revisions)
        .lists::<Revision>("revisions");
    routes.add("GET /v1/loops/{id}/fires", Read, "List a loop's fires", loops::fires).lists::<rondo_core::fire::Fire>("fires");
    routes.add("POST /v1/loops/{id}/fires", Fire, "Ask for a run", loops::fire)
        .parameter("header", "Idempotency-Key", "string").takes::<FireBody>().gives::<rondo_core::fire::Fire>(202);
    routes.add("GET /v1/loops/{id}/pull_requests", Read, "List a loop's pull requests, with `totals`", loops::pulls)
        .lists::<Pull>("pull_requests");
    for (order, summary) in [
        (LoopCommand::Pause, "Start no run until the loop is resumed"),
        (LoopCommand::Resume, "Make a loop active again"),
        (LoopCommand::Drain, "Finish the running and queued runs, and take no more"),
        (LoopCommand::Stop, "End every run now, and get the receipt"),
        (LoopCommand::Archive, "Stop a loop for good, and free its name"),
    ] {
        let line = format!("POST /v1/loops/{{id}}/{order}");
        let added = routes.add(&line, Write, summary, loops::order.layer(Extension(order))).takes::<OrderBody>();
        if order == LoopCommand::Stop { added.gives::<Receipt>(200) } else { added.gives::<View>(200) }
    }

    routes.add("POST /v1/loops/{id}/move", Write, "Move a loop to the repository", loops::move_to_repository).gives::<View>(200);
    routes.add("POST /v1/rehearsals", Read, "Replay the past through a definition", rehearsals::create)
        .takes::<rehearsals::Asked>().gives::<RehearsalReport>(200);
    routes.add("GET /v1/repository", Read, "Read how the project's loops were last synced", repository::show).gives::<Repository>(200);
    routes.add("PUT /v1/repository", Admin, "Keep the project's loops in a repository", repository::set)
        .takes::<repository::Choice>().gives::<Repository>(200);
    routes.add("DELETE /v1/repository", Admin, "Stop syncing, and keep the loops", repository::unset).gives::<Object>(200);
    routes.add("POST /v1/repository/sync", Write, "Sync now", repository::sync).gives::<Repository>(200);
    routes.add("GET /v1/templates", Read, "List the ready-made loops", repository::templates).gives::<Object>(200);

    routes.add("GET /v1/runs", Read, "List runs", runs::list)
        .filters(&["loop_id", "status"]).lists::<Run>("runs");
    routes.add("GET /v1/runs/{id}", Read, "Read a run", runs::show).gives::<Run>(200);
    routes.add("POST /v1/runs/{id}/cancel", Write, "End one run", runs::cancel).gives::<Object>(202);
    routes.add("POST /v1/runs/{id}/redeliver", Write, "Try a run's delivery again", runs::redeliver).gives::<Object>(202);
    routes.add("GET /v1/runs/{id}/events", Read, "Follow a run", follow::follow).gives_other(200, "text/event-stream");
    routes.add("GET /v1/runs/{id}/artifacts/{*name}", Read, "Download an artifact", runs::artifact)
        .gives_other(200, "application/octet-stream");

    routes.add("POST /v1/events", Fire, "Post an event", events::post)
        .parameter("header", "Idempotency-Key", "string").takes::<events::New>().gives::<StoredEvent>(202);
    routes.add("GET /v1/events", Read, "List events", events::list).lists::<StoredEvent>("events");
    routes.add("GET /v1/events/{id}", Read, "Read an event", events::show).gives::<StoredEvent>(200);
    routes.add("GET /v1/notices", Read, "List notices", notices::list)
        .parameter("query", "unread", "boolean").lists::<ListedNotice>("notices");
    routes.add("POST /v1/notices/{id}/read", Write, "Mark a notice as read", notices::mark_read).gives::<Object>(200);
    routes.add("POST /v1/connections/{name}/test", Admin, "Test a connection", notices::test_connection)
        .gives::<notices::Tested>(200);

    for shelf in CatalogKind::ALL {
        let word = shelf.word();
        let which = Extension(shelf);
        let [all, one] = [format!("/v1/{word}s"), format!("/v1/{word}s/{{name}}")];
        routes.add(&format!("GET {all}"), Read, &format!("List all {word}s"), equipment::shelf.layer(which)).gives::<Object>(200);
        routes.add(&format!("GET {one}"), Read, &format!("Read one {word}"), equipment::show.layer(which)).gives::<Object>(200);
        routes.add(&format!("PUT {one}"), Admin, &format!("Save one {word}"), equipment::save.layer(which))
            .takes::<Object>().gives::<Object>(200);
        routes.add(&format!("DELETE {one}"), Admin, &format!("Delete one {word}"), equipment::delete.layer(which))
            .gives::<Object>(200);
    }
    let upload_skill = equipment::upload_skill.layer(DefaultBodyLimit::max(equipment::LARGEST_SKILL));
    routes.add("GET /v1/skills", Read, "List the versions of skills", equipment::skills).lists::<UploadedSkill>("skills");
    routes.add("POST /v1/skills", Write, "Upload a skill as a tgz archive", upload_skill)
        .takes_other("application/octet-stream").gives::<UploadedSkill>(201);
    routes.add("DELETE /v1/skills/{name}", Write, "Delete a skill", equipment::delete_skill).gives::<Object>(200);

    let entries = |part| contexts::entries.layer(Extension::<ContextPart>(part));
    routes.add("GET /v1/contexts", Read, "List all contexts", contexts::list).gives::<Object>(200);
    routes.add("GET /v1/contexts/{name}", Read, "Read a context's document", contexts::show).gives::<ContextEntry>(200);
    routes.add("PUT /v1/contexts/{name}", Write, "Write its next version", contexts::update)
        .takes::<contexts::Document>().gives::<ContextEntry>(200);
    routes.add("GET /v1/contexts/{name}/versions", Read, "List its versions", entries(ContextPart::Versions))
        .lists::<ContextEntry>("entries");
    routes.add("GET /v1/contexts/{name}/feed", Read, "List its feed", entries(ContextPart::Feed)).lists::<ContextEntry>("entries");
    routes.add("POST /v1/contexts/{name}/feed", Write, "Post to its feed", contexts::post)
        .takes::<contexts::Post>().gives::<ContextEntry>(201);

    routes.add("GET /v1/findings", Read, "List findings", findings::list).filters(&["state", "tag"]).lists::<Finding>("findings");
    routes.add("POST /v1/findings", Write, "Record a finding", findings::create).takes::<NewFinding>().gives::<Finding>(201);
    routes.add("GET /v1/findings/{id}", Read, "Read a finding", findings::show).gives::<Finding>(200);
    routes.add("PATCH /v1/findings/{id}", Write, "Change, link or observe a finding", findings::edit)
        .takes::<FindingEdit>().gives::<Finding>(200);
    routes.add("GET /v1/findings/{id}/observations", Read, "List a finding's observations", findings::observations)
        .lists::<Observation>("observations");

    routes.add("GET /v1/projects", Admin, "List all projects", admin::projects).gives::<Object>(200);
    routes.add("POST /v1/projects", Admin, "Make a project", admin::create_project)
        .takes::<admin::ProjectKeys>().gives::<Project>(201);
    routes.add("PUT /v1/projects/{id}", Admin, "Set a project's limits", admin::save_project)
        .takes::<admin::ProjectKeys>().gives::<Project>(200);
    routes.add("GET /v1/roles", Read, "List all roles", admin::roles).gives::<Object>(200);
    routes.add("PUT /v1/roles/{name}", Admin, "Save a role", admin::save_role).takes::<Object>().gives::<Object>(200);
    routes.add("GET /v1/users", Admin, "List users", admin::users).lists::<User>("users");
    routes.add("POST /v1/users", Admin, "Add a user", admin::create_user).takes::<admin::NewUser>().gives::<User>(201);
    routes.add("PATCH /v1/users/{id}", Admin, "Deactivate, remove or restore a user", admin::edit_user)
        .takes::<admin::UserEdit>().gives::<User>(200);
    routes.add("GET /v1/keys", Admin, "List keys", admin::keys).lists::<ApiKey>("keys");
    routes.add("POST /v1/keys", Admin, "Make a key, which is shown once as `key`", admin::create_key)
        .takes::<admin::NewKey>().gives::<ApiKey>(201);
    routes.add("DELETE /v1/keys/{id}", Admin, "Revoke a key", admin::revoke_key).gives::<ApiKey>(200);
    routes.add("POST /v1/sign_in_links", Read, "Make a one-time link to the web app", admin::sign_in_link).gives::<admin::Link>(201);
    routes.add("GET /v1/workers", Admin, "List all workers", workers::list).gives::<Object>(200);
    routes.add("POST /v1/workers/{name}/drain", Admin, "Let a worker finish its runs and exit", workers::drain).gives::<Worker>(200);
    routes.add("DELETE /v1/workers/{name}", Admin, "Vouch that a lost worker's machine is gone", workers::remove).gives::<Worker>(200);
    routes.add("POST /v1/orgs", Admin, "Make an org", admin::create_org).takes::<admin::NewOrg>().gives::<Object>(201);
    routes.add("GET /v1/audit", Admin, "Read the audit log", admin::audit).lists::<AuditEntry>("entries");
}

fn list<T: Serialize>(plural: &str, Listing { items, has_more }: Listing<T>) -> Json<Value> {
    Json(json!({plural: items, "has_more": has_more}))
}
