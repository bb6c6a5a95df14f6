//! The tools that make, change, fire and stop loops, and the one that looks before that.

use anyhow::{Result, bail};
use rondo_app::{
    fires,
    loops::{self, previews},
};
use rondo_core::{
    definition::Definition,
    identity::access::Denied,
    loops::{LoopCommand, edit::Edit},
};
use serde_json::{Map, Value, json};

use super::{Assistant, arguments::*};
use crate::{
    api::{
        loops::{FireBody, Keys, answer, edit, with_template},
        rehearsals::rehearse,
    },
    extract::{check_idempotency_key, read},
};

const FIRES_TOLD: usize = 10;

impl Assistant {
    pub(super) async fn preview(&self, Trial { of, definition, since }: Trial) -> Result<Value> {
        let Self { app, caller } = self;
        let (definition, replaced) = match of {
            Some(name) => {
                let replaced = loops::find_by_name_or_id(&app, caller, &name).await?;
                let mut keys = replaced.definition.keys().clone();
                json_patch::merge(&mut keys, &definition.into());
                (Definition::from_json(keys).map_err(Denied::Invalid)?, Some(replaced))
            }
            None => (self.new_definition(definition).await?, None),
        };
        let preview = previews::preview(&app, caller, definition, replaced.as_ref()).await?;
        let mut shown = json!(previews::forecast(&app, &preview).await?);
        shown["problems"] = json!(preview.problems);
        if let Some(since) = since {
            let mut report = rehearse(app, caller, (&preview, replaced), &since).await?;
            report.fires.truncate(FIRES_TOLD);
            shown["rehearsal"] = json!(report);
        }
        Ok(shown)
    }

    pub(super) async fn prepare(&self, Draft { definition }: Draft) -> Result<Value> {
        let Self { app, caller } = self;
        let definition = self.new_definition(definition).await?;
        let preview = previews::preview(&app, caller, definition.clone(), None).await?;
        if !preview.problems.is_empty() {
            bail!(Denied::Invalid(preview.problems));
        }
        let mut shown = json!(previews::forecast(&app, &preview).await?);
        shown["definition"] = json!(definition);
        shown["proposal_id"] = json!(previews::propose(&app, caller, &definition).await?);
        Ok(shown)
    }

    pub(super) async fn confirm(&self, Proposal { proposal_id }: Proposal) -> Result<Value> {
        let Self { app, caller } = self;
        let keys = read(json!(previews::take_proposal(&app, caller, proposal_id).await?))?;
        Ok(answer(caller, &loops::create(&app, caller, Edit { keys, ..Edit::default() }).await?))
    }

    pub(super) async fn update(&self, Change { of, definition }: Change) -> Result<Value> {
        let Self { app, caller } = self;
        let id = loops::id_of(&app, caller, &of).await?;
        Ok(answer(caller, &loops::edit(&app, caller, id, |_| edit(Keys(definition), true)).await?))
    }

    pub(super) async fn fire(&self, Firing { of, payload, inputs, idempotency_key }: Firing) -> Result<Value> {
        let Self { app, caller } = self;
        let key = idempotency_key.map(|key| check_idempotency_key(key.as_bytes(), "idempotency_key")).transpose()?;
        let call = read::<FireBody>(json!({"payload": payload, "inputs": inputs}))?.into_call(key)?;
        Ok(json!(fires::fire(&app, caller, loops::id_of(&app, caller, &of).await?, &call).await?))
    }

    pub(super) async fn stop(&self, Stop { of, reason }: Stop) -> Result<Value> {
        let Self { app, caller } = self;
        let id = loops::id_of(&app, caller, &of).await?;
        Ok(json!(loops::command_and_wait(&app, caller, id, LoopCommand::Stop, reason).await?.state.receipt))
    }

    async fn new_definition(&self, keys: Map<String, Value>) -> Result<Definition> {
        let Keys(keys) = with_template(&self.app, &self.caller, Keys(keys)).await?;
        Ok(Definition::from_json(keys.into()).map_err(Denied::Invalid)?)
    }
}
