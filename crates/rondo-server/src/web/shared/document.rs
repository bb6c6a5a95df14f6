//! The HTML document around every page.

use maud::{DOCTYPE, Markup, html};

use crate::web::assets;

/// Renders a whole page that has no menu.
pub(crate) fn bare_page(title: &str, body: Markup) -> Markup {
    document(title, "bare", html! { main #main { (brand()) .card { (body) } } })
}

pub(super) fn document(title: &str, body_class: &str, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Rondo" }
                link rel="icon" href=(assets::path("icon.svg"));
                link rel="stylesheet" href=(assets::path("app.css"));
                script type="module" src=(assets::path("app.js")) {}
                @for module in assets::modules() { link rel="modulepreload" href=(module); }
            }
            body class=(body_class) { (body) }
        }
    }
}

pub(super) fn brand() -> Markup {
    html! { a.brand href="/" { img src=(assets::path("icon.svg")) alt="" width="22" height="22"; "Rondo" } }
}
