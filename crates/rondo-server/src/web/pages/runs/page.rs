//! A run's page. It leads with Rondo's verdict, and then has the evidence, the changes and the conversation.

use anyhow::Result;
use axum::{extract::Path, response::IntoResponse};
use maud::{Markup, html};
use rondo_app::{
    fires::causes,
    runs::{
        self,
        search::{self, Direction},
    },
};
use rondo_core::{
    ids::RunId,
    run::{Run, RunStatus},
};

use super::{changes, facts, filter, parts::stages_and_candidates, results, row, steering, transcript, verdict};
use crate::{
    extract::id,
    web::shared::{
        components::loop_link,
        icons::{self, Icon},
        layout::Refresh,
        response::PageResult,
        visitor::Visitor,
    },
};

pub(crate) async fn show(visitor: Visitor, Path(run): Path<String>) -> PageResult {
    let run = find(&visitor, &run).await?;
    let listed = search::listed(&visitor.app, run.id).await?;
    let cause = causes::of_run(&visitor.app, &run).await?;
    let list = filter::carried_to(&visitor, "/runs");
    let previous = neighbour(&visitor, run.id, Direction::Newer).await?;
    let next = neighbour(&visitor, run.id, Direction::Older).await?;
    // Whoever goes through what is still to review wants the next run once this one is dealt with.
    let onward = match visitor.query.get("show") {
        "review" | "waiting" | "questions" | "failures" | "results" => {
            next.as_deref().or(previous.as_deref()).unwrap_or("/")
        }
        _ => "",
    };
    let title = row::title(&listed.run);
    // A finished patch comes before the conversation, and takes the page's whole width.
    let is_patch_first = !run.status.is_at_work() && run.changes.files_changed > 0;
    let body = html! {
        .bar.run-bar {
            p.crumbs { a href=(list) { "Runs" } " / " (loop_link(run.loop_id, listed.run.definition.label())) " / " bdi.title { (title) } }
            nav.actions aria-label="This run and others" {
                a.section href="#verdict" { "Verdict" }
                @if run.changes.files_changed > 0 { a.section href="#changes" { "Changes" } }
                a.section href="#conversation" { "Conversation" }
                (step("Previous run", icons::UP, 'k', previous.as_deref()))
                (step("Next run", icons::DOWN, 'j', next.as_deref()))
            }
        }
        (verdict::show(&visitor, &run, &listed, onward).await?)
        .columns {
            .stack {
                (steering::to_approve(&visitor, &run).await?)
                (stages_and_candidates(&run))
                (results::evidence(&run, &listed.run))
                (results::account(&run))
                @if !is_patch_first { (conversation(&visitor, &run, onward).await?) }
            }
            aside.card.properties aria-label="About this run" { (facts::show(&visitor, &run, &listed, cause.as_ref())) }
        }
        (changes::show(&visitor, &run, &listed.run).await?)
        @if is_patch_first { (conversation(&visitor, &run, onward).await?) }
        (results::hosts_and_artifacts(&run))
    };
    let refresh = match run.status {
        RunStatus::Running => Refresh::EverySecond,
        RunStatus::Queued | RunStatus::Waiting => Refresh::Often,
        RunStatus::Finished => Refresh::Seldom,
    };
    visitor.page(&format!("{title} · {}", run.loop_name), refresh, body).await
}

/// Gives only a piece of the transcript, which is what the script asks for while it follows a run.
pub(crate) async fn transcript_piece(visitor: Visitor, Path(run): Path<String>) -> PageResult {
    Ok(transcript::show(&visitor, &find(&visitor, &run).await?).await?.into_response())
}

async fn find(visitor: &Visitor, run: &str) -> Result<Run> {
    Ok(runs::find(&visitor.app, &visitor.caller, id(run, "run")?).await?)
}

async fn conversation(visitor: &Visitor, run: &Run, onward: &str) -> Result<Markup> {
    Ok(html! {
        section #conversation .stack.tight {
            h2 { "Conversation" }
            @if transcript::is_buffered(visitor, run).await? {
                p.note { "It has printed so much that the rest shows only when it ends." }
            }
            (transcript::show(visitor, run).await?)
            (steering::messages(visitor, run))
            (steering::reply_form(visitor, run, onward))
        }
    })
}

/// Gives the address of the run beside this one, in the list that the visitor has come from.
async fn neighbour(visitor: &Visitor, run: RunId, direction: Direction) -> Result<Option<String>> {
    let found = search::find(&visitor.app, &visitor.caller, filter::of(visitor)?, Some(run), direction, 1).await?;
    Ok(found.ids.first().map(|other| filter::carried_to(visitor, &format!("/runs/{other}"))))
}

fn step(label: &str, icon: Icon, key: char, address: Option<&str>) -> Markup {
    html! { @match address {
        Some(address) => a.button.small href=(address) data-key=(key) aria-label=(label) title={ (label) " (" (key) ")" } { (icon) },
        None => button.small disabled aria-label=(label) { (icon) },
    } }
}
