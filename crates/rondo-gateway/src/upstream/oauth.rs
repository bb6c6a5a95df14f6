//! Mints and renews the short-lived tokens that Google Cloud and Microsoft Entra ask for.
//!
//! The requests go through the gateway's own clients and not through an SDK's, so that the host's proxy and the rule on
//! private addresses hold for a token endpoint too.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use rondo_core::{problem::Problem, text};
use secrecy::SecretString;
use serde::Deserialize;
use serde_json::json;
use tokio::{sync::Mutex, time::Instant};
use url::form_urlencoded;

use super::{configured_url::ConfiguredUrl, variables::Variables};

const GOOGLE_CREDENTIALS: &str = "GOOGLE_APPLICATION_CREDENTIALS";
const GOOGLE_TOKEN_URL: &str = "https://oauth2.googleapis.com/token";
const GOOGLE_SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_LIFE: Duration = Duration::from_hours(1);

#[derive(Clone)]
pub(super) struct TokenSource {
    pub(super) variable: &'static str,
    endpoint: ConfiguredUrl,
    grant: Grant,
    /// The last token, and when to replace it.
    cached: Arc<Mutex<Option<(SecretString, Instant)>>>,
}

#[derive(Clone)]
enum Grant {
    /// A form whose fields are the same for every token.
    Form(Vec<(&'static str, String)>),
    /// A Google service account, which signs an assertion for each token.
    Assertion { email: String, key: EncodingKey },
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum GoogleCredentials {
    ServiceAccount { client_email: String, private_key: String, token_uri: Option<String> },
    AuthorizedUser { client_id: String, client_secret: String, refresh_token: String, token_uri: Option<String> },
}

#[derive(Deserialize)]
struct TokenResponse {
    access_token: String,
    expires_in: u64,
}

/// The token endpoint has refused the credential, and would again.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct TokenRefused(String);

impl TokenSource {
    pub(super) fn google(variables: &mut Variables<'_>) -> Result<Self, Problem> {
        let unusable = |cause: &str| {
            let remedy = "give the JSON key of a service account, or run `gcloud auth application-default login`";
            Problem::new(format!("{GOOGLE_CREDENTIALS} {cause}"), remedy)
        };
        let json = variables.json_file(GOOGLE_CREDENTIALS, ".config/gcloud/application_default_credentials.json")?;
        let credentials = serde_json::from_str(&json.ok_or_else(|| unusable("is not set"))?);
        // The parser's own message could quote a key.
        let (grant, url) =
            match credentials.map_err(|_| unusable("holds neither a service account's key nor a login"))? {
                GoogleCredentials::ServiceAccount { client_email, private_key, token_uri } => {
                    let key =
                        EncodingKey::from_rsa_pem(private_key.as_bytes()).map_err(|_| unusable("has a broken key"))?;
                    (Grant::Assertion { email: client_email, key }, token_uri)
                }
                GoogleCredentials::AuthorizedUser { client_id, client_secret, refresh_token, token_uri } => {
                    let fields = vec![
                        ("grant_type", "refresh_token".to_owned()),
                        ("client_id", client_id),
                        ("client_secret", client_secret),
                        ("refresh_token", refresh_token),
                    ];
                    (Grant::Form(fields), token_uri)
                }
            };
        let endpoint = variables.address_from(GOOGLE_CREDENTIALS, url.as_deref().unwrap_or(GOOGLE_TOKEN_URL))?;
        Ok(Self { variable: GOOGLE_CREDENTIALS, endpoint, grant, cached: Arc::default() })
    }

    /// Reads the settings of an Entra application that has a client secret. Gives `None` if the secret is not set.
    pub(super) fn entra(variables: &mut Variables<'_>, scope: &str) -> Result<Option<Self>, Problem> {
        let variable = "AZURE_CLIENT_SECRET";
        let Some(secret) = variables.credential(variable)? else { return Ok(None) };
        let fields = vec![
            ("grant_type", "client_credentials".to_owned()),
            ("client_id", variables.required_word("AZURE_CLIENT_ID")?),
            ("client_secret", secret),
            ("scope", scope.to_owned()),
        ];
        let authority = variables.address("AZURE_AUTHORITY_HOST", "https://login.microsoftonline.com")?;
        let endpoint = authority.joined(&format!("/{}/oauth2/v2.0/token", variables.required_word("AZURE_TENANT_ID")?));
        Ok(Some(Self { variable, endpoint, grant: Grant::Form(fields), cached: Arc::default() }))
    }

    pub(super) async fn token(&self) -> Result<SecretString> {
        let mut cached = self.cached.lock().await;
        if let Some((token, _)) = cached.as_ref().filter(|(_, renew_at)| Instant::now() < *renew_at) {
            return Ok(token.clone());
        }
        let TokenResponse { access_token, expires_in } = self.mint().await?;
        // The token is renewed at half of its life, so that no request sets out with one that is about to expire.
        let renew_at = Instant::now() + Duration::from_secs(expires_in).min(LONGEST_LIFE) / 2;
        Ok(cached.insert((access_token.into(), renew_at)).0.clone())
    }

    async fn mint(&self) -> Result<TokenResponse> {
        let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(self.fields()?).finish();
        let request = self.endpoint.client().await?.post(self.endpoint.url.clone()).timeout(TIMEOUT);
        let response = request.header("content-type", "application/x-www-form-urlencoded").body(form).send().await;
        let response = response.map_err(reqwest::Error::without_url).context("the token endpoint did not answer")?;
        match response.status().as_u16() {
            200 => response.json().await.context("the token endpoint gave no token"),
            400 | 401 | 403 => {
                // The error's description may quote the request, so only its code is passed on.
                let answer: serde_json::Value = response.json().await.unwrap_or_default();
                let code = text::one_line(answer["error"].as_str().unwrap_or("no reason"), 100);
                bail!(TokenRefused(format!("no token was issued: {code}")))
            }
            status => bail!("the token endpoint answered {status}"),
        }
    }

    fn fields(&self) -> Result<Vec<(&'static str, String)>> {
        match &self.grant {
            Grant::Form(fields) => Ok(fields.clone()),
            Grant::Assertion { email, key } => {
                let now = jsonwebtoken::get_current_timestamp();
                let expiry = now + LONGEST_LIFE.as_secs();
                let claims =
                    json!({"iss": email, "scope": GOOGLE_SCOPE, "aud": self.endpoint.url, "iat": now, "exp": expiry});
                let assertion = jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, key)?;
                Ok(vec![
                    ("grant_type", "urn:ietf:params:oauth:grant-type:jwt-bearer".to_owned()),
                    ("assertion", assertion),
                ])
            }
        }
    }
}
