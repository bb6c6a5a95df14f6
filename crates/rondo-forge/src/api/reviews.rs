//! This module reads the reviews of a pull request, and their comments on lines.

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::{
    repository::Repository,
    types::{Authored, User},
};
use crate::{error::Malformed, reply::Reply};

/// A review that has been submitted.
#[derive(Clone, Debug)]
pub struct Review {
    pub id: u64,
    /// The reviewer's login. It is empty if the account has been deleted.
    pub author: String,
    /// The verdict, as GitHub's webhooks name it: `approved`, `changes_requested`, `commented` or `dismissed`.
    pub state: String,
    pub body: Option<String>,
    pub(super) user: Option<User>,
    pub(super) submitted_at: Option<Timestamp>,
    /// The forge's JSON, in which only `state` has been replaced.
    pub(super) raw: Value,
}

/// A comment that a review makes on a file or on some of its lines.
#[derive(Clone, Debug)]
pub struct ReviewComment {
    pub path: Option<String>,
    /// The part of the diff that the comment is about.
    pub diff_hunk: Option<String>,
    pub body: Option<String>,
    pub(super) id: u64,
    pub(super) user: Option<User>,
    /// The forge's JSON as it was sent.
    pub(super) raw: Value,
}

#[derive(Deserialize)]
struct ReviewFields {
    state: String,
    /// Whether the review has been dismissed. Only Gitea has this field; GitHub changes `state`.
    #[serde(default)]
    dismissed: bool,
    body: Option<String>,
    /// The time of the submission, which GitHub leaves out until there has been one.
    submitted_at: Option<Timestamp>,
}

#[derive(Deserialize)]
struct CommentFields {
    path: Option<String>,
    diff_hunk: Option<String>,
    body: Option<String>,
}

impl Review {
    /// Reads an item of the list of reviews. Gives `None` for a pending review, and for Gitea's requests for one.
    fn read(item: &Reply) -> Result<Option<Self>, Malformed> {
        let ReviewFields { state, dismissed, body, submitted_at } = item.parse()?;
        let state = match state.as_str() {
            _ if dismissed => "dismissed",
            "APPROVED" => "approved",
            "CHANGES_REQUESTED" | "REQUEST_CHANGES" => "changes_requested",
            "COMMENTED" | "COMMENT" => "commented",
            "DISMISSED" => "dismissed",
            _ => return Ok(None),
        };
        let Authored { id, user } = item.parse()?;
        let author = user.as_ref().map(|user| user.login.clone()).unwrap_or_default();
        let mut raw = item.raw.clone();
        raw["state"] = state.into();
        Ok(Some(Self { id, author, state: state.to_owned(), body, user, submitted_at, raw }))
    }
}

impl ReviewComment {
    fn read(item: Reply) -> Result<Self, Malformed> {
        let CommentFields { path, diff_hunk, body } = item.parse()?;
        let Authored { id, user } = item.parse()?;
        Ok(Self { path, diff_hunk, body, id, user, raw: item.raw })
    }
}

impl Repository {
    /// Gives the submitted reviews of a pull request.
    pub async fn reviews(&self, number: u64) -> Result<Vec<Review>> {
        let items = self.list(&format!("/pulls/{number}/reviews")).await?;
        Ok(items.iter().filter_map(|item| Review::read(item).transpose()).collect::<Result<_, _>>()?)
    }

    pub async fn review_comments(&self, number: u64, review: &Review) -> Result<Vec<ReviewComment>> {
        let items = self.list(&format!("/pulls/{number}/reviews/{}/comments", review.id)).await?;
        Ok(items.into_iter().map(ReviewComment::read).collect::<Result<_, _>>()?)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::reply::samples::{assert_required, reply};

    fn read(review: Value) -> Option<Review> {
        Review::read(&reply(review)).unwrap()
    }

    #[test]
    fn each_missing_field_of_a_review_or_its_comment_is_named() {
        let sample = json!({"id": 3, "state": "COMMENTED", "user": {"login": "ada"}});
        assert_required(&sample, &["/id", "/state", "/user"], Review::read);
        assert_required(&sample, &["/id", "/user"], |item| ReviewComment::read(item.clone()));
    }

    #[test]
    fn a_review_by_a_deleted_user_has_no_author_and_keeps_its_json() {
        let review =
            read(json!({"id": 3, "state": "REQUEST_CHANGES", "user": null, "body": null, "extra": 1})).unwrap();
        assert_eq!((review.author.as_str(), review.state.as_str(), review.body), ("", "changes_requested", None));
        assert_eq!(review.raw.to_string(), r#"{"id":3,"state":"changes_requested","user":null,"body":null,"extra":1}"#);
    }

    #[test]
    fn a_pending_review_and_a_request_for_one_are_passed_over() {
        for state in ["PENDING", "REQUEST_REVIEW", ""] {
            assert!(read(json!({"id": 3, "state": state, "user": null})).is_none());
        }
    }

    #[test]
    fn giteas_flag_overrides_the_state_of_a_dismissed_review() {
        let review = read(json!({"id": 3, "state": "APPROVED", "dismissed": true, "user": {"login": "ada"}})).unwrap();
        assert_eq!((review.author.as_str(), review.state.as_str()), ("ada", "dismissed"));
    }
}
