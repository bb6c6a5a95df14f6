//! Limits how often an address may call without a valid key.
//!
//! Behind a proxy all callers share one address. So a request that brings a key, a session or a signature is always
//! looked at, and counts only if that turns out to be wrong.

use std::{
    net::{IpAddr, SocketAddr},
    num::NonZeroU32,
    sync::Arc,
};

use axum::{
    extract::{ConnectInfo, Request, State},
    http::StatusCode,
    middleware::Next,
    response::{IntoResponse, Response},
};
use governor::{DefaultKeyedRateLimiter, Quota};
use rondo_core::identity::access::Denied;

use crate::error::ApiError;

#[rustfmt::skip]
const CREDENTIAL_HEADERS: [&str; 7] = [
    "authorization", "x-api-key", "cookie", "webhook-signature", "x-hub-signature-256", "linear-signature",
    "x-tessl-source-secret",
];
/// Once this many addresses are remembered, those that have been quiet are forgotten.
const MOST_ADDRESSES: usize = 10_000;

#[derive(Clone)]
pub(crate) struct AddressLimiter(Arc<DefaultKeyedRateLimiter<IpAddr>>);

impl AddressLimiter {
    pub(crate) fn new(rate: NonZeroU32) -> Self {
        Self(Arc::new(DefaultKeyedRateLimiter::keyed(Quota::per_second(rate))))
    }

    fn admits(&self, address: IpAddr) -> bool {
        if self.0.len() > MOST_ADDRESSES {
            self.0.retain_recent();
        }
        self.0.check_key(&address).is_ok()
    }
}

pub(crate) async fn limit(State(limiter): State<AddressLimiter>, request: Request, next: Next) -> Response {
    let peer = request.extensions().get::<ConnectInfo<SocketAddr>>().map(|peer| peer.ip());
    // A flood must not make a load balancer take the server for dead.
    let Some(address) = peer.filter(|_| request.uri().path() != "/healthz") else { return next.run(request).await };
    let too_many = || ApiError::from(Denied::TooOften("too many requests with no valid key; wait a second".into()));
    if !CREDENTIAL_HEADERS.iter().any(|name| request.headers().contains_key(*name)) {
        return if limiter.admits(address) { next.run(request).await } else { too_many().into_response() };
    }
    match next.run(request).await {
        refused if refused.status() == StatusCode::UNAUTHORIZED && !limiter.admits(address) => {
            too_many().into_response()
        }
        response => response,
    }
}
