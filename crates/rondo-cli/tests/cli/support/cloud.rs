//! Doubles of the clouds that sell models. Each checks a request as its cloud's documentation says, and refuses it in
//! that cloud's way. None was compared with the live service.

use std::{collections::HashMap, process::Command};

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use hmac::{Hmac, KeyInit, Mac};
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{
    Project,
    model::{Model, Request, error},
    packages::succeed,
    script::reply,
};

pub const SECRET: &str = "made-up-cloud-secret-7c41e9";
pub const MINTED: &str = "made-up-minted-token-d05b3a";
/// The prefixes of the beta flags that Claude Code itself sends to every cloud.
const KNOWN_BETAS: [&str; 5] =
    ["claude-code-", "interleaved-thinking-", "per-turn-control-", "effort-", "token-counting-"];

/// Serves one model at one path, to a request that `is_authentic`. It also mints tokens, for a form that `may_mint`.
pub fn cloud(
    (path, model): (&'static str, Option<&'static str>),
    is_authentic: impl Fn(&Request) -> bool + Clone + Send + Sync + 'static,
    may_mint: impl Fn(&HashMap<String, String>) -> bool + Clone + Send + Sync + 'static,
) -> Model {
    Model::new(move |request| {
        let mut betas = request.header("anthropic-beta").split_terminator(',');
        if request.path.ends_with("/token") {
            mint(may_mint(&url::form_urlencoded::parse(&request.raw.1).into_owned().collect()))
        } else if request.path != path {
            StatusCode::NOT_FOUND.into_response()
        } else if !is_authentic(request) {
            let refusal = json!({"message": "The security token included in the request is invalid."});
            (StatusCode::FORBIDDEN, Json(refusal)).into_response()
        } else if request.body["model"].as_str() != model {
            error(404, json!({"code": "DeploymentNotFound", "message": "There is no such model."}))
        } else if betas.any(|beta| !KNOWN_BETAS.iter().any(|known| beta.starts_with(known))) {
            error(400, json!({"type": "invalid_request_error", "message": "invalid beta flag"}))
        } else {
            reply(request, 100)
        }
    })
}

fn mint(is_allowed: bool) -> Response {
    match is_allowed {
        true => Json(json!({"access_token": MINTED, "expires_in": 3599, "token_type": "Bearer"})).into_response(),
        false => (StatusCode::BAD_REQUEST, Json(json!({"error": "invalid_grant"}))).into_response(),
    }
}

/// Works the signature out anew from the request as it arrived, by AWS's description of version 4.
pub fn has_signature(request: &Request, region: &str, service: &str) -> bool {
    let Some(names) =
        request.header("authorization").split_once("SignedHeaders=").and_then(|(_, it)| it.split(',').next())
    else {
        return false;
    };
    let digest = |bytes: &[u8]| hex::encode(Sha256::digest(bytes));
    let headers: String = names.split(';').map(|name| format!("{name}:{}\n", request.header(name))).collect();
    let query = request.raw.0.query().unwrap_or_default();
    let time = request.header("x-amz-date");
    let canonical = format!("POST\n{}\n{query}\n{headers}\n{names}\n{}", request.path, digest(&request.raw.1));
    let scope = format!("{time:.8}/{region}/{service}/aws4_request");
    let text = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", digest(canonical.as_bytes()));
    let signature = scope.split('/').chain([text.as_str()]).fold(format!("AWS4{SECRET}").into_bytes(), |key, part| {
        Hmac::<Sha256>::new_from_slice(&key).unwrap().chain_update(part).finalize().into_bytes().to_vec()
    });
    let expected = format!("AWS4-HMAC-SHA256 Credential=AKIAMADEUP/{scope}, SignedHeaders={names}, Signature=");
    names.contains("host") && request.header("authorization") == expected + &hex::encode(signature)
}

/// Gives a new private key of a service account, and a test of whether a form holds an assertion signed with it.
pub fn service_account(project: &Project) -> (String, impl Fn(&HashMap<String, String>) -> bool + Clone + use<>) {
    let private_key = succeed(Command::new("openssl").args(["genrsa", "2048"]));
    let file = project.write("account.pem", &private_key);
    let public_key = succeed(Command::new("openssl").args(["rsa", "-pubout", "-in"]).arg(file));
    let is_signed = move |form: &HashMap<String, String>| {
        let key = DecodingKey::from_rsa_pem(public_key.as_bytes()).unwrap();
        let mut rules = Validation::new(Algorithm::RS256);
        rules.validate_aud = false;
        form["grant_type"] == "urn:ietf:params:oauth:grant-type:jwt-bearer"
            && jsonwebtoken::decode::<Value>(&form["assertion"], &key, &rules).is_ok_and(|token| {
                let text = |claim: &str| token.claims[claim].as_str().unwrap_or_default();
                text("iss") == "rondo@example.com"
                    && text("scope").ends_with("/cloud-platform")
                    && text("aud").ends_with("/token")
            })
    };
    (private_key, is_signed)
}
