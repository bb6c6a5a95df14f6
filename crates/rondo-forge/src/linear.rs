//! Linear's GraphQL API, as far as Rondo needs it: to test a key, and to comment.

use std::time::Duration;

use anyhow::{Result, bail};
use rondo_core::{definition::Linear, text};
use serde_json::{Value, json};

use crate::{Dial, Refused, Unavailable, api::whole};

const PATIENCE: Duration = Duration::from_secs(20);

pub struct Tracker {
    pub linear: Linear,
    pub connection: String,
    pub dial: Dial,
}

impl Tracker {
    pub async fn test(&self) -> Result<()> {
        self.ask("{ viewer { id } }", json!({})).await.map(drop)
    }

    /// Gives the comment's address. Linear takes an id only once, so a second try finds the first.
    pub async fn comment(&self, id: &str, issue: &str, body: &str) -> Result<String> {
        let create = "mutation($input: CommentCreateInput!) { commentCreate(input: $input) { comment { url } } }";
        let comment = match self.ask(create, json!({"input": {"id": id, "issueId": issue, "body": body}})).await {
            Ok(mut made) => made["commentCreate"]["comment"].take(),
            Err(error) if error.is::<Refused>() => {
                let earlier = self.ask("query($id: String!) { comment(id: $id) { url } }", json!({"id": id})).await;
                earlier.map_err(|_| error)?["comment"].take()
            }
            Err(error) => return Err(error),
        };
        Ok(text::one_line(comment["url"].as_str().unwrap_or_default(), 500))
    }

    async fn ask(&self, query: &str, variables: Value) -> Result<Value> {
        let url = self.linear.url.join("graphql")?;
        let token = &self.linear.token;
        let failed =
            |cause: &str| text::one_line(&format!("the connection `{}` failed: {cause}", self.connection), 500);
        let down =
            |error: reqwest::Error| Unavailable { cause: failed(&error.without_url().to_string()), not_before: None };
        // A personal key goes as it is, and an OAuth token as a bearer's.
        let authorization = if token.starts_with("lin_api_") { token.clone() } else { format!("Bearer {token}") };
        let request =
            (self.dial)(url.clone()).await?.post(url).timeout(PATIENCE).header("authorization", authorization);
        let response = request.json(&json!({"query": query, "variables": variables})).send().await.map_err(down)?;

        let reset =
            response.headers().get("x-ratelimit-requests-reset").and_then(|reset| reset.to_str().ok()?.parse().ok());
        let status = response.status();
        let mut answer: Value = serde_json::from_slice(&whole(response).await.map_err(down)?).unwrap_or_default();
        let error = &answer["errors"][0];
        let cause = failed(error["message"].as_str().unwrap_or(status.as_str()));
        if error["extensions"]["code"] == "RATELIMITED" || status == 429 {
            bail!(Unavailable { cause, not_before: reset.and_then(|at| jiff::Timestamp::from_millisecond(at).ok()) });
        } else if status.is_server_error() {
            bail!(Unavailable { cause, not_before: None });
        } else if !error.is_null() || !answer["data"].is_object() {
            bail!(Refused { status: status.as_u16(), cause });
        }
        Ok(answer["data"].take())
    }
}
