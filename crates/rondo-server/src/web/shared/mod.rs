//! What all pages share: the visitor and their session, the layout, components, forms, diffs and plain words.

pub(super) mod charts;
pub(super) mod components;
pub(super) mod cost;
pub(super) mod diff;
pub(super) mod document;
pub(super) mod form_data;
pub(super) mod forms;
pub(super) mod icons;
pub(super) mod key_fields;
pub(super) mod layout;
pub(super) mod markdown;
pub(super) mod navigation;
pub(super) mod period;
pub(super) mod response;
pub(super) mod session;
pub(super) mod visitor;
pub(super) mod words;
