//! Sends files that users or agents made. Each is sent as a download, so that none can run as a page of this site.

use axum::{
    body::Body,
    http::header::{
        CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS,
    },
    response::{IntoResponse, Response},
};
use rondo_app::Blob;
use tokio_util::io::ReaderStream;

pub(crate) fn download_of(blob: Blob) -> Response {
    let length = blob.bytes.to_string();
    let headers = [
        (CONTENT_TYPE, "application/octet-stream"),
        (CONTENT_LENGTH, &length),
        (CONTENT_DISPOSITION, "attachment"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CONTENT_SECURITY_POLICY, "default-src 'none'; sandbox"),
    ];
    (headers, Body::from_stream(ReaderStream::with_capacity(blob.reader, 64 * 1024))).into_response()
}
