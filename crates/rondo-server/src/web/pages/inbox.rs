//! The inbox, which lists notices, takes the answers to questions, and marks notices as read.

use maud::{Markup, html};
use rondo_app::notices::inbox;
use rondo_core::{
    identity::access::KeyScope,
    notices::{ListedNotice, MessageState, Topic},
};

use super::runs::reply_path;
use crate::web::shared::{
    components::{badge, empty_state, heading, prose},
    form_data::FormData,
    forms::action_button,
    response::{PageResult, redirect},
    visitor::Visitor,
};

pub(crate) async fn show(visitor: Visitor) -> PageResult {
    let only_unread = visitor.query.get("show").is_empty();
    let notices = inbox::list(&visitor.app, &visitor.caller, only_unread, &visitor.paging()).await?;
    let newest = notices
        .items
        .first()
        .filter(|_| only_unread && visitor.can(KeyScope::Write))
        .map(|listed| listed.notice.id.to_string());
    let all_read = html! { div #all-read data-live { @if let Some(id) = newest { (action_button("/inbox", "Mark all as read", "", &[("up_to", &id)], None)) } } };
    let body = html! {
        (heading("Inbox", "What your loops have to tell you.", all_read))
        (visitor.tabs("show", &[("", "Unread"), ("all", "All")]))
        div #notices data-live data-poll {
            @if notices.items.is_empty() {
                (empty_state("Nothing to read", html! {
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

pub(crate) async fn mark_read(visitor: Visitor, form: FormData) -> PageResult {
    match form.non_empty("up_to") {
        Some(_) => inbox::mark_all_read(&visitor.app, &visitor.caller, form.parsed("up_to")?).await?,
        None => inbox::mark_read(&visitor.app, &visitor.caller, form.parsed("id")?).await?,
    }
    redirect("/inbox")
}

fn entry(visitor: &Visitor, ListedNotice { notice, messages, .. }: &ListedNotice, is_unread: bool) -> Markup {
    html! {
        li.row {
            .line {
                a.title href=(notice.run_id.map_or(format!("/loops/{}", notice.loop_id), |run| format!("/runs/{run}"))) { bdi { (notice.title) } }
                .meta {
                    (visitor.relative_time(notice.created_at)) (badge(notice.topic))
                    @if is_unread && visitor.can(KeyScope::Write) { (action_button("/inbox", "Mark as read", "small", &[("id", &notice.id.to_string())], None)) }
                }
            }
            (prose(&notice.text))
            @match (notice.topic, notice.run_id.filter(|_| is_unread && visitor.can(KeyScope::Write))) {
                (Topic::NeedsInput, Some(run)) => form.answer method="post" action=(reply_path(run)) {
                    textarea name="text" rows="2" required aria-label={ "Your answer to " (notice.loop_name) } placeholder="Your answer" {}
                    button.primary { "Send" }
                },
                (Topic::NeedsApproval, Some(run)) => p { a href={ "/runs/" (run) } { "See the result, and decide" } },
                _ => {},
            }
            @for message in messages.iter().filter(|message| message.state != MessageState::Sent) {
                small { (message.to) ": " (message.state) @if let Some(error) = &message.error { ", " (error) } }
            }
        }
    }
}
