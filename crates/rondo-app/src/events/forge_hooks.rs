//! Takes in the webhooks of a connection to a forge.

use std::{ops::Deref, time::Duration};

use rondo_core::{
    definition::{ForgeConnection, repo_key},
    events::{self, EventFacts, ForgeEvent, StoredEvent},
    identity::access::Denied,
    ids::ProjectId,
    text,
};
use rondo_forge::{Forge, Webhook};
use rondo_store::events::watches;
use tokio::time::timeout;

use super::intake::{self, Arrival, NewEvent};
use crate::{
    App, Result, Wakeup,
    resources::{connections::Saved, forges::ForgeClient},
};

/// How long a webhook may wait for the forge to answer a question. Gitea gives a delivery five seconds in all.
const QUESTION_TIMEOUT: Duration = Duration::from_secs(3);

/// The receiver of one connection's webhooks. It has the methods of its forge, which recognises and reads them.
pub struct ForgeHooks {
    client: ForgeClient,
    project: ProjectId,
    saved: Saved<ForgeConnection>,
}

impl Deref for ForgeHooks {
    type Target = dyn Forge;

    fn deref(&self) -> &Self::Target {
        &*self.client.api
    }
}

impl ForgeHooks {
    pub fn new(app: &App, project: ProjectId, saved: Saved<ForgeConnection>) -> Self {
        Self { client: ForgeClient::new(app, &saved, ""), project, saved }
    }

    /// Stores the events of an authentic webhook, and gives the first.
    pub async fn receive(&self, app: &App, mut webhook: Webhook, delivery: Option<String>) -> Result<StoredEvent> {
        self.add_branch_to_status(app, &mut webhook).await;
        let api = &self.client.api;
        let sender = format!("connection:{}", api.connection());
        let mut tx = app.write(self.project).await?;
        let mut stored = Vec::new();
        for (index, event) in webhook.events.into_iter().enumerate() {
            let repo = self.repository_of(&event);
            let is_served = api.settings().name_of(&repo).is_some();
            if is_served && webhook.calls_for_a_poll {
                watches::wake(&mut tx, self.project, Some(&repo)).await?;
            }
            let delivery = delivery.as_ref().map(|id| if index == 0 { id.clone() } else { format!("{id} {index}") });
            let mut new = NewEvent::of_forge(api, repo, event, delivery);
            if !is_served {
                new.facts = EventFacts::default();
            }
            new.facts.is_only_a_hint = webhook.is_only_a_hint;
            // A hint fires nothing, so the poll's event must not count as its repetition.
            new.occurrence.take_if(|_| webhook.is_only_a_hint);
            events::name(&new.name).map_err(|problem| Denied::from(problem.at_key("event")))?;
            stored.push(intake::save(&mut tx, self.project, &sender, Arrival::Sent, new, app.now()).await?);
        }
        // A refusal is committed too, because it is counted.
        tx.commit().await?;
        app.wake(Wakeup::Outside);
        let stored = stored.into_iter().collect::<Result<Vec<_>, _>>()?;
        Ok(stored.into_iter().next().ok_or(Denied::NotFound("event"))?)
    }

    /// Asks the forge for the branch of a status whose webhook lacks it. With no answer, the status is left to a poll.
    async fn add_branch_to_status(&self, app: &App, webhook: &mut Webhook) {
        let [event] = &mut webhook.events[..] else { return };
        let repo = self.repository_of(event);
        if !event.is_status_without_branch()
            || !self.has_incomplete_webhooks()
            || self.saved.connection.name_of(&repo).is_none()
        {
            return;
        }
        let api = ForgeClient::new(app, &self.saved, &repo).api;
        let answer = timeout(QUESTION_TIMEOUT, api.branch_of(event.fields.sha.as_deref().unwrap_or_default())).await;
        match answer.unwrap_or_else(|elapsed| Err(elapsed.into())) {
            Ok(branch) => event.set_branches(branch),
            Err(error) => {
                tracing::warn!(repo, "a status is left to a poll, because its branch is not known: {error:#}");
                webhook.is_only_a_hint = true;
                webhook.calls_for_a_poll = true;
            }
        }
    }

    /// Names the repository by the connection's address, which may differ from the one that the forge gives itself.
    fn repository_of(&self, event: &ForgeEvent) -> String {
        repo_key(&format!("{}{}", self.saved.connection.url, text::one_line(event.fields.repository_name(), 500)))
    }
}
