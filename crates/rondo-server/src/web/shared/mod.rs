//! What all pages share: the visitor and their session, the layout, components, forms and charts.

pub(super) mod charts;
pub(super) mod components;
pub(super) mod document;
pub(super) mod form_data;
pub(super) mod forms;
pub(super) mod layout;
pub(super) mod navigation;
pub(super) mod response;
pub(super) mod session;
pub(super) mod visitor;
