//! The query and the shape that all lists share.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// A request for one page of a list.
#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct PageQuery {
    /// The number of items on the page, from 1 to 100. The default is 20.
    pub limit: Option<u64>,
    /// The id of the last item of the page before.
    pub starting_after: Option<Uuid>,
}

/// Declares one page of a list, as `{"loops": [...], "has_more": false}`.
macro_rules! paged_list {
    ($(#[$attribute:meta])* $name:ident { $plural:ident: $item:ty }) => {
        #[derive(Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        $(#[$attribute])*
        #[schemars(inline)]
        pub struct $name {
            pub $plural: Vec<$item>,
            /// Whether more items follow these.
            pub has_more: bool,
        }

        impl From<rondo_core::page::Listing<$item>> for $name {
            fn from(page: rondo_core::page::Listing<$item>) -> Self {
                Self { $plural: page.items, has_more: page.has_more }
            }
        }
    };
}

/// Declares a list that is always sent whole. It has the shape of a last page.
macro_rules! whole_list {
    ($(#[$attribute:meta])* $name:ident { $plural:ident: $item:ty }) => {
        $crate::lists::paged_list! {
            $(#[$attribute])*
            #[schemars(extend("additionalProperties" = true))]
            $name { $plural: $item }
        }

        impl From<Vec<$item>> for $name {
            fn from(items: Vec<$item>) -> Self {
                Self { $plural: items, has_more: false }
            }
        }
    };
}

pub(crate) use paged_list;
pub(crate) use whole_list;
