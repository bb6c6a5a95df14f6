//! Renders the editor's page.

use axum::http::StatusCode;
use maud::{Markup, html};
use rondo_app::loops::previews;
use rondo_core::{catalog::templates, loops::Loop};
use serde_json::Value;

use super::{
    fields, form_view, preview,
    state::{Draft, Editor},
};
use crate::web::shared::{
    components::{heading, sentence},
    form_data::FormData,
    forms::input,
    response::PageResult,
    visitor::Visitor,
};

impl Editor {
    pub(super) async fn open(visitor: Visitor, replaced: Option<Loop>, keys: Value) -> PageResult {
        let revision = replaced.as_ref().map(|replaced| replaced.revision.to_string()).unwrap_or_default();
        Self { visitor, replaced, revision, draft: Draft::Keys(keys), problems: Vec::new() }
            .show(&FormData::default())
            .await
    }

    /// Renders the page. If there are problems already, a save has been refused, and the status is 422.
    pub(super) async fn show(mut self, form: &FormData) -> PageResult {
        let Visitor { app, caller, .. } = &self.visitor;
        let is_refused = !self.problems.is_empty();
        let preview = match self.definition(true) {
            Ok(definition) => Ok(previews::preview(app, caller, definition, self.replaced.as_ref()).await?),
            Err(problems) => Err(problems),
        };
        if !is_refused {
            self.problems =
                self.with_line_numbers(preview.as_ref().map_or_else(Vec::clone, |preview| preview.problems.clone()));
        }
        let since = form.non_empty("since").unwrap_or(preview::DEFAULT_PERIOD.into());
        let rehearsal = match preview.as_ref().ok().filter(|_| form.get("do") == "rehearse" && self.problems.is_empty())
        {
            Some(preview) => Some(self.rehearse(preview, &since).await?),
            None => None,
        };
        let title = self
            .replaced
            .as_ref()
            .map_or("New loop".into(), |replaced| format!("Edit {}", replaced.definition.label()));
        let body = html! {
            (heading(&title, if self.replaced.is_some() { "The loop goes on as it is until you save." } else { "Nothing runs or is spent until you save it." }, html! {}))
            @if self.replaced.is_none() { (self.templates()) }
            form #editor .editor method="post" action=(self.visitor.path) data-preview novalidate {
                input type="hidden" name="revision" value=(self.revision);
                // The Enter key presses a form's first button.
                button hidden name="do" value="preview" {}
                .card { (self.inputs()) }
                aside.stack aria-label="Before you save" {
                    (preview::forecast(&self.visitor, preview.as_ref().ok()).await?)
                    (preview::rehearsal(&since, rehearsal.as_ref()))
                    (self.footer())
                }
            }
        };
        let mut page = self.visitor.page(&title, body).await?;
        if is_refused {
            *page.status_mut() = StatusCode::UNPROCESSABLE_ENTITY;
        }
        Ok(page)
    }

    fn templates(&self) -> Markup {
        let chosen = self.visitor.query.get("template");
        html! {
            nav.chips aria-label="Templates" {
                span.quiet { "Start from" }
                a href="/loops/new" aria-current=[chosen.is_empty().then_some("true")] { "a blank loop" }
                @for (name, _) in templates::ALL { a href={ "/loops/new?template=" (name) } aria-current=[(chosen == name).then_some("true")] { (name) } }
            }
        }
    }

    fn inputs(&self) -> Markup {
        let switch = |label| html! { button.small.switch name="do" value="switch" data-whole-page { (label) } };
        html! {
            @match &self.draft {
                Draft::Keys(keys) => { (switch("Edit as text")) (form_view::show(keys, &self.problems)) }
                Draft::Text(text) => {
                    (switch("Edit in a form"))
                    (input("text", "Loop file").lines(28).code().value(text).problems(self.problems.iter().collect())
                        .hint("Keys go between the two `---` lines, and the task below them."))
                }
            }
        }
    }

    /// Renders the problems that belong to no field, and the buttons.
    fn footer(&self) -> Markup {
        let lacks_a_connection = self.problems.iter().any(|problem| problem.remedy.contains("connections save"));
        let unplaced = self
            .problems
            .iter()
            .filter(|problem| matches!(&self.draft, Draft::Keys(keys) if !fields::has_field_for(keys, problem)));
        html! {
            div #unplaced data-live {
                @for problem in unplaced { p.error { (sentence(&problem.to_string())) } }
                @if lacks_a_connection { p.note { "Name its repository, and add its forge under " a href="/connections" target="_blank" { "Connections" } "." } }
            }
            @if self.is_owned_by_another() { label.check { input type="checkbox" name="take_ownership"; "Take the loop over. Only its owner can change it." } }
            .actions {
                button.primary name="do" value="save" { @if self.replaced.is_some() { "Save" } @else { "Create loop" } }
                a.button href=(self.replaced.as_ref().map_or("/".into(), |replaced| format!("/loops/{}", replaced.id))) { "Cancel" }
                noscript { button name="do" value="preview" { "Preview" } }
            }
        }
    }
}
