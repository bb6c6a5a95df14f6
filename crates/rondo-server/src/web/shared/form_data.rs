//! What a browser sends in a form or a query.

use std::collections::HashMap;

use axum::{
    body::Bytes,
    extract::{FromRequest, Request},
};
use rondo_core::identity::access::Denied;
use serde::de::DeserializeOwned;

use super::response::PageError;
use crate::extract::{read, whole};

/// The fields of a submitted form, or the parameters of a query.
#[derive(Default)]
pub(crate) struct FormData(HashMap<String, String>);

impl FormData {
    /// Parses URL-encoded fields. A browser sends every line end as CR LF, which becomes LF here.
    pub(crate) fn parse(bytes: &[u8]) -> Self {
        Self(
            url::form_urlencoded::parse(bytes)
                .map(|(name, value)| (name.into(), value.replace("\r\n", "\n")))
                .collect(),
        )
    }

    /// Gives a field's trimmed value, which is empty if the field is missing.
    pub(crate) fn get(&self, name: &str) -> &str {
        self.raw(name).unwrap_or_default().trim()
    }

    /// Gives a field's trimmed value, unless that is empty.
    pub(crate) fn non_empty(&self, name: &str) -> Option<String> {
        Some(self.get(name).to_owned()).filter(|value| !value.is_empty())
    }

    /// Gives a field's value without trimming it.
    pub(crate) fn raw(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Reads a field as a variant of an enum, or as an id.
    pub(crate) fn parsed<T: DeserializeOwned>(&self, name: &str) -> Result<T, Denied> {
        read(self.get(name).into())
            .map_err(|_| Denied::invalid(name, "it is not one of the choices", "load the page again"))
    }

    pub(crate) fn is_ticked(&self, name: &str) -> bool {
        !self.get(name).is_empty()
    }
}

impl<S: Send + Sync> FromRequest<S> for FormData {
    type Rejection = PageError;

    async fn from_request(request: Request, state: &S) -> Result<Self, PageError> {
        Ok(Self::parse(&whole(Bytes::from_request(request, state).await)?))
    }
}
