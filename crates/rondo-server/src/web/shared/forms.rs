//! The forms on pages, and their controls.

use maud::{Markup, Render, html};
use rondo_core::problem::Problem;

use super::components::sentence;

/// A builder for a labelled control, with its hint and its problems below it.
#[derive(Default)]
pub(crate) struct Input<'a> {
    pub(crate) name: &'a str,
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
    /// A drop-down list, given as the value and the label of each option.
    Choice(Vec<(&'a str, &'a str)>),
}

pub(crate) fn input<'a>(name: &'a str, label: &'a str) -> Input<'a> {
    Input { name, label, ..Input::default() }
}

/// Renders a form that is one button and some hidden fields. If there is a `question`, the script asks it before it
/// sends the form.
pub(crate) fn action_button(
    path: &str,
    label: &str,
    class: &str,
    hidden_fields: &[(&str, &str)],
    question: Option<&str>,
) -> Markup {
    html! {
        form.inline method="post" action=(path) data-confirm=[question] {
            @for (name, value) in hidden_fields { input type="hidden" name=(name) value=(value); }
            button class=(class) { (label) }
        }
    }
}

/// Renders a card with a form that creates or changes something.
pub(crate) fn form_card(title: &str, path: &str, button: &str, inputs: Markup) -> Markup {
    html! {
        section #form .card.panel {
            h2 { (title) }
            form method="post" action=(path) { (inputs) button.primary { (button) } }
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

    pub(crate) fn required(self) -> Self {
        Self { is_required: true, ..self }
    }

    /// Shows the value in a monospace font, with no spell check.
    pub(crate) fn code(self) -> Self {
        Self { is_code: true, ..self }
    }

    /// Hides what is typed, as in a password field.
    pub(crate) fn secret(self) -> Self {
        Self { control: Control::Secret, ..self }
    }

    /// Makes the control a text area of this height.
    pub(crate) fn lines(self, rows: u8) -> Self {
        Self { control: Control::Lines(rows), ..self }
    }

    /// Makes the control a drop-down list. Each choice is a value and its label.
    pub(crate) fn options(self, choices: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        Self { control: Control::Choice(choices.into_iter().collect()), ..self }
    }

    pub(crate) fn problems(self, problems: Vec<&'a Problem>) -> Self {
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
                    // HTML drops a line end at the very start of a text area, so one is added to protect the value's own.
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

/// Renders a problem beside its own field, where it need not name its key.
fn problem_line(problem: &Problem) -> Markup {
    let words = match problem.line {
        Some(line) => format!("Line {line}: {problem}"),
        None => Problem { key: None, ..problem.clone() }.to_string(),
    };
    html! { p.error data-line=[problem.line] { (sentence(&words)) } }
}
