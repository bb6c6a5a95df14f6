//! The inbox, which lists notices, takes the answers to questions, and marks notices as read.

use maud::{Markup, html};
use rondo_app::notices::inbox;
use rondo_core::{
    identity::access::KeyScope,
    notices::{ListedNotice, MessageState, Topic},
};

use super::runs::answer_form;
use crate::web::shared::{
    components::{badge, empty_state, heading, output, sentence},
    form_data::FormData,
    forms::button,
    layout::Refresh,
    markdown::markdown,
    response::{Flash, PageResult},
    visitor::Visitor,
    words,
};

pub(crate) async fn show(visitor: Visitor) -> PageResult {
    let only_unread = visitor.query.get("show").is_empty();
    let notices = inbox::list(&visitor.app, &visitor.caller, only_unread, &visitor.paging()).await?;
    let is_first_page = visitor.query.get("after").is_empty();
    let newest = notices.items.first().filter(|_| only_unread && is_first_page && visitor.can(KeyScope::Write));
    let all_read = html! {
        @if let Some(newest) = newest { (button("/inbox", "Mark all as read").field("up_to", newest.notice.id)) }
    };
    let body = html! {
        (heading("Inbox", "What your loops have to tell you.", all_read))
        (visitor.tabs("show", &[("", "Unread"), ("all", "All")]))
        @if notices.items.is_empty() {
            (empty_state("Nothing to read", html! {
                "Failures and questions arrive here. To hear of them by Slack or email, add a " a href="/connections" {
                    "connection"
                }
                " and give the loop " code { "notify" } "."
            }))
        } @else {
            ul #notices .card.flush.rows { @for listed in &notices.items { (entry(&visitor, listed)) } }
        }
        (visitor.pager(&notices, |last| last.notice.id.to_string()))
    };
    visitor.page("Inbox", Refresh::Often, body).await
}

pub(crate) async fn mark_read(visitor: Visitor, form: FormData) -> PageResult {
    match form.non_empty("up_to") {
        Some(_) => inbox::mark_all_read(&visitor.app, &visitor.caller, form.parsed("up_to")?).await?,
        None => inbox::mark_read(&visitor.app, &visitor.caller, form.parsed("id")?).await?,
    }
    // Opening a notice needs no confirmation.
    let message = if form.is_ticked("opened") { "" } else { "Marked as read." };
    Flash { message: message.into(), is_bad: false }.and_go_to(visitor.back_or("/inbox"))
}

fn entry(visitor: &Visitor, ListedNotice { notice, messages, is_read }: &ListedNotice) -> Markup {
    let page = notice.run_id.map_or(format!("/loops/{}", notice.loop_id), |run| format!("/runs/{run}"));
    let may_mark = !is_read && visitor.can(KeyScope::Write);
    // Rondo's own words come first. What follows them may be the agent's, or a command's.
    let (cause, rest) = notice.text.split_once("\n\n").unwrap_or((&notice.text, ""));
    html! {
        li.row id={ "notice-" (notice.id) } data-row {
            (badge(notice.topic))
            .what {
                // Opening a notice marks it as read, which a link must not do, so its title is then a button.
                @if may_mark {
                    (button("/inbox", &notice.title).class("title").field("id", notice.id).field("opened", true).back(&page))
                }
                @else { a.title href=(page) { bdi { (notice.title) } } }
                @if cause.contains('\n') {
                    (output("What it says", cause))
                } @else {
                    p.cause { (sentence(&words::for_the_web(cause))) }
                }
                @if !rest.is_empty() {
                    @let rest = html! { .cause.limited tabindex="0" { (markdown(rest)) } };
                    @if notice.topic == Topic::Failed { details { summary { "Details" } (rest) } } @else { (rest) }
                }
                .meta {
                    (visitor.relative_time(notice.created_at))
                    @for message in messages.iter().filter(|message| message.state != MessageState::Sent) {
                        span {
                            "Not sent to " (message.to)
                            @if message.state == MessageState::Pending { " yet" }
                            @if let Some(error) = &message.error { ": " (error) }
                        }
                    }
                }
            }
            .actions {
                @if may_mark {
                    (button("/inbox", "Mark as read").class("small").key('e').field("id", notice.id).back(&visitor.address))
                }
            }
            @if let Some(run) = notice.run_id.filter(|_| may_mark && notice.topic == Topic::NeedsInput) {
                .below { (answer_form(run, "Your answer", &visitor.address)) }
            }
        }
    }
}
