//! Forms: their controls, and what a browser sends back.

use std::collections::HashMap;

use axum::{
    body::Bytes,
    extract::{FromRequest, Request},
};
use maud::{Markup, Render, html};
use rondo_core::{definition::KeysFile, identity::access::Denied, problem::Problem};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{layout::Refusal, parts::sentence};
use crate::extract::{read, whole};

/// Of a form or a query.
#[derive(Default)]
pub(super) struct Fields(HashMap<String, String>);

#[derive(Default)]
pub(super) struct Input<'a> {
    pub(super) name: &'a str,
    label: &'a str,
    hint: &'a str,
    value: &'a str,
    placeholder: &'a str,
    control: Control<'a>,
    is_required: bool,
    is_code: bool,
    problems: Vec<&'a Problem>,
}

#[derive(Default)]
enum Control<'a> {
    #[default]
    Line,
    Secret,
    Lines(u8),
    /// Each value with its label.
    Choice(Vec<(&'a str, &'a str)>),
}

impl Fields {
    /// A browser sends every line end as CR LF.
    pub(super) fn parse(bytes: &[u8]) -> Self {
        Self(
            url::form_urlencoded::parse(bytes)
                .map(|(name, value)| (name.into(), value.replace("\r\n", "\n")))
                .collect(),
        )
    }

    /// Trimmed, and empty if it is missing.
    pub(super) fn get(&self, name: &str) -> &str {
        self.exact(name).unwrap_or_default().trim()
    }

    pub(super) fn given(&self, name: &str) -> Option<String> {
        Some(self.get(name).to_owned()).filter(|value| !value.is_empty())
    }

    pub(super) fn exact(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// As a word of a closed set, or an id.
    pub(super) fn word<T: DeserializeOwned>(&self, name: &str) -> Result<T, Denied> {
        read(self.get(name).into())
            .map_err(|_| Denied::invalid(name, "it is not one of the choices", "load the page again"))
    }

    /// As YAML or JSON.
    pub(super) fn keys(&self, name: &str) -> Result<Value, Denied> {
        Ok(KeysFile::parse(self.exact(name).unwrap_or_default().as_bytes()).map_err(Denied::Invalid)?.keys)
    }
}

impl<S: Send + Sync> FromRequest<S> for Fields {
    type Rejection = Refusal;

    async fn from_request(request: Request, state: &S) -> Result<Self, Refusal> {
        Ok(Self::parse(&whole(Bytes::from_request(request, state).await)?))
    }
}

pub(super) fn input<'a>(name: &'a str, label: &'a str) -> Input<'a> {
    Input { name, label, ..Input::default() }
}

/// A form that is one button. With a `question`, the script asks that first.
pub(super) fn action(path: &str, label: &str, class: &str, sent: &[(&str, &str)], question: Option<&str>) -> Markup {
    html! {
        form.inline method="post" action=(path) data-confirm=[question] {
            @for (name, value) in sent { input type="hidden" name=(name) value=(value); }
            button class=(class) { (label) }
        }
    }
}

/// A card with a form that makes or changes something.
pub(super) fn panel(title: &str, path: &str, button: &str, inputs: Markup) -> Markup {
    html! {
        section #form .card.panel {
            h2 { (title) }
            form method="post" action=(path) { (inputs) button.primary { (button) } }
        }
    }
}

impl<'a> Input<'a> {
    pub(super) fn hint(self, hint: &'a str) -> Self {
        Self { hint, ..self }
    }

    pub(super) fn value(self, value: &'a str) -> Self {
        Self { value, ..self }
    }

    pub(super) fn like(self, placeholder: &'a str) -> Self {
        Self { placeholder, ..self }
    }

    pub(super) fn required(self) -> Self {
        Self { is_required: true, ..self }
    }

    pub(super) fn code(self) -> Self {
        Self { is_code: true, ..self }
    }

    pub(super) fn secret(self) -> Self {
        Self { control: Control::Secret, ..self }
    }

    pub(super) fn lines(self, rows: u8) -> Self {
        Self { control: Control::Lines(rows), ..self }
    }

    pub(super) fn among(self, choices: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        Self { control: Control::Choice(choices.into_iter().collect()), ..self }
    }

    pub(super) fn problems(self, problems: Vec<&'a Problem>) -> Self {
        Self { problems, ..self }
    }
}

impl Render for Input<'_> {
    fn render(&self) -> Markup {
        let Self { name, label, hint, value, placeholder, is_required, is_code, problems, .. } = self;
        let id = format!("field-{name}");
        let notes = format!("notes-{name}");
        let (class, spellcheck) = if *is_code { ("code", "false") } else { ("", "true") };
        html! {
            .field {
                label for=(id) { (label) }
                @match &self.control {
                    Control::Line | Control::Secret => {
                        input id=(id) name=(name) type=(if matches!(self.control, Control::Secret) { "password" } else { "text" })
                            value=(value) placeholder=(placeholder) class=(class) required[*is_required]
                            autocomplete="off" autocapitalize="none" spellcheck="false" aria-describedby=(notes);
                    }
                    // HTML drops a line end at the very start.
                    Control::Lines(rows) => {
                        textarea id=(id) name=(name) rows=(rows) placeholder=(placeholder) class=(class)
                            required[*is_required] spellcheck=(spellcheck) aria-describedby=(notes) { "\n" (value) }
                    }
                    Control::Choice(choices) => {
                        select id=(id) name=(name) aria-describedby=(notes) {
                            @for (choice, label) in choices { option value=(choice) selected[choice == value] { (label) } }
                            @if !value.is_empty() && choices.iter().all(|(choice, _)| choice != value) { option selected { (value) } }
                        }
                    }
                }
                div id=(notes) data-live aria-live="polite" {
                    @for problem in problems { (problem_line(problem)) }
                    @if !hint.is_empty() { p.hint { (sentence(hint)) } }
                }
            }
        }
    }
}

/// Beside its own field, a problem need not name its key.
fn problem_line(problem: &Problem) -> Markup {
    let words = match problem.line {
        Some(line) => format!("Line {line}: {problem}"),
        None => Problem { key: None, ..problem.clone() }.to_string(),
    };
    html! { p.error data-line=[problem.line] { (sentence(&words)) } }
}
