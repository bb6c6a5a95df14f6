//! The page that lists and saves roles, which are saved ways to run an agent.

use maud::html;
use rondo_app::catalog::roles;
use rondo_core::{definition::write_keys, identity::access::KeyScope, text::in_url};

use crate::web::shared::{
    components::{empty_state, heading, sentence, table},
    form_data::FormData,
    forms::{form_card, input},
    response::{PageResult, redirect},
    visitor::Visitor,
};

const EXAMPLE: &str = "agent: claude\neffort: high\ninstructions: Keep each change small.";

pub(crate) async fn list(visitor: Visitor) -> PageResult {
    let roles = roles::list(&visitor.app, &visitor.caller).await?;
    let may_write = visitor.can(KeyScope::Admin);
    let (name, keys) = match roles.get_key_value(visitor.query.get("edit")) {
        Some((name, keys)) => (name.as_str(), write_keys(keys)?),
        None => ("", String::new()),
    };
    let mut rows = Vec::new();
    for (name, keys) in &roles {
        let edit = html! { @if may_write { a.button.small href={ "?edit=" (in_url(name)) "#form" } { "Edit" } } };
        rows.push([html! { span.title { (name) } }, html! { pre { (write_keys(keys)?) } }, edit]);
    }
    let hint = "Any of `agent`, `command`, `protocol`, `model`, `effort`, `instructions`, `repos` and `environment`.";
    let inputs = html! { (input("name", "Name").required().value(name)) (input("keys", "Keys").lines(5).code().required().placeholder(EXAMPLE).value(&keys).hint(hint)) };
    let body = html! {
        (heading("Roles", "Saved ways to run an agent, which loops share.", html! {}))
        @if rows.is_empty() {
            (empty_state("No roles yet", sentence("An admin saves one here, and a loop then takes it with `role: NAME`.")))
        } @else {
            (table(["Role", "Keys", "Actions"], rows))
        }
        @if may_write { (form_card("Save a role", "/roles", "Save role", inputs)) }
    };
    visitor.page("Roles", body).await
}

pub(crate) async fn save(visitor: Visitor, form: FormData) -> PageResult {
    roles::save(&visitor.app, &visitor.caller, form.get("name"), &form.yaml("keys")?).await?;
    redirect("/roles")
}
