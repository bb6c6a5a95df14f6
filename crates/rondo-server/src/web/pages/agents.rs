//! The page that lists, registers and deletes agents.

use axum::extract::Path;
use maud::{Markup, html};
use rondo_app::{
    Error,
    catalog::{agents, dependents},
};
use rondo_core::{
    catalog::registry::{AgentFilter, AgentSource, RegisteredAgent},
    definition::Builtin,
    identity::access::{Denied, KeyScope},
    ids::AgentId,
    loops::uses::UseKind,
    problem::Problem,
};
use serde_json::{Value, json};

use super::catalog::{delete_question, used_by};
use crate::{
    extract::{id, read},
    web::shared::{
        components::{badge, heading, table},
        form_data::FormData,
        forms::{add_form, button, input},
        layout::Refresh,
        response::PageResult,
        visitor::Visitor,
    },
};

const SOURCES: [(&str, &str); 3] = [("npm", "An npm package"), ("pip", "A pip package"), ("git", "A git repository")];

pub(crate) async fn list(visitor: Visitor) -> PageResult {
    let agents = agents::list(&visitor.app, &visitor.caller, &AgentFilter::default(), &visitor.paging_by::<AgentId>())
        .await?
        .page;
    let latest = AgentFilter { version: Some("latest".into()), ..AgentFilter::default() };
    let newest =
        agents::list(&visitor.app, &visitor.caller, &latest, &visitor.paging_by::<AgentId>()).await?.page.items;
    let names = agents.items.iter().map(|agent| agent.name.clone()).collect();
    let dependents = dependents::of(&visitor.app, &visitor.caller, UseKind::Agent, names).await?;
    let built_in = Builtin::ALL.map(|builtin| {
        let package = builtin.package();
        [
            html! { span.title { (builtin) } },
            html! { (package.version.unwrap_or_default()) },
            html! { code { "npm " (package.name) } },
            badge("built in"),
        ]
    });
    let registered = |RegisteredAgent { id, name, version, source, created_at, .. }: &RegisteredAgent| {
        let delete = button(&format!("/agents/{id}/delete"), "Delete")
            .class("small danger")
            .confirm(delete_question(name, dependents.get(name)));
        let source = source.as_ref().map(source_cell).unwrap_or_default();
        [
            html! {
                span.title { (name) } " "
                @if newest.iter().any(|newest| newest.id == *id) { (badge("in use")) }
                small { code { (id) } ", " (visitor.relative_time(*created_at)) ". " (used_by(dependents.get(name), 3)) }
            },
            html! { (version.as_deref().unwrap_or_default()) },
            source,
            html! { @if visitor.can(KeyScope::Write) { (delete) } },
        ]
    };
    let inputs = html! {
        .pair {
            (input("name", "Name").required(true)
                .hint("Loops choose it by this name. Registering a name again adds a version."))
            (input("version", "Version").hint("A package's version, or a repository's tag, branch or commit."))
        }
        .pair { (input("kind", "Comes from").options(SOURCES)) (input("source", "Package or URL").required(true)) }
        (input("setup", "Setup").lines(2).code().hint("Shell lines that run once, after it is installed."))
    };
    let body = html! {
        (heading("Agents", "Two are built in. Register any other, and it is installed when a run first needs it.", html! {}))
        @if visitor.can(KeyScope::Write) { (add_form("New agent", "/agents", "Register", false, inputs)) }
        (table(["Agent", "Version", "Source", "Actions"], built_in.into_iter().chain(agents.items.iter().map(registered))))
        (visitor.pager(&agents, |last| last.id.to_string()))
    };
    visitor.page("Agents", Refresh::Seldom, body).await
}

pub(crate) async fn register(visitor: Visitor, form: FormData) -> PageResult {
    let kind = form.get("kind");
    let setup = form.get("setup").lines().filter(|line| !line.trim().is_empty()).collect::<Value>();
    let location_key = if kind == "git" { "repository" } else { "package_name" };
    let mut source = json!({"type": kind, kind: {location_key: form.get("source"), "agent_setup": setup}});
    if kind == "git" {
        source[kind]["ref"] = form.non_empty("version").into();
    }
    let source = read(source)?;
    let name = form.get("name");
    match agents::register(&visitor.app, &visitor.write_context(), name.into(), form.non_empty("version"), Some(source))
        .await
    {
        Err(Error::Denied(Denied::Invalid(problems))) => {
            Err(Denied::Invalid(problems.into_iter().map(at_its_field).collect()))?
        }
        registered => registered?,
    };
    visitor.done("/agents", format!("`{name}` is registered."))
}

/// The API's keys for an agent's source are nested, and the form's fields are not.
fn at_its_field(problem: Problem) -> Problem {
    match problem.key.as_deref().and_then(|key| key.rsplit('.').next()) {
        Some("agent_setup") => problem.at_key("setup"),
        Some("ref") => problem.at_key("version"),
        _ => problem,
    }
}

pub(crate) async fn delete(visitor: Visitor, Path(agent): Path<String>) -> PageResult {
    agents::delete(&visitor.app, &visitor.write_context(), id(&agent, "agent")?).await?;
    visitor.done("/agents", "The agent is deleted.")
}

fn source_cell(AgentSource { kind, npm, pip, git, object }: &AgentSource) -> Markup {
    let packages = npm.iter().chain(pip).map(|package| &package.package_name);
    let locations =
        packages.chain(git.iter().map(|git| &git.repository)).chain(object.iter().map(|object| &object.object_id));
    html! { @for location in locations { code { (kind) " " (location) } } }
}
