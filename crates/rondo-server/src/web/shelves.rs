//! Environments, connectors, connections and sources. Each is a name and some keys, so they share one page.

use axum::Extension;
use maud::{Markup, html};
use rondo_app::{catalog::entries, notices::channels};
use rondo_core::{catalog::CatalogKind, definition::write_keys, identity::access::KeyScope, text::in_url};
use serde_json::Value;

use super::{
    forms::{Fields, action, input, panel},
    layout::{Shown, go_to},
    parts::{empty, heading, sentence, table},
    session::Visitor,
};
use crate::{api::equipment::addressed, extract::Origin};

/// Shown with an entry, and not among the keys that make it.
const DERIVED: [&str; 5] = ["name", "number", "secret_variable_names", "header_names", "webhook_url"];

struct Words {
    title: &'static str,
    about: &'static str,
    next: &'static str,
    example: &'static str,
    hint: &'static str,
}

pub(super) fn path(shelf: CatalogKind) -> String {
    format!("/{}s", shelf.word())
}

pub(super) async fn list(visitor: Visitor, Extension(shelf): Extension<CatalogKind>, origin: Origin) -> Shown {
    show(&visitor, shelf, &origin, html! {}).await
}

pub(super) async fn save(visitor: Visitor, Extension(shelf): Extension<CatalogKind>, form: Fields) -> Shown {
    entries::save(&visitor.app, &visitor.caller, shelf, form.get("name"), form.keys("keys")?).await?;
    go_to(&path(shelf))
}

pub(super) async fn delete(visitor: Visitor, Extension(shelf): Extension<CatalogKind>, form: Fields) -> Shown {
    entries::delete(&visitor.app, &visitor.caller, shelf, form.get("name")).await?;
    go_to(&path(shelf))
}

pub(super) async fn test(visitor: Visitor, origin: Origin, form: Fields) -> Shown {
    let error = channels::test_connection(&visitor.app, &visitor.caller, form.get("name")).await?;
    let name = form.get("name");
    let result = html! { @if let Some(error) = error { p.alert { (name) " does not work: " (error) } } @else { p.note { (name) " works." } } };
    show(&visitor, CatalogKind::Connection, &origin, result).await
}

async fn show(visitor: &Visitor, shelf: CatalogKind, origin: &Origin, result: Markup) -> Shown {
    let Words { title, about, next, example, hint } = words(shelf);
    let may_write = visitor.can(KeyScope::Admin);
    let mut rows = Vec::new();
    let mut edited = (String::new(), String::new());
    for entry in entries::list(&visitor.app, &visitor.caller, shelf).await? {
        let name = entry["name"].as_str().unwrap_or_default().to_owned();
        let entry = addressed(entry, origin);
        if name == visitor.query.get("edit") {
            edited = (name.clone(), write_keys(&without(&entry, &DERIVED))?);
        }
        let give = |verb: &str, label, class, question| {
            action(&format!("{}/{verb}", path(shelf)), label, class, &[("name", &name)], question)
        };
        let actions = html! { @if may_write { .actions {
            @if shelf == CatalogKind::Connection { (give("test", "Test", "small", None)) }
            a.button.small href={ (path(shelf)) "?edit=" (in_url(&name)) "#form" } { "Edit" }
            (give("delete", "Delete", "small danger", Some("Loops that need it will be refused. Delete it?")))
        } } };
        rows.push([
            html! { span.title { (name) } },
            html! { pre { (write_keys(&without(&entry, &DERIVED[..2]))?) } },
            actions,
        ]);
    }
    let inputs = html! {
        @if !edited.0.is_empty() && shelf != CatalogKind::Environment { p.note { "Saving replaces it whole. Its credentials are never shown, so give them again, and the whole of its URL." } }
        (input("name", "Name").required().value(&edited.0))
        (input("keys", "Keys").lines(6).code().required().like(example).value(&edited.1).hint(hint))
    };
    let body = html! {
        (heading(title, about, html! {}))
        div #result data-live role="status" { (result) }
        @if rows.is_empty() { (empty(&format!("No {}s yet", shelf.word()), sentence(next))) } @else { (table(["Name", "Keys", "Actions"], rows)) }
        @if may_write { (panel(&format!("Save {}", shelf.word()), &path(shelf), "Save", inputs)) }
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

fn words(shelf: CatalogKind) -> Words {
    match shelf {
        CatalogKind::Environment => Words {
            title: "Environments",
            about: "What a sandbox has: secrets, hosts, tools, and a setup that is cached.",
            next: "An admin saves one here, and a loop then takes it with `environment: NAME`.",
            example: "setup: [npm ci]\nsecrets: [NPM_TOKEN]\nnetwork: [registries, api.example.com]",
            hint: "Any of `setup`, `secrets`, `variables`, `network`, `tools` and `repos`.",
        },
        CatalogKind::Connector => Words {
            title: "Connectors",
            about: "MCP servers whose tools runs may use. Their credentials stay outside the sandbox.",
            next: "An admin saves one here, and a loop then takes it with `connectors: [NAME]`.",
            example: "url: https://mcp.example.com/mcp\nheaders: { Authorization: Bearer TOKEN }\ntools: [search]",
            hint: "A `url` with `headers` and the allowed `tools`, or a `command` that runs in the sandbox.",
        },
        CatalogKind::Connection => Words {
            title: "Connections",
            about: "Forges and services that events come from, and that pull requests and notices go to.",
            next: "An admin saves one here. With one for your forge, loops can hear its events and open pull requests.",
            example: "type: github\ntoken: TOKEN",
            hint: "`type` is github, gitea, forgejo, linear, slack, email, ntfy or webhook. Most take a `token`, and your own server a `url`.",
        },
        CatalogKind::Source => Words {
            title: "Sources",
            about: "Addresses to which your own systems send events, each with its own secret.",
            next: "An admin saves one here. A loop then waits for its events with the trigger `on: source:NAME.*`.",
            example: "secret: A-LONG-RANDOM-TEXT",
            hint: "The sender signs with the `secret`, or sends it as a bearer token.",
        },
    }
}
