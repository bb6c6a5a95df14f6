//! The menu and the frame around every page for a signed-in visitor.

use axum::{http::header, response::IntoResponse};
use maud::{Markup, html};
use rondo_app::notices::inbox;
use rondo_core::identity::access::KeyScope::{self, Admin, Read};

use super::{
    components::sentence,
    document::{brand, document},
    icons::{self, Icon},
    response::{Flash, PageResult},
    visitor::Visitor,
};

const MAX_UNREAD_SHOWN: u16 = 99;
/// The links that a phone always shows. The others are in its menu.
const MAIN_LINKS: [Link; 4] = [
    ("/", "Review", icons::REVIEW),
    ("/runs", "Runs", icons::RUNS),
    ("/loops", "Loops", icons::LOOPS),
    ("/inbox", "Inbox", icons::INBOX),
];
const GROUPS: [MenuGroup; 3] = [
    MenuGroup {
        heading: "Records",
        scope: Read,
        links: &[
            ("/findings", "Findings", icons::FINDINGS),
            ("/contexts", "Contexts", icons::CONTEXTS),
            ("/events", "Events", icons::EVENTS),
        ],
    },
    MenuGroup {
        heading: "Setup",
        scope: Read,
        links: &[
            ("/connections", "Connections", icons::CONNECTIONS),
            ("/environments", "Environments", icons::ENVIRONMENTS),
            ("/secrets", "Secrets", icons::SECRETS),
            ("/agents", "Agents", icons::AGENTS),
            ("/roles", "Roles", icons::ROLES),
            ("/connectors", "Connectors", icons::CONNECTORS),
            ("/sources", "Sources", icons::SOURCES),
        ],
    },
    MenuGroup {
        heading: "Access",
        scope: Admin,
        links: &[("/users", "Users", icons::USERS), ("/keys", "Keys", icons::KEYS)],
    },
];
const SHORTCUTS: [(&str, &str); 9] = [
    ("j", "Next run"),
    ("k", "Previous run"),
    ("Enter", "Open the chosen run"),
    ("a", "Approve"),
    ("r", "Reply; Ctrl+Enter sends, and Esc leaves the box"),
    ("o", "Open the pull request"),
    ("e", "Mark as reviewed, or dismiss"),
    ("s", "Start to go through the runs"),
    ("/", "Search"),
];

/// A path, its label and its icon.
type Link = (&'static str, &'static str, Icon);

struct MenuGroup {
    heading: &'static str,
    /// The scope that a visitor needs to be shown the group.
    scope: KeyScope,
    links: &'static [Link],
}

/// How often the script brings a page up to date, in milliseconds.
#[derive(Clone, Copy)]
pub(crate) enum Refresh {
    Never = 0,
    /// For a page on which time and money move.
    EverySecond = 1000,
    Often = 2500,
    Seldom = 10_000,
}

impl Visitor {
    /// Renders a whole page, with the menu beside `body`.
    pub(crate) async fn page(&self, title: &str, refresh: Refresh, body: Markup) -> PageResult {
        let unread = inbox::count_unread(&self.app, &self.caller, MAX_UNREAD_SHOWN + 1).await?;
        let frame = html! {
            a.skip href="#main" { "Skip to the page" }
            header.side { (brand()) (self.menu(unread)) }
            main #main data-refresh=(refresh as u32) data-user=(self.caller.actor) data-zone=(self.zone_name()) { (body) }
            div #messages data-static role="status" {
                @if let Some(Flash { message, is_bad }) = &self.flash { p.toast.bad[*is_bad] { (sentence(message)) } }
            }
            div #shortcuts .card popover {
                h2 { "Keyboard shortcuts" }
                dl { @for (key, action) in SHORTCUTS { dt { kbd { (key) } } dd { (action) } } }
            }
        };
        let removal = self.flash.as_ref().map(|_| [(header::SET_COOKIE, Flash::removal())]);
        Ok((removal, document(title, "app", frame)).into_response())
    }

    fn menu(&self, unread: u64) -> Markup {
        let section = format!("/{}", self.path.split('/').nth(1).filter(|first| *first != "start").unwrap_or_default());
        let link = |(path, label, icon): &Link| {
            html! {
                a href=(path) aria-current=[(*path == section).then_some("page")] {
                    (icon) span { (label) }
                    @if *path == "/inbox" && unread > 0 {
                        span.count { (unread.min(MAX_UNREAD_SHOWN.into())) @if unread > MAX_UNREAD_SHOWN.into() { "+" } }
                    }
                }
            }
        };
        html! {
            nav aria-label="Main" {
                .main-links {
                    @for main in &MAIN_LINKS { (link(main)) }
                    label.menu-switch { input type="checkbox"; (icons::MENU) span { "More" } }
                }
                .other-links {
                    @for MenuGroup { heading, links, .. } in GROUPS.iter().filter(|group| self.can(group.scope)) {
                        p.group { (heading) }
                        @for other in *links { (link(other)) }
                    }
                    .account {
                        span { bdi { (self.caller.name) } small { (self.caller.org) ", project " (self.caller.project.0) } }
                        button.small.plain.keys-only popovertarget="shortcuts" data-key="?"
                            aria-label="Keyboard shortcuts" { "?" }
                        form method="post" action="/sign-out" { button.small.plain { "Sign out" } }
                    }
                }
            }
        }
    }
}
