//! The list of contexts, and the page with one context's document, feed and versions.

use anyhow::Result;
use axum::{extract::Path, http::StatusCode};
use maud::{Markup, html};
use rondo_app::{Error, memory::contexts};
use rondo_core::{
    identity::access::{Author::Person, Denied, KeyScope},
    memory::contexts::{ContextPart, ContextSummary},
    page::Page,
    text::in_url,
};

use crate::web::shared::{
    components::{empty_state, heading, heading_below, prose, run_link, sentence, table},
    diff::texts,
    form_data::FormData,
    forms::{action, add_form, input},
    layout::Refresh,
    markdown::markdown,
    response::PageResult,
    visitor::Visitor,
};

const VERSIONS_PER_PAGE: u16 = 10;

/// A document in its form, and the version and the text that it began from.
struct Draft {
    text: String,
    based_on: u64,
    base: String,
    /// What someone else has changed since the draft was begun, if its saving has just been refused for that.
    other_change: Option<Markup>,
}

pub(crate) async fn list(visitor: Visitor) -> PageResult {
    let contexts = contexts::list(&visitor.app, &visitor.caller).await?;
    let row = |ContextSummary { name, version, updated_at }: &ContextSummary| {
        [html! { a.title href=(path(name)) { (name) } }, html! { (version) }, visitor.relative_time(*updated_at)]
    };
    let inputs = html! { (input("name", "Name").required(true)) (input("text", "Document").lines(6).code()) };
    let body = html! {
        (heading("Contexts", "Notes that loops read and update, as their memory between runs.", html! {}))
        @if visitor.can(KeyScope::Write) { (add_form("New context", "/contexts", "Create context", false, inputs)) }
        @if contexts.is_empty() {
            (empty_state("No contexts yet", sentence("A loop that has `context: NAME` in its text reads and updates that context.")))
        } @else {
            (table(["Context", "Version", "Updated"], contexts.iter().map(row)))
        }
    };
    visitor.page("Contexts", Refresh::Seldom, body).await
}

pub(crate) async fn show(visitor: Visitor, Path(name): Path<String>) -> PageResult {
    page(&visitor, &name, None).await
}

pub(crate) async fn create(visitor: Visitor, form: FormData) -> PageResult {
    let name = form.get("name");
    match contexts::update(&visitor.app, Person(&visitor.caller), name, form.raw("text").unwrap_or_default(), 0).await {
        Err(Error::Denied(Denied::Conflict(_))) => {
            Err(Denied::invalid("name", "that name exists", "choose another, or open the one that has it"))?
        }
        created => created?,
    };
    visitor.done(&path(name), "The context is created.")
}

/// If someone else has saved a version meanwhile, their change is joined with the draft, which is shown again.
pub(crate) async fn save(visitor: Visitor, Path(name): Path<String>, form: FormData) -> PageResult {
    let author = Person(&visitor.caller);
    let [text, base] = ["text", "base"].map(|field| form.raw(field).unwrap_or_default());
    if let Some(conflict) = texts::conflicts(text).pop().filter(|_| texts::conflicts(base).is_empty()) {
        return Err(Denied::from(conflict.at_key("text")).into());
    }
    match contexts::update(&visitor.app, author, &name, text, form.get("based_on").parse().unwrap_or(0)).await {
        Err(Error::Denied(Denied::Conflict(_))) => {}
        saved => {
            return visitor.done(&path(&name), format!("Saved as version {}.", saved?.version.unwrap_or_default()));
        }
    }
    let newer = contexts::document(&visitor.app, author, &name).await?.ok_or(Denied::NotFound("context"))?;
    let based_on = newer.version.unwrap_or_default();
    let other_change = html! {
        .entry {
            h2 { "Not saved: " bdi { (newer.author) } " saved version " (based_on) " while you were editing" }
            p {
                "Their change is below, and is now in your draft too. Where you both changed the same lines, the \
                 draft has both, between marks. Look at it, and save again."
            }
        }
        (texts::show(base, &newer.text))
    };
    let draft = Draft {
        text: texts::merge(base, text, &newer.text).text,
        based_on,
        base: newer.text,
        other_change: Some(other_change),
    };
    let mut page = page(&visitor, &name, Some(draft)).await?;
    *page.status_mut() = StatusCode::CONFLICT;
    Ok(page)
}

pub(crate) async fn post(visitor: Visitor, Path(name): Path<String>, form: FormData) -> PageResult {
    contexts::post_to_feed(&visitor.app, Person(&visitor.caller), &name, form.get("post")).await?;
    visitor.done(&path(&name), "Posted.")
}

async fn page(visitor: &Visitor, name: &str, draft: Option<Draft>) -> PageResult {
    let document = contexts::document(&visitor.app, Person(&visitor.caller), name).await?;
    let feed =
        contexts::entries(&visitor.app, Person(&visitor.caller), name, ContextPart::Feed, &Page::first(1)).await?;
    if document.is_none() && feed.items.is_empty() {
        return Err(Denied::NotFound("context").into());
    }
    let about = html! { @if let Some(it) = &document {
        p.quiet {
            "Version " (it.version.unwrap_or_default()) ", by " bdi { (it.author) }
            ", " (visitor.relative_time(it.created_at))
        }
    } };
    let (text, based_on) = document.map(|it| (it.text, it.version.unwrap_or_default())).unwrap_or_default();
    let draft = draft.unwrap_or(Draft { base: text.clone(), text, based_on, other_change: None });
    let body = html! {
        (heading_below(("/contexts", "Contexts"), html! { (name) }, about, html! {}))
        @if visitor.can(KeyScope::Write) {
            form #document .card method="post" action=(action(&path(name))) autocomplete="off" data-draft=(path(name))
                data-reset[draft.other_change.is_some()] data-failure="Not saved" {
                input type="hidden" name="based_on" value=(draft.based_on);
                input type="hidden" name="base" value=(draft.base);
                @if let Some(change) = &draft.other_change {
                    section #conflict .card.flush.conflict tabindex="-1" data-attention { (change) }
                }
                (input("text", "Document").lines(8).code().value(&draft.text))
                .actions { button.primary { "Save a new version" } }
            }
        } @else { .card { (markdown(&draft.text)) } }
        (visitor.tabs("tab", &[("", "Feed"), ("versions", "Versions")]))
        @if visitor.query.get("tab") == "versions" { (versions(visitor, name).await?) } @else { (posts(visitor, name).await?) }
    };
    visitor.page(name, Refresh::Never, body).await
}

async fn posts(visitor: &Visitor, name: &str) -> Result<Markup> {
    let feed =
        contexts::entries(&visitor.app, Person(&visitor.caller), name, ContextPart::Feed, &visitor.paging()).await?;
    let address = format!("{}/feed", path(name));
    Ok(html! {
        ul #feed .card.flush {
            @if visitor.can(KeyScope::Write) {
                li.entry { form.pair.end method="post" action=(action(&address)) autocomplete="off" data-draft=(address) data-failure="Not posted" {
                    (input("post", "New entry").required(true)) button { "Post" }
                } }
            } @else if feed.items.is_empty() { li.none { "Nothing has been posted." } }
            @for post in &feed.items {
                li.entry id={ "post-" (post.id) } {
                    .meta {
                        b { bdi { (post.author) } }
                        (visitor.relative_time(post.created_at))
                        @if let Some(run) = post.run_id { (run_link(run, "See the run")) }
                    }
                    (markdown(&post.text))
                }
            }
        }
        (visitor.pager(&feed, |last| last.id.to_string()))
    })
}

/// Each version shows how it differs from the one before it.
async fn versions(visitor: &Visitor, name: &str) -> Result<Markup> {
    let page = Page { limit: VERSIONS_PER_PAGE + 1, ..visitor.paging() };
    let versions =
        contexts::entries(&visitor.app, Person(&visitor.caller), name, ContextPart::Versions, &page).await?.items;
    let shown = &versions[..versions.len().min(VERSIONS_PER_PAGE.into())];
    Ok(html! {
        #versions .stack.tight { @for (index, version) in shown.iter().enumerate() {
            details.card.flush.file id={ "version-" (version.id) } open[index == 0] {
                summary {
                    span.title { "Version " (version.version.unwrap_or_default()) }
                    span.quiet { "by " bdi { (version.author) } ", " (visitor.relative_time(version.created_at)) }
                }
                (texts::show(versions.get(index + 1).map_or("", |older| &older.text), &version.text))
                .entry { details { summary { "The whole document" } (prose(&version.text)) } }
            }
        } }
        (visitor.pager_to(shown.last().filter(|_| versions.len() > shown.len()).map(|last| last.id.to_string())))
    })
}

fn path(name: &str) -> String {
    format!("/contexts/{}", in_url(name))
}
