//! Shows the problems of a file as a compiler would: each with the line that it is on, and its place marked.
//!
//! The file may be a stranger's text. No control character of it is passed on, and a long line is cut short.

use std::ops::Range;

use miette::{
    Diagnostic, GraphicalReportHandler, GraphicalTheme, LabeledSpan, MietteError, MietteSpanContents, SourceCode,
    SourceSpan, SpanContents,
};

use crate::{problem::Problem, text};

/// The most characters that are shown before a mark, within it, and after it.
const WIDEST_PART: usize = 60;
/// The most bytes of a message or a remedy, either of which may quote a value.
const LONGEST_MESSAGE: usize = 2000;

/// Renders the problems of the file at `path`, whose bytes are `file`. Every line of the result ends in a line break.
///
/// A problem starts with `error: PATH:LINE:`, which editors and terminals can follow, and ends with its remedy. For a
/// file that may hold credentials, pass no bytes, so that none of its lines are shown.
pub fn render_problems(path: &str, file: &[u8], problems: &[Problem], colour: bool) -> String {
    let theme = if colour { GraphicalTheme::unicode() } else { GraphicalTheme::unicode_nocolor() };
    let error_style = if colour { theme.styles.error.bold() } else { theme.styles.error };
    let error_label = error_style.style("error:").to_string();
    let fix_label = theme.styles.help.style("fix:").to_string();
    let handler = GraphicalReportHandler::new_themed(theme).with_context_lines(0);

    let source = text::decode(file).unwrap_or_default();
    let lines = split_lines(&source);
    let render = |problem: &Problem| {
        let line = problem.line.map(|line| format!(":{line}")).unwrap_or_default();
        let key = problem.key.as_ref().map(|key| format!("{key}: ")).unwrap_or_default();
        let message = text::head(&problem.message, LONGEST_MESSAGE);
        let heading = text::plain(&format!("{path}{line}: {key}{message}"));
        let excerpt = Excerpt::new(&lines, problem).and_then(|excerpt| excerpt.draw(&handler)).unwrap_or_default();
        let remedy = text::plain(&text::head(&problem.remedy, LONGEST_MESSAGE));
        format!("{error_label} {heading}\n{excerpt}  {fix_label} {remedy}\n")
    };
    problems.iter().map(render).collect()
}

struct Line<'a> {
    /// The line's byte offset in the decoded file.
    offset: usize,
    text: &'a str,
}

fn split_lines(source: &str) -> Vec<Line<'_>> {
    let mut lines = Vec::new();
    let mut offset = 0;
    for text in source.split('\n') {
        lines.push(Line { offset, text });
        offset += text.len() + 1;
    }
    lines
}

/// The part of one line that is shown for a problem, made safe for a terminal.
#[derive(Debug, thiserror::Error)]
#[error("")]
struct Excerpt {
    /// The line's number, counted from zero.
    index: usize,
    text: String,
    /// The bytes of `text` that are marked.
    mark: Range<usize>,
}

impl Excerpt {
    /// Gives `None` if the problem has no span, or one that is not on its line of this file.
    fn new(lines: &[Line<'_>], problem: &Problem) -> Option<Self> {
        let index = usize::try_from(problem.line?.checked_sub(1)?).ok()?;
        let line = lines.get(index)?;
        let span = problem.span?.range();
        let (before, rest) = line.text.split_at_checked(span.start.checked_sub(line.offset)?)?;
        // A span with no length stands for a mapping or a list that begins here.
        let length = if span.is_empty() { rest.len() } else { rest.floor_char_boundary(span.len()) };
        let (marked, after) = rest.split_at(length);

        let before = last_characters(before);
        // A mark at the very end of a line needs a character to stand under.
        let marked = if marked.is_empty() { " ".to_owned() } else { first_characters(marked) };
        let mark = before.len()..before.len() + marked.len();
        Some(Self { index, text: format!("{before}{marked}{}", first_characters(after)), mark })
    }

    fn draw(&self, handler: &GraphicalReportHandler) -> Option<String> {
        let mut report = String::new();
        handler.render_report(&mut report, self).ok()?;
        // The first line is miette's heading, in place of which the caller writes its own.
        report.split_once('\n').map(|(_, drawing)| drawing.to_owned())
    }
}

fn first_characters(part: &str) -> String {
    match part.char_indices().nth(WIDEST_PART) {
        Some((end, _)) => format!("{}…", text::visible(&part[..end])),
        None => text::visible(part),
    }
}

fn last_characters(part: &str) -> String {
    match part.char_indices().nth_back(WIDEST_PART - 1) {
        Some((start, _)) if start > 0 => format!("…{}", text::visible(&part[start..])),
        _ => text::visible(part),
    }
}

impl Diagnostic for Excerpt {
    fn source_code(&self) -> Option<&dyn SourceCode> {
        Some(self)
    }

    fn labels(&self) -> Option<Box<dyn Iterator<Item = LabeledSpan> + '_>> {
        Some(Box::new(std::iter::once(LabeledSpan::underline(self.mark.clone()))))
    }
}

/// Hands miette the whole excerpt, whichever part it asks for, under the line number that it has in the file.
impl SourceCode for Excerpt {
    fn read_span<'a>(
        &'a self,
        _span: &SourceSpan,
        _lines_before: usize,
        _lines_after: usize,
    ) -> Result<Box<dyn SpanContents<'a> + 'a>, MietteError> {
        let whole = (0..self.text.len()).into();
        Ok(Box::new(MietteSpanContents::new(self.text.as_bytes(), whole, self.index, 0, 1)))
    }
}
