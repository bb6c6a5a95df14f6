//! Users and keys.

use axum::extract::Path;
use maud::{Markup, html};
use rondo_app::identity::{keys, users};
use rondo_core::{
    identity::{
        ApiKey, User,
        access::{KeyScope, UserStatus},
    },
    page::Page,
};

use super::{
    forms::{Fields, action, input, panel},
    layout::{Shown, go_to},
    parts::{badge, heading, table},
    session::Visitor,
};
use crate::extract::id;

const SCOPES: [(KeyScope, &str); 4] = [
    (KeyScope::Read, "Read, which signing in needs"),
    (KeyScope::Fire, "Fire loops and post events"),
    (KeyScope::Write, "Make, change and stop loops"),
    (KeyScope::Admin, "Manage users, keys and equipment"),
];

pub(super) async fn users(visitor: Visitor) -> Shown {
    let users = users::list(&visitor.app, &visitor.caller, &visitor.rows()).await?;
    let row = |User { id, name, role, status, .. }: &User| {
        let set = |status, label, class, question| {
            action(&format!("/users/{id}"), label, class, &[("status", status)], question)
        };
        let change = match status {
            _ if *id == visitor.caller.actor => html! { span.quiet { "You" } },
            UserStatus::Active => set(
                "deactivated",
                "Deactivate",
                "small danger",
                Some("Their keys stop working, and their loops are paused. Go on?"),
            ),
            UserStatus::Deactivated | UserStatus::Removed => set("active", "Restore", "small", None),
        };
        [html! { span.title { (name) } }, html! { (role) }, badge(status), change]
    };
    let inputs = html! { .pair { (input("name", "Name").required().hint("They then need a key.")) (input("role", "Role").among([("member", "Member"), ("admin", "Admin")])) } };
    let body = html! {
        (heading("Users", "The people of your org.", html! {}))
        (table(["User", "Role", "Status", "Actions"], users.items.iter().map(row)))
        (visitor.pager(&users, &[], |last| last.id.to_string()))
        (panel("Add a user", "/users", "Add user", inputs))
    };
    visitor.page("Users", body).await
}

pub(super) async fn add_user(visitor: Visitor, form: Fields) -> Shown {
    users::create(&visitor.app, &visitor.caller, form.get("name"), form.word("role")?).await?;
    go_to("/users")
}

pub(super) async fn set_status(visitor: Visitor, Path(user): Path<String>, form: Fields) -> Shown {
    users::set_status(&visitor.app, &visitor.caller, id(&user, "user")?, form.word("status")?).await?;
    go_to("/users")
}

pub(super) async fn keys(visitor: Visitor) -> Shown {
    show_keys(&visitor, html! {}).await
}

pub(super) async fn add_key(visitor: Visitor, form: Fields) -> Shown {
    let caller = &visitor.caller;
    let user = form.given("user").map(|_| form.word("user")).transpose()?;
    let scopes =
        SCOPES.iter().map(|(scope, _)| *scope).filter(|scope| form.given(&scope.to_string()).is_some()).collect();
    let (key, secret) = keys::create(&visitor.app, caller, form.get("name"), caller.project, user, scopes).await?;
    show_keys(&visitor, html! { p.note { "Copy the key " b { (key.name) } " now. It is shown only this once." code.secret { (secret.0) } } }).await
}

pub(super) async fn revoke(visitor: Visitor, Path(key): Path<String>) -> Shown {
    keys::revoke(&visitor.app, &visitor.caller, id(&key, "key")?).await?;
    go_to("/keys")
}

async fn show_keys(visitor: &Visitor, made: Markup) -> Shown {
    let keys = keys::list(&visitor.app, &visitor.caller, &visitor.rows()).await?;
    let users = users::list(&visitor.app, &visitor.caller, &Page::first(u16::MAX)).await?.items;
    let row = |key: &ApiKey| {
        let owner = users.iter().find(|user| Some(user.id) == key.user_id).map_or("A service", |user| &user.name);
        let scopes: Vec<String> = key.scopes.iter().map(ToString::to_string).collect();
        let revoke = action(
            &format!("/keys/{}/revoke", key.id),
            "Revoke",
            "small danger",
            &[],
            Some("Whatever uses it is locked out at once. Revoke it?"),
        );
        let last = if key.revoked_at.is_some() { badge("revoked") } else { revoke };
        [
            html! { span.title { (key.name) } },
            html! { (owner) },
            html! { (key.project_id.0) },
            html! { (scopes.join(", ")) },
            last,
        ]
    };
    let owners: Vec<(String, &str)> = users
        .iter()
        .filter(|it| it.status == UserStatus::Active)
        .map(|it| (it.id.to_string(), it.name.as_str()))
        .collect();
    let inputs = html! {
        .pair {
            (input("name", "Name").required())
            (input("user", "For").among([("", "A service")].into_iter().chain(owners.iter().map(|(id, name)| (id.as_str(), *name)))))
        }
        fieldset.checks {
            legend { "It may" }
            @for (scope, label) in SCOPES { label.check { input type="checkbox" name=(scope) checked[scope != KeyScope::Admin]; (label) } }
        }
    };
    let body = html! {
        (heading("Keys", "For signing in, for the APIs, and for assistants, which find an MCP server at `/mcp`.", html! {}))
        div #keys data-live {
            (table(["Key", "For", "Project", "Scopes", "Actions"], keys.items.iter().map(row)))
            (visitor.pager(&keys, &[], |last| last.id.to_string()))
        }
        (panel("Make a key", "/keys", "Make key", inputs))
        div #result data-live role="status" { (made) }
    };
    visitor.page("Keys", body).await
}
