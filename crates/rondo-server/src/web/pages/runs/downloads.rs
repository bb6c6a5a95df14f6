//! Downloads of a run's artifacts.

use axum::extract::Path;
use rondo_app::runs::{self, artifacts};
use rondo_core::{ids::RunId, text::in_url};

use crate::{
    download::download_of,
    extract::id,
    web::shared::{response::PageResult, visitor::Visitor},
};

pub(super) fn download_path(run: RunId, artifact: &str) -> String {
    format!("/runs/{run}/artifacts/{}", in_url(artifact))
}

pub(crate) async fn artifact(visitor: Visitor, Path((run, name)): Path<(String, String)>) -> PageResult {
    let run = runs::find(&visitor.app, &visitor.caller, id(&run, "run")?).await?;
    Ok(download_of(artifacts::open(&visitor.app, run.id, &name, 0).await?))
}
