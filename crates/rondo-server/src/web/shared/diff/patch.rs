//! Reads a patch as git writes it: its files, and the lines of each.

use rondo_core::{paths::TESTS, text::visible};

/// The starts of the lines of a header that a person wants to see.
const REMARKS: [&str; 7] = ["new ", "old mode", "deleted ", "rename from", "copy from", "GIT binary", "Binary "];

pub(crate) struct File<'a> {
    pub(crate) name: String,
    /// What the header says, such as that the file is new, binary or renamed.
    pub(crate) remarks: Vec<String>,
    pub(crate) added: u64,
    pub(crate) removed: u64,
    /// The number of lines in `hunks`.
    pub(crate) length: usize,
    hunks: &'a str,
}

#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    /// The line's first character.
    pub(super) mark: char,
    pub(super) text: &'a str,
    /// The line's number in the old file and in the new one, where it is in that file.
    pub(super) numbers: [Option<u64>; 2],
}

/// Every line of a hunk begins with a mark, so none can pass for the start of a file.
pub(crate) fn files(patch: &str) -> Vec<File<'_>> {
    patch
        .strip_prefix("diff --git ")
        .into_iter()
        .flat_map(|rest| rest.split("\ndiff --git "))
        .map(File::parse)
        .collect()
}

impl<'a> File<'a> {
    fn parse(text: &'a str) -> Self {
        let (header, hunks) = text.find("\n@@").map_or((text, ""), |end| (&text[..end], &text[end + 1..]));
        let mut header = header.lines();
        let name = unescaped(new_name(header.next().unwrap_or_default()));
        let remarks = header.filter(|line| REMARKS.iter().any(|start| line.starts_with(start))).map(remark).collect();
        let count = |mark: char| hunks.lines().filter(|line| line.starts_with(mark)).count() as u64;
        Self { name, remarks, added: count('+'), removed: count('-'), length: hunks.lines().count(), hunks }
    }

    /// Whether the change is to tests. Rust keeps unit tests beside the code, so there a path does not tell.
    pub(crate) fn has_tests(&self) -> bool {
        let is_test_code =
            |line: &str| line.starts_with(['+', '-']) && (line.contains("assert") || line.contains("test]"));
        TESTS.matches(&self.name) || (self.name.ends_with(".rs") && self.hunks.lines().any(is_test_code))
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = Line<'a>> {
        let mut next = [0, 0];
        self.hunks.split_terminator('\n').map(move |line| {
            let mark = line.chars().next().unwrap_or(' ');
            if mark == '@' {
                let start =
                    |sign| line.split([' ', ',']).find_map(|word| word.strip_prefix(sign)?.parse().ok()).unwrap_or(0);
                next = [start('-'), start('+')];
                return Line { mark, text: line, numbers: [None; 2] };
            }
            let numbers = [(0, '-'), (1, '+')].map(|(side, side_mark)| {
                [side_mark, ' '].contains(&mark).then(|| {
                    next[side] += 1;
                    next[side] - 1
                })
            });
            Line { mark, text: line.get(1..).unwrap_or_default(), numbers }
        })
    }
}

fn remark(line: &str) -> String {
    match line.strip_suffix(" mode 100644").filter(|rest| rest.ends_with("file")).unwrap_or(line) {
        "GIT binary patch" => "binary".into(),
        words => unescaped(&words.replacen("rename from", "renamed from", 1)),
    }
}

/// Gives `NEW` from `a/OLD b/NEW`. A name may itself hold ` b/`, but then both halves are nearly always equal.
fn new_name(names: &str) -> &str {
    let second = names
        .get(names.len() / 2..)
        .and_then(|half| half.strip_prefix(" b/"))
        .filter(|name| names.get(2..).is_some_and(|first| first.starts_with(name)));
    let quoted = names.strip_suffix('"').and_then(|names| names.rsplit_once(" \"b/"));
    second.or(quoted.or(names.rsplit_once(" b/")).map(|(_, name)| name)).unwrap_or(names)
}

/// Undoes git's quoting of a name, in which each byte that is not ASCII is a backslash and three octal digits.
fn unescaped(name: &str) -> String {
    let mut bytes = Vec::new();
    let mut rest = name;
    while let Some((before, after)) = rest.split_once('\\') {
        let octal = after.get(..3).and_then(|digits| u8::from_str_radix(digits, 8).ok());
        let skipped = if octal.is_some() { 3 } else { usize::from(after.starts_with(['"', '\\'])) };
        bytes.extend(before.bytes().chain(octal.or(after.bytes().next().filter(|_| skipped == 1)).or(Some(b'\\'))));
        rest = &after[skipped..];
    }
    visible(&(String::from_utf8_lossy(&bytes) + rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_look_like_headers_stay_lines() {
        let patch = "diff --git a/x b/y b/x b/y\nnew file mode 100644\n--- a/x\n+++ b/x\n@@ -7,2 +9,2 @@ fn f\n same\n--- é1\n+++ é2\n\
                     diff --git a/old b/new\nrename from old\nrename to new\n";
        let [first, second] = &files(patch)[..] else { panic!("there are two files") };
        assert_eq!(
            [&first.name, &first.remarks[0], &second.name, &second.remarks[0]],
            ["x b/y", "new file", "new", "renamed from old"]
        );
        assert_eq!((first.added, first.removed, second.length), (1, 1, 0));
        let lines: Vec<_> = first.lines().skip(1).map(|line| (line.mark, line.numbers)).collect();
        assert_eq!(lines, [(' ', [Some(7), Some(9)]), ('-', [Some(8), None]), ('+', [None, Some(10)])]);

        assert_eq!(unescaped(new_name(r#""a/\303\251\"\t" "b/\303\251\"\t""#)), r#"é"\t"#);
    }
}
