//! The types with which lists are read page by page. Every list is newest first.

/// A request for one page of a list.
#[derive(Clone, Debug)]
pub struct Page {
    pub limit: u16,
    /// The id of the last item of the page before.
    pub starting_after: Option<String>,
}

/// One page of a list.
#[derive(Debug)]
pub struct Listing<T> {
    pub items: Vec<T>,
    pub has_more: bool,
}

/// A page, and how many items there are on all pages.
#[derive(Debug)]
pub struct Counted<T> {
    pub page: Listing<T>,
    pub total: u64,
}

impl Page {
    pub fn first(limit: u16) -> Self {
        Self { limit, starting_after: None }
    }
}
