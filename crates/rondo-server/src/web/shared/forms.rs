//! The forms on pages, and their controls.

use maud::{Markup, Render, html};
use uuid::Uuid;

use super::{components::sentence, navigation::with_query};

/// A builder for a labelled control, with its hint and its problems below it.
#[derive(Default)]
pub(crate) struct Input<'a> {
    pub(crate) name: &'a str,
    label: &'a str,
    hint: &'a str,
    value: &'a str,
    placeholder: &'a str,
    control: Control,
    is_required: bool,
    is_code: bool,
    is_secret: bool,
    is_private: bool,
    /// The id of a `datalist` with values to choose from.
    suggestions: Option<&'a str>,
    /// What goes beside the label.
    status: Markup,
    problems: Vec<String>,
}

#[derive(Default)]
enum Control {
    #[default]
    Line,
    Lines(u8),
    /// A drop-down list, given as the value and the label of each option.
    Choice(Vec<(String, String)>),
}

/// A builder for a form that is one button.
#[derive(Default)]
pub(crate) struct Button<'a> {
    path: String,
    label: &'a str,
    class: &'a str,
    hidden_fields: Vec<(&'a str, String)>,
    question: Option<String>,
    key: Option<char>,
}

pub(crate) fn input<'a>(name: &'a str, label: &'a str) -> Input<'a> {
    Input { name, label, ..Input::default() }
}

pub(crate) fn button<'a>(path: &str, label: &'a str) -> Button<'a> {
    Button { path: path.to_owned(), label, ..Button::default() }
}

/// Gives the address to which a form is sent. Its random `request` makes a second sending do nothing.
pub(crate) fn action(path: &str) -> String {
    with_query(path, &[("request", &Uuid::new_v4().simple().to_string())])
}

/// Renders a form that adds something to a list, folded away above that list unless `is_open`.
pub(crate) fn add_form(title: &str, path: &str, label: &str, is_open: bool, inputs: Markup) -> Markup {
    html! {
        details #add .add open[is_open] {
            summary.button.primary { (title) }
            form.card method="post" action=(action(path)) autocomplete="off" data-draft=(path) data-failure="Not saved" {
                (inputs)
                .actions { button.primary { (label) } }
            }
        }
    }
}

impl<'a> Button<'a> {
    pub(crate) fn class(self, class: &'a str) -> Self {
        Self { class, ..self }
    }

    pub(crate) fn field(mut self, name: &'a str, value: impl ToString) -> Self {
        self.hidden_fields.push((name, value.to_string()));
        self
    }

    /// Has the script ask this before it sends the form.
    pub(crate) fn confirm(self, question: impl Into<String>) -> Self {
        Self { question: Some(question.into()), ..self }
    }

    /// Gives the button a keyboard shortcut.
    pub(crate) fn key(self, key: char) -> Self {
        Self { key: Some(key), ..self }
    }

    /// Leads to this address afterwards, unless it is empty.
    pub(crate) fn back(self, address: &str) -> Self {
        Self { path: with_query(&self.path, &[("back", address)]), ..self }
    }
}

impl Render for Button<'_> {
    fn render(&self) -> Markup {
        html! {
            form.inline method="post" action=(action(&self.path)) data-confirm=[&self.question]
                data-failure={ "“" (self.label) "” failed" } {
                @for (name, value) in &self.hidden_fields { input type="hidden" name=(name) value=(value); }
                button class=(self.class) data-key=[self.key] aria-keyshortcuts=[self.key] { (self.label) }
            }
        }
    }
}

impl<'a> Input<'a> {
    pub(crate) fn hint(self, hint: &'a str) -> Self {
        Self { hint, ..self }
    }

    pub(crate) fn value(self, value: &'a str) -> Self {
        Self { value, ..self }
    }

    pub(crate) fn placeholder(self, placeholder: &'a str) -> Self {
        Self { placeholder, ..self }
    }

    pub(crate) fn required(self, is_required: bool) -> Self {
        Self { is_required, ..self }
    }

    /// Shows the value in a monospace font, with no spell check.
    pub(crate) fn code(self) -> Self {
        Self { is_code: true, ..self }
    }

    /// Keeps what is typed out of drafts, and hides it if it is one line.
    pub(crate) fn secret(self) -> Self {
        Self { is_secret: true, is_private: true, ..self }
    }

    /// Keeps what is typed out of drafts, since it may hold a credential.
    pub(crate) fn private(self) -> Self {
        Self { is_private: true, ..self }
    }

    /// Makes the control a text area of at least this height.
    pub(crate) fn lines(self, rows: u8) -> Self {
        Self { control: Control::Lines(rows), ..self }
    }

    /// Makes the control a drop-down list. Each choice is a value and its label.
    pub(crate) fn options(self, choices: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> Self {
        let choices = choices.into_iter().map(|(value, label)| (value.into(), label.into()));
        Self { control: Control::Choice(choices.collect()), ..self }
    }

    pub(crate) fn suggestions(self, list: &'a str) -> Self {
        Self { suggestions: Some(list), ..self }
    }

    pub(crate) fn status(self, status: Markup) -> Self {
        Self { status, ..self }
    }

    pub(crate) fn problems(self, problems: Vec<String>) -> Self {
        Self { problems, ..self }
    }
}

impl Render for Input<'_> {
    fn render(&self) -> Markup {
        let Self { name, label, hint, value, placeholder, is_required, is_code, is_secret, problems, .. } = self;
        let id = format!("field-{name}");
        let notes = format!("notes-{name}");
        let invalid = (!problems.is_empty()).then_some("true");
        html! {
            .field {
                .label { label for=(id) { (label) } (self.status) }
                @match &self.control {
                    Control::Line => {
                        input.code[*is_code] id=(id) name=(name) type=(if *is_secret { "password" } else { "text" }) value=(value)
                            placeholder=(placeholder) required[*is_required] list=[self.suggestions] data-secret[self.is_private]
                            autocomplete=(if *is_secret { "new-password" } else { "off" }) autocapitalize="none"
                                spellcheck="false"
                            aria-describedby=(notes) aria-invalid=[invalid];
                    }
                    // HTML drops a line end at the very start of a text area, so one is added to protect the value's own.
                    Control::Lines(rows) => {
                        textarea.code[*is_code] id=(id) name=(name) rows=(rows) placeholder=(placeholder) required[*is_required]
                            data-secret[self.is_private] spellcheck=(!is_code) aria-describedby=(notes)
                                aria-invalid=[invalid] { "\n" (value) }
                    }
                    Control::Choice(choices) => {
                        select id=(id) name=(name) aria-describedby=(notes) aria-invalid=[invalid] {
                            @for (choice, label) in choices { option value=(choice) selected[choice == value] { (label) } }
                            @if !value.is_empty() && choices.iter().all(|(choice, _)| choice != value) {
                                option value=(value) selected { (value) }
                            }
                        }
                    }
                }
                div id=(notes) aria-live="polite" {
                    @for problem in problems { p.error { (sentence(problem)) } }
                    @if !hint.is_empty() { p.hint { (sentence(hint)) } }
                }
            }
        }
    }
}
