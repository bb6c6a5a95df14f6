//! Looks at a definition before it is saved. Nothing here starts a sandbox or calls a model.

use std::time::Duration;

use anyhow::Result;
use rondo_core::{
    access::Caller,
    definition::{Builtin, Definition, Worker},
    forecast::Forecast,
    ids::ProjectId,
    loops::Loop,
    rehearsal::Report,
};
use rondo_store::Preview;

use super::Service;

impl Service {
    /// `replaced` is the loop that the definition is an edit of.
    pub async fn preview(&self, caller: &Caller, definition: Definition, replaced: Option<&Loop>) -> Result<Preview> {
        let vet = self.vetter(caller.project).await?;
        self.store().preview(caller, definition, replaced, &vet, self.now()).await
    }

    pub async fn forecast(&self, Preview { of, .. }: &Preview) -> Result<Forecast> {
        let upstreams = self.engine.upstreams(of.project).await?;
        let mut providers = of.definition.workers().filter_map(Worker::driven).map(Builtin::provider);
        // A server cannot see the keys of workers.
        let missing = providers.find(|provider| self.cluster.is_none() && upstreams.check(*provider).is_err());
        let warning = missing.map(|it| {
            format!("its runs will fail until there is a model key; save one as the secret `{}`", it.key_variable())
        });
        let is_priced = upstreams.unpriced_model(self.prices(), &of.definition).is_none();
        Ok(Forecast { warnings: Vec::from_iter(warning), ..Forecast::of_loop(of, is_priced, self.now()) })
    }

    /// Gives a test of whether dollar limits hold every model of one of the project's loops.
    pub async fn price_test(&self, project: ProjectId) -> Result<impl Fn(&Definition) -> bool> {
        let upstreams = self.engine.upstreams(project).await?;
        Ok(move |definition: &Definition| upstreams.unpriced_model(self.prices(), definition).is_none())
    }

    /// They take turns, so that they cannot take the processors from the loops.
    pub async fn rehearse(
        &self,
        caller: &Caller,
        preview: &Preview,
        replaced: Option<Loop>,
        since: Duration,
    ) -> Result<Report> {
        let _turn = self.rehearsing.lock().await;
        let is_priced = self.price_test(preview.of.project).await?;
        self.store()
            .rehearse(caller, (preview.of.clone(), replaced), since, (&self.room(), &is_priced), self.now())
            .await
    }
}
