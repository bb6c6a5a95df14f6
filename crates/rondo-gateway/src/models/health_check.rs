//! Sends one tiny request, for a person who asks whether an upstream works. It is the only request that no ledger sees.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use hyper::{HeaderMap, header::HeaderValue};
use jiff::Timestamp;
use rondo_core::{models::provider::Provider, problem::Problem};
use serde_json::{Map, json};

use super::{api::Api, meter::Meter, rejection, relay::read_error};
use crate::{Upstreams, upstream::Route};

const TIMEOUT: Duration = Duration::from_mins(1);
/// The output limit of the request, which is the least that OpenAI takes.
const OUTPUT_TOKENS: u64 = 16;

/// Succeeds if the model answers and its answer reports usage.
pub async fn test_upstream(upstreams: &Upstreams, provider: Provider, model: &str, now: Timestamp) -> Result<()> {
    let mut headers = HeaderMap::new();
    let greeting = json!([{"role": "user", "content": "Say OK."}]);
    let (api, conversation) = match provider {
        Provider::Anthropic => {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
            (Api::Messages, "messages")
        }
        Provider::Openai => (Api::Responses, "input"),
    };
    let fields = [("model", model.into()), (conversation, greeting), (api.output_fields()[0], OUTPUT_TOKENS.into())];
    let body: Map<_, _> = fields.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
    let route = Route { path: api.route(), is_token_count: false, is_beta: false };
    let (post, redactor) = upstreams.get(provider)?.request(route, headers, &body).await?;
    let response = post.timeout(TIMEOUT).send().await.map_err(reqwest::Error::without_url);
    let response = response.context("the provider did not answer")?;

    let status = response.status();
    let headers = response.headers().clone();
    let mut meter = Meter::new(api);
    let body = read_error(response).await;
    meter.read_body(&body);
    if !status.is_success() || meter.error.is_some() {
        let rejection = rejection::read(status.as_u16(), &headers, &redactor.error(body), "", now);
        let ending = rejection.ending(upstreams.variables(provider));
        bail!(ending.map_or(format!("it turned down `{model}`: {}", rejection.message), |ending| ending.detail));
    }
    let no_usage = Problem::new("its answer reports no usage", "check that the base URL is that of a model API");
    Ok(meter.usage().map(drop).ok_or(no_usage)?)
}
