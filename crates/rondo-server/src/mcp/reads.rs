//! The tools that only read. Lists are brief, because an assistant pays for every word.

use anyhow::Result;
use rondo_api::LoopView;
use rondo_app::{
    fires,
    loops::{self, LoopFilter, trends},
    resources::models,
    runs::{self, RunFilter, artifacts},
};
use rondo_core::{
    catalog::templates,
    loops::Loop,
    page::Page,
    run::{Run, TRANSCRIPT},
    text,
};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{arguments::*, assistant::Assistant};

const PAGE_SIZE: u16 = 20;
const EXCERPT_BYTES: u64 = 32 * 1024;

impl Assistant {
    pub(super) async fn list_loops(&self, LoopSearch { name, starting_after }: LoopSearch) -> Result<Value> {
        let found = loops::list(
            &self.app,
            &self.caller,
            LoopFilter::NameContains(name.as_deref().unwrap_or_default()),
            &page(starting_after),
        )
        .await?;
        Ok(json!({"loops": found.items.iter().map(loop_summary).collect::<Value>(), "has_more": found.has_more}))
    }

    pub(super) async fn get_loop(&self, LoopTarget { loop_ }: LoopTarget) -> Result<Value> {
        let found = loops::find_by_name_or_id(&self.app, &self.caller, &loop_).await?;
        let activity = trends::activity(&self.app, &found, 0).await?;
        let agents = trends::agent_totals(&self.app, &found).await?;
        let mut shown = json!(LoopView { agents, ..LoopView::from(&found) });
        let is_priced = models::price_test(&self.app, found.home.project()).await?;
        let usd = Some(activity.today.used.usd).filter(|_| is_priced(&found.definition));
        shown["today"] = json!({"runs": activity.runs_today, "usd": usd, "tokens": activity.today.used.tokens});
        Ok(shown)
    }

    pub(super) async fn why(&self, FireSearch { loop_, starting_after }: FireSearch) -> Result<Value> {
        let found = loops::find_by_name_or_id(&self.app, &self.caller, &loop_).await?;
        let fires = fires::list(&self.app, &self.caller, found.id, &page(starting_after)).await?;
        Ok(json!({"loop": loop_summary(&found), "fires": fires.items, "has_more": fires.has_more}))
    }

    pub(super) async fn list_runs(&self, RunSearch { loop_, status, starting_after }: RunSearch) -> Result<Value> {
        let loop_id = match loop_ {
            Some(name) => Some(loops::id_of(&self.app, &self.caller, &name).await?),
            None => None,
        };
        let found = runs::list(&self.app, &self.caller, RunFilter::new(loop_id, status), &page(starting_after)).await?;
        Ok(json!({"runs": found.items.iter().map(run_summary).collect::<Value>(), "has_more": found.has_more}))
    }

    pub(super) async fn get_run(&self, RunTarget { run_id }: RunTarget) -> Result<Value> {
        Ok(json!(runs::find(&self.app, &self.caller, run_id).await?))
    }

    pub(super) async fn get_artifact(&self, ArtifactRange { run_id, name, offset }: ArtifactRange) -> Result<Value> {
        let run = runs::find(&self.app, &self.caller, run_id).await?.id;
        let offset = u64::from(offset);
        let mut bytes = match name.as_str() {
            TRANSCRIPT => artifacts::transcript(&self.app, run, offset, EXCERPT_BYTES).await?,
            name => artifacts::open(&self.app, run, name, offset).await?.read(EXCERPT_BYTES).await?,
        };
        let has_more = bytes.len() as u64 == EXCERPT_BYTES;
        text::drop_partial_character(&mut bytes);
        let text = text::visible(&String::from_utf8_lossy(&bytes));
        Ok(json!({"text": text, "next_offset": offset + bytes.len() as u64, "has_more": has_more}))
    }
}

pub(super) fn templates() -> Result<Value> {
    let all = templates::ALL.iter().map(|(name, _)| templates::keys(name));
    Ok(json!({"templates": all.collect::<Result<Value, _>>()?}))
}

fn loop_summary(loop_: &Loop) -> Value {
    let state = &loop_.state;
    let triggers = loop_.definition.triggers.iter().map(|trigger| trigger.in_words());
    json!({
        "id": loop_.id, "name": loop_.definition.name, "repository": loop_.repository(),
        "status": state.status, "status_reason": state.status_reason,
        "trouble": loop_.trouble().map(|trouble| trouble.to_string()), "triggers": triggers.collect::<Value>(), "next_slot": state.next_slot(),
        "last_outcome": state.last_run.as_ref().map(|last| last.outcome),
    })
}

fn run_summary(run: &Run) -> Value {
    json!({
        "id": run.id, "loop_name": run.loop_name, "status": run.status, "outcome": run.outcome, "detail": run.detail,
        "usd": run.spend.usd, "created_at": run.created_at,
    })
}

fn page(starting_after: Option<Uuid>) -> Page {
    Page { limit: PAGE_SIZE, starting_after: starting_after.map(|id| id.to_string()) }
}
