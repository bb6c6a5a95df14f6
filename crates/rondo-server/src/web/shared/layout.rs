//! The menu and the frame around every page for a signed-in visitor.

use axum::response::IntoResponse;
use maud::{Markup, html};
use rondo_app::notices::inbox;
use rondo_core::identity::access::KeyScope::{self, Admin, Read};

use super::{
    document::{brand, document},
    response::PageResult,
    visitor::Visitor,
};

const MAX_UNREAD_SHOWN: u16 = 99;
const MENU: [MenuGroup; 3] = [
    MenuGroup {
        heading: "Work",
        scope: Read,
        links: &[("/", "Loops"), ("/inbox", "Inbox"), ("/findings", "Findings"), ("/contexts", "Contexts")],
    },
    MenuGroup {
        heading: "Equipment",
        scope: Read,
        links: &[
            ("/agents", "Agents"),
            ("/roles", "Roles"),
            ("/environments", "Environments"),
            ("/secrets", "Secrets"),
            ("/connections", "Connections"),
            ("/connectors", "Connectors"),
            ("/sources", "Sources"),
        ],
    },
    MenuGroup { heading: "Access", scope: Admin, links: &[("/users", "Users"), ("/keys", "Keys")] },
];

struct MenuGroup {
    heading: &'static str,
    /// The scope that a visitor needs to be shown the group.
    scope: KeyScope,
    /// The path and the label of each link.
    links: &'static [(&'static str, &'static str)],
}

impl Visitor {
    /// Renders a whole page, with the menu beside `body`. Whenever the script has a newer copy of the page, it replaces
    /// each `data-live` element by its id. It fetches a copy every few seconds while any element has `data-poll`.
    pub(crate) async fn page(&self, title: &str, body: Markup) -> PageResult {
        let unread = inbox::count_unread(&self.app, &self.caller, MAX_UNREAD_SHOWN + 1).await?;
        let section = match self.path.split('/').nth(1) {
            Some("loops" | "runs") | None => "/".to_owned(),
            Some(first) => format!("/{first}"),
        };
        let menu = html! {
            nav aria-label="Main" {
                @for MenuGroup { heading, links, .. } in MENU.iter().filter(|group| self.can(group.scope)) {
                    p.group { (heading) }
                    @for (path, label) in *links {
                        a href=(path) aria-current=[(*path == section).then_some("page")] {
                            (label)
                            @if *path == "/inbox" {
                                span #unread data-live { @if unread > 0 {
                                    span.count { (unread.min(MAX_UNREAD_SHOWN.into())) @if unread > MAX_UNREAD_SHOWN.into() { "+" } }
                                } }
                            }
                        }
                    }
                }
                form.account method="post" action="/sign-out" {
                    span { bdi { (self.caller.name) } small { (self.caller.org) ", project " (self.caller.project.0) } }
                    button.small { "Sign out" }
                }
            }
        };
        let frame = html! {
            a.skip href="#main" { "Skip to the page" }
            header.side {
                (brand())
                label.menu-switch { input type="checkbox"; "Menu" }
                (menu)
            }
            main #main {
                p #offline .alert role="status" hidden { "The server does not answer, so this page may be out of date." }
                (body)
            }
        };
        Ok(document(title, "app", frame).into_response())
    }
}
