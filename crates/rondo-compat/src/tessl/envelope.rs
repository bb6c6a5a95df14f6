//! The conventions that all of Tessl's routes share: filters and paging in the query, and the envelope of an answer.

use std::{collections::BTreeMap, fmt::Display};

use rondo_core::{identity::access::Denied, page::Page};
use serde_json::{Value, json};
use url::form_urlencoded;
use uuid::Uuid;

/// The start of the path of every route.
pub const PREFIX: &str = "/experimental/";
const LARGEST_PAGE: u16 = 100;

/// The URL of a request, from which filters are read and the links of the answer are made.
pub struct RequestUrl {
    pub origin: String,
    pub path: String,
    pub query: BTreeMap<String, String>,
}

impl RequestUrl {
    /// Gives the value of a filter, in any of the three spellings that Tessl takes.
    pub fn filter(&self, name: &str) -> Option<&str> {
        let spellings = [format!("filter[{name}]"), format!("filter[{name}][eq]"), name.to_owned()];
        spellings.iter().find_map(|spelling| self.query.get(spelling)).map(String::as_str)
    }

    /// Gives the page that is asked for. A filter that is not among `filters` is refused, because ignoring it would
    /// give a wrong list.
    pub fn page(&self, filters: &[&str]) -> Result<Page, Denied> {
        let mut page = Page::first(LARGEST_PAGE);
        for (key, value) in &self.query {
            let invalid = |remedy: &str| Denied::invalid(key, "it is not supported", remedy);
            let field = key.trim_start_matches("filter[").trim_end_matches("[eq]").trim_end_matches(']');
            match key.as_str() {
                "page[size]" => {
                    let size = value.parse().ok().filter(|size| (1..=LARGEST_PAGE).contains(size));
                    page.limit = size.ok_or_else(|| invalid("give 1 to 100"))?;
                }
                "page[after]" => {
                    let after = value.parse::<Uuid>().map_err(|_| invalid("follow `links.next`"))?;
                    page.starting_after = Some(after.to_string());
                }
                "sort" if value.split(',').all(|by| ["-createdAt", "-id"].contains(&by)) => {}
                "sort" | "page[before]" => return Err(invalid("lists are newest first; follow `links.next`")),
                _ if filters.contains(&field) || ["projectId", "workspaceId"].contains(&field) => {}
                _ => return Err(invalid("remove it")),
            }
        }
        Ok(page)
    }

    /// Wraps one resource, with a link to it. The route of a resource is its type with an `s`.
    pub fn wrap(&self, data: Value) -> Value {
        let kind = data["type"].as_str().unwrap_or_default();
        let id = data["id"].as_str().unwrap_or_default();
        json!({"links": {"self": format!("{}{PREFIX}{kind}s/{id}", self.origin)}, "data": data})
    }

    /// Wraps a page of resources, with links to this page and the next.
    pub fn wrap_list(&self, data: Vec<Value>, has_more: bool) -> Value {
        let next = data.last().and_then(|last| last["id"].as_str()).filter(|_| has_more).map(|last| {
            let mut query = self.query.clone();
            query.insert("page[after]".into(), last.into());
            self.with_query(&query)
        });
        let links = json!({"self": self.with_query(&self.query), "next": next, "prev": null});
        json!({"links": links, "meta": {"count": data.len()}, "data": data})
    }

    fn with_query(&self, query: &BTreeMap<String, String>) -> String {
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
        format!("{}{}?{query}", self.origin, self.path).trim_end_matches('?').to_owned()
    }
}

/// Makes a resource, which is the form in which an envelope holds each item.
pub fn resource(kind: &str, id: impl Display, attributes: Value) -> Value {
    json!({"id": id.to_string(), "type": kind, "attributes": attributes})
}
