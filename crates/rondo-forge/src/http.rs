//! This module holds the HTTP code that the clients of the forges and of Linear share.

use std::{
    pin::Pin,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use reqwest::{RequestBuilder, Response, header::HeaderMap};
use url::Url;

pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_BODY_BYTES: usize = 16 << 20;

pub(crate) type BoxFuture<T> = Pin<Box<dyn Future<Output = Result<T>> + Send>>;

/// A function that gives the HTTP client for an address. It fails if the address is forbidden.
pub type ClientFactory = Arc<dyn Fn(Url) -> BoxFuture<&'static reqwest::Client> + Send + Sync>;

/// Sends a request and logs it. The log gets neither the query nor the headers, so it holds no credential.
///
/// The logged duration ends when the response's headers arrive. The status is left out if none arrive.
pub(crate) async fn send(request: RequestBuilder) -> reqwest::Result<Response> {
    let (client, request) = request.build_split();
    let request = request?;
    let method = request.method().clone();
    let path = request.url().path().to_owned();
    let started = Instant::now();
    let response = client.execute(request).await;
    let status = response.as_ref().ok().map(|response| response.status().as_u16());
    tracing::debug!(%method, path, status, duration_ms = started.elapsed().as_millis() as u64, "forge request");
    response
}

/// Reads a response's body. Reading stops soon after [`MAX_BODY_BYTES`], so a larger body fails to parse as JSON.
pub(crate) async fn read_body(mut response: Response) -> reqwest::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await?.filter(|_| bytes.len() < MAX_BODY_BYTES) {
        bytes.extend(chunk);
    }
    Ok(bytes)
}

pub(crate) fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

pub(crate) fn numeric_header(headers: &HeaderMap, name: &str) -> Option<i64> {
    header(headers, name)?.parse().ok()
}
