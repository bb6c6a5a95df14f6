//! Compares versions of a text that people edit, and joins two edits that began from the same one.

use diffy::{ConflictStyle, MergeOptions};
use maud::{Markup, html};
use rondo_core::{problem::Problem, text::visible};

use super::{patch, view};

/// The time that a comparison takes grows with the square of its lines, so longer texts are not compared.
const MOST_LINES: usize = 5000;
const MINE: &str = "<<<<<<< yours";
const THEIRS: &str = ">>>>>>> theirs";

pub(crate) struct Merged {
    pub(crate) text: String,
    /// Whether the text has both versions of some lines, between marks.
    pub(crate) has_conflicts: bool,
}

pub(crate) fn show(old: &str, new: &str) -> Markup {
    if are_too_long(&[old, new]) {
        return html! {
            p.rest { "It is too long to compare. This is the newer text." } pre.payload tabindex="0" { (visible(new)) }
        };
    }
    let diff = format!("diff --git a/text b/text\n{}", diffy::create_patch(&with_line_end(old), &with_line_end(new)));
    html! { .diff { @for file in patch::files(&diff) { (view::lines(&file, false)) } } }
}

/// Makes the changes from `base` to `mine`, and those from `base` to `theirs`, in one text.
pub(crate) fn merge(base: &str, mine: &str, theirs: &str) -> Merged {
    let [base, mine, theirs] = [base, mine, theirs].map(with_line_end);
    let merged = match are_too_long(&[&base, &mine, &theirs]) {
        true => Err(format!("<<<<<<< ours\n{mine}=======\n{theirs}{THEIRS}\n")),
        false => MergeOptions::new().set_conflict_style(ConflictStyle::Merge).merge(&base, &mine, &theirs),
    };
    match merged {
        Ok(text) => Merged { text, has_conflicts: false },
        Err(text) => Merged { text: text.replace("<<<<<<< ours\n", &format!("{MINE}\n")), has_conflicts: true },
    }
}

/// Finds the conflicts that nobody has settled yet.
pub(crate) fn conflicts(text: &str) -> Vec<Problem> {
    let problem = Problem::new(
        "you and someone else both changed these lines",
        "keep what you want, and delete the three lines of marks",
    );
    let marked = |mark: &str| {
        (1..).zip(text.lines()).filter(|(_, line)| *line == mark).map(|(number, _)| number).collect::<Vec<u64>>()
    };
    let starts = Some(marked(MINE)).filter(|starts| !starts.is_empty()).unwrap_or_else(|| marked(THEIRS));
    starts.into_iter().map(|line| problem.clone().at_line(line)).collect()
}

fn are_too_long(texts: &[&str]) -> bool {
    texts.iter().any(|text| text.lines().count() > MOST_LINES)
}

fn with_line_end(text: &str) -> String {
    if text.is_empty() || text.ends_with('\n') { text.to_owned() } else { format!("{text}\n") }
}
