//! Sends a request to its upstream once, and says how far it got.

use std::time::Duration;

use rondo_core::run::rejection::{Rejection, RejectionKind};
use serde_json::json;
use tokio::time::timeout;

use super::Call;
use crate::{
    models::{
        rejection,
        relay::{self, Answer, Responder, SharedMeter},
        request::ModelRequest,
    },
    reply::Refusal,
    upstream::{Route, TokenRefused, Upstream},
};

/// The longest time for which the providers work on a reply that is not streamed.
const LONGEST_UNSTREAMED_REPLY: Duration = Duration::from_mins(10);

/// The outcome of sending a request once.
pub(super) enum Exchange {
    /// The provider never received the request.
    Unsent(anyhow::Error),
    /// The provider may have worked on the request, but no reply began.
    Unanswered(Refusal),
    Answered(Answer),
}

impl Exchange {
    /// Gives the HTTP status of the provider's reply, if one began.
    pub(super) fn status(&self) -> Option<u16> {
        match self {
            Self::Answered(answer) => Some(answer.status.as_u16()),
            Self::Unsent(_) | Self::Unanswered(_) => None,
        }
    }
}

impl Call {
    /// Sends a request and relays its reply, all but the end.
    pub(super) async fn exchange(
        &self,
        upstream: &Upstream,
        request: &ModelRequest,
        meter: &SharedMeter,
        responder: &mut Option<Responder>,
    ) -> Exchange {
        let route = Route { path: self.api.route(), is_token_count: false, is_beta: self.is_beta };
        let (post, redactor) = match self
            .unless_abandoned(responder, upstream.request(route, self.headers.clone(), &request.body))
            .await
        {
            Ok(Ok(prepared)) => prepared,
            Ok(Err(error)) => return Exchange::Unsent(error),
            Err(refusal) => return Exchange::Unsent(anyhow::Error::new(refusal)),
        };
        // Hanging up stops a stream. Any other reply is written and billed all the same, so its usage is waited for.
        let sent = match request.is_streamed() {
            true => self.unless_abandoned(responder, post.send()).await,
            false => {
                let mut send = std::pin::pin!(post.send());
                match self.unless_abandoned(responder, &mut send).await {
                    Err(refusal) => {
                        let late = self.unless_abandoned(&mut None, timeout(LONGEST_UNSTREAMED_REPLY, send)).await;
                        late.and_then(|late| late.map_err(|_| refusal))
                    }
                    sent => sent,
                }
            }
        };
        match sent {
            Ok(Ok(response)) => {
                Exchange::Answered(relay::receive(&self.session, response, &redactor, responder, meter).await)
            }
            Ok(Err(error)) if error.is_connect() => Exchange::Unsent(transport_error(error)),
            Ok(Err(error)) => Exchange::Unanswered(transport_error(error).into()),
            Err(refusal) => Exchange::Unanswered(refusal),
        }
    }

    pub(super) fn rejection_in(&self, exchange: &Exchange, request: &ModelRequest) -> Option<Rejection> {
        match exchange {
            Exchange::Unsent(error) => error.downcast_ref::<TokenRefused>().map(|refused| Rejection {
                kind: RejectionKind::KeyRefused,
                retry_after: None,
                message: refused.to_string(),
            }),
            Exchange::Unanswered(_) => None,
            Exchange::Answered(Answer { status, headers, error, .. }) => {
                let error = error.as_ref()?;
                let sent = format!("{:?} {}", self.headers, json!(request.body));
                Some(rejection::read(status.as_u16(), headers, error, &sent, self.models.ledger.now()))
            }
        }
    }
}

/// Wraps a transport error. The URL is left out, because it may hold a password.
pub(super) fn transport_error(error: reqwest::Error) -> anyhow::Error {
    anyhow::Error::new(error.without_url()).context("the provider did not answer")
}
