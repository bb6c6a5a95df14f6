//! The page that lists an org's users, adds them, and changes their role and their status.

use axum::extract::Path;
use maud::html;
use rondo_app::identity::users;
use rondo_core::identity::{
    User,
    access::{UserRole, UserStatus},
};

use crate::{
    extract::id,
    web::shared::{
        components::{badge, heading, sentence, table},
        form_data::FormData,
        forms::{add_form, button, input},
        layout::Refresh,
        response::PageResult,
        visitor::Visitor,
    },
};

pub(crate) async fn list(visitor: Visitor) -> PageResult {
    let users = users::list(&visitor.app, &visitor.caller, &visitor.paging()).await?;
    let row = |User { id, name, role, status, .. }: &User| {
        let change = |label, field, value| {
            button(&format!("/users/{id}"), label).class("small").field(field, value).back(&visitor.address)
        };
        let other_role = match role {
            UserRole::Member => change("Make admin", "role", "admin"),
            UserRole::Admin => change("Make member", "role", "member"),
        };
        let other_status = match status {
            UserStatus::Active => change("Deactivate", "status", "deactivated")
                .class("small danger")
                .confirm("Their keys stop working, and their loops are paused. Go on?"),
            UserStatus::Deactivated | UserStatus::Removed => change("Restore", "status", "active"),
        };
        let actions = html! {
            @if *id == visitor.caller.actor {
                span.quiet { "You" }
            } @else {
                .actions.even { (other_role) (other_status) }
            }
        };
        [html! { span.title { bdi { (name) } } }, sentence(&role.to_string()), badge(status), actions]
    };
    let inputs = html! { .pair {
        (input("name", "Name").required(true).hint("They then need a key."))
        (input("role", "Role").options([("member", "Member"), ("admin", "Admin")]))
    } };
    let body = html! {
        (heading("Users", "The people of your org.", html! {}))
        (add_form("New user", "/users", "Add user", false, inputs))
        (table(["User", "Role", "Status", "Actions"], users.items.iter().map(row)))
        (visitor.pager(&users, |last| last.id.to_string()))
    };
    visitor.page("Users", Refresh::Seldom, body).await
}

pub(crate) async fn create(visitor: Visitor, form: FormData) -> PageResult {
    let user = users::create(&visitor.app, &visitor.caller, form.get("name"), form.parsed("role")?).await?;
    visitor.done("/users", format!("Added {}. Make them a key under Keys.", user.name))
}

pub(crate) async fn change(visitor: Visitor, Path(user): Path<String>, form: FormData) -> PageResult {
    let Visitor { app, caller, .. } = &visitor;
    let user = id(&user, "user")?;
    let message = if form.is_ticked("role") {
        match users::edit(app, caller, user, Some(form.parsed("role")?), None).await? {
            User { name, role: UserRole::Admin, .. } => {
                format!("Made {name} an admin. To manage users and the setup, they need a key that may.")
            }
            User { name, role: UserRole::Member, .. } => format!("Made {name} a member."),
        }
    } else {
        match users::edit(app, caller, user, None, Some(form.parsed("status")?)).await? {
            User { name, status: UserStatus::Active, .. } => {
                format!("Restored {name}. Their loops stay paused until someone resumes them.")
            }
            User { name, .. } => format!("Deactivated {name}."),
        }
    };
    visitor.done("/users", message)
}
