//! Reads the body of a model request, up to a size limit.

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use hyper::{
    StatusCode,
    body::{Body, Incoming},
};

use crate::reply::Refusal;

/// The size limit of a request, which is as large as the providers take.
pub(crate) const LARGEST_REQUEST: usize = 32 << 20;

/// Gives the number of bytes to set aside for a body before reading it.
pub(super) fn announced_size(body: &Incoming) -> Result<u32, Refusal> {
    let size = body.size_hint().exact().unwrap_or(LARGEST_REQUEST as u64);
    u32::try_from(size).ok().filter(|size| *size as usize <= LARGEST_REQUEST).ok_or_else(too_large)
}

pub(super) async fn read(body: Incoming) -> Result<Bytes, Refusal> {
    Ok(Limited::new(body, LARGEST_REQUEST).collect().await.map_err(|_| too_large())?.to_bytes())
}

fn too_large() -> Refusal {
    Refusal::new(StatusCode::PAYLOAD_TOO_LARGE, "the request is over 32 MiB, or was cut short")
}
