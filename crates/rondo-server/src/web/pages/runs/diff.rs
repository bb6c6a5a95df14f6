//! Shows a patch file by file, with line numbers, and marks the changed part of each replaced line.

use anyhow::Result;
use maud::{Markup, html};
use rondo_app::runs::artifacts;
use rondo_core::{
    run::{Artifact, CARRIED, PATCH, Run},
    text::{self, counted, visible},
};

use super::downloads::download_path;
use crate::web::shared::visitor::Visitor;

const MAX_BYTES: u64 = 2 << 20;
/// The most lines that are shown. A browser is slow with more.
const MAX_LINES: usize = 5000;
const MAX_LINE_LENGTH: usize = 2000;

struct File<'a> {
    name: &'a str,
    /// The lines of the file's header that say, for example, that it is new, binary or renamed.
    remarks: Vec<&'a str>,
    lines: Vec<Line<'a>>,
}

struct Line<'a> {
    /// The line's first character.
    mark: char,
    text: &'a str,
    /// The line's number in the old file and in the new one, where it is in that file.
    numbers: [Option<u64>; 2],
}

pub(super) async fn show(visitor: &Visitor, run: &Run, patch: &Artifact) -> Result<Markup> {
    let mut bytes = artifacts::open(&visitor.app, run.id, PATCH, 0).await?.read(MAX_BYTES).await?;
    text::drop_partial_character(&mut bytes);
    let text = String::from_utf8_lossy(&bytes);
    let changes = &run.changes;
    let files = parse_files(&text);
    let lines = || files.iter().flat_map(|file| &file.lines);
    let is_whole = patch.bytes <= MAX_BYTES && lines().count() + files.len() < MAX_LINES;
    // The run's own figures count a renamed file as one that is removed and one that is added, so they are
    // used only if the patch is too long to count here.
    let marked = |mark: char| lines().filter(|line| line.mark == mark).count() as u64;
    let count = if is_whole { files.len() as u64 } else { changes.files_changed };
    let added = if is_whole { marked('+') } else { changes.insertions };
    let removed = if is_whole { marked('-') } else { changes.deletions };
    Ok(html! {
        h2 { "Changes" }
        p.quiet {
            (counted(count, "file")) ", " span.added { "+" (added) } " " span.removed { "−" (removed) } ". "
            @if run.artifacts.iter().any(|artifact| artifact.name == CARRIED) {
                a href=(download_path(run.id, CARRIED)) download { "Download the patch" }
                ", which has the earlier runs' work too and applies to your repository, or "
                a href=(download_path(run.id, PATCH)) download { "this run's changes alone" } "."
            } @else {
                a href=(download_path(run.id, PATCH)) download { "Download the patch" }
            }
        }
        @if changes.touches_tests { p.note { "The change touches tests, so read those before you trust the checks." } }
        @if !is_whole {
            p.alert { "The patch is too long to show whole. It changes " @for file in &changes.files { code { (file.path) } " " } }
        }
        @for (index, file) in files.iter().enumerate() {
            @let display = file.line_formatter();
            details.card.flush.diff id={ "file-" (index) } open {
                summary { code { (unescaped(file.name)) } span.quiet { (visible(&file.remarks.join(", "))) } }
                @for (index, Line { mark, text, numbers }) in file.lines.iter().enumerate() {
                    div data-mark=(mark) {
                        @for number in numbers { span.number data-number=[number] {} }
                        code { @match file.counterpart(index) {
                            Some(other) => { @let [before, changed, after] = split_at_change(text, other); (display(before)) mark { (display(changed)) } (display(after)) }
                            None => (display(text)),
                        } }
                    }
                }
            }
        }
    })
}

/// Splits a patch into its files, and stops at `MAX_LINES`.
fn parse_files(patch: &str) -> Vec<File<'_>> {
    let mut files = Vec::<File<'_>>::new();
    let mut next = [0, 0];
    let mut in_earlier_files = 0;
    for line in patch.split_terminator('\n') {
        let shown = in_earlier_files + files.last().map_or(0, |file| 1 + file.lines.len());
        if shown == MAX_LINES {
            break;
        }
        if let Some(names) = line.strip_prefix("diff --git ") {
            in_earlier_files = shown;
            files.push(File { name: new_name(names), remarks: Vec::new(), lines: Vec::new() });
        } else if let Some(file) = files.last_mut() {
            let mark = line.chars().next().unwrap_or(' ');
            let text = line.get(1..).unwrap_or_default();
            if mark == '@' {
                let start =
                    |sign| line.split([' ', ',']).find_map(|word| word.strip_prefix(sign)?.parse().ok()).unwrap_or(0);
                next = [start('-'), start('+')];
                file.lines.push(Line { mark, text: line, numbers: [None; 2] });
            } else if !file.lines.is_empty() {
                let numbers = [(0, '-'), (1, '+')].map(|(side, side_mark)| {
                    [side_mark, ' '].contains(&mark).then(|| {
                        next[side] += 1;
                        next[side] - 1
                    })
                });
                file.lines.push(Line { mark, text, numbers });
            } else if ["new ", "old mode", "deleted ", "rename from", "copy from", "GIT binary", "Binary "]
                .iter()
                .any(|start| line.starts_with(start))
            {
                file.remarks.push(
                    line.strip_suffix(" mode 100644")
                        .filter(|rest| rest.ends_with("file"))
                        .unwrap_or(line)
                        .trim_start_matches("GIT "),
                );
            }
        }
    }
    files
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

impl File<'_> {
    /// Gives a function that makes a line fit to show. A carriage return is spelt out only if some lines have one and
    /// others do not.
    fn line_formatter(&self) -> impl Fn(&str) -> String {
        let is_all_crlf =
            self.lines.iter().filter(|line| line.numbers != [None; 2]).all(|line| line.text.ends_with('\r'));
        move |text| {
            visible(&text::head(text.strip_suffix('\r').filter(|_| is_all_crlf).unwrap_or(text), MAX_LINE_LENGTH))
        }
    }

    /// Gives the other line of the pair, if this line is part of a change in which one line replaced one other.
    fn counterpart(&self, index: usize) -> Option<&str> {
        let mark = |index: Option<usize>| Some(self.lines.get(index?)?.mark);
        let removed = if self.lines[index].mark == '+' { index.checked_sub(1)? } else { index };
        let around = [removed.checked_sub(1), Some(removed), Some(removed + 1), Some(removed + 2)].map(mark);
        let is_a_pair = around[0] != Some('-') && around[1..3] == [Some('-'), Some('+')] && around[3] != Some('+');
        is_a_pair.then(|| self.lines[2 * removed + 1 - index].text)
    }
}

/// Splits `text` into the start that it shares with `other`, the part that differs, and the end that they share.
fn split_at_change<'a>(text: &'a str, other: &str) -> [&'a str; 3] {
    let shared = |pairs: &mut dyn Iterator<Item = (char, char)>| {
        pairs.take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum::<usize>()
    };
    let start = shared(&mut text.chars().zip(other.chars()));
    let end = text.len() - shared(&mut text[start..].chars().rev().zip(other[start..].chars().rev()));
    [&text[..start], &text[start..end], &text[end..]]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_look_like_headers_stay_lines() {
        let patch = "diff --git a/x b/y b/x b/y\nnew file mode 100644\n--- a/x\n+++ b/x\n@@ -7,2 +9,2 @@ fn f\n same\n--- é1\n+++ é2\n\
                     diff --git a/old b/new\nrename from old\nrename to new\n";
        let [first, second] = &parse_files(patch)[..] else { panic!("there are two files") };
        assert_eq!(
            [(first.name, &first.remarks[..]), (second.name, &second.remarks)],
            [("x b/y", &["new file"][..]), ("new", &["rename from old"])]
        );
        let lines: Vec<_> = first.lines[1..].iter().map(|line| (line.mark, line.numbers)).collect();
        assert_eq!(lines, [(' ', [Some(7), Some(9)]), ('-', [Some(8), None]), ('+', [None, Some(10)])]);
        assert_eq!([1, 2, 3].map(|index| first.counterpart(index)), [None, Some("++ é2"), Some("-- é1")]);
        assert_eq!(unescaped(new_name(r#""a/\303\251\"\t" "b/\303\251\"\t""#)), r#"é"\t"#);
        assert_eq!(split_at_change("let é = 10;", "let é = 1;"), ["let é = 1", "0", ";"]);
    }
}
