//! Picks from a command's output the lines that may say why it failed.
//!
//! The end of the output is often only a stack trace. The cause can lie far before it, even in an earlier command's
//! warning.

use std::sync::LazyLock;

use regex::Regex;

use crate::text::{self, Tail};

const MAX_LINES: usize = 12;
const MAX_LINE_LENGTH: usize = 200;
const END_BYTES: usize = 600;

static ERROR_LINE: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?i)error(:| ?\[)|^[^a-z]*([a-z]+ )?(err!|err_|error |fatal)|EBADENGINE|unsupported|not found|no such|denied|(requires|required:) .*[0-9]";
    Regex::new(pattern).expect("the pattern is well formed")
});
/// The pattern of a frame in a JavaScript, Java or Ruby stack trace.
static FRAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\s+(at|from) \S.*[0-9)>]( \{)?$").expect("the pattern is well formed"));

/// The first lines that look like a cause, in bounded memory.
#[derive(Debug, Default)]
pub struct ErrorLines(Vec<String>);

impl ErrorLines {
    /// Looks for error lines in more of the output, which must be whole lines.
    pub fn read(&mut self, output: &str) {
        for line in output.lines() {
            if self.0.len() == MAX_LINES {
                return;
            }
            if ERROR_LINE.is_match(line) && !FRAME.is_match(line) {
                let error = text::one_line(line, MAX_LINE_LENGTH);
                self.0.extend((!self.0.contains(&error)).then_some(error));
            }
        }
    }

    /// Gives the error lines of earlier commands, then those of this one, and then the end of the output without its
    /// stack frames.
    pub fn explain(&self, earlier: &Self, output: &str) -> String {
        let mut end = Tail::new(END_BYTES);
        output.lines().filter(|line| !FRAME.is_match(line)).for_each(|line| end.push(&format!("{line}\n")));
        let end = end.into_text();
        let shown: Vec<String> = end.lines().map(|line| text::one_line(line, MAX_LINE_LENGTH)).collect();
        let errors = earlier.0.iter().chain(&self.0).filter(|error| !shown.contains(error));
        errors.map(String::as_str).chain([end.as_str()]).collect::<Vec<_>>().join("\n")
    }

    /// Adds the error lines of a later command, and drops the oldest if there are too many.
    pub fn append(&mut self, later: Self) {
        self.0.extend(later.0);
        self.0.drain(..self.0.len().saturating_sub(MAX_LINES));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cause_is_shown_however_much_comes_after_it() {
        let mut install = ErrorLines::default();
        let mut start = ErrorLines::default();
        install.read("Downloading error-ex\nnpm warn EBADENGINE   required: { node: '>=22.13' },\nadded 1 package\n");
        let output =
            format!("Error [ERR_X]: No such module\n{}Node.js v20", "    at load (node:internal:1:2)\n".repeat(99));
        start.read(&output);
        assert_eq!(
            start.explain(&install, &output),
            "npm warn EBADENGINE required: { node: '>=22.13' },\nError [ERR_X]: No such module\nNode.js v20"
        );
    }
}
