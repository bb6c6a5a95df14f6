//! Puts an upstream's credential on a request.

use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use hyper::{
    HeaderMap,
    header::{AUTHORIZATION, HeaderValue},
};
use object_store::aws::{AwsAuthorizer, AwsCredential};
use reqwest::Request;
use rondo_core::problem::Problem;
use secrecy::{ExposeSecret, SecretString};

use super::{oauth::TokenSource, variables::Variables};

#[derive(Clone)]
pub(super) enum Auth {
    /// A key or a token that is sent as it is.
    Headers { variable: &'static str, headers: HeaderMap },
    /// AWS keys, with which each request is signed.
    SigV4 { credential: Arc<AwsCredential>, service: &'static str, region: String },
    /// A short-lived OAuth token.
    Minted(TokenSource),
}

impl Auth {
    pub(super) fn header(
        variables: &mut Variables<'_>,
        header: &'static str,
        variable: &'static str,
    ) -> Result<Option<Self>, Problem> {
        Ok(variables.credential(variable)?.map(|key| Self::fixed(variable, header, &key)))
    }

    pub(super) fn bearer(variables: &mut Variables<'_>, variable: &'static str) -> Result<Option<Self>, Problem> {
        let token = variables.credential(variable)?;
        Ok(token.map(|token| Self::fixed(variable, "authorization", &format!("Bearer {token}"))))
    }

    pub(super) fn sigv4(
        variables: &mut Variables<'_>,
        service: &'static str,
        region: &str,
    ) -> Result<Option<Self>, Problem> {
        let keys = variables.credential("AWS_ACCESS_KEY_ID")?.zip(variables.credential("AWS_SECRET_ACCESS_KEY")?);
        let token = variables.credential("AWS_SESSION_TOKEN")?;
        let credential = keys.map(|(key_id, secret_key)| Arc::new(AwsCredential { key_id, secret_key, token }));
        Ok(credential.map(|credential| Self::SigV4 { credential, service, region: region.to_owned() }))
    }

    /// Merges the fixed headers of both.
    pub(super) fn and(mut self, other: Self) -> Self {
        if let (Self::Headers { headers, .. }, Self::Headers { headers: more, .. }) = (&mut self, other) {
            headers.extend(more);
        }
        self
    }

    /// Gives the variable to check when the credential is refused.
    pub(super) fn variable(&self) -> &'static str {
        match self {
            Self::Headers { variable, .. } => variable,
            Self::SigV4 { .. } => "AWS_ACCESS_KEY_ID",
            Self::Minted(source) => source.variable,
        }
    }

    /// Authenticates a request, and gives the token if one was minted. This must be the last change to the request,
    /// because a signature covers the headers and the body.
    pub(super) async fn apply(&self, request: &mut Request, body: &Bytes) -> Result<Option<SecretString>> {
        match self {
            Self::Headers { headers, .. } => {
                // A header that the operator spelt out wins, as it does in Claude Code.
                for (name, value) in headers {
                    request.headers_mut().entry(name).or_insert(value.clone());
                }
            }
            Self::SigV4 { credential, service, region } => {
                // The agent's headers are not signed, since a proxy on the way may change them.
                let mut signed = hyper::Request::post(request.url().as_str()).body(body.clone().into())?;
                AwsAuthorizer::new(credential, service, region).try_authorize(&mut signed, None)?;
                request.headers_mut().extend(signed.into_parts().0.headers);
            }
            Self::Minted(source) => {
                let token = source.token().await?;
                request.headers_mut().insert(AUTHORIZATION, sensitive(&format!("Bearer {}", token.expose_secret()))?);
                return Ok(Some(token));
            }
        }
        Ok(None)
    }

    fn fixed(variable: &'static str, header: &'static str, value: &str) -> Self {
        let mut headers = HeaderMap::new();
        headers.insert(header, sensitive(value).expect("a credential is checked to be printable when it is read"));
        Self::Headers { variable, headers }
    }
}

fn sensitive(text: &str) -> Result<HeaderValue> {
    let mut value = HeaderValue::from_str(text)?;
    value.set_sensitive(true);
    Ok(value)
}
