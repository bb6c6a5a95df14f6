//! The tools that make, change, fire and stop loops, and the one that looks before that.

use anyhow::{Result, bail};
use rondo_core::{access::Denied, definition::Definition, edit::Edit, loops::Order};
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
        let Self { service, caller } = self;
        let (definition, replaced) = match of {
            Some(name) => {
                let replaced = service.store().loop_called(caller, &name).await?;
                let mut keys = replaced.definition.keys().clone();
                json_patch::merge(&mut keys, &definition.into());
                (Definition::from_json(keys).map_err(Denied::Invalid)?, Some(replaced))
            }
            None => (self.new_definition(definition).await?, None),
        };
        let preview = service.preview(caller, definition, replaced.as_ref()).await?;
        let mut shown = json!(service.forecast(&preview).await?);
        shown["problems"] = json!(preview.problems);
        if let Some(since) = since {
            let mut report = rehearse(service, caller, (&preview, replaced), &since).await?;
            report.fires.truncate(FIRES_TOLD);
            shown["rehearsal"] = json!(report);
        }
        Ok(shown)
    }

    pub(super) async fn prepare(&self, Draft { definition }: Draft) -> Result<Value> {
        let Self { service, caller } = self;
        let definition = self.new_definition(definition).await?;
        let preview = service.preview(caller, definition.clone(), None).await?;
        if !preview.problems.is_empty() {
            bail!(Denied::Invalid(preview.problems));
        }
        let mut shown = json!(service.forecast(&preview).await?);
        shown["definition"] = json!(definition);
        shown["proposal_id"] = json!(service.store().propose(caller, &definition, service.now()).await?);
        Ok(shown)
    }

    pub(super) async fn confirm(&self, Proposal { proposal_id }: Proposal) -> Result<Value> {
        let Self { service, caller } = self;
        let keys = read(json!(service.store().take_proposal(caller, proposal_id, service.now()).await?))?;
        Ok(answer(caller, &service.create_loop(caller, Edit { keys, ..Edit::default() }).await?))
    }

    pub(super) async fn update(&self, Change { of, definition }: Change) -> Result<Value> {
        let Self { service, caller } = self;
        let id = service.store().loop_id(caller, &of).await?;
        Ok(answer(caller, &service.edit_loop(caller, id, |_| edit(Keys(definition), true)).await?))
    }

    pub(super) async fn fire(&self, Firing { of, payload, inputs, idempotency_key }: Firing) -> Result<Value> {
        let Self { service, caller } = self;
        let key = idempotency_key.map(|key| check_idempotency_key(key.as_bytes(), "idempotency_key")).transpose()?;
        let call = read::<FireBody>(json!({"payload": payload, "inputs": inputs}))?.into_call(key)?;
        Ok(json!(service.fire(caller, service.store().loop_id(caller, &of).await?, &call).await?))
    }

    pub(super) async fn stop(&self, Stop { of, reason }: Stop) -> Result<Value> {
        let Self { service, caller } = self;
        let id = service.store().loop_id(caller, &of).await?;
        Ok(json!(service.order(caller, id, Order::Stop, reason).await?.state.receipt))
    }

    async fn new_definition(&self, keys: Map<String, Value>) -> Result<Definition> {
        let Keys(keys) = with_template(&self.service, &self.caller, Keys(keys)).await?;
        Ok(Definition::from_json(keys.into()).map_err(Denied::Invalid)?)
    }
}
