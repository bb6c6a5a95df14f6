//! The catalog's environments, connectors, connections and sources. Each entry is a name and some keys, so all four
//! kinds share one page.

use axum::Extension;
use maud::{Markup, html};
use rondo_app::{
    catalog::{
        dependents::{self, Dependents},
        entries,
    },
    notices::channels,
};
use rondo_core::{
    catalog::CatalogKind,
    definition::write_keys,
    identity::access::KeyScope,
    text::{in_url, one_line},
};
use serde_json::Value;

use crate::{
    extract::Origin,
    web::shared::{
        components::{empty_state, heading, sentence, table},
        form_data::FormData,
        forms::{action_button, form_card, input},
        response::{PageResult, redirect},
        visitor::Visitor,
    },
};

/// The keys that the server adds when it shows an entry. The form leaves them out.
const DERIVED_KEYS: [&str; 5] = ["name", "number", "secret_variable_names", "header_names", "webhook_url"];
/// The keys that identify an entry, which the table does not show among its keys.
const IDENTITY_KEYS: [&str; 2] = ["name", "number"];

/// The text that differs between the kinds of entry.
struct PageText {
    title: &'static str,
    about: &'static str,
    when_empty: &'static str,
    example: &'static str,
    hint: &'static str,
}

pub(crate) fn path(kind: CatalogKind) -> String {
    format!("/{}s", kind.word())
}

pub(crate) async fn list(visitor: Visitor, Extension(kind): Extension<CatalogKind>, origin: Origin) -> PageResult {
    show(&visitor, kind, &origin, html! {}).await
}

pub(crate) async fn save(visitor: Visitor, Extension(kind): Extension<CatalogKind>, form: FormData) -> PageResult {
    entries::save(&visitor.app, &visitor.caller, kind, form.get("name"), form.yaml("keys")?).await?;
    redirect(&path(kind))
}

pub(crate) async fn delete(visitor: Visitor, Extension(kind): Extension<CatalogKind>, form: FormData) -> PageResult {
    entries::delete(&visitor.app, &visitor.caller, kind, form.get("name")).await?;
    redirect(&path(kind))
}

pub(crate) async fn test_connection(visitor: Visitor, origin: Origin, form: FormData) -> PageResult {
    let error = channels::test_connection(&visitor.app, &visitor.caller, form.get("name")).await?;
    let name = form.get("name");
    let result = html! { @if let Some(error) = error { p.alert { (name) " does not work: " (error) } } @else { p.note { (name) " works." } } };
    show(&visitor, CatalogKind::Connection, &origin, result).await
}

/// Renders the list and its form. `result` is the result of a connection test, if there was one.
async fn show(visitor: &Visitor, kind: CatalogKind, origin: &Origin, result: Markup) -> PageResult {
    let PageText { title, about, when_empty, example, hint } = page_text(kind);
    let may_write = visitor.can(KeyScope::Admin);
    let dependents =
        if may_write { dependents::by_entry(&visitor.app, &visitor.caller, kind).await? } else { Dependents::new() };
    let mut rows = Vec::new();
    let mut edited_name = String::new();
    let mut edited_keys = String::new();
    for entry in entries::list(&visitor.app, &visitor.caller, kind).await? {
        let name = entry["name"].as_str().unwrap_or_default().to_owned();
        let entry = origin.complete_webhook_url(entry);
        if name == visitor.query.get("edit") {
            edited_name = name.clone();
            edited_keys = write_keys(&without(&entry, &DERIVED_KEYS))?;
        }
        let button = |verb: &str, label: &str, class: &str, question: Option<&str>| {
            action_button(&format!("{}/{verb}", path(kind)), label, class, &[("name", &name)], question)
        };
        let question = delete_question(dependents.get(&name));
        let actions = html! { @if may_write { .actions {
            @if kind == CatalogKind::Connection { (button("test", "Test", "small", None)) }
            a.button.small href={ (path(kind)) "?edit=" (in_url(&name)) "#form" } { "Edit" }
            (button("delete", "Delete", "small danger", Some(question.as_str())))
        } } };
        rows.push([
            html! { span.title { (name) } },
            html! { pre { (write_keys(&without(&entry, &IDENTITY_KEYS))?) } },
            actions,
        ]);
    }
    let inputs = html! {
        @if edited_name.is_empty() { (input("name", "Name").required()) } @else {
            input type="hidden" name="name" value=(edited_name);
            p.note { "You are editing " b { (edited_name) } ". " (sentence("Its credentials are not shown, and stay unless you give another value, or `null`.")) }
        }
        (input("keys", "Keys").lines(6).code().required().placeholder(example).value(&edited_keys).hint(hint))
    };
    let body = html! {
        (heading(title, about, html! {}))
        div #result data-live role="status" { (result) }
        @if rows.is_empty() { (empty_state(&format!("No {}s yet", kind.word()), sentence(when_empty))) } @else { (table(["Name", "Keys", "Actions"], rows)) }
        @if may_write { (form_card(&format!("Save {}", kind.word()), &path(kind), "Save", inputs)) }
    };
    visitor.page(title, body).await
}

fn without(entry: &Value, left_out: &[&str]) -> Value {
    entry
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, _)| !left_out.contains(&key.as_str()))
        .map(|(key, value)| (key, value.clone()))
        .collect()
}

fn page_text(kind: CatalogKind) -> PageText {
    match kind {
        CatalogKind::Environment => PageText {
            title: "Environments",
            about: "What a sandbox has: secrets, hosts, tools, and a setup that is cached.",
            when_empty: "An admin saves one here, and a loop then takes it with `environment: NAME`.",
            example: "setup: [npm ci]\nsecrets: [NPM_TOKEN]\nnetwork: [registries, api.example.com]",
            hint: "Any of `setup`, `secrets`, `variables`, `network`, `tools` and `repos`.",
        },
        CatalogKind::Connector => PageText {
            title: "Connectors",
            about: "MCP servers whose tools runs may use. Their credentials stay outside the sandbox.",
            when_empty: "An admin saves one here, and a loop then takes it with `connectors: [NAME]`.",
            example: "url: https://mcp.example.com/mcp\nheaders: { Authorization: Bearer TOKEN }\ntools: [search]",
            hint: "A `url` with `headers` and the allowed `tools`, or a `command` that runs in the sandbox.",
        },
        CatalogKind::Connection => PageText {
            title: "Connections",
            about: "Forges and services that events come from, and that pull requests and notices go to.",
            when_empty: "An admin saves one here. With one for your forge, loops can hear its events and open pull requests.",
            example: "type: github\ntoken: TOKEN",
            hint: "`type` is github, gitea, forgejo, linear, slack, email, ntfy or webhook. Most take a `token`, and your own server a `url`.",
        },
        CatalogKind::Source => PageText {
            title: "Sources",
            about: "Addresses to which your own systems send events, each with its own secret.",
            when_empty: "An admin saves one here. A loop then waits for its events with the trigger `on: source:NAME.*`.",
            example: "secret: A-LONG-RANDOM-TEXT",
            hint: "The sender signs with the `secret`, or sends it as a bearer token.",
        },
    }
}

/// Words the question that is asked before something is deleted which these loops use.
pub(super) fn delete_question(loops: Option<&Vec<String>>) -> String {
    match loops {
        Some(loops) => {
            format!("Loops that need it will not run, among them {}. Delete it?", one_line(&loops.join(", "), 500))
        }
        None => "Loops that need it will not run. Delete it?".to_owned(),
    }
}
