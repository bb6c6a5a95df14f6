//! The editor's state during one request, and its page.

use anyhow::Result;
use axum::http::StatusCode;
use maud::{Markup, html};
use rondo_app::loops::{self, previews};
use rondo_core::{identity::access::Action, loops::Loop, problem::Problem};

use super::{draft::Draft, form_view::FormView, preview, templates};
use crate::web::shared::{
    components::{heading_below, sentence},
    diff::texts,
    form_data::FormData,
    forms::{action, input},
    layout::Refresh,
    navigation::with_query,
    response::PageResult,
    visitor::Visitor,
    words,
};

const VISIBILITIES: [(&str, &str); 2] = [("team", "The whole team"), ("personal", "Only me: a personal loop")];

pub(super) struct Editor {
    pub(super) visitor: Visitor,
    /// The loop that is being edited, or `None` for a new one.
    pub(super) replaced: Option<Loop>,
    /// The revision that the draft builds on.
    pub(super) revision: Option<u64>,
    /// The revision that the draft began from, if someone else's changes have been joined with it since.
    pub(super) merged_from: Option<u64>,
    pub(super) draft: Draft,
    pub(super) sent: FormData,
    /// Whether the fields are to show the draft, in place of what was typed into them.
    is_reopened: bool,
    pub(super) is_refused: bool,
    /// Why a save was refused.
    pub(super) problems: Vec<Problem>,
}

impl Editor {
    pub(super) fn new(visitor: Visitor, replaced: Option<Loop>, draft: Draft, sent: FormData) -> Self {
        let revision = sent.get("revision").parse().ok().or(replaced.as_ref().map(|replaced| replaced.revision));
        let merged_from = sent.get("merged_from").parse().ok();
        Self {
            visitor,
            replaced,
            revision,
            merged_from,
            draft,
            sent,
            is_reopened: false,
            is_refused: false,
            problems: Vec::new(),
        }
    }

    pub(super) fn reopen(&mut self, draft: Draft) {
        self.draft = draft;
        self.is_reopened = true;
    }

    pub(super) fn stored_name(&self) -> &str {
        self.replaced.as_ref().map_or("", |replaced| &replaced.definition.name)
    }

    pub(super) fn is_owned_by_another(&self) -> bool {
        self.replaced.as_ref().is_some_and(|it| self.visitor.caller.may(Action::Edit, &it.state.ownership).is_err())
    }

    pub(super) async fn show(self) -> PageResult {
        let visitor @ Visitor { app, caller, query, .. } = &self.visitor;
        let (preview, found) = match self.draft.unfinished_definition(self.stored_name()) {
            Ok(definition) => {
                let preview = previews::preview(app, caller, definition, self.replaced.as_ref()).await?;
                let problems = preview.problems.clone();
                (Some(preview), problems)
            }
            Err(problems) => (None, problems),
        };
        let problems = if self.problems.is_empty() { found } else { self.problems.clone() };
        let (inputs, status) = self.inputs(problems.clone()).await?;
        let rehearsed = preview.as_ref().filter(|_| self.sent.get("do") == "rehearse" && problems.is_empty());
        let title = self.replaced.as_ref().map_or("New loop".into(), |it| format!("Edit {}", it.definition.label()));
        let page = self.replaced.as_ref().map_or("/loops".into(), |replaced| format!("/loops/{}", replaced.id));
        let address = with_query(&visitor.path, &["template", "restore"].map(|name| (name, query.get(name))));
        let label = if self.replaced.is_some() { "Save" } else { "Create loop" };
        let body = html! {
            (heading_below(("/loops", "Loops"), html! { bdi { (title) } }, html! { p.quiet { (self.about()) } }, html! {}))
            @if self.replaced.is_none() {
                details #templates .templates {
                    summary { "Start from a template" } (templates::gallery(query.get("template"), query.get("back")))
                }
            }
            form #editor .editor method="post" action=(action(&with_query(&address, &[("back", query.get("back"))])))
                novalidate autocomplete="off"
                data-preview data-draft=(address) data-reset[self.is_reopened] data-failure="Not saved" {
                input type="hidden" name="revision" value=[self.revision];
                input type="hidden" name="merged_from" value=[self.merged_from];
                // The Enter key presses a form's first button.
                button hidden name="do" value="save" {}
                .stack { (self.conflict().await?) .card.main { (inputs) (self.ownership()) } }
                aside.stack aria-label="Before you save" {
                    (preview::forecast(visitor, preview.as_ref(), self.replaced.as_ref()).await?)
                    (preview::rehearsal(visitor, self.sent.get("since"), rehearsed, self.replaced.as_ref()).await?)
                }
                footer #save-bar {
                    div #unplaced aria-live="polite" { (status) }
                    .actions {
                        noscript { button name="do" value="preview" { "Preview" } }
                        a.button href=(visitor.back_or(&page)) data-discard { "Cancel" }
                        button.primary name="do" value="save" { (label) }
                    }
                }
            }
        };
        let mut page = visitor.page(&title, Refresh::Never, body).await?;
        if self.is_refused {
            *page.status_mut() = StatusCode::UNPROCESSABLE_ENTITY;
        }
        Ok(page)
    }

    fn about(&self) -> String {
        match (&self.replaced, self.visitor.query.get("restore").parse::<u64>()) {
            (None, _) => "Nothing runs or is spent until you save it.".into(),
            (Some(_), Ok(revision)) => format!("This is revision {revision}. Saving it makes it the newest."),
            (Some(_), Err(_)) => "The loop goes on as it is until you save.".into(),
        }
    }

    /// Renders the form or the text area, and what the bar with the buttons says of the problems.
    async fn inputs(&self, problems: Vec<Problem>) -> Result<(Markup, Markup)> {
        let switch = |label| html! { button.small.switch #switch name="do" value="switch" { (label) } };
        let was_a_save = self.is_refused && self.sent.get("do") == "save";
        let refusal = html! {
            @if was_a_save {
                p.error role="alert" {
                    b { "Not saved." } @if self.is_reopened { " Look at the other change, and save again." }
                }
            }
        };
        if let Some(form) = &self.draft.form {
            let typed = (!self.is_reopened).then_some(&self.sent);
            let view = FormView::new(&self.visitor, form, typed, problems, self.is_refused);
            return Ok((html! { (switch("Edit as text")) (view.show().await?) }, html! { (refusal) (view.summary()) }));
        }
        let problems = self.draft.with_lines(problems, self.stored_name());
        let inputs = html! {
            (switch("Edit in a form"))
            #as-text .field {
                .label { label for="field-text" { "Loop file" } }
                .numbered {
                    textarea.code #field-text name="text" rows="24" spellcheck="false" autocapitalize="none"
                        aria-describedby="unplaced"
                        aria-invalid=[(!problems.is_empty()).then_some("true")] { "\n" (self.draft.text) }
                }
                p.hint {
                    (sentence("Keys go between the two `---` lines, and the task below them. It is saved as you write it, with its comments."))
                }
            }
        };
        Ok((inputs, html! { (refusal) @for problem in &problems { (line_problem(problem)) } }))
    }

    /// Renders what someone else has saved while the draft was open.
    async fn conflict(&self) -> Result<Markup> {
        let (Some(loop_), Some(base), Some(newer)) = (&self.replaced, self.merged_from, self.revision) else {
            return Ok(html! {});
        };
        let base = loops::revision(&self.visitor.app, loop_, base).await?;
        let newer = loops::revision(&self.visitor.app, loop_, newer).await?;
        Ok(html! {
            section #conflict .card.flush.conflict tabindex="-1" data-attention[self.is_reopened && self.is_refused] {
                .entry {
                    h2 { bdi { (newer.made_by) } " saved revision " (newer.revision) " while you were editing" }
                    p {
                        "Their change is below, and is now in your draft too. Where you both changed the same lines, \
                         the text has both, between marks."
                    }
                }
                (texts::show(&base.file()?, &newer.file()?))
            }
        })
    }

    /// Who sees and owns a loop is no part of its file, so these controls are there beside the text too.
    fn ownership(&self) -> Markup {
        let stored = self.replaced.as_ref().map(|it| it.state.ownership.visibility).unwrap_or_default().to_string();
        let shown = self.sent.raw("shown_visibility").unwrap_or(&stored);
        html! {
            #ownership {
                input type="hidden" name="shown_visibility" value=(shown);
                @if self.is_owned_by_another() {
                    label.check {
                        input type="checkbox" name="take_ownership" checked[self.sent.is_ticked("take_ownership")];
                            "Take the loop over. Only its owner can change it."
                    }
                } @else {
                    (input("visibility", "Who can see it").options(VISIBILITIES).value(self.sent.raw("visibility").unwrap_or(shown)))
                }
            }
        }
    }
}

/// The script marks the line in the text, and moves the caret there.
fn line_problem(problem: &Problem) -> Markup {
    let said = match problem.key.as_deref() {
        Some("visibility") => "`visibility` is no part of the file; choose under “Who can see it”".to_owned(),
        Some(key) => format!("`{key}`: {}", words::problem(problem)),
        None => words::problem(problem),
    };
    html! {
        p.error data-line=[problem.line] {
            @if let Some(line) = problem.line { a href="#field-text" { "Line " (line) } ": " }
            span { (sentence(&said)) }
        }
    }
}
