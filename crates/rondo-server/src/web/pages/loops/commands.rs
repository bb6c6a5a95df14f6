//! The handlers of the buttons on a loop's page.

use axum::extract::Path;
use rondo_app::{
    fires::{self, FireCall},
    loops,
};
use rondo_core::ids::LoopId;

use crate::{
    extract::id,
    web::shared::{
        form_data::FormData,
        response::{PageResult, redirect},
        visitor::Visitor,
    },
};

/// Fires the loop. It redirects to the run, or to the list of fires, which says why there is none.
pub(crate) async fn fire(visitor: Visitor, Path(loop_id): Path<String>) -> PageResult {
    let fire = fires::fire(&visitor.app, &visitor.caller, id(&loop_id, "loop")?, &FireCall::default()).await?;
    redirect(&fire.run_id.map_or(format!("/loops/{}?tab=fires", fire.loop_id), |run| format!("/runs/{run}")))
}

/// Pauses, resumes, stops or archives the loop. The form names the command in its `order` field.
pub(crate) async fn command(visitor: Visitor, Path(loop_id): Path<String>, form: FormData) -> PageResult {
    let loop_id: LoopId = id(&loop_id, "loop")?;
    loops::command_and_wait(&visitor.app, &visitor.caller, loop_id, form.parsed("order")?, None).await?;
    redirect(&format!("/loops/{loop_id}"))
}
