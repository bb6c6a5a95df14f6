//! Holds what all steps of a model call share.

use std::sync::Arc;

use futures_util::future::OptionFuture;
use hyper::{HeaderMap, http::request::Parts};

use crate::{
    GatewayEvent, ModelAccess,
    models::{api::Api, relay::Responder},
    reply::{Refusal, forwardable},
    session::Session,
};

/// The request headers that hold the run's token, would pick another of the key's accounts, or describe the body as it
/// arrived.
#[rustfmt::skip]
const DROPPED_HEADERS: [&str; 12] = [
    "authorization", "x-api-key", "api-key", "cookie", "openai-organization", "openai-project", "anthropic-workspace-id",
    "host", "accept-encoding", "content-encoding", "content-length", "content-type",
];
/// The prefixes of the clouds' own headers, which can pick another account to bill, or a dearer tier.
const DROPPED_PREFIXES: [&str; 4] = ["x-amz", "x-goog-", "x-vertex-", "x-ms-"];

/// One model request of an agent, with what is needed to forward it.
pub(in crate::models) struct Call {
    pub(super) session: Arc<Session>,
    pub(super) models: ModelAccess,
    pub(super) api: Api,
    pub(super) headers: HeaderMap,
    pub(super) is_beta: bool,
}

impl Call {
    pub(in crate::models) fn new(session: Arc<Session>, models: ModelAccess, api: Api, head: &Parts) -> Self {
        let names = head.headers.keys().map(|name| name.as_str());
        let cloud_headers = names.filter(|name| DROPPED_PREFIXES.iter().any(|prefix| name.starts_with(prefix)));
        let headers = forwardable(&head.headers, &cloud_headers.chain(DROPPED_HEADERS).collect::<Vec<_>>());
        Self { session, models, api, headers, is_beta: head.uri.query() == Some("beta=true") }
    }

    /// Gives up on `work` when the run is stopped or the client hangs up.
    pub(super) async fn unless_abandoned<T>(
        &self,
        responder: &mut Option<Responder>,
        work: impl Future<Output = T>,
    ) -> Result<T, Refusal> {
        tokio::select! {
            biased;
            () = self.session.revoked.cancelled() => Err(Refusal::revoked()),
            Some(()) = OptionFuture::from(responder.as_mut().map(Responder::closed)) => Err(Refusal::revoked()),
            done = work => Ok(done),
        }
    }

    pub(super) fn notify_owner(&self, message: String) {
        self.session.report(GatewayEvent::Notice(message));
    }
}
