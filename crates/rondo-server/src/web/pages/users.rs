//! The page that lists an org's users, adds them and deactivates them.

use axum::extract::Path;
use maud::html;
use rondo_app::identity::users;
use rondo_core::identity::{User, access::UserStatus};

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

pub(crate) async fn list(visitor: Visitor) -> PageResult {
    let users = users::list(&visitor.app, &visitor.caller, &visitor.paging()).await?;
    let row = |User { id, name, role, status, .. }: &User| {
        let set_status = |status, label, class, question| {
            action_button(&format!("/users/{id}"), label, class, &[("status", status)], question)
        };
        let change = match status {
            _ if *id == visitor.caller.actor => html! { span.quiet { "You" } },
            UserStatus::Active => set_status(
                "deactivated",
                "Deactivate",
                "small danger",
                Some("Their keys stop working, and their loops are paused. Go on?"),
            ),
            UserStatus::Deactivated | UserStatus::Removed => set_status("active", "Restore", "small", None),
        };
        [html! { span.title { (name) } }, html! { (role) }, badge(status), change]
    };
    let inputs = html! { .pair { (input("name", "Name").required().hint("They then need a key.")) (input("role", "Role").options([("member", "Member"), ("admin", "Admin")])) } };
    let body = html! {
        (heading("Users", "The people of your org.", html! {}))
        (table(["User", "Role", "Status", "Actions"], users.items.iter().map(row)))
        (visitor.pager(&users, &[], |last| last.id.to_string()))
        (form_card("Add a user", "/users", "Add user", inputs))
    };
    visitor.page("Users", body).await
}

pub(crate) async fn create(visitor: Visitor, form: FormData) -> PageResult {
    users::create(&visitor.app, &visitor.caller, form.get("name"), form.parsed("role")?).await?;
    redirect("/users")
}

pub(crate) async fn set_status(visitor: Visitor, Path(user): Path<String>, form: FormData) -> PageResult {
    users::set_status(&visitor.app, &visitor.caller, id(&user, "user")?, form.parsed("status")?).await?;
    redirect("/users")
}
