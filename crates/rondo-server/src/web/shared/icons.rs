//! The icons, each of which is one path that is stroked on a grid of 16 by 16.

use maud::{Markup, Render, html};

#[derive(Clone, Copy)]
pub(crate) struct Icon(&'static str);

pub(crate) const REVIEW: Icon = Icon("M1.5 12.5h13M4.5 12.5a3.5 3.5 0 0 1 7 0M8 3.5v2.2M2.6 6.6l1.4 1.4M13.4 6.6L12 8");
pub(crate) const RUNS: Icon = Icon("M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 0 0 0-12.5M6.6 5.6v4.8L10.5 8z");
pub(crate) const LOOPS: Icon =
    Icon("M2.5 7.5a5.5 5.5 0 0 1 10-2.7M13 2v3.2H9.8M13.5 8.5a5.5 5.5 0 0 1-10 2.7M3 14v-3.2h3.2");
pub(crate) const INBOX: Icon = Icon("M2 9l1.8-6h8.4L14 9v4H2zM2 9h3.5l1 1.7h3l1-1.7H14");
pub(crate) const EVENTS: Icon = Icon("M9 1.75L3.5 9h4L7 14.25L12.5 7h-4z");
pub(crate) const FINDINGS: Icon = Icon("M3.5 14.25V2.5h9l-2 3l2 3h-9");
pub(crate) const CONTEXTS: Icon = Icon("M3.5 2h6l3 3v9h-9zM6 8h4M6 11h4");
pub(crate) const CONNECTIONS: Icon = Icon("M4.5 2v12M11.5 3.5v2c0 3-7 2-7 5.5M3 2h3M3 14h3M10 3.5h3");
pub(crate) const ENVIRONMENTS: Icon = Icon("M8 1.75l5.5 3v6.5l-5.5 3l-5.5-3v-6.5zM2.5 4.75L8 7.75l5.5-3M8 7.75v6.5");
pub(crate) const SECRETS: Icon = Icon("M3.5 7h9v7h-9zM5.5 7V4.5a2.5 2.5 0 0 1 5 0V7M8 9.8v1.4");
pub(crate) const AGENTS: Icon = Icon("M2 3h12v10H2zM4.8 6.2L6.8 8l-2 1.8M8.5 10h2.7");
pub(crate) const ROLES: Icon = Icon("M2 5h12v8.5H2zM5.8 5V2.8h4.4V5M2 9h12");
pub(crate) const CONNECTORS: Icon = Icon("M6 1.75V5M10 1.75V5M4 5h8v2.5a4 4 0 0 1-8 0zM8 11.5v2.75");
pub(crate) const SOURCES: Icon = Icon("M1.75 8H10M7.5 5.5L10 8l-2.5 2.5M8 2.5h5.5v11H8");
pub(crate) const USERS: Icon = Icon("M8 2.2a2.7 2.7 0 1 0 0 5.4a2.7 2.7 0 0 0 0-5.4M3 14a5 4.2 0 0 1 10 0");
pub(crate) const KEYS: Icon = Icon("M5 8a3 3 0 1 0 0 6a3 3 0 0 0 0-6M7.2 8.8L13.5 2.5M11.3 4.7l2 2");
pub(crate) const MENU: Icon = Icon("M2.5 4h11M2.5 8h11M2.5 12h11");
pub(crate) const CHECK: Icon = Icon("M3.5 8.5l3 3l6-7");
pub(crate) const UP: Icon = Icon("M4 10l4-4l4 4");
pub(crate) const DOWN: Icon = Icon("M4 6l4 4l4-4");

impl Render for Icon {
    fn render(&self) -> Markup {
        html! { svg.icon viewBox="0 0 16 16" aria-hidden="true" { path d=(self.0) {} } }
    }
}
