//! The handlers of the buttons on a run's page.

use axum::extract::Path;
use rondo_app::runs;
use rondo_core::ids::RunId;

use crate::{
    extract::id,
    web::shared::{
        response::{PageResult, redirect},
        visitor::Visitor,
    },
};

pub(crate) async fn cancel(visitor: Visitor, Path(run): Path<String>) -> PageResult {
    let run: RunId = id(&run, "run")?;
    runs::cancel(&visitor.app, &visitor.caller, run).await?;
    redirect(&format!("/runs/{run}"))
}

pub(crate) async fn redeliver(visitor: Visitor, Path(run): Path<String>) -> PageResult {
    let run: RunId = id(&run, "run")?;
    runs::redeliver(&visitor.app, &visitor.caller, run).await?;
    redirect(&format!("/runs/{run}"))
}
