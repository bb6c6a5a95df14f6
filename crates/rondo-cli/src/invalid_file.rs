//! The error for a file that has problems. It carries the file's text, so that each problem can be shown in its line.

use std::path::{Path, PathBuf};

use rondo_core::{definition::render_problems, problem::Problem};

/// Every problem with one file.
#[derive(Debug, thiserror::Error)]
#[error("{} is not valid", path.display())]
pub(crate) struct InvalidFile {
    path: PathBuf,
    bytes: Vec<u8>,
    pub(crate) problems: Vec<Problem>,
}

impl InvalidFile {
    pub(crate) fn new(path: &Path, bytes: &[u8], problems: Vec<Problem>) -> Self {
        Self { path: path.to_owned(), bytes: bytes.to_owned(), problems }
    }

    /// Makes the error for a file that may hold secrets. It gives the numbers of lines, and never their text.
    pub(crate) fn without_excerpts(path: &Path, problems: Vec<Problem>) -> Self {
        let problems = problems.into_iter().map(|problem| Problem { span: None, ..problem }).collect();
        Self::new(path, b"", problems)
    }

    pub(crate) fn render(&self, colour: bool) -> String {
        render_problems(&self.path.to_string_lossy(), &self.bytes, &self.problems, colour)
    }
}

#[cfg(test)]
mod tests {
    use rondo_core::problem::Span;

    use super::*;

    fn unknown_key() -> Vec<Problem> {
        let problem = Problem::new("unknown key", "did you mean `token`?").at_key("tokn").at_line(1);
        vec![Problem { span: Some(Span::new(0, 4)), ..problem }]
    }

    #[test]
    fn a_problem_is_shown_in_its_line() {
        let shown = InvalidFile::new(Path::new("a.yaml"), b"tokn: made-up\n", unknown_key()).render(false);
        assert!(shown.starts_with("error: a.yaml:1: tokn: unknown key\n"), "{shown}");
        assert!(shown.contains("tokn: made-up"), "{shown}");
    }

    #[test]
    fn no_line_is_shown_of_a_file_that_may_hold_secrets() {
        let shown = InvalidFile::without_excerpts(Path::new("a.yaml"), unknown_key()).render(false);
        assert_eq!(shown, "error: a.yaml:1: tokn: unknown key\n  fix: did you mean `token`?\n");
    }
}
