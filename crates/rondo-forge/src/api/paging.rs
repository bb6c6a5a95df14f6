//! This module reads the lists that a forge gives a page at a time.

use anyhow::{Result, bail};
use reqwest::{Method, header::HeaderMap};

use super::{repository::Repository, request::Response};
use crate::{
    error::Malformed,
    http::{header, numeric_header},
    reply::Reply,
};

const MAX_PAGES: usize = 200;

impl Repository {
    /// Reads every page of a list.
    pub(super) async fn list(&self, route: &str) -> Result<Vec<Reply>> {
        self.read_pages(route, None, |_| Ok(true)).await
    }

    /// Reads every page of a list that each page wraps in an object, under `field`.
    pub(super) async fn list_under(&self, route: &str, field: &str) -> Result<Vec<Reply>> {
        self.read_pages(route, Some(field), |_| Ok(true)).await
    }

    /// Reads pages for as long as their last item is wanted. The last page may hold items that are not.
    pub(super) async fn list_while(
        &self,
        route: &str,
        is_wanted: impl Fn(&Reply) -> Result<bool, Malformed>,
    ) -> Result<Vec<Reply>> {
        self.read_pages(route, None, is_wanted).await
    }

    async fn read_pages(
        &self,
        route: &str,
        field: Option<&str>,
        is_wanted: impl Fn(&Reply) -> Result<bool, Malformed>,
    ) -> Result<Vec<Reply>> {
        let (path, filters) = route.split_once('?').unwrap_or((route, ""));
        let page_size = if self.is_github() { "per_page=100" } else { "limit=50" };
        let first_query = format!("{page_size}&{filters}").trim_end_matches('&').to_owned();
        let mut query = first_query.clone();
        let mut items = Vec::new();
        // This count includes Gitea's `null` items, as the forge's total does.
        let mut received = 0;
        for next_page in 2..MAX_PAGES + 2 {
            let Response { body, headers, .. } = self.call(Method::GET, &format!("{path}?{query}"), None).await?;
            let page = match field {
                Some(field) => body.into_list(field)?,
                None => body,
            };
            let page_length = page.raw.as_array().map_or(0, Vec::len);
            received += page_length;
            items.extend(page.into_items()?);
            // Some of Gitea's lists have a total count, but no link to the next page.
            let has_more = numeric_header(&headers, "x-total-count").is_some_and(|total| total > received as i64);
            match next_query(&headers).or(has_more.then(|| format!("{first_query}&page={next_page}"))) {
                Some(next) if page_length > 0 && items.last().map_or(Ok(true), &is_wanted)? => query = next,
                _ => return Ok(items),
            }
        }
        bail!("{path} of {} has over {MAX_PAGES} pages", self.name)
    }
}

/// Gives the query of the link to the next page. The rest of the link is ignored, so the credential goes nowhere else.
fn next_query(headers: &HeaderMap) -> Option<String> {
    let link = header(headers, "link")?.split('<').find(|link| link.contains("rel=\"next\""))?;
    let (url, _) = link.split_once('>')?;
    let (_, query) = url.split_once('?')?;
    Some(query.to_owned())
}
