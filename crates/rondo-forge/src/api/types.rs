//! This module defines the values that several parts of a forge's API have in common.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::reply::nullable;

/// How far the forge's clock may be behind Rondo's when a write looks for the result of an earlier attempt.
pub(super) const CLOCK_SKEW: SignedDuration = SignedDuration::from_hours(1);

/// An account on the forge. It serialises to the JSON that it was read from, because events pass that on whole.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "Value", into = "Value")]
pub(super) struct User {
    pub(super) login: String,
    raw: Value,
}

/// A time that serialises to the text that it was read from. Gitea writes times with its own offset, and the ids and
/// payloads of events hold that text.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(super) struct Time {
    pub(super) at: Timestamp,
    text: String,
}

/// Any item that says when it was made.
#[derive(Deserialize)]
pub(super) struct Created {
    pub(super) created_at: Time,
}

/// Any item that somebody wrote, such as a comment.
#[derive(Deserialize)]
pub(super) struct Authored {
    pub(super) id: u64,
    /// The author, who is `null` if the account has been deleted.
    #[serde(deserialize_with = "nullable")]
    pub(super) user: Option<User>,
}

#[derive(Deserialize)]
pub(super) struct RepositoryInfo {
    pub(super) default_branch: String,
}

impl TryFrom<Value> for User {
    type Error = serde_json::Error;

    fn try_from(raw: Value) -> Result<Self, Self::Error> {
        #[derive(Deserialize)]
        struct Fields {
            login: String,
        }
        Ok(Self { login: Fields::deserialize(&raw)?.login, raw })
    }
}

impl From<User> for Value {
    fn from(user: User) -> Self {
        user.raw
    }
}

impl TryFrom<String> for Time {
    type Error = jiff::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(Self { at: text.parse()?, text })
    }
}

impl From<Time> for String {
    fn from(time: Time) -> Self {
        time.text
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::reply::{
        Reply,
        samples::{assert_required, reply},
    };

    #[test]
    fn a_user_and_a_time_are_passed_on_as_they_were_sent() {
        let user = json!({"site_admin": false, "login": "ada", "id": 3});
        assert_eq!(json!(reply(user.clone()).parse::<User>().unwrap()).to_string(), user.to_string());

        let time: Time = reply(json!("2026-03-01T12:00:00+02:00")).parse().unwrap();
        assert_eq!(time.at.to_string(), "2026-03-01T10:00:00Z");
        assert_eq!(json!(time), "2026-03-01T12:00:00+02:00");
    }

    #[test]
    fn an_unreadable_time_is_an_error_that_names_its_field() {
        for time in [json!(""), Value::Null] {
            let error = reply(json!({"created_at": time})).parse::<Created>().err().unwrap();
            assert!(error.fault.starts_with("at `created_at`"), "{error}");
        }
    }

    #[test]
    fn an_author_may_be_deleted_but_not_left_out() {
        assert!(reply(json!({"id": 1, "user": null})).parse::<Authored>().unwrap().user.is_none());
        let sample = json!({"id": 1, "user": {"login": "ada"}});
        assert_required(&sample, &["/id", "/user", "/user/login"], Reply::parse::<Authored>);
    }
}
