//! Rehearsals. One changes nothing, so it is not kept.

use anyhow::Result;
use axum::{Json, extract::State};
use rondo_app::{
    App,
    fires::rehearsal,
    loops::{
        self, LoopFilter,
        previews::{self, Preview},
    },
};
use rondo_core::{
    definition::Definition,
    identity::access::{Caller, Denied, KeyScope},
    loops::Loop,
    page::Page,
    rehearsal::RehearsalReport,
    units,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::{
    error::ApiResult,
    extract::{Auth, Body, id},
};

pub(crate) const USUAL_PERIOD: &str = "30d";

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "NewRehearsal")]
pub(super) struct Asked {
    /// The keys of a loop file, with `instructions`.
    #[serde(default)]
    definition: Map<String, Value>,
    /// The loop to compare it with. By default, the one that has its name.
    loop_id: Option<String>,
    /// How far back to go. By default `30d`.
    since: Option<String>,
}

pub(super) async fn create(
    State(app): State<App>,
    Auth(caller): Auth,
    Body(asked): Body<Asked>,
) -> ApiResult<Json<RehearsalReport>> {
    caller.needs(KeyScope::Read)?;
    let definition = Definition::from_json(asked.definition.into()).map_err(Denied::Invalid)?;
    let replaced = match &asked.loop_id {
        Some(of) => Some(loops::find(&app, &caller, id(of, "loop")?).await?),
        None => loops::list(&app, &caller, LoopFilter::Named(&definition.name), &Page::first(1)).await?.items.pop(),
    };
    let preview = previews::preview(&app, &caller, definition, replaced.as_ref()).await?;
    Ok(Json(rehearse(&app, &caller, (&preview, replaced), asked.since.as_deref().unwrap_or(USUAL_PERIOD)).await?))
}

/// A definition that could not be saved is not rehearsed, as its fires would all be refused.
pub(crate) async fn rehearse(
    app: &App,
    caller: &Caller,
    (preview, replaced): (&Preview, Option<Loop>),
    since: &str,
) -> Result<RehearsalReport> {
    let since = units::duration(since).map_err(|problem| Denied::from(problem.at_key("since")))?;
    if !preview.problems.is_empty() {
        return Err(Denied::Invalid(preview.problems.clone()).into());
    }
    Ok(rehearsal::rehearse(app, caller, &preview.loop_, replaced, since).await?)
}
