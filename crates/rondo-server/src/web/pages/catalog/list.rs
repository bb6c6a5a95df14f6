//! The list of one kind of thing, with whether each works and which loops depend on it.

use axum::Extension;
use maud::{Markup, html};
use rondo_app::catalog::{
    dependents::{Dependents, MOST_LISTED},
    health::{Described, Test},
};
use rondo_core::{catalog::CatalogKind, identity::access::KeyScope, text::one_line};

use super::{
    fields::{self, CONNECTION_TYPES, Control},
    kind::Kind,
};
use crate::web::shared::{
    components::{empty_state, heading, loop_link, sentence, toned_badge},
    forms::button,
    key_fields::Format,
    layout::Refresh,
    response::PageResult,
    visitor::Visitor,
    words,
};

/// A row names this many of the loops that depend on something.
const LOOPS_IN_A_ROW: usize = 3;

pub(crate) async fn list(visitor: Visitor, Extension(kind): Extension<Kind>) -> PageResult {
    let all = kind.load(&visitor).await?;
    let dependents = kind.dependents(&visitor, all.iter().map(|it| it.name.clone()).collect()).await?;
    let [about, how_to_use] = kind.about();
    let may_write = visitor.can(KeyScope::Admin);
    let add = html! { @if may_write { a.button.primary href={ (kind.path()) "/new" } { "New " (kind.word()) } } };
    let body = html! {
        (heading(&kind.title(), about, add))
        @if all.is_empty() {
            (empty_state(&format!("No {}s yet", kind.word()), html! { (sentence(how_to_use)) @if !may_write { " Only an admin can add one." } }))
        } @else {
            ul.card.flush.rows { @for saved in &all {
                @let (badge, note) = status(&visitor, kind, saved);
                li.row id={ "entry-" (saved.name) } data-row {
                    (badge)
                    .what {
                        a.title href=(kind.path_to("edit", &saved.name)) { (saved.name) }
                        @if let Some(note) = note { p.cause { (note) } }
                        .meta { @for fact in facts(kind, saved) { span.clamp { (fact) } } }
                        .meta { span { (used_by(dependents.get(&saved.name), LOOPS_IN_A_ROW)) } }
                    }
                    .actions { @if may_write {
                        @if can_be_tested(kind, saved) { (button(&kind.path_to("test", &saved.name), "Test").class("small")) }
                        a.button.small href=(kind.path_to("edit", &saved.name)) { "Edit" }
                    } }
                }
            } }
        }
    };
    visitor.page(&kind.title(), Refresh::Seldom, body).await
}

pub(super) fn can_be_tested(kind: Kind, saved: &Described) -> bool {
    kind == Kind::Entry(CatalogKind::Connection)
        || (kind == Kind::Entry(CatalogKind::Connector) && saved.keys["url"].is_string())
}

pub(super) fn type_of(saved: &Described) -> String {
    Format::Text.show(&saved.keys["type"]).trim().to_lowercase()
}

/// Gives a badge that says whether something works, and the words that go with it.
pub(super) fn status(visitor: &Visitor, kind: Kind, saved: &Described) -> (Markup, Option<Markup>) {
    match (&saved.last_test, saved.last_event) {
        _ if !saved.lacks.is_empty() => (toned_badge("failed", "Incomplete"), Some(sentence(&saved.lacks.join("; ")))),
        (Some(Test { at, error: None }), _) => {
            (toned_badge("passed", "Works"), Some(html! { "Tested " (visitor.relative_time(*at)) }))
        }
        (Some(Test { at, error: Some(error) }), _) => (
            toned_badge("failed", "Fails"),
            Some(html! { (sentence(&words::for_the_web(error))) ". Tested " (visitor.relative_time(*at)) }),
        ),
        (None, Some(at)) => {
            (toned_badge("passed", "Receiving"), Some(html! { "Its last event came " (visitor.relative_time(at)) }))
        }
        _ if can_be_tested(kind, saved) => (toned_badge("none", "Not tested"), None),
        _ if kind == Kind::Entry(CatalogKind::Source) => (toned_badge("none", "No event yet"), None),
        _ => (toned_badge("passed", "Ready"), None),
    }
}

/// Names up to `most` of the loops that depend on something, and counts the others.
pub(crate) fn used_by(loops: Option<&Dependents>, most: usize) -> Markup {
    let loops = loops.map_or(&[][..], Vec::as_slice);
    html! {
        @if loops.is_empty() { "No loop uses it" } @else { "Used by " }
        @for (index, (id, name)) in loops.iter().take(most).enumerate() { @if index > 0 { ", " } (loop_link(*id, name)) }
        @if loops.len() == MOST_LISTED { " and more" } @else if loops.len() > most { " and " (loops.len() - most) " more" }
    }
}

/// Words the question that is asked before something is deleted which these loops use.
pub(crate) fn delete_question(name: &str, loops: Option<&Dependents>) -> String {
    let names: Vec<&str> = loops.into_iter().flatten().map(|(_, name)| name.as_str()).collect();
    match names.is_empty() {
        true => format!("Delete {name}?"),
        false => format!(
            "These loops need {name}, and will not run without it: {}. Delete it?",
            one_line(&names.join(", "), 500)
        ),
    }
}

/// Sums up the fields that most people use.
fn facts(kind: Kind, saved: &Described) -> Vec<String> {
    let connection_type = type_of(saved);
    let name_of_type =
        CONNECTION_TYPES.iter().find(|(word, _, _)| *word == connection_type).map(|(_, name, _)| name.to_string());
    let fact = |field: fields::Field| {
        let value = match (field.control, field.format()) {
            (Control::NamedSecrets(names), _) => Format::Items.show(&saved.keys[names]),
            (_, None) => return saved.credentials.contains(&field.key).then(|| format!("{} is set", field.label)),
            (_, Some(format)) => format.show(&saved.keys[field.key]),
        };
        let is_told = !value.is_empty() && (!field.is_advanced || field.key == "command");
        let value = one_line(&value.replace('\n', ", "), 80);
        is_told.then(|| {
            if ["description", "url"].contains(&field.key) { value } else { format!("{}: {value}", field.label) }
        })
    };
    name_of_type.into_iter().chain(fields::of(kind, &connection_type).into_iter().filter_map(fact)).collect()
}
