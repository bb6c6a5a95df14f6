//! This module reads a repository's default branch, and gives an agent the parts of a forge that it may read.

use anyhow::Result;
use rondo_core::events::slim;
use serde_json::{Value, json};

use super::{repository::Repository, types::RepositoryInfo};

const ITEMS_PER_PAGE: usize = 30;
/// A page of reviews is shorter, because each review takes another request for its comments.
const REVIEWS_PER_PAGE: usize = 10;

/// What an agent may read. The numbers are those of an issue or a pull request.
#[derive(Clone, Copy, Debug)]
pub enum ReadRequest {
    Issues,
    PullRequests,
    Labels,
    Issue(u64),
    Comments(u64),
    PullRequest(u64),
    Reviews(u64),
    Checks(u64),
}

impl Repository {
    pub async fn default_branch(&self) -> Result<String> {
        Ok(self.get("").await?.parse::<RepositoryInfo>()?.default_branch)
    }

    /// Gives the forge's own JSON, without the fields that an agent has no use for. Pages are counted from 1.
    pub async fn read(&self, reading: ReadRequest, page: u64) -> Result<Value> {
        let paging = format!("{}={ITEMS_PER_PAGE}&page={page}", if self.is_github() { "per_page" } else { "limit" });
        Ok(slim(&match reading {
            ReadRequest::Issues => self.get(&format!("/issues?{paging}")).await?.raw,
            ReadRequest::PullRequests => self.get(&format!("/pulls?{paging}")).await?.raw,
            ReadRequest::Labels => self.label_names().await?.into(),
            ReadRequest::Issue(number) => self.get(&format!("/issues/{number}")).await?.raw,
            ReadRequest::Comments(number) => {
                let comments = self.list(&format!("/issues/{number}/comments")).await?;
                page_of(&comments, ITEMS_PER_PAGE, page).iter().map(|comment| comment.raw.clone()).collect()
            }
            ReadRequest::PullRequest(number) => self.get(&format!("/pulls/{number}")).await?.raw,
            ReadRequest::Checks(number) => json!(self.checks(&self.pull(number).await?.head).await?),
            ReadRequest::Reviews(number) => self.reviews_with_comments(number, page).await?.into(),
        }))
    }

    async fn reviews_with_comments(&self, number: u64, page: u64) -> Result<Vec<Value>> {
        let reviews = self.reviews(number).await?;
        let mut shown = Vec::new();
        for review in page_of(&reviews, REVIEWS_PER_PAGE, page) {
            let comments = self.review_comments(number, review).await?;
            let mut raw = review.raw.clone();
            raw["comments"] = comments.into_iter().map(|comment| comment.raw).collect();
            shown.push(raw);
        }
        Ok(shown)
    }
}

fn page_of<T>(items: &[T], page_size: usize, page: u64) -> &[T] {
    items.chunks(page_size).nth(page.saturating_sub(1) as usize).unwrap_or_default()
}
