//! This module downloads and uploads objects through the batch API of a repository's LFS server.
//!
//! The server's answers may hold the caller's own credential, so nothing of them is passed on but a status.

use std::{collections::BTreeMap, io::Write, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use reqwest::{
    Method, RequestBuilder, Response, StatusCode,
    header::{ACCEPT, AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, LOCATION},
};
use rondo_core::repository::Pointer;
use serde::Deserialize;
use serde_json::json;
use tokio::time::timeout;
use tokio_util::io::ReaderStream;
use url::Url;

use super::objects::LfsObjects;
use crate::{
    error::Unavailable,
    http::{self, ClientFactory, REQUEST_TIMEOUT},
};

const MEDIA_TYPE: &str = "application/vnd.git-lfs+json";
/// GitHub takes no more objects in one request.
const BATCH: usize = 100;
const MOST_REDIRECTS: usize = 5;
const LONGEST_SILENCE: Duration = Duration::from_mins(2);
const LONGEST_UPLOAD: Duration = Duration::from_mins(15);

pub struct LfsServer {
    /// The repository's address, as git has it.
    pub repository: String,
    /// The value of the `Authorization` header for that repository, and for no other address.
    pub authorization: Option<String>,
    pub client_factory: ClientFactory,
}

#[derive(Deserialize)]
struct Batch {
    objects: Vec<BatchObject>,
}

#[derive(Deserialize)]
struct BatchObject {
    oid: String,
    #[serde(default)]
    actions: Option<BTreeMap<String, Action>>,
    error: Option<ObjectError>,
}

#[derive(Deserialize)]
struct ObjectError {
    code: u16,
}

#[derive(Deserialize)]
struct Action {
    href: Url,
    header: Option<BTreeMap<String, String>>,
}

impl LfsServer {
    /// Downloads the objects that the server has. If one cannot be had, the error is given after the others are done.
    pub async fn download(&self, pointers: &[Pointer], into: &LfsObjects) -> Result<()> {
        let mut outcome = Ok(());
        for batch in pointers.chunks(BATCH) {
            for (pointer, object) in self.batch("download", batch).await? {
                let done = match object.action("download") {
                    Some(action) => self.download_one(pointer, action, into).await,
                    None => Err(object.refusal()),
                };
                match done {
                    Err(error) if error.is::<Unavailable>() => return Err(error),
                    done => outcome = outcome.and(done),
                }
            }
        }
        outcome
    }

    /// Uploads those of the objects that the server lacks.
    pub async fn upload(&self, pointers: &[Pointer], from: &LfsObjects) -> Result<()> {
        for batch in pointers.chunks(BATCH) {
            for (pointer, object) in self.batch("upload", batch).await? {
                ensure!(object.error.is_none(), object.refusal());
                let Some(action) = object.action("upload") else { continue };
                let file = from
                    .find(pointer)
                    .with_context(|| format!("the LFS object {:.10} is nowhere to be had", pointer.oid))?;
                let body = reqwest::Body::wrap_stream(ReaderStream::new(tokio::fs::File::open(file).await?));
                let request = self.request(Method::PUT, action).await?.header(CONTENT_LENGTH, pointer.size);
                send(request.body(body).timeout(LONGEST_UPLOAD)).await?;
                if let Some(action) = object.action("verify") {
                    send(as_json(self.request(Method::POST, action).await?, &json!(pointer))).await?;
                }
            }
        }
        Ok(())
    }

    fn endpoint(&self) -> String {
        format!("{}.git/info/lfs/", self.repository.trim_end_matches('/').trim_end_matches(".git"))
    }

    async fn batch<'a>(&self, operation: &str, pointers: &'a [Pointer]) -> Result<Vec<(&'a Pointer, BatchObject)>> {
        let action = Action { href: format!("{}objects/batch", self.endpoint()).parse()?, header: None };
        let body = json!({"operation": operation, "transfers": ["basic"], "objects": pointers});
        let response = send(as_json(self.request(Method::POST, &action).await?, &body)).await?;
        let batch: Option<Batch> = serde_json::from_slice(&http::read_body(response).await?).ok();
        let objects = batch.context("the LFS server's answer cannot be understood")?.objects;
        let mut objects: BTreeMap<String, BatchObject> = objects.into_iter().map(|it| (it.oid.clone(), it)).collect();
        let answered = |pointer: &'a Pointer| {
            Ok((pointer, objects.remove(&pointer.oid).context("the LFS server passed over an object")?))
        };
        pointers.iter().map(answered).collect()
    }

    async fn download_one(&self, pointer: &Pointer, action: &Action, into: &LfsObjects) -> Result<()> {
        let get = async |action: &Action| {
            let sent = timeout(LONGEST_SILENCE, send(self.request(Method::GET, action).await?)).await;
            sent.map_err(|_| unavailable("the LFS server does not answer".into()))?
        };
        let mut response = get(action).await?;
        for _ in 0..MOST_REDIRECTS {
            let location =
                http::header(response.headers(), LOCATION.as_str()).filter(|_| response.status().is_redirection());
            let Some(location) = location else { break };
            response = get(&Action { href: response.url().join(location)?, header: None }).await?;
        }
        let mut incoming = into.begin()?;
        while let Ok(Ok(Some(chunk))) = timeout(LONGEST_SILENCE, response.chunk()).await {
            incoming.write_all(&chunk)?;
            ensure!(incoming.size <= pointer.size, "the server sent more than the pointer names");
        }
        into.accept(incoming, pointer)
    }

    async fn request(&self, method: Method, Action { href, header }: &Action) -> Result<RequestBuilder> {
        let mut request = (self.client_factory)(href.clone()).await?.request(method, href.clone());
        let headers = header.iter().flatten().filter(|(name, _)| !name.eq_ignore_ascii_case("transfer-encoding"));
        let has_own_login = headers.clone().any(|(name, _)| name.eq_ignore_ascii_case(AUTHORIZATION.as_str()));
        let is_own_repository = href.as_str().to_lowercase().starts_with(&self.endpoint().to_lowercase());
        if let Some(authorization) = self.authorization.as_ref().filter(|_| is_own_repository && !has_own_login) {
            request = request.header(AUTHORIZATION, authorization);
        }
        Ok(headers.fold(request, |request, (name, value)| request.header(name, value)))
    }
}

impl BatchObject {
    fn action(&self, name: &str) -> Option<&Action> {
        self.actions.as_ref()?.get(name)
    }

    fn refusal(&self) -> anyhow::Error {
        match self.error.as_ref().map(|error| error.code) {
            Some(404) | None => anyhow::anyhow!("the LFS server has no object {:.10}", self.oid),
            Some(code) => anyhow::anyhow!("the LFS server answered {code} for the object {:.10}", self.oid),
        }
    }
}

fn as_json(request: RequestBuilder, body: &serde_json::Value) -> RequestBuilder {
    let headers = [ACCEPT, CONTENT_TYPE].map(|name| (name, reqwest::header::HeaderValue::from_static(MEDIA_TYPE)));
    request.headers(headers.into_iter().collect()).body(body.to_string()).timeout(REQUEST_TIMEOUT)
}

fn unavailable(cause: String) -> anyhow::Error {
    Unavailable { cause, not_before: None }.into()
}

async fn send(request: RequestBuilder) -> Result<Response> {
    let unreachable =
        |error: reqwest::Error| unavailable(format!("cannot reach the LFS server: {}", error.without_url()));
    let response = http::send(request).await.map_err(unreachable)?;
    let cause = format!("the LFS server answered {}", response.status());
    match response.status() {
        // These two say that the owner's quota is used up, which no wait would change.
        status if [507, 509].contains(&status.as_u16()) => bail!(cause),
        status if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS => Err(unavailable(cause)),
        status if status.is_client_error() => bail!(cause),
        _ => Ok(response),
    }
}
