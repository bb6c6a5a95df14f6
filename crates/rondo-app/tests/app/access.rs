//! Who may do what: a key's scopes, a loop's visibility, and the walls between projects and between orgs.

use rondo_app::{
    Error,
    catalog::{WriteContext, entries, secrets},
    events::{self, NewEvent},
    fires::{self, FireCall, Via},
    identity::{keys, orgs, projects, users},
    loops::{self, LoopFilter},
    notices::inbox,
    runs::{self, RunFilter},
};
use rondo_core::{
    budget::ProjectLimits,
    catalog::{CatalogKind, registry::SecretKey},
    identity::access::{Caller, Denied, KeyScope, UserRole, UserStatus, Visibility},
    ids::{LoopId, RunId},
    loops::{LoopCommand, LoopStatus, edit::Edit},
    outcome::Reason,
    page::Page,
};
use rondo_testkit::{ALL_SCOPES, MEMBER_SCOPES, TestApp, TestLoop, loop_edit, on_both, partial_edit, verdict};
use serde_json::json;

use crate::support::denied;

on_both!(
    no_scope_implies_another,
    the_admin_scope_gives_a_member_nothing,
    a_personal_loop_is_hidden_except_that_an_admin_may_halt_it,
    a_member_may_use_a_teams_loop_but_must_take_it_over_to_change_what_it_does,
    a_service_may_call_a_personal_loop_only_if_the_loop_admits_services,
    nothing_of_a_project_is_found_from_another_project_or_org,
    another_org_can_neither_find_nor_use_a_secret,
    an_orgs_admin_cannot_reach_into_another_org,
    an_org_keeps_its_last_admin,
    a_deactivated_user_loses_their_keys_and_their_loops_halt,
);

/// The things that [`attempt`] tries, in its order.
const EVERYTHING: [&str; 9] =
    ["read", "read fires", "read run", "list runs", "fire", "relabel", "edit", "cancel run", "pause"];

/// Tries everything on a loop and one of its runs. It gives what was allowed, and the refusals of the rest.
async fn attempt(app: &TestApp, caller: &Caller, id: LoopId, run: RunId) -> (Vec<&'static str>, Vec<Denied>) {
    let page = Page::first(9);
    let edit = async |keys| loops::edit(app, caller, id, |_| Ok(partial_edit(keys))).await.map(drop);
    let results = [
        loops::find(app, caller, id).await.map(drop),
        fires::list(app, caller, id, &page).await.map(drop),
        runs::find(app, caller, run).await.map(drop),
        runs::list(app, caller, RunFilter::new(Some(id), None), &page).await.map(drop),
        fires::fire(app, caller, id, &FireCall::default()).await.map(drop),
        edit(json!({"description": "d"})).await,
        edit(json!({"command": "false"})).await,
        runs::cancel(app, caller, run).await,
        loops::command(app, caller, id, LoopCommand::Pause, None).await.map(drop),
    ];
    let mut allowed = Vec::new();
    let mut refusals = Vec::new();
    for (name, result) in EVERYTHING.into_iter().zip(results) {
        match result {
            Ok(()) => allowed.push(name),
            refused => refusals.push(denied(refused)),
        }
    }
    (allowed, refusals)
}

async fn allowed(app: &TestApp, caller: &Caller, id: LoopId, run: RunId) -> Vec<&'static str> {
    attempt(app, caller, id, run).await.0
}

/// Checks that a caller can do nothing to a loop, and cannot even tell that it exists.
async fn assert_hidden(app: &TestApp, caller: &Caller, id: LoopId, run: RunId) {
    let (allowed, refusals) = attempt(app, caller, id, run).await;
    assert_eq!(allowed, [""; 0]);
    assert!(refusals.iter().all(|refusal| matches!(refusal, Denied::NotFound(_))), "{refusals:?}");
    assert_eq!(listed(app, caller).await, [0; 3]);
}

/// Counts the loops, the runs and the notices that a caller is shown.
async fn listed(app: &TestApp, caller: &Caller) -> [usize; 3] {
    let page = Page::first(9);
    let every_run = RunFilter::new(None, None);
    [
        loops::list(app, caller, LoopFilter::All, &page).await.unwrap().items.len(),
        runs::list(app, caller, every_run, &page).await.unwrap().items.len(),
        inbox::list(app, caller, true, &page).await.unwrap().items.len(),
    ]
}

/// Gives a loop one failed run, and so one notice.
async fn failed_run(app: &TestApp, loop_: &TestLoop) -> RunId {
    let run = loop_.fire_run().await;
    app.finish(run, Reason::AgentError).await;
    run
}

fn personal() -> Edit {
    Edit { visibility: Some(Visibility::Personal), ..loop_edit(json!({"triggers": ["api"]})) }
}

fn is_forbidden<T>(result: Result<T, Error>) -> bool {
    matches!(result, Err(Error::Denied(Denied::Forbidden(_))))
}

async fn no_scope_implies_another(app: TestApp) {
    let cases: [(KeyScope, &[&str]); 4] = [
        (KeyScope::Read, &["read", "read fires", "read run", "list runs"]),
        (KeyScope::Fire, &["fire"]),
        (KeyScope::Write, &["relabel", "edit", "cancel run", "pause"]),
        (KeyScope::Admin, &[]),
    ];
    let loop_ = app.create_loop(json!({})).await;
    let run = failed_run(&app, &loop_).await;
    for (scope, expected) in cases {
        let caller = app.key(app.admin.project, Some(app.admin.actor), &[scope]).await.caller;
        let (allowed, refusals) = attempt(&app, &caller, loop_.id, run).await;
        assert_eq!(allowed, expected, "{scope}");
        assert!(refusals.iter().all(|refusal| refusal.to_string().starts_with("the key lacks the scope")));
        assert_eq!(loops::create(&app, &caller, loop_edit(json!({}))).await.is_ok(), scope == KeyScope::Write);
        assert_eq!(users::list(&app, &caller, &Page::first(9)).await.is_ok(), scope == KeyScope::Admin);
        let event = NewEvent { name: "custom:thing".into(), ..NewEvent::default() };
        assert_eq!(events::post(&app, &caller, event).await.is_ok(), scope == KeyScope::Fire);
    }
}

async fn the_admin_scope_gives_a_member_nothing(app: TestApp) {
    let ann = app.member("ann").await.caller;
    let ann = app.key(ann.project, Some(ann.actor), ALL_SCOPES).await.caller;
    assert!(is_forbidden(users::create(&app, &ann, "friend", UserRole::Admin).await));
    assert!(is_forbidden(keys::create(&app, &ann, "k", ann.project, None, ALL_SCOPES.to_vec()).await));
    assert!(is_forbidden(projects::save(&app, &ann, Some(ann.project), ProjectLimits::default()).await));
    assert!(is_forbidden(entries::save(&app, &ann, CatalogKind::Environment, "ci", json!({})).await));
    assert!(is_forbidden(orgs::audit_log(&app, &ann, &Page::first(9)).await));

    // A model's key decides who pays for the org's runs, so it is an admin's to set.
    let context = WriteContext { caller: ann, request_id: None };
    assert!(is_forbidden(secrets::create(&app, &context, "OPENAI_API_KEY", "made-up").await));
    secrets::create(&app, &context, "OTHER_TOKEN", "made-up").await.unwrap();
}

async fn a_personal_loop_is_hidden_except_that_an_admin_may_halt_it(app: TestApp) {
    let ann = app.member("ann").await.caller;
    let bob = app.member("bob").await.caller;
    let loop_ = app.create_loop_as(&ann, personal()).await;
    let run = failed_run(&app, &loop_).await;
    assert_eq!(listed(&app, &ann).await, [1; 3]);
    assert_hidden(&app, &bob, loop_.id, run).await;
    assert_hidden(&app, &app.service(MEMBER_SCOPES).await.caller, loop_.id, run).await;

    assert_eq!(listed(&app, &app.admin).await, [0; 3]);
    assert_eq!(allowed(&app, &app.admin, loop_.id, run).await, ["cancel run", "pause"]);
    assert_eq!(allowed(&app, &ann, loop_.id, run).await, EVERYTHING);
}

async fn a_member_may_use_a_teams_loop_but_must_take_it_over_to_change_what_it_does(app: TestApp) {
    let ann = app.member("ann").await.caller;
    let bob = app.member("bob").await.caller;
    let loop_ = app.create_loop_as(&ann, loop_edit(json!({}))).await;
    let run = failed_run(&app, &loop_).await;
    let all_but_edit: Vec<_> = EVERYTHING.into_iter().filter(|name| *name != "edit").collect();
    assert_eq!(listed(&app, &bob).await, [1; 3]);
    assert_eq!(allowed(&app, &bob, loop_.id, run).await, all_but_edit);
    assert_eq!(allowed(&app, &app.admin, loop_.id, run).await, all_but_edit);

    let takeover = Edit { take_ownership: true, ..partial_edit(json!({})) };
    loops::edit(&app, &bob, loop_.id, |_| Ok(takeover)).await.unwrap();
    assert_eq!(allowed(&app, &bob, loop_.id, run).await, EVERYTHING);
    assert_eq!(allowed(&app, &ann, loop_.id, run).await, all_but_edit);

    // Taking a loop over gives no right to take it away from the team.
    let hide = Edit { visibility: Some(Visibility::Personal), ..partial_edit(json!({})) };
    assert!(is_forbidden(loops::edit(&app, &bob, loop_.id, |_| Ok(hide)).await));
    assert!(is_forbidden(loops::command(&app, &bob, loop_.id, LoopCommand::Archive, None).await));
    loops::command(&app, &ann, loop_.id, LoopCommand::Archive, None).await.unwrap();
}

async fn a_service_may_call_a_personal_loop_only_if_the_loop_admits_services(app: TestApp) {
    let service = app.service(MEMBER_SCOPES).await.caller;
    let call = FireCall { via: Via::Trigger, ..FireCall::default() };
    let closed = app.create_loop_as(&app.admin, personal()).await;
    assert_eq!(denied(fires::fire(&app, &service, closed.id, &call).await), Denied::NotFound("loop"));

    let open = app.create_loop_as(&app.admin, Edit { admits_services: true, ..personal() }).await;
    let run = fires::fire(&app, &service, open.id, &call).await.unwrap().run_id.unwrap();
    assert_eq!(allowed(&app, &service, open.id, run).await, ["read run", "list runs"]);
    let member = app.member("ann").await.caller;
    assert_eq!(denied(fires::fire(&app, &member, open.id, &call).await), Denied::NotFound("loop"));
}

async fn nothing_of_a_project_is_found_from_another_project_or_org(app: TestApp) {
    let keys = json!({"name": "nightly", "triggers": {"on": "custom:thing"}});
    let loop_ = app.create_loop(keys.clone()).await;
    let run = failed_run(&app, &loop_).await;
    entries::save(&app, &app.admin, CatalogKind::Environment, "ci", json!({})).await.unwrap();
    for outsider in [app.other_project().await.caller, app.other_org("acme").await.caller] {
        assert_hidden(&app, &outsider, loop_.id, run).await;
        assert_eq!(denied(loops::id_of(&app, &outsider, "nightly").await), Denied::NotFound("loop"));
        let environment = entries::find(&app, &outsider, CatalogKind::Environment, "ci").await;
        assert_eq!(denied(environment), Denied::NotFound("environment"));

        // The name is free there, and an event fires only the loop of its own project.
        let namesake = app.create_loop_as(&outsider, loop_edit(keys.clone())).await;
        let event = NewEvent { name: "custom:thing".into(), ..NewEvent::default() };
        let event = events::post(&app, &outsider, event).await.unwrap();
        app.fan_out().await;
        assert_eq!((namesake.fires().await.len(), loop_.fires().await.len()), (1, 1));
        assert_eq!(denied(events::find(&app, &app.admin, event.id).await.map(drop)), Denied::NotFound("event"));
    }
}

async fn another_org_can_neither_find_nor_use_a_secret(app: TestApp) {
    let context = WriteContext { caller: app.admin.clone(), request_id: None };
    secrets::create(&app, &context, "TOKEN", "made-up-value").await.unwrap();
    let name = SecretKey::Name("TOKEN".into());
    let uses_it = || loop_edit(json!({"environment": {"secrets": ["TOKEN"]}}));

    let stranger = app.other_org("acme").await.caller;
    assert_eq!(denied(secrets::find(&app, &stranger, &name).await.map(drop)), Denied::NotFound("secret"));
    assert!(matches!(denied(loops::create(&app, &stranger, uses_it()).await.map(drop)), Denied::Invalid(_)));
    let lenient = app.create_loop_as(&stranger, Edit { is_lenient: true, ..uses_it() }).await;
    assert_eq!(verdict(&lenient.fire().await), "refused missing_equipment");
}

async fn an_orgs_admin_cannot_reach_into_another_org(app: TestApp) {
    let ann = app.member("ann").await;
    let stranger = app.other_org("acme").await.caller;
    let project = app.admin.project;
    let make_key = async |project, user| keys::create(&app, &stranger, "k", project, user, vec![]).await.map(drop);
    let refusals = [
        make_key(project, None).await,
        make_key(stranger.project, Some(ann.caller.actor)).await,
        keys::revoke(&app, &stranger, ann.caller.key).await.map(drop),
        users::edit(&app, &stranger, ann.caller.actor, None, Some(UserStatus::Removed)).await.map(drop),
        projects::save(&app, &stranger, Some(project), ProjectLimits::default()).await.map(drop),
    ];
    assert_eq!(refusals.map(denied), ["project", "user", "key", "user", "project"].map(Denied::NotFound));
    assert!(app.authenticate(&ann.token).await.is_some());
    assert!(is_forbidden(orgs::create(&app, &stranger, "third").await));

    let page = Page::first(9);
    assert_eq!(users::list(&app, &stranger, &page).await.unwrap().items.len(), 1);
    assert_eq!(keys::list(&app, &stranger, &page).await.unwrap().items.len(), 1);
    assert_eq!(orgs::audit_log(&app, &stranger, &page).await.unwrap().items.len(), 0);
}

async fn an_org_keeps_its_last_admin(app: TestApp) {
    let admin = &app.admin;
    // None of these keys can administer the org.
    let ann = app.member("ann").await.caller;
    app.key(admin.project, Some(ann.actor), ALL_SCOPES).await;
    app.key(admin.project, Some(admin.actor), MEMBER_SCOPES).await;
    app.other_org("acme").await;
    let revoked = keys::revoke(&app, admin, admin.key).await.map(drop);
    assert!(matches!(denied(revoked), Denied::Conflict(_)));
    let deactivated = users::edit(&app, admin, admin.actor, None, Some(UserStatus::Deactivated)).await.map(drop);
    assert!(matches!(denied(deactivated), Denied::Conflict(_)));
    assert!(app.authenticate(&app.admin_token).await.is_some());

    app.service(&[KeyScope::Admin]).await;
    keys::revoke(&app, admin, admin.key).await.unwrap();
    assert!(app.authenticate(&app.admin_token).await.is_none());
}

async fn a_deactivated_user_loses_their_keys_and_their_loops_halt(app: TestApp) {
    let ann = app.member("ann").await;
    let loop_ = app.create_loop_as(&ann.caller, loop_edit(json!({}))).await;
    let run = loop_.fire_run().await;
    users::edit(&app, &app.admin, ann.caller.actor, None, Some(UserStatus::Deactivated)).await.unwrap();
    assert!(app.authenticate(&ann.token).await.is_none());
    assert_eq!(app.running().await, [(run, Some(Reason::Cancelled.because("its owner, ann, has been deactivated")))]);
    assert_eq!(loops::find(&app, &app.admin, loop_.id).await.unwrap().state.status, LoopStatus::Paused);
    app.finish(run, Reason::Cancelled).await;

    let fire = async || verdict(&fires::fire(&app, &app.admin, loop_.id, &FireCall::default()).await.unwrap());
    loops::command(&app, &app.admin, loop_.id, LoopCommand::Resume, None).await.unwrap();
    assert_eq!(fire().await, "refused owner_inactive");
    let takeover = Edit { take_ownership: true, ..partial_edit(json!({})) };
    loops::edit(&app, &app.admin, loop_.id, |_| Ok(takeover)).await.unwrap();
    assert_eq!(fire().await, "started admitted");
}
