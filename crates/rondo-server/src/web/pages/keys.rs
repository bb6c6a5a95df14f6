//! The page that lists, creates and revokes API keys.

use axum::extract::Path;
use maud::{Markup, html};
use rondo_app::identity::{keys, users};
use rondo_core::{
    identity::{
        ApiKey,
        access::{Denied, KeyScope, UserStatus},
    },
    ids::ActorId,
    page::Page,
};

use crate::{
    extract::id,
    web::shared::{
        components::{badge, heading, table},
        form_data::FormData,
        forms::{action_button, form_card, input},
        response::{PageResult, redirect},
        visitor::Visitor,
    },
};

const SERVICE: &str = "service";
const ADMIN_SERVICE: &str = "admin-service";
const HOLDERS: [(&str, &str); 3] =
    [("", "The user of this name"), (SERVICE, "A service"), (ADMIN_SERVICE, "A service that is an admin")];
const SCOPES: [(KeyScope, &str); 4] = [
    (KeyScope::Read, "Read, which signing in needs"),
    (KeyScope::Fire, "Fire loops and post events"),
    (KeyScope::Write, "Make, change and stop loops"),
    (KeyScope::Admin, "Manage users, keys and equipment, if it is an admin's"),
];

pub(crate) async fn list(visitor: Visitor) -> PageResult {
    show(&visitor, html! {}).await
}

/// Creates a key. It answers with the page instead of a redirect, since the secret can be shown only this once.
pub(crate) async fn create(visitor: Visitor, form: FormData) -> PageResult {
    let caller = &visitor.caller;
    let (user, may_manage) = match form.get("user") {
        "" => (Some(user_named(&visitor, form.get("name")).await?), true),
        SERVICE => (None, false),
        ADMIN_SERVICE => (None, true),
        _ => (Some(form.parsed("user")?), true),
    };
    let is_ticked = |scope: &KeyScope| form.non_empty(&scope.to_string()).is_some();
    let scopes = SCOPES.iter().map(|(scope, _)| *scope).filter(is_ticked);
    let scopes: Vec<KeyScope> = scopes.filter(|scope| *scope != KeyScope::Admin || may_manage).collect();

    let (key, secret) = keys::create(&visitor.app, caller, form.get("name"), caller.project, user, scopes).await?;
    show(&visitor, html! { p.note { "Copy the key " b { (key.name) } " now. It is shown only this once." code.secret { (secret.0) } } }).await
}

/// A key that is meant for a person must be theirs, or it would go on working after they have left.
async fn user_named(visitor: &Visitor, name: &str) -> rondo_app::Result<ActorId> {
    let users = users::list(&visitor.app, &visitor.caller, &Page::first(u16::MAX)).await?.items;
    let user = users.iter().find(|user| user.name.eq_ignore_ascii_case(name));
    Ok(user.ok_or_else(|| Denied::invalid("user", "no user has the key's name", "choose whom the key is for"))?.id)
}

pub(crate) async fn revoke(visitor: Visitor, Path(key): Path<String>) -> PageResult {
    keys::revoke(&visitor.app, &visitor.caller, id(&key, "key")?).await?;
    redirect("/keys")
}

async fn show(visitor: &Visitor, new_key: Markup) -> PageResult {
    let keys = keys::list(&visitor.app, &visitor.caller, &visitor.paging()).await?;
    let users = users::list(&visitor.app, &visitor.caller, &Page::first(u16::MAX)).await?.items;
    let row = |key: &ApiKey| {
        let owner = users.iter().find(|user| Some(user.id) == key.user_id).map_or("A service", |user| &user.name);
        let scopes: Vec<String> = key.scopes.iter().map(ToString::to_string).collect();
        let revoke = action_button(
            &format!("/keys/{}/revoke", key.id),
            "Revoke",
            "small danger",
            &[],
            Some("Whatever uses it is locked out at once. Revoke it?"),
        );
        let actions = if key.revoked_at.is_some() { badge("revoked") } else { revoke };
        [
            html! { span.title { (key.name) } },
            html! { (owner) },
            html! { (key.project_id.0) },
            html! { (scopes.join(", ")) },
            actions,
        ]
    };
    let owners: Vec<(String, &str)> = users
        .iter()
        .filter(|user| user.status == UserStatus::Active)
        .map(|user| (user.id.to_string(), user.name.as_str()))
        .collect();
    let inputs = html! {
        .pair {
            (input("name", "Name").required())
            (input("user", "For").options(HOLDERS.into_iter().chain(owners.iter().map(|(id, name)| (id.as_str(), *name)))))
        }
        fieldset.checks {
            legend { "It may" }
            @for (scope, label) in SCOPES { label.check { input type="checkbox" name=(scope) checked; (label) } }
        }
    };
    let body = html! {
        (heading("Keys", "For signing in, for the APIs, and for assistants, which find an MCP server at `/mcp`.", html! {}))
        div #keys data-live {
            (table(["Key", "For", "Project", "Scopes", "Actions"], keys.items.iter().map(row)))
            (visitor.pager(&keys, &[], |last| last.id.to_string()))
        }
        (form_card("Make a key", "/keys", "Make key", inputs))
        div #result data-live role="status" { (new_key) }
    };
    visitor.page("Keys", body).await
}
