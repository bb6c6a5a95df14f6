//! Makes loops, fires them, and reads back what became of that.

use rondo_app::{
    fires::{self, FireCall},
    loops,
};
use rondo_core::{
    fire::Fire,
    identity::access::Caller,
    ids::{LoopId, RunId},
    loops::{Loop, LoopCommand, LoopStatus, State, edit::Edit},
    page::Page,
};
use serde_json::Value;
use uuid::Uuid;

use crate::app::TestApp;

/// A served loop, together with the application and the caller through which the test acts on it.
#[derive(Clone)]
pub struct TestLoop {
    pub id: LoopId,
    app: TestApp,
    caller: Caller,
}

/// Gives the request for a loop with these keys. Unless they say otherwise, it has a unique name and runs `true`.
pub fn loop_edit(keys: Value) -> Edit {
    let mut keys = partial_edit(keys).keys;
    keys.entry("name").or_insert_with(|| Uuid::now_v7().to_string().into());
    if !keys.contains_key("instructions") {
        keys.entry("command").or_insert_with(|| "true".into());
    }
    Edit { keys, ..Edit::default() }
}

/// Gives the request that merges these keys into a loop's definition.
pub fn partial_edit(keys: Value) -> Edit {
    Edit {
        keys: serde_json::from_value(keys).expect("the keys should be an object"),
        is_partial: true,
        ..Edit::default()
    }
}

pub fn call_with(payload: Value) -> FireCall {
    FireCall { payload: Some(payload.to_string()), ..FireCall::default() }
}

/// Gives a fire's verdict and reason, such as `queued busy`.
pub fn verdict(fire: &Fire) -> String {
    format!("{} {}", fire.admission.verdict, fire.admission.reason)
}

impl TestApp {
    /// Has the admin make the loop that [`loop_edit`] describes, at the clock's time.
    pub async fn create_loop(&self, keys: Value) -> TestLoop {
        self.create_loop_as(&self.admin, loop_edit(keys)).await
    }

    pub async fn create_loop_as(&self, caller: &Caller, edit: Edit) -> TestLoop {
        let made = loops::create(self, caller, edit).await.expect("the loop should be made");
        TestLoop { id: made.id, app: self.clone(), caller: caller.clone() }
    }
}

impl TestLoop {
    /// Gives the same loop as another application on its installation sees it.
    pub fn through(&self, app: &TestApp) -> Self {
        Self { app: app.clone(), ..self.clone() }
    }

    pub async fn load(&self) -> Loop {
        loops::find(&self.app, &self.caller, self.id).await.expect("the loop should be readable")
    }

    pub async fn state(&self) -> State {
        self.load().await.state
    }

    /// Merges keys into the loop's definition.
    pub async fn edit(&self, keys: Value) {
        let edited = loops::edit(&self.app, &self.caller, self.id, |_| Ok(partial_edit(keys))).await;
        edited.expect("the edit should be taken");
    }

    /// Gives the status that the command leaves the loop in. It does not wait for runs to end.
    pub async fn command(&self, command: LoopCommand) -> LoopStatus {
        let commanded = loops::command(&self.app, &self.caller, self.id, command, None).await;
        commanded.expect("the command should be taken").state.status
    }

    pub async fn call(&self, call: &FireCall) -> Fire {
        fires::fire(&self.app, &self.caller, self.id, call).await.expect("the fire should be decided")
    }

    pub async fn fire(&self) -> Fire {
        self.call(&FireCall::default()).await
    }

    /// Fires the loop, and gives the run that the fire must make or join.
    pub async fn fire_run(&self) -> RunId {
        let fire = self.fire().await;
        fire.run_id.unwrap_or_else(|| panic!("the fire has no run: {:?}", fire.admission))
    }

    /// Lists the records of the loop's latest 200 fires, oldest first.
    pub async fn fire_records(&self) -> Vec<Fire> {
        let listed = fires::list(&self.app, &self.caller, self.id, &Page::first(200)).await;
        listed.expect("the fires should be readable").items.into_iter().rev().collect()
    }

    /// Describes each of [`Self::fire_records`] by its verdict, reason and count, such as `skipped busy 8`.
    pub async fn fires(&self) -> Vec<String> {
        self.fire_records().await.iter().map(|fire| format!("{} {}", verdict(fire), fire.count)).collect()
    }
}
