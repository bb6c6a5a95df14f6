//! This module reads the reviews of a pull request, and their comments on lines.

use anyhow::Result;
use jiff::Timestamp;
use rondo_core::delivery::reviews::{Remark, Review, ReviewState};
use serde::Deserialize;
use serde_json::{Value, json};

use super::types::{Authored, User};
use crate::{
    client::Client,
    error::Malformed,
    forge::Found,
    reply::{Reply, nullable, parse_all},
};

/// Comments and reviews are numbered apart, so the ids of replies begin above those of any review.
const FIRST_REPLY_ID: u64 = 1 << 52;

/// A review that has been submitted.
pub(crate) struct Submitted {
    pub(crate) id: u64,
    user: Option<User>,
    state: ReviewState,
    body: Option<String>,
    pub(crate) at: Option<Timestamp>,
    /// The time up to which its author's comments belong to it.
    written_until: Option<Timestamp>,
    /// Whether later comments may be added to it. Gitea does that with the replies to a review's comments.
    pub(crate) may_get_replies: bool,
    raw: Value,
}

#[derive(Deserialize)]
struct ReviewFields {
    state: String,
    /// Whether the review has been dismissed. Only Gitea has this field; GitHub changes `state`.
    #[serde(default)]
    dismissed: bool,
    body: Option<String>,
    /// The time of the submission, which GitHub leaves out until there has been one. Gitea gives the time at which the
    /// reviewer began to write, which may be hours earlier.
    submitted_at: Option<Timestamp>,
    /// On Gitea, the time of the submission, or else of a later dismissal.
    updated_at: Option<Timestamp>,
    /// Only Gitea has this field.
    comments_count: Option<u64>,
}

/// A comment that a review makes on a file or on some of its lines.
#[derive(Clone, Deserialize)]
pub(crate) struct LineComment {
    pub(crate) id: u64,
    #[serde(deserialize_with = "nullable")]
    user: Option<User>,
    pub(crate) path: Option<String>,
    diff_hunk: Option<String>,
    body: Option<String>,
    pub(crate) created_at: Option<Timestamp>,
    /// The first comment of the thread, which only GitHub names.
    pub(crate) in_reply_to_id: Option<u64>,
    /// The line of the new file and that of the old, by which Gitea gathers comments into threads.
    pub(crate) position: Option<i64>,
    pub(crate) original_position: Option<i64>,
}

impl Submitted {
    /// Reads an item of the list of reviews. Gives `None` for a pending review, and for Gitea's requests for one.
    fn read(item: &Reply) -> Result<Option<Self>, Malformed> {
        let ReviewFields { state, dismissed, body, submitted_at, updated_at, comments_count } = item.parse()?;
        let is_giteas = comments_count.is_some();
        let written_until = updated_at.filter(|_| is_giteas).or(submitted_at);
        let state = match state.as_str() {
            _ if dismissed => ReviewState::Dismissed,
            "APPROVED" => ReviewState::Approved,
            "CHANGES_REQUESTED" | "REQUEST_CHANGES" => ReviewState::ChangesRequested,
            "COMMENTED" | "COMMENT" => ReviewState::Commented,
            "DISMISSED" => ReviewState::Dismissed,
            _ => return Ok(None),
        };
        let Authored { id, user } = item.parse()?;
        Ok(Some(Self {
            id,
            user,
            state,
            body,
            // A dismissal must not make an old review look new.
            at: if dismissed { submitted_at } else { written_until },
            written_until,
            may_get_replies: comments_count.is_some_and(|count| count > 0),
            raw: item.raw.clone(),
        }))
    }

    /// Tells whether a comment was submitted with the review, and is not a reply that was added to it.
    pub(crate) fn holds(&self, comment: &LineComment) -> bool {
        login_of(&comment.user) == login_of(&self.user) && comment.created_at <= self.written_until
    }

    pub(crate) fn with_remarks(self, comments: Vec<Remark>) -> Review {
        Review {
            id: self.id,
            is_bot: self.user.as_ref().is_some_and(User::is_bot),
            by: self.user.map(|user| user.login).unwrap_or_default(),
            state: self.state,
            body: self.body.unwrap_or_default(),
            comments,
        }
    }
}

impl LineComment {
    /// Gives the comment with those of its thread that came before it.
    pub(crate) fn after<'a>(&self, thread: impl Iterator<Item = &'a Self>) -> Remark {
        let as_said =
            |other: &Self| format!("{}: {}", login_of(&other.user), other.body.as_deref().unwrap_or_default());
        Remark {
            path: self.path.clone(),
            diff_hunk: self.diff_hunk.clone(),
            body: self.body.clone().unwrap_or_default(),
            in_reply_to: thread.filter(|other| other.id < self.id).map(as_said).collect(),
        }
    }

    /// Gives a reply as a review by its own author.
    pub(crate) fn as_review(&self, remark: Remark) -> Review {
        Review {
            id: FIRST_REPLY_ID + self.id,
            by: login_of(&self.user).to_owned(),
            is_bot: self.user.as_ref().is_some_and(User::is_bot),
            state: ReviewState::Commented,
            body: String::new(),
            comments: vec![remark],
        }
    }
}

fn login_of(user: &Option<User>) -> &str {
    user.as_ref().map_or("", |user| &user.login)
}

pub(crate) async fn submitted(client: &Client, number: u64) -> Result<Vec<Submitted>> {
    let items = client.list(&format!("/pulls/{number}/reviews")).await?;
    Ok(items.iter().filter_map(|item| Submitted::read(item).transpose()).collect::<Result<_, _>>()?)
}

pub(crate) async fn comments(client: &Client, number: u64, review: u64) -> Result<Vec<LineComment>> {
    Ok(parse_all(&client.list(&format!("/pulls/{number}/reviews/{review}/comments")).await?)?)
}

pub(crate) async fn events(client: &Client, number: u64, since: Timestamp, with_comments: bool) -> Result<Vec<Found>> {
    let mut found = Vec::new();
    for Submitted { id, user, state, at, may_get_replies, mut raw, .. } in submitted(client, number).await? {
        let Some(at) = at else { continue };
        if at >= since {
            raw["state"] = json!(state);
            let payload = json!({"review": raw});
            found.push(Found {
                kind: "pull_request_review.submitted",
                key: id.into(),
                at,
                sender: json!(user),
                payload,
            });
        }
        if with_comments && (at >= since || may_get_replies) {
            for comment in client.list(&format!("/pulls/{number}/reviews/{id}/comments")).await? {
                let LineComment { id, user, created_at, .. } = comment.parse()?;
                let at = created_at.map_or(at, |written| written.max(at));
                let kind = "pull_request_review_comment.created";
                let payload = json!({"comment": comment.raw});
                found.extend((at >= since).then(|| Found { kind, key: id.into(), at, sender: json!(user), payload }));
            }
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reply::samples::{assert_required, reply};

    fn read(review: Value) -> Option<Review> {
        Submitted::read(&reply(review)).unwrap().map(|review| review.with_remarks(Vec::new()))
    }

    #[test]
    fn each_missing_field_of_a_review_or_its_comment_is_named() {
        let sample = json!({"id": 3, "state": "COMMENTED", "user": {"login": "ada"}});
        assert_required(&sample, &["/id", "/state", "/user"], Submitted::read);
        assert_required(&sample, &["/id", "/user"], Reply::parse::<LineComment>);
    }

    #[test]
    fn a_comment_by_someone_else_or_after_the_review_is_a_reply() {
        let review =
            json!({"id": 3, "state": "COMMENT", "user": {"login": "ada"}, "submitted_at": "2026-03-01T10:00:00Z"});
        let review = Submitted::read(&reply(review)).unwrap().unwrap();
        let holds = |(login, time): (&str, &str)| {
            let comment = json!({"id": 1, "user": {"login": login}, "created_at": format!("2026-03-01T{time}:00Z")});
            review.holds(&reply(comment).parse().unwrap())
        };
        assert_eq!([("ada", "09:59"), ("ada", "10:01"), ("eve", "10:00")].map(holds), [true, false, false]);
    }

    #[test]
    fn a_review_on_gitea_dates_from_its_submission_and_keeps_its_comments_when_it_is_dismissed() {
        let at = |time: &str| format!("2026-03-01T{time}:00Z");
        let comment = json!({"id": 1, "user": {"login": "ada"}, "created_at": at("10:15")});
        for (dismissed, time) in [(false, "10:30"), (true, "10:00")] {
            let review = json!({
                "id": 3, "state": "APPROVED", "dismissed": dismissed, "user": {"login": "ada"}, "comments_count": 1,
                "submitted_at": at("10:00"), "updated_at": at("10:30"),
            });
            let review = Submitted::read(&reply(review)).unwrap().unwrap();
            assert_eq!(review.at, at(time).parse().ok());
            assert!(review.holds(&reply(comment.clone()).parse().unwrap()));
        }
    }

    #[test]
    fn a_review_by_a_deleted_user_has_no_author() {
        let review = read(json!({"id": 3, "state": "REQUEST_CHANGES", "user": null, "body": null})).unwrap();
        assert_eq!((review.by.as_str(), review.state), ("", ReviewState::ChangesRequested));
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
        assert_eq!((review.by.as_str(), review.state), ("ada", ReviewState::Dismissed));
    }
}
