//! This module gives the token for a request, and tests a connection's credential.
//!
//! A GitHub App has one token for each repository. One caller mints it when it is needed, while the others wait.

use anyhow::{Result, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::{SignedDuration, Timestamp};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use reqwest::Method;
use rondo_core::definition::Login;
use serde::Deserialize;
use serde_json::json;

use super::{
    account::{InstallationToken, locked},
    repository::Repository,
};
use crate::error::{Refused, status_of};

/// How long before its expiry a token is replaced, so that it does not run out in the middle of a push.
const RENEWAL_MARGIN: SignedDuration = SignedDuration::from_mins(15);

#[derive(Deserialize)]
struct Installation {
    id: u64,
}

/// A user, or a GitHub App, which is mentioned by its slug.
#[derive(Deserialize)]
struct Identity {
    #[serde(alias = "slug")]
    login: String,
}

#[derive(Deserialize)]
struct MintedToken {
    token: String,
    expires_at: Timestamp,
}

impl Repository {
    /// Checks that the forge answers, and accepts the credential.
    pub async fn test(&self) -> Result<()> {
        let (route, token) = self.own_route()?;
        match self.call_api(Method::GET, route, &token, None).await {
            // Gitea answers 403 to a token that it knows, but that may not read its user.
            Err(error) if !self.is_github() && status_of(&error) == Some(403) => {
                self.call_api(Method::GET, "repos/search?limit=1", &token, None).await.map(drop)
            }
            response => response.map(drop),
        }
    }

    /// Gives the name by which a comment mentions the credential's account. A token may lack the right to read it.
    pub async fn login(&self) -> Result<Option<String>> {
        let read = async || {
            let (route, token) = self.own_route()?;
            anyhow::Ok(self.call_api(Method::GET, route, &token, None).await?.body.parse::<Identity>()?.login)
        };
        match self.account.login.get_or_try_init(read).await {
            Err(error) if status_of(&error) == Some(403) => Ok(None),
            login => login.map(|login| Some(login.clone())),
        }
    }

    /// Gives the route that describes the credential's own account, and the token for it.
    fn own_route(&self) -> Result<(&'static str, String)> {
        Ok(match &self.forge.login {
            Login::Token(token) => ("user", token.clone()),
            Login::App { id, private_key } => ("app", self.app_jwt(id, private_key)?),
        })
    }

    /// Gives the header with which git logs in. An App's token expires soon, so call this just before each use.
    pub async fn git_authorization(&self) -> Result<String> {
        let login = format!("x-access-token:{}", self.token().await?);
        Ok(format!("Authorization: Basic {}", BASE64_STANDARD.encode(login)))
    }

    pub(super) async fn token(&self) -> Result<String> {
        let (id, private_key) = match &self.forge.login {
            Login::Token(token) => return Ok(token.clone()),
            Login::App { id, private_key } => (id, private_key),
        };
        let slot = locked(&self.account.tokens).entry(self.name.clone()).or_default().clone();
        let mut cached = slot.lock().await;
        if let Some(valid) = cached.as_ref().filter(|cached| (self.now)() < cached.renew_at) {
            return Ok(valid.token.clone());
        }
        match self.mint(&self.app_jwt(id, private_key)?).await.map_err(anyhow::Error::downcast::<Refused>) {
            Ok(minted) => Ok(cached.insert(minted).token.clone()),
            // The status becomes 401 because the fault lies with the credential, and not with the caller's request.
            Err(Ok(Refused { cause, .. })) => {
                bail!(Refused { status: 401, cause: format!("the App has no token: {cause}") })
            }
            Err(Err(error)) => Err(error),
        }
    }

    /// Drops a token that the forge has rejected. Gives `true` if another one can be minted.
    pub(super) async fn discard_token(&self, token: &str) -> bool {
        let Some(slot) = locked(&self.account.tokens).get(&self.name).cloned() else { return false };
        slot.lock().await.take_if(|cached| cached.token == token);
        true
    }

    /// Signs the token that stands for the App itself. Its times allow for a clock that is a minute off.
    fn app_jwt(&self, id: &str, private_key: &str) -> Result<String> {
        let now = (self.now)().as_second();
        let claims = json!({"iss": id, "iat": now - 60, "exp": now + 8 * 60});
        let signed = EncodingKey::from_rsa_pem(private_key.as_bytes())
            .and_then(|key| jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, &key));
        let cause = format!("the `private_key` of the connection `{}` is not an App's .pem file", self.connection);
        Ok(signed.map_err(|_| Refused { status: 401, cause })?)
    }

    /// Asks GitHub for a token that is limited to this repository.
    async fn mint(&self, app_jwt: &str) -> Result<InstallationToken> {
        let route = format!("repos/{}/installation", self.name);
        let installation: Installation = self.call_api(Method::GET, &route, app_jwt, None).await?.body.parse()?;
        let route = format!("app/installations/{}/access_tokens", installation.id);
        let scope = json!({"repositories": [self.name.rsplit('/').next()]});
        let response = self.call_api(Method::POST, &route, app_jwt, Some(&scope)).await?;
        let MintedToken { token, expires_at } = response.body.parse()?;
        let lifetime = expires_at.duration_since(response.date);
        Ok(InstallationToken { token, renew_at: (self.now)() + (lifetime - RENEWAL_MARGIN.min(lifetime / 2)) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reply::{Reply, samples::assert_required};

    #[test]
    fn a_minted_token_needs_its_text_and_its_expiry() {
        let sample = json!({"token": "made-up", "expires_at": "2026-03-01T10:00:00Z"});
        assert_required(&sample, &["/token", "/expires_at"], Reply::parse::<MintedToken>);
    }
}
