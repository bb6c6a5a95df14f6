//! The inbox.

use maud::{Markup, html};
use rondo_app::notices::inbox;
use rondo_core::{
    identity::access::KeyScope,
    notices::{ListedNotice, MessageState},
};

use super::{
    forms::{Fields, action},
    layout::{Shown, go_to},
    parts::{badge, empty, heading, prose},
    session::Visitor,
};

pub(super) async fn show(visitor: Visitor) -> Shown {
    let only_unread = visitor.query.get("show").is_empty();
    let notices = inbox::list(&visitor.app, &visitor.caller, only_unread, &visitor.rows()).await?;
    let newest = notices
        .items
        .first()
        .filter(|_| only_unread && visitor.can(KeyScope::Write))
        .map(|it| it.notice.id.to_string());
    let all_read = html! { div #all-read data-live { @if let Some(id) = newest { (action("/inbox", "Mark all as read", "", &[("up_to", &id)], None)) } } };
    let body = html! {
        (heading("Inbox", "What your loops have to tell you.", all_read))
        (visitor.tabs("show", &[("", "Unread"), ("all", "All")]))
        div #notices data-live data-poll {
            @if notices.items.is_empty() {
                (empty("Nothing to read", html! {
                    "Failures and questions arrive here. To hear of them by Slack or email, add a " a href="/connections" { "connection" }
                    " and give the loop " code { "notify" } "."
                }))
            } @else {
                ul.card.flush.plain { @for listed in &notices.items { (entry(&visitor, listed, only_unread)) } }
                (visitor.pager(&notices, &["show"], |last| last.notice.id.to_string()))
            }
        }
    };
    visitor.page("Inbox", body).await
}

pub(super) async fn mark_read(visitor: Visitor, form: Fields) -> Shown {
    match form.given("up_to") {
        Some(_) => inbox::mark_all_read(&visitor.app, &visitor.caller, form.word("up_to")?).await?,
        None => inbox::mark_read(&visitor.app, &visitor.caller, form.word("id")?).await?,
    }
    go_to("/inbox")
}

fn entry(visitor: &Visitor, ListedNotice { notice, messages, .. }: &ListedNotice, is_unread: bool) -> Markup {
    html! {
        li.row {
            .line {
                a.title href=(notice.run_id.map_or(format!("/loops/{}", notice.loop_id), |run| format!("/runs/{run}"))) { bdi { (notice.title) } }
                .meta {
                    (visitor.when(notice.created_at)) (badge(notice.topic))
                    @if is_unread && visitor.can(KeyScope::Write) { (action("/inbox", "Mark as read", "small", &[("id", &notice.id.to_string())], None)) }
                }
            }
            (prose(&notice.text))
            @for message in messages.iter().filter(|it| it.state != MessageState::Sent) {
                small { (message.to) ": " (message.state) @if let Some(error) = &message.error { ", " (error) } }
            }
        }
    }
}
