//! The list of contexts, and the page with one context's document and feed.

use axum::extract::Path;
use maud::html;
use rondo_app::memory::contexts;
use rondo_core::{
    identity::access::{Author::Person, Denied, KeyScope},
    memory::contexts::{ContextPart, ContextSummary},
    text::in_url,
};

use crate::web::shared::{
    components::{empty_state, heading, prose, run_link, sentence, table},
    form_data::FormData,
    forms::{form_card, input},
    response::{PageResult, redirect},
    visitor::Visitor,
};

pub(crate) async fn list(visitor: Visitor) -> PageResult {
    let contexts = contexts::list(&visitor.app, &visitor.caller).await?;
    let row = |context: &ContextSummary| {
        [
            html! { a.title href=(path(&context.name)) { (context.name) } },
            html! { (context.version) },
            visitor.relative_time(context.updated_at),
        ]
    };
    let body = html! {
        (heading("Contexts", "Notes that loops read and update, as their memory between runs.", html! {}))
        @if contexts.is_empty() {
            (empty_state("No contexts yet", sentence("Write one below, and give a loop `context: NAME`.")))
        } @else {
            (table(["Context", "Version", "Updated"], contexts.iter().map(row)))
        }
        @if visitor.can(KeyScope::Write) {
            (form_card("New context", "/contexts", "Create context", html! { (input("name", "Name").required()) (input("text", "Document").lines(6).code()) }))
        }
    };
    visitor.page("Contexts", body).await
}

pub(crate) async fn show(visitor: Visitor, Path(name): Path<String>) -> PageResult {
    let app = &visitor.app;
    let reader = Person(&visitor.caller);
    let document = contexts::document(app, reader, &name).await?;
    let feed = contexts::entries(app, reader, &name, ContextPart::Feed, &visitor.paging()).await?;
    if document.is_none() && feed.items.is_empty() {
        return Err(Denied::NotFound("context").into());
    }
    let version = document.as_ref().and_then(|document| document.version).unwrap_or(0);
    let text = document.as_ref().map_or("", |document| document.text.as_str());
    let body = html! {
        header.heading { div {
            p.crumbs { a href="/contexts" { "Contexts" } } h1 { (name) }
            @if let Some(document) = &document { p.quiet { "Version " (version) ", by " bdi { (document.author) } ", " (visitor.relative_time(document.created_at)) } }
        } }
        @if visitor.can(KeyScope::Write) {
            form.card method="post" action="/contexts" {
                input type="hidden" name="name" value=(name); input type="hidden" name="based_on" value=(version);
                (input("text", "Document").lines(12).code().value(text))
                button.primary { "Save a new version" }
            }
        } @else { .card { (prose(text)) } }
        section {
            h2 { "Feed" }
            ul.card.flush.plain {
                @if visitor.can(KeyScope::Write) { li.row { form.pair.end method="post" action=(path(&name)) { (input("post", "New entry").required()) button { "Post" } } } }
                @for post in &feed.items {
                    li.row { small { bdi { (post.author) } ", " (visitor.relative_time(post.created_at)) @if let Some(run) = post.run_id { ", in " (run_link(run)) } } (prose(&post.text)) }
                }
            }
            (visitor.pager(&feed, &[], |last| last.id.to_string()))
        }
    };
    visitor.page(&name, body).await
}

pub(crate) async fn save(visitor: Visitor, form: FormData) -> PageResult {
    let name = form.get("name");
    let based_on = form.get("based_on").parse().unwrap_or(0);
    contexts::update(&visitor.app, Person(&visitor.caller), name, form.raw("text").unwrap_or_default(), based_on)
        .await?;
    redirect(&path(name))
}

pub(crate) async fn post(visitor: Visitor, Path(name): Path<String>, form: FormData) -> PageResult {
    contexts::post_to_feed(&visitor.app, Person(&visitor.caller), &name, form.get("post")).await?;
    redirect(&path(&name))
}

fn path(name: &str) -> String {
    format!("/contexts/{}", in_url(name))
}
