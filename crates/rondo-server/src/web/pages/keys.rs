//! The page that lists, creates and revokes API keys.

use axum::{Extension, extract::Path, response::IntoResponse};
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
        components::{badge, heading, table, toned_badge},
        form_data::FormData,
        forms::{add_form, button, input},
        layout::Refresh,
        response::{Done, PageResult},
        visitor::Visitor,
    },
};

const SERVICE: &str = "service";
const ADMIN_SERVICE: &str = "admin-service";
const HOLDERS: [(&str, &str); 3] =
    [("", "The user of this name"), (SERVICE, "A service"), (ADMIN_SERVICE, "A service that is an admin")];
/// Each scope, what it allows in a word, and the same at length.
const SCOPES: [(KeyScope, &str, &str); 4] = [
    (KeyScope::Read, "read", "Read, which signing in needs"),
    (KeyScope::Fire, "start runs", "Start runs and post events"),
    (KeyScope::Write, "change loops", "Make, change and stop loops"),
    (KeyScope::Admin, "manage", "Manage users, keys and the setup, if it is an admin's"),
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
    let is_ticked = |scope: &KeyScope| form.is_ticked(&scope.to_string());
    let scopes = SCOPES.iter().map(|(scope, _, _)| *scope).filter(is_ticked);
    let scopes: Vec<KeyScope> = scopes.filter(|scope| *scope != KeyScope::Admin || may_manage).collect();

    let (key, secret) = keys::create(&visitor.app, caller, form.get("name"), caller.project, user, scopes).await?;
    let shown = html! {
        p #new-key .note tabindex="-1" data-attention {
            "Copy the key " b { (key.name) } " now. It is shown only this once." code.secret { (secret.0) }
        }
    };
    Ok((Extension(Done), show(&visitor, shown).await?).into_response())
}

/// A key that is meant for a person must be theirs, or it would go on working after they have left.
async fn user_named(visitor: &Visitor, name: &str) -> rondo_app::Result<ActorId> {
    let users = users::list(&visitor.app, &visitor.caller, &Page::first(u16::MAX)).await?.items;
    let user = users.iter().find(|user| user.name.to_lowercase() == name.to_lowercase());
    Ok(user.ok_or_else(|| Denied::invalid("user", "no user has the key's name", "choose whom the key is for"))?.id)
}

pub(crate) async fn revoke(visitor: Visitor, Path(key): Path<String>) -> PageResult {
    let key = keys::revoke(&visitor.app, &visitor.caller, id(&key, "key")?).await?;
    visitor.done("/keys", format!("The key {} is revoked.", key.name))
}

async fn show(visitor: &Visitor, new_key: Markup) -> PageResult {
    let keys = keys::list(&visitor.app, &visitor.caller, &visitor.paging()).await?;
    let users = users::list(&visitor.app, &visitor.caller, &Page::first(u16::MAX)).await?.items;
    let row = |key: &ApiKey| {
        let user = users.iter().find(|user| Some(user.id) == key.user_id);
        let may: Vec<&str> =
            SCOPES.iter().filter(|(scope, _, _)| key.scopes.contains(scope)).map(|(_, word, _)| *word).collect();
        let revoke = button(&format!("/keys/{}/revoke", key.id), "Revoke").class("small danger").back(&visitor.address);
        let is_suspended = user.is_some_and(|user| user.status != UserStatus::Active);
        [
            html! {
                span.title { (key.name) }
                small { @if let Some(prefix) = &key.prefix { code { (prefix) "…" } " " } "project " (key.project_id.0) }
            },
            html! { bdi { (user.map_or("A service", |user| &user.name)) } small { "May " (may.join(", ")) } },
            key.created_at.map(|time| visitor.relative_time(time)).unwrap_or_default(),
            key.last_used_at.map_or(html! { span.quiet { "Not yet" } }, |time| visitor.relative_time(time)),
            html! {
                @if key.revoked_at.is_some() {
                    (badge("revoked"))
                } @else if is_suspended {
                    (toned_badge("paused", "User inactive"))
                } @else {
                    (badge("active"))
                }
            },
            html! { @if key.revoked_at.is_none() { (revoke.confirm("Whatever uses it is locked out at once. Revoke it?")) } },
        ]
    };
    let owners: Vec<(String, &str)> = users
        .iter()
        .filter(|user| user.status == UserStatus::Active)
        .map(|user| (user.id.to_string(), user.name.as_str()))
        .collect();
    let inputs = html! {
        .pair {
            (input("name", "Name").required(true))
            (input("user", "For").options(HOLDERS.into_iter().chain(owners.iter().map(|(id, name)| (id.as_str(), *name)))))
        }
        fieldset.checks {
            legend { "It may" }
            @for (scope, _, label) in SCOPES { label.check { input type="checkbox" name=(scope) checked; (label) } }
        }
    };
    let body = html! {
        (heading("Keys", "For signing in, for the APIs, and for assistants, which find an MCP server at `/mcp`.", html! {}))
        (add_form("New key", "/keys", "Make key", false, inputs))
        (new_key)
        (table(["Key", "For", "Made", "Last used", "Status", "Actions"], keys.items.iter().map(row)))
        (visitor.pager(&keys, |last| last.id.to_string()))
    };
    visitor.page("Keys", Refresh::Never, body).await
}
