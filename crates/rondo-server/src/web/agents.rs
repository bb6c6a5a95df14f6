//! Agents, and the roles that say how to run them.

use axum::extract::Path;
use maud::{Markup, html};
use rondo_app::catalog::{agents, roles};
use rondo_core::{
    catalog::registry::{AgentFilter, AgentSource, RegisteredAgent},
    definition::{Builtin, write_keys},
    identity::access::KeyScope,
    ids::AgentId,
    text::in_url,
};
use serde_json::{Value, json};

use super::{
    forms::{Fields, action, input, panel},
    layout::{Shown, go_to},
    parts::{badge, empty, heading, sentence, table},
    session::Visitor,
};
use crate::extract::{id, read};

const SOURCES: [(&str, &str); 3] = [("npm", "An npm package"), ("pip", "A pip package"), ("git", "A git repository")];
const ROLE: &str = "agent: claude\neffort: high\ninstructions: Keep each change small.";

pub(super) async fn list(visitor: Visitor) -> Shown {
    let agents =
        agents::list(&visitor.app, &visitor.caller, &AgentFilter::default(), &visitor.rows_of::<AgentId>()).await?.page;
    let built_in = Builtin::ALL.map(|builtin| {
        let package = builtin.package();
        [
            html! { span.title { (builtin) } },
            html! { (package.version.unwrap_or_default()) },
            html! { code { "npm " (package.name) } },
            badge("built in"),
        ]
    });
    let registered = |RegisteredAgent { id, name, version, source, .. }: &RegisteredAgent| {
        let delete = action(
            &format!("/agents/{id}/delete"),
            "Delete",
            "small danger",
            &[],
            Some("Delete this version of the agent?"),
        );
        let source = source.as_ref().map(origin).unwrap_or_default();
        [
            html! { span.title { (name) } },
            html! { (version.as_deref().unwrap_or_default()) },
            source,
            html! { @if visitor.can(KeyScope::Write) { (delete) } },
        ]
    };
    let inputs = html! {
        .pair { (input("name", "Name").required().hint("A loop names it as its `agent`.")) (input("version", "Version").hint("It pins a package.")) }
        .pair { (input("kind", "Comes from").among(SOURCES)) (input("source", "Package or URL").required()) }
        (input("setup", "Setup").lines(2).code().hint("Shell lines that run once, after it is installed."))
    };
    let body = html! {
        (heading("Agents", "Two are built in. Register any other, and it is installed when a run first needs it.", html! {}))
        (table(["Agent", "Version", "Source", "Actions"], built_in.into_iter().chain(agents.items.iter().map(registered))))
        (visitor.pager(&agents, &[], |last| last.id.to_string()))
        @if visitor.can(KeyScope::Write) { (panel("Register an agent", "/agents", "Register", inputs)) }
    };
    visitor.page("Agents", body).await
}

pub(super) async fn register(visitor: Visitor, form: Fields) -> Shown {
    let kind = form.get("kind");
    let setup = form.get("setup").lines().filter(|line| !line.trim().is_empty()).collect::<Value>();
    let place = if kind == "git" { "repository" } else { "package_name" };
    let source = read(json!({"type": kind, kind: {place: form.get("source"), "agent_setup": setup}}))?;
    agents::register(&visitor.app, &visitor.writing(), form.get("name").into(), form.given("version"), Some(source))
        .await?;
    go_to("/agents")
}

pub(super) async fn delete(visitor: Visitor, Path(agent): Path<String>) -> Shown {
    agents::delete(&visitor.app, &visitor.writing(), id(&agent, "agent")?).await?;
    go_to("/agents")
}

pub(super) async fn roles(visitor: Visitor) -> Shown {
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
    let inputs = html! { (input("name", "Name").required().value(name)) (input("keys", "Keys").lines(5).code().required().like(ROLE).value(&keys).hint(hint)) };
    let body = html! {
        (heading("Roles", "Saved ways to run an agent, which loops share.", html! {}))
        @if rows.is_empty() {
            (empty("No roles yet", sentence("An admin saves one here, and a loop then takes it with `role: NAME`.")))
        } @else {
            (table(["Role", "Keys", "Actions"], rows))
        }
        @if may_write { (panel("Save a role", "/roles", "Save role", inputs)) }
    };
    visitor.page("Roles", body).await
}

pub(super) async fn save_role(visitor: Visitor, form: Fields) -> Shown {
    roles::save(&visitor.app, &visitor.caller, form.get("name"), &form.keys("keys")?).await?;
    go_to("/roles")
}

fn origin(AgentSource { kind, npm, pip, git, object }: &AgentSource) -> Markup {
    let packages = npm.iter().chain(pip).map(|it| &it.package_name);
    let places = packages.chain(git.iter().map(|it| &it.repository)).chain(object.iter().map(|it| &it.object_id));
    html! { @for place in places { code { (kind) " " (place) } } }
}
