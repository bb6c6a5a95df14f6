//! The first page: what needs a person, every loop at a glance, and how the project is doing.

use maud::{Markup, html};
use rondo_app::{
    loops::{
        self, LoopFilter,
        trends::{self, Activity, Day},
    },
    notices::inbox,
};
use rondo_core::{identity::access::KeyScope, loops::Loop, money::Usd, page::Page, text::counted};

use super::{
    charts::{Bar, STRIP_RUNS, bars, gauge, strip},
    layout::Shown,
    parts::{badge, empty, heading, sentence, spaced, table},
    session::Visitor,
};

const TROUBLES: u16 = 8;
const DAYS: usize = 30;
const WEEKS: u16 = 8;
const OUTCOMES: [&str; 6] = ["verified", "unverified", "nothing_to_do", "stopped", "needs_input", "failed"];

pub(super) async fn show(visitor: Visitor) -> Shown {
    let app = &visitor.app;
    let caller = &visitor.caller;
    let search = visitor.query.given("name");
    let loops =
        loops::list(app, caller, LoopFilter::NameContains(search.as_deref().unwrap_or_default()), &visitor.rows())
            .await?;
    let mut rows = Vec::new();
    for one in &loops.items {
        rows.push(row(&visitor, one, &trends::activity(app, one, STRIP_RUNS).await?));
    }
    let attention = attention(&visitor).await?;
    let days = trends::days(app, caller, WEEKS * 7).await?;
    let is_new = rows.is_empty() && search.is_none();
    let new_loop = html! { @if visitor.can(KeyScope::Write) { a.button.primary href="/loops/new" { "New loop" } } };
    let body = html! {
        (heading("Loops", "Tasks that agents do unattended, within limits that you set.", new_loop))
        div #attention data-live data-poll { (attention) }
        @if loops.has_more || search.is_some() || visitor.query.given("after").is_some() {
            form.search role="search" {
                input type="search" name="name" value=[&search] placeholder="Find a loop" aria-label="Find a loop by name";
                button { "Search" }
            }
        }
        div #loops data-live {
            @if is_new {
                (empty("No loops yet", html! {
                    "Write a task once, and say when it runs and what it may spend. "
                    a href="/loops/new" { "Create your first loop" } ": you see the most that it can cost before you save it."
                }))
            } @else if rows.is_empty() {
                (empty("No loop has such a name", html! { a href="/" { "Show all loops" } }))
            } @else {
                (table(["Loop", "Status", "Recent runs", "Next slot", "Spent today"], rows))
                (visitor.pager(&loops, &["name"], |last| last.id.to_string()))
            }
        }
        div #trends .charts data-live { @if !is_new { (trends(&days)) } }
    };
    visitor.page("Loops", body).await
}

async fn attention(visitor: &Visitor) -> anyhow::Result<Markup> {
    let troubled = loops::list(&visitor.app, &visitor.caller, LoopFilter::Troubled, &Page::first(TROUBLES)).await?;
    let mut notices = inbox::list(&visitor.app, &visitor.caller, true, &Page::first(TROUBLES)).await?;
    notices.items.retain(|listed| troubled.items.iter().all(|one| one.id != listed.notice.loop_id));
    Ok(html! {
        @if !troubled.items.is_empty() || !notices.items.is_empty() {
            section.card.attention {
                h2 { "Needs attention" }
                ul.plain {
                    @for one in &troubled.items {
                        li { a href={ "/loops/" (one.id) } { bdi { (one.definition.label()) } } span.clamp { (sentence(&one.trouble().unwrap_or_default())) } }
                    }
                    @for notice in notices.items.iter().map(|listed| &listed.notice) {
                        li { a href="/inbox" { bdi { (notice.title) } } span.clamp { (notice.text) } }
                    }
                }
                @if troubled.has_more || notices.has_more { p { a href="/inbox" { "There is more in the inbox" } } }
            }
        }
    })
}

fn row(visitor: &Visitor, of: &Loop, pulse: &Activity) -> [Markup; 5] {
    let triggers: Vec<String> = of.definition.triggers.iter().map(|trigger| trigger.in_words()).collect();
    [
        html! {
            a.title.clamp href={ "/loops/" (of.id) } { (of.definition.label()) }
            small.clamp { @if triggers.is_empty() { "When it is fired" } @else { (triggers.join("; ")) } }
        },
        badge(of.state.status),
        strip(pulse),
        of.state.next_slot().map_or(html! { span.quiet { "none" } }, |slot| visitor.when(slot)),
        gauge(pulse.today, of.definition.limits.caps.day),
    ]
}

fn trends(days: &[Day]) -> Markup {
    let month = &days[days.len() - DAYS..];
    let date = |day: &Day| day.date.strftime("%-d %b").to_string();
    let usd = |days: &[Day]| days.iter().fold(Usd(0), |sum, day| sum + day.usd);
    let count = |days: &[Day], word: &str| days.iter().filter_map(|day| day.counts.get(word)).sum::<u64>();
    let per_merge = |days: &[Day]| usd(days).0.checked_div(count(days, "merged")).map(Usd);
    let dollars = |micros: f64| Usd(micros as u64).to_string();

    let spend =
        |day: &Day| Bar { title: format!("{}: {}", date(day), day.usd), parts: vec![("spend", day.usd.0 as f64)] };
    let outcomes = |day: &Day| {
        let counts = OUTCOMES.iter().filter_map(|word| Some((*word, *day.counts.get(*word)?)));
        let told: Vec<String> = counts.clone().map(|(word, count)| format!("{count} {}", spaced(word))).collect();
        Bar {
            title: format!("{}: {}", date(day), told.join(", ")),
            parts: counts.map(|(word, count)| (word, count as f64)).collect(),
        }
    };
    let merges = |week: &[Day]| Bar {
        title: format!("Week of {}: {} for {}", date(&week[0]), usd(week), counted(count(week, "merged"), "merge")),
        parts: vec![("spend", per_merge(week).unwrap_or_default().0 as f64)],
    };
    let first = date(&month[0]);
    let ends = [first.as_str(), "today"];
    html! {
        section.card {
            h2 { "Spend" } p.figure { (usd(month)) small { "in 30 days, on priced models" } }
            (bars(&month.iter().map(spend).collect::<Vec<_>>(), ends, dollars))
        }
        section.card {
            h2 { "Outcomes" } p.figure { (OUTCOMES.iter().map(|word| count(month, word)).sum::<u64>()) small { "runs in 30 days" } }
            (bars(&month.iter().map(outcomes).collect::<Vec<_>>(), ends, |most| most.to_string()))
            ul.legend { @for word in OUTCOMES.iter().filter(|word| count(month, word) > 0) { li data-word=(word) { (count(month, word)) " " (spaced(word)) } } }
        }
        section.card {
            h2 { "Cost per merged change" }
            p.figure { @match per_merge(days) {
                Some(usd) => { (usd) small { "all spend, over " (counted(count(days, "merged"), "merge")) } }
                None => { "–" small { "no pull request merged yet" } }
            } }
            (bars(&days.chunks(7).map(merges).collect::<Vec<_>>(), [&date(&days[0]), "this week"], dollars))
        }
    }
}
