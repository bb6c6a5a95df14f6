//! An answer of the server, which is kept as it came and is read into its type on demand.
//!
//! `--json` prints what came, so a script gets every field of a server that is newer than this program.

use std::{borrow::Cow, marker::PhantomData};

use anyhow::Result;
use rondo_core::{problem::Problem, text::one_line};
use serde::{Deserialize, Serialize, Serializer, de::DeserializeOwned};
use serde_json::Value;

/// JSON from the server that should be a `T`.
pub(crate) struct Answer<T> {
    json: Value,
    /// The path of the request that was answered.
    route: String,
    /// Where this part lies in the whole answer, such as `loops[2]`. It is empty for the whole.
    place: String,
    expected: PhantomData<T>,
}

#[derive(Deserialize)]
struct Identified {
    id: String,
}

#[derive(Deserialize)]
struct Paged {
    has_more: bool,
}

impl<T> Answer<T> {
    pub(super) fn new(route: &str, json: Value) -> Self {
        Self { json, route: route.to_owned(), place: String::new(), expected: PhantomData }
    }

    /// Wraps a value that came from the data folder, so that it is printed as a server's would be.
    pub(crate) fn of(value: &T) -> Self
    where
        T: serde::Serialize,
    {
        Self::new("", serde_json::json!(value))
    }

    pub(crate) fn read(&self) -> Result<T>
    where
        T: DeserializeOwned,
    {
        self.read_as()
    }

    /// Reads only the id, so that a loop can still be found and stopped when its other fields cannot be read.
    pub(crate) fn id(&self) -> Result<String> {
        Ok(self.read_as::<Identified>()?.id)
    }

    /// Gives the items of the list that is in the field of this name, each as an answer of its own.
    pub(crate) fn items<Item>(&self, field: &str) -> Result<Vec<Answer<Item>>> {
        let Some(items) = self.json.get(field).and_then(Value::as_array) else {
            return Err(self.unreadable("", &format!("missing list `{field}`")).into());
        };
        let list = self.place_of(field);
        let answer = |(index, item): (usize, &Value)| Answer {
            place: format!("{list}[{index}]"),
            ..Answer::new(&self.route, item.clone())
        };
        Ok(items.iter().enumerate().map(answer).collect())
    }

    /// Tells whether another page of the list follows this one.
    pub(super) fn has_more(&self) -> Result<bool> {
        Ok(self.read_as::<Paged>()?.has_more)
    }

    fn read_as<Part: DeserializeOwned>(&self) -> Result<Part> {
        serde_path_to_error::deserialize(&self.json).map_err(|error| {
            let path = error.path().to_string();
            self.unreadable(path.trim_start_matches('.'), &error.inner().to_string()).into()
        })
    }

    fn place_of<'a>(&'a self, path: &'a str) -> Cow<'a, str> {
        match (self.place.as_str(), path) {
            ("", only) | (only, "") => only.into(),
            (place, path) => format!("{place}.{path}").into(),
        }
    }

    fn unreadable(&self, path: &str, cause: &str) -> Problem {
        let place = self.place_of(path);
        let at = if place.is_empty() { String::new() } else { format!(" at `{place}`") };
        Problem::new(
            one_line(&format!("the server's answer to {} cannot be read{at}: {cause}", self.route), 1000),
            "use the same release of Rondo as the server",
        )
    }
}

impl<T> Serialize for Answer<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.json.serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use rondo_api::ConnectionTest;
    use serde_json::json;

    use super::*;

    fn message<T>(result: Result<T>) -> String {
        result.err().unwrap().downcast::<Problem>().unwrap().message
    }

    #[test]
    fn an_unknown_field_is_kept_in_its_place() {
        let sent = r#"{"later":[1],"works":true,"error":null}"#;
        let answer = Answer::<ConnectionTest>::new("/v1/test", serde_json::from_str(sent).unwrap());
        assert!(answer.read().unwrap().works);
        assert_eq!(serde_json::to_string(&answer).unwrap(), sent);
    }

    #[test]
    fn a_missing_field_is_named() {
        let answer = Answer::<ConnectionTest>::new("/v1/test", json!({}));
        assert_eq!(message(answer.read()), "the server's answer to /v1/test cannot be read: missing field `works`");
        assert!(message(answer.items::<Value>("loops")).ends_with("read: missing list `loops`"));
    }

    #[test]
    fn a_fault_in_a_list_is_given_with_its_place() {
        let page = Answer::<Value>::new("/v1/test", json!({"tests": [{}, {"works": "yes"}]}));
        let tests = page.items::<ConnectionTest>("tests").unwrap();
        assert!(message(tests[0].read()).ends_with("at `tests[0]`: missing field `works`"));
        assert!(message(tests[1].read()).contains("at `tests[1].works`: invalid type"));
    }
}
