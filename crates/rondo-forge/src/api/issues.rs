//! This module writes issues, comments, reactions and labels. A response can be lost, so each write is safe to repeat.

use anyhow::{Result, bail};
use jiff::Timestamp;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{repository::Repository, types::CLOCK_SKEW};
use crate::{
    error::{Malformed, Refused},
    reply::{Reply, nullable_list},
};

/// An issue or a comment.
#[derive(Deserialize)]
struct Post {
    html_url: String,
    /// The text, for which GitHub gives `null` if it is empty.
    body: Option<String>,
}

#[derive(Deserialize)]
struct LabelledIssue {
    html_url: String,
    #[serde(deserialize_with = "nullable_list")]
    labels: Vec<Label>,
}

/// A label. GitHub's description of its API allows an issue to list its labels by name alone.
#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a label's name, or an object with the field `name`")]
enum Label {
    Name(String),
    Object { name: String },
}

impl Repository {
    /// Posts a comment and gives its address.
    ///
    /// The last line of `body` must be unique to it, because a retry recognises the comment by that line. `since` is
    /// a time before the first attempt.
    pub async fn comment(&self, number: u64, body: &str, since: Timestamp) -> Result<String> {
        let filter = format!("since={:.0}", since - CLOCK_SKEW);
        self.post_once(&format!("/issues/{number}/comments"), &filter, body, &json!({"body": body})).await
    }

    /// Adds a reaction, such as `eyes`, to a comment. A forge takes the same one only once.
    pub async fn react(&self, comment: u64, content: &str) -> Result<()> {
        self.post(&format!("/issues/comments/{comment}/reactions"), &json!({"content": content})).await.map(drop)
    }

    /// Opens an issue and gives its address. `body` and `since` follow the rules of [`Self::comment`].
    pub async fn open_issue(&self, title: &str, body: &str, since: Timestamp) -> Result<String> {
        let filter = format!("state=all&since={:.0}", since - CLOCK_SKEW);
        self.post_once("/issues", &filter, body, &json!({"title": title, "body": body})).await
    }

    /// Gives the names of the labels that the repository's issues can have. In Gitea, they include those of its
    /// organisation.
    pub async fn label_names(&self) -> Result<Vec<String>> {
        let mut labels = self.list("/labels").await?;
        if !self.is_github() {
            let route = format!("orgs/{}/labels?limit=50", self.owner());
            // The request fails if the owner is a person, or if the token may not read organisations.
            if let Ok(response) = self.call_api(Method::GET, &route, &self.token().await?, None).await {
                labels.extend(response.body.into_items()?);
            }
        }
        Ok(names_in(&labels)?)
    }

    /// Gives the issue's address, and those of `labels` that the issue lacks.
    pub async fn missing_labels(&self, number: u64, labels: &[String]) -> Result<(String, Vec<String>)> {
        let issue: LabelledIssue = self.get(&format!("/issues/{number}")).await?.parse()?;
        Ok((issue.html_url, missing_from(issue.labels.into_iter().map(Label::into_name), labels)))
    }

    pub async fn add_labels(&self, number: u64, labels: &[String]) -> Result<()> {
        let present = self.post(&format!("/issues/{number}/labels"), &json!({"labels": labels})).await?.into_items()?;
        // Gitea ignores a label that it does not know.
        if let Some(label) = missing_from(names_in(&present)?, labels).first() {
            bail!(Refused { status: 422, cause: format!("{} has no label `{label}`", self.name) });
        }
        Ok(())
    }

    /// Posts `request`, unless the route already lists an item that ends as `body` does. Gives the item's address.
    async fn post_once(&self, route: &str, filter: &str, body: &str, request: &Value) -> Result<String> {
        for item in self.list(&format!("{route}?{filter}")).await? {
            let earlier: Post = item.parse()?;
            if earlier.body.as_deref().and_then(last_line) == last_line(body) {
                return Ok(earlier.html_url);
            }
        }
        Ok(self.post(route, request).await?.parse::<Post>()?.html_url)
    }
}

impl Label {
    fn into_name(self) -> String {
        let (Self::Name(name) | Self::Object { name }) = self;
        name
    }
}

fn names_in(labels: &[Reply]) -> Result<Vec<String>, Malformed> {
    labels.iter().map(|label| label.parse().map(Label::into_name)).collect()
}

/// Gives the wanted labels that are not present, ignoring case.
fn missing_from(present: impl IntoIterator<Item = String>, wanted: &[String]) -> Vec<String> {
    let present: Vec<String> = present.into_iter().map(|name| name.to_lowercase()).collect();
    wanted.iter().filter(|label| !present.contains(&label.to_lowercase())).cloned().collect()
}

fn last_line(body: &str) -> Option<&str> {
    body.trim_end().lines().last()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reply::samples::{assert_required, reply};

    #[test]
    fn a_post_needs_an_address_but_no_body() {
        assert_required(&json!({"html_url": "url", "body": null}), &["/html_url"], Reply::parse::<Post>);
    }

    #[test]
    fn an_issues_labels_are_objects_or_names_or_null() {
        let names = |labels: Value| -> Vec<String> {
            let issue: LabelledIssue = reply(json!({"html_url": "url", "labels": labels})).parse().unwrap();
            issue.labels.into_iter().map(Label::into_name).collect()
        };
        assert_eq!(names(json!([{"name": "fix"}, "seen"])), ["fix", "seen"]);
        assert!(names(Value::Null).is_empty());
        let sample = json!({"html_url": "url", "labels": [{"name": "fix"}]});
        assert_required(&sample, &["/labels", "/labels/0/name"], Reply::parse::<LabelledIssue>);
    }
}
