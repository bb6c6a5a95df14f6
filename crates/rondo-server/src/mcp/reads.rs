//! The tools that only read. Lists are brief, because an assistant pays for every word.

use anyhow::Result;
use rondo_app::{
    fires,
    loops::{self, LoopFilter, trends},
    resources::models,
    runs::{self, RunFilter, artifacts},
};
use rondo_core::{
    catalog::templates,
    events::ForgeKind,
    loops::Loop,
    page::Page,
    run::{Run, TRANSCRIPT},
    text,
};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Assistant, arguments::*};
use crate::api::loops::view;

const ITEMS: u16 = 20;
const EXCERPT_BYTES: u64 = 32 * 1024;

impl Assistant {
    pub(super) async fn list_loops(&self, Search { name, starting_after }: Search) -> Result<Value> {
        let found = loops::list(
            &self.app,
            &self.caller,
            LoopFilter::NameContains(name.as_deref().unwrap_or_default()),
            &page(starting_after),
        )
        .await?;
        Ok(json!({"loops": found.items.iter().map(brief).collect::<Value>(), "has_more": found.has_more}))
    }

    pub(super) async fn get_loop(&self, Target { of }: Target) -> Result<Value> {
        let found = loops::find_by_name_or_id(&self.app, &self.caller, &of).await?;
        let pulse = trends::activity(&self.app, &found, 0).await?;
        let mut shown = json!(view(&found));
        let is_priced = models::price_test(&self.app, found.home.project()).await?;
        let usd = Some(pulse.today.usd).filter(|_| is_priced(&found.definition));
        shown["today"] = json!({"runs": pulse.runs_today, "usd": usd, "tokens": pulse.today.tokens});
        Ok(shown)
    }

    pub(super) async fn why(&self, History { of, starting_after }: History) -> Result<Value> {
        let found = loops::find_by_name_or_id(&self.app, &self.caller, &of).await?;
        let fires = fires::list(&self.app, &self.caller, found.id, &page(starting_after)).await?;
        Ok(json!({"loop": brief(&found), "fires": fires.items, "has_more": fires.has_more}))
    }

    pub(super) async fn list_runs(&self, RunSearch { of, status, starting_after }: RunSearch) -> Result<Value> {
        let of = match of {
            Some(name) => Some(loops::id_of(&self.app, &self.caller, &name).await?),
            None => None,
        };
        let found = runs::list(&self.app, &self.caller, RunFilter::new(of, status), &page(starting_after)).await?;
        let brief = |Run { id, loop_name, status, outcome, detail, spend, created_at, .. }: &Run| json!({"id": id, "loop_name": loop_name, "status": status, "outcome": outcome, "detail": detail, "usd": spend.usd, "created_at": created_at});
        Ok(json!({"runs": found.items.iter().map(brief).collect::<Value>(), "has_more": found.has_more}))
    }

    pub(super) async fn get_run(&self, RunTarget { run_id }: RunTarget) -> Result<Value> {
        Ok(json!(runs::find(&self.app, &self.caller, run_id).await?))
    }

    pub(super) async fn get_artifact(&self, Excerpt { run_id, name, offset }: Excerpt) -> Result<Value> {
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
    let all = templates::ALL.iter().map(|(name, _)| templates::keys(name, ForgeKind::Github));
    Ok(json!({"templates": all.collect::<Result<Value, _>>()?}))
}

fn brief(of: &Loop) -> Value {
    let state = &of.state;
    let triggers = of.definition.triggers.iter().map(|trigger| trigger.in_words());
    json!({
        "id": of.id, "name": of.definition.name, "status": state.status, "status_reason": state.status_reason,
        "trouble": of.trouble(), "triggers": triggers.collect::<Value>(), "next_slot": state.next_slot(),
        "last_outcome": state.last_run.as_ref().map(|last| last.outcome),
    })
}

fn page(starting_after: Option<Uuid>) -> Page {
    Page { limit: ITEMS, starting_after: starting_after.map(|id| id.to_string()) }
}
