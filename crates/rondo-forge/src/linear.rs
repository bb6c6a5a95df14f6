//! This module calls Linear's GraphQL API, which Rondo needs only to test a key and to comment.

use anyhow::{Result, bail};
use jiff::Timestamp;
use rondo_core::{definition::Linear, text};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    error::{Refused, Unavailable},
    http::{self, ClientFactory, REQUEST_TIMEOUT},
    reply::Reply,
};

const GET_VIEWER: &str = "{ viewer { id } }";
const GET_COMMENT: &str = "query($id: String!) { comment(id: $id) { url } }";
const CREATE_COMMENT: &str =
    "mutation($input: CommentCreateInput!) { commentCreate(input: $input) { comment { url } } }";

/// A client for one Linear connection.
pub struct LinearClient {
    pub linear: Linear,
    /// The connection's name, which errors mention.
    pub connection: String,
    pub client_factory: ClientFactory,
}

/// The outer object of every GraphQL reply.
#[derive(Default, Deserialize)]
struct Envelope {
    data: Option<Value>,
    errors: Option<Vec<GraphqlError>>,
}

#[derive(Deserialize)]
struct GraphqlError {
    message: Option<String>,
    extensions: Option<Extensions>,
}

#[derive(Deserialize)]
struct Extensions {
    code: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CommentCreated {
    comment_create: CommentPayload,
}

#[derive(Deserialize)]
struct CommentPayload {
    comment: Comment,
}

#[derive(Deserialize)]
struct Comment {
    url: String,
}

impl LinearClient {
    /// Checks that Linear answers, and accepts the key.
    pub async fn test(&self) -> Result<()> {
        self.query(GET_VIEWER, json!({})).await.map(drop)
    }

    /// Posts a comment and gives its address. Linear accepts an `id` only once, so a retry finds the first comment.
    pub async fn comment(&self, id: &str, issue: &str, body: &str) -> Result<String> {
        let input = json!({"input": {"id": id, "issueId": issue, "body": body}});
        let payload: CommentPayload = match self.query(CREATE_COMMENT, input).await {
            Ok(created) => created.parse::<CommentCreated>()?.comment_create,
            Err(error) if error.is::<Refused>() => {
                self.query(GET_COMMENT, json!({"id": id})).await.map_err(|_| error)?.parse()?
            }
            Err(error) => return Err(error),
        };
        Ok(text::one_line(&payload.comment.url, 500))
    }

    /// Sends a query or a mutation, and gives the `data` of its reply.
    async fn query(&self, query: &str, variables: Value) -> Result<Reply> {
        let url = self.linear.url.join("graphql")?;
        let token = &self.linear.token;
        let failed =
            |cause: &str| text::one_line(&format!("the connection `{}` failed: {cause}", self.connection), 500);
        let unreachable =
            |error: reqwest::Error| Unavailable { cause: failed(&error.without_url().to_string()), not_before: None };
        // A personal key is sent as it is, and an OAuth token is sent as a bearer token.
        let authorization = if token.starts_with("lin_api_") { token.clone() } else { format!("Bearer {token}") };
        let client = (self.client_factory)(url.clone()).await?;
        let request = client.post(url).timeout(REQUEST_TIMEOUT).header("authorization", authorization);
        let request = request.json(&json!({"query": query, "variables": variables}));
        let response = http::send(request).await.map_err(unreachable)?;

        let reset_ms = http::numeric_header(response.headers(), "x-ratelimit-requests-reset");
        let status = response.status();
        let body = http::read_body(response).await.map_err(unreachable)?;
        // A proxy's error page is not JSON, and is judged by its status alone.
        let Envelope { data, errors } = serde_json::from_slice(&body).unwrap_or_default();
        let error = errors.iter().flatten().next();
        let cause = failed(error.and_then(|error| error.message.as_deref()).unwrap_or(status.as_str()));
        if error.is_some_and(GraphqlError::is_rate_limit) || status == 429 {
            bail!(Unavailable { cause, not_before: reset_ms.and_then(|at| Timestamp::from_millisecond(at).ok()) });
        }
        if status.is_server_error() {
            bail!(Unavailable { cause, not_before: None });
        }
        match data.filter(|data| data.is_object() && error.is_none()) {
            Some(data) => Ok(Reply::new("Linear's POST /graphql", data)),
            None => bail!(Refused { status: status.as_u16(), cause }),
        }
    }
}

impl GraphqlError {
    fn is_rate_limit(&self) -> bool {
        self.extensions.as_ref().is_some_and(|extensions| extensions.code.as_deref() == Some("RATELIMITED"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reply::samples::{assert_required, reply};

    #[test]
    fn a_comment_without_its_address_is_an_error() {
        let sample = json!({"commentCreate": {"comment": {"url": "https://linear.example.com/c"}}});
        let fields = ["/commentCreate", "/commentCreate/comment", "/commentCreate/comment/url"];
        assert_required(&sample, &fields, Reply::parse::<CommentCreated>);
    }

    #[test]
    fn errors_are_read_when_data_is_null() {
        let errors = json!([{"message": "Slow down", "extensions": {"code": "RATELIMITED"}}, {"message": "Other"}]);
        let envelope: Envelope = reply(json!({"data": null, "errors": errors})).parse().unwrap();
        let limits: Vec<bool> = envelope.errors.unwrap().iter().map(GraphqlError::is_rate_limit).collect();
        assert_eq!(limits, [true, false]);
    }
}
