//! The pages on which one thing in the catalog is made and edited, and the handlers of their buttons.

use anyhow::Result;
use axum::{Extension, extract::Path, http::StatusCode};
use maud::{Markup, html};
use rondo_app::catalog::{
    dependents::MOST_LISTED,
    entries,
    health::{self, Described},
    roles,
};
use rondo_core::{
    catalog::CatalogKind,
    identity::access::{Denied, KeyScope},
};
use serde_json::{Value, json};

use super::{
    fields::{self, CONNECTION_TYPES},
    form::{self, Shown},
    kind::Kind,
    list::{can_be_tested, delete_question, status, type_of, used_by},
};
use crate::{
    extract::Origin,
    web::shared::{
        components::{detail_list, heading_below},
        form_data::FormData,
        forms::{action, button, input},
        layout::Refresh,
        navigation::with_query,
        response::{Flash, PageResult},
        visitor::Visitor,
        words,
    },
};

/// For a connection, it first asks for the type.
pub(crate) async fn new(visitor: Visitor, Extension(kind): Extension<Kind>) -> PageResult {
    visitor.caller.needs(KeyScope::Admin)?;
    let chosen = CONNECTION_TYPES.iter().find(|(word, _, _)| *word == visitor.query.get("type"));
    let title = format!("New {}{}", chosen.map(|(_, name, _)| format!("{name} ")).unwrap_or_default(), kind.word());
    let word = chosen.map_or("", |(word, _, _)| word);
    let body = html! {
        (heading_below((&kind.path(), &kind.title()), html! { (title) }, html! { p.quiet { (kind.about()[0]) } }, html! {}))
        @if kind == Kind::Entry(CatalogKind::Connection) && chosen.is_none() {
            nav.gallery aria-label="Types" { @for (word, name, purpose) in CONNECTION_TYPES {
                a href=(visitor.here_with("type", word)) { span.title { (name) } small { (purpose) } }
            } }
        } @else {
            form #entry .card.narrow method="post" action=(action(&visitor.address)) autocomplete="off"
                data-draft=(visitor.address) data-failure="Not saved" {
                (input("name", "Name").required(true).value(word))
                (form::show(&fields::of(kind, word), None, &Shown::new(), None, &Shown::new()))
                (buttons(&visitor, kind))
            }
        }
    };
    visitor.page(&title, Refresh::Never, body).await
}

pub(crate) async fn create(visitor: Visitor, Extension(kind): Extension<Kind>, sent: FormData) -> PageResult {
    let word = visitor.query.get("type");
    let blank = if kind == Kind::Entry(CatalogKind::Connection) { json!({"type": word}) } else { json!({}) };
    let edit = |current: Option<Value>| match current {
        Some(_) => Err(Denied::invalid("name", "that name exists", "choose another, or edit the one that has it")),
        None => form::edited(&fields::of(kind, word), &Shown::new(), &sent, blank),
    };
    change(&visitor, kind, sent.get("name"), edit).await?;
    confirm(&visitor, kind, sent.get("name")).await
}

pub(crate) async fn edit(
    visitor: Visitor,
    Extension(kind): Extension<Kind>,
    Path(name): Path<String>,
    origin: Origin,
) -> PageResult {
    let saved = find(&visitor, kind, &name).await?;
    let opened = form::shown(&fields::of(kind, &type_of(&saved)), &saved.keys);
    edit_page(
        &visitor,
        kind,
        &origin,
        &saved,
        form::show(&fields::of(kind, &type_of(&saved)), Some(&saved), &opened, None, &Shown::new()),
    )
    .await
}

pub(crate) async fn save(
    visitor: Visitor,
    Extension(kind): Extension<Kind>,
    Path(name): Path<String>,
    origin: Origin,
    sent: FormData,
) -> PageResult {
    let saved = find(&visitor, kind, &name).await?;
    let fields = fields::of(kind, &type_of(&saved));
    let mut opened: Shown = serde_json::from_str(sent.get("shown")).unwrap_or_default();
    let mut conflicts = Shown::new();
    let edit = |current: Option<Value>| {
        let current = current.ok_or(Denied::NotFound(kind.word()))?;
        conflicts = form::conflicts(&fields, &opened, &sent, &current);
        match conflicts.is_empty() {
            true => form::edited(&fields, &opened, &sent, current),
            false => Err(Denied::Conflict("someone else has changed it".into())),
        }
    };
    let changed = change(&visitor, kind, &name, edit).await;
    if conflicts.is_empty() {
        changed?;
        return confirm(&visitor, kind, &name).await;
    }
    opened.extend(conflicts.clone());
    let mut page =
        edit_page(&visitor, kind, &origin, &saved, form::show(&fields, Some(&saved), &opened, Some(&sent), &conflicts))
            .await?;
    *page.status_mut() = StatusCode::CONFLICT;
    Ok(page)
}

pub(crate) async fn delete(visitor: Visitor, Extension(kind): Extension<Kind>, Path(name): Path<String>) -> PageResult {
    match kind {
        Kind::Entry(kind) => entries::delete(&visitor.app, &visitor.caller, kind, &name).await?,
        Kind::Role => roles::delete(&visitor.app, &visitor.caller, &name).await?,
    }
    visitor.done(&kind.path(), format!("`{name}` is deleted."))
}

pub(crate) async fn test(visitor: Visitor, Extension(kind): Extension<Kind>, Path(name): Path<String>) -> PageResult {
    test_and_tell(&visitor, kind, &name, "").await
}

async fn find(visitor: &Visitor, kind: Kind, name: &str) -> Result<Described> {
    Ok(kind.load(visitor).await?.into_iter().find(|saved| saved.name == name).ok_or(Denied::NotFound(kind.word()))?)
}

async fn change(
    visitor: &Visitor,
    kind: Kind,
    name: &str,
    edit: impl FnOnce(Option<Value>) -> Result<Value, Denied>,
) -> rondo_app::Result<()> {
    match kind {
        Kind::Entry(kind) => entries::change(&visitor.app, &visitor.caller, kind, name, edit).await.map(drop),
        Kind::Role => roles::change(&visitor.app, &visitor.caller, name, edit).await,
    }
}

/// Tests what has just been saved, unless its test would send something that a person sees.
async fn confirm(visitor: &Visitor, kind: Kind, name: &str) -> PageResult {
    let saved = find(visitor, kind, name).await?;
    match can_be_tested(kind, &saved) && type_of(&saved) != "webhook" {
        true => test_and_tell(visitor, kind, name, "Saved. ").await,
        false => visitor.done(&kind.path(), format!("`{name}` is saved.")),
    }
}

async fn test_and_tell(visitor: &Visitor, kind: Kind, name: &str, opening: &str) -> PageResult {
    let Kind::Entry(entry_kind) = kind else { return Err(Denied::NotFound("page").into()) };
    match health::test(&visitor.app, &visitor.caller, entry_kind, name).await? {
        None => visitor.done(&kind.path(), format!("{opening}`{name}` works.")),
        Some(error) => {
            Flash { message: format!("{opening}`{name}` does not work: {}", words::for_the_web(&error)), is_bad: true }
                .and_go_to(&kind.path())
        }
    }
}

async fn edit_page(visitor: &Visitor, kind: Kind, origin: &Origin, saved: &Described, inputs: Markup) -> PageResult {
    let name = &saved.name;
    let dependents = kind.dependents(visitor, vec![name.clone()]).await?;
    let may_write = visitor.can(KeyScope::Admin);
    let (badge, note) = status(visitor, kind, saved);
    let keys = origin.complete_webhook_url(saved.keys.clone());
    let delete = button(&kind.path_to("delete", name), "Delete")
        .class("danger")
        .confirm(delete_question(name, dependents.get(name)));
    let address = with_query(&visitor.path, &[("back", visitor.query.get("back"))]);
    let body = html! {
        (heading_below((&kind.path(), &kind.title()), html! { (name) }, html! {}, html! { @if may_write { (delete) } }))
        .columns {
            form #entry .card method="post" action=(action(&address)) autocomplete="off" data-draft=(visitor.path)
                data-failure="Not saved" {
                fieldset disabled[!may_write] { (inputs) }
                @if may_write { (buttons(visitor, kind)) } @else { p.quiet { "Only an admin can change it." } }
            }
            aside.card.properties aria-label="Status" { (detail_list([
                ("Status", Some(html! { (badge) @if let Some(note) = note { small { (note) } } })),
                ("Address for its webhooks", keys["webhook_url"].as_str().map(|url| html! { code.id { (url) } })),
                ("Loops", Some(used_by(dependents.get(name), MOST_LISTED))),
            ])) }
        }
    };
    visitor.page(name, Refresh::Never, body).await
}

fn buttons(visitor: &Visitor, kind: Kind) -> Markup {
    html! {
        .actions.submit {
            button.primary { "Save" } a.button href=(visitor.back_or(&kind.path())) data-discard { "Cancel" }
        }
    }
}
