//! Renders the lines of one file of a diff, with their numbers, their colours and the changed part of each replaced line.

use std::ops::Range;

use maud::{Markup, html};
use rondo_core::text::{self, counted, visible};

use super::{
    patch::{File, Line},
    syntax::{Coloured, Highlighter},
};

/// The most lines of one file that are shown. A browser is slow with more.
const MOST_LINES: usize = 20_000;
const LONGEST_LINE: usize = 2000;
/// A browser lays out only those blocks of so many lines that are in view.
const BLOCK_LINES: usize = 100;

pub(crate) fn lines(file: &File<'_>, has_colours: bool) -> Markup {
    let lines: Vec<Line<'_>> = file.lines().take(MOST_LINES).collect();
    // A carriage return is spelt out only if some lines have one and others do not.
    let is_all_crlf = lines.iter().filter(|line| line.numbers != [None; 2]).all(|line| line.text.ends_with('\r'));
    let shown = |line: &Line<'_>| {
        visible(&text::head(line.text.strip_suffix('\r').filter(|_| is_all_crlf).unwrap_or(line.text), LONGEST_LINE))
    };
    let texts: Vec<String> = lines.iter().map(shown).collect();
    let colours = colours(has_colours.then(|| Highlighter::for_file(&file.name)).flatten(), &lines, &texts);
    html! {
        @for start in (0..lines.len()).step_by(BLOCK_LINES) {
            .lines.whole[start + BLOCK_LINES <= lines.len()] { @for index in start..lines.len().min(start + BLOCK_LINES) {
                @let Line { mark, numbers: [old, new], .. } = lines[index];
                @let changed = counterpart(&lines, index).map_or(0..0, |other| changed_part(&texts[index], &texts[other]));
                div data-mark=(mark) data-old=[old] data-new=[new] { code { (pieces(&texts[index], &colours[index], changed)) } }
            } }
        }
        @if file.length > MOST_LINES {
            p.rest {
                "The patch has " (counted((file.length - MOST_LINES) as u64, "more line"))
                " of this file. Download it to read them."
            }
        }
    }
}

/// Removed lines are read on from the line before them, and leave no trace in how the new lines are read.
fn colours(highlighter: Option<Highlighter>, lines: &[Line<'_>], texts: &[String]) -> Vec<Coloured> {
    let Some(mut new) = highlighter else { return vec![Coloured::new(); lines.len()] };
    let mut old: Option<Highlighter> = None;
    let colour = |(line, text): (&Line<'_>, &String)| {
        old.take_if(|_| line.mark != '-');
        match line.mark {
            '-' => old.get_or_insert_with(|| new.clone()).next_line(text),
            '+' | ' ' => new.next_line(text),
            _ => {
                new.restart();
                Coloured::new()
            }
        }
    };
    lines.iter().zip(texts).map(colour).collect()
}

fn pieces(text: &str, coloured: &Coloured, changed: Range<usize>) -> Markup {
    let part = |within: Range<usize>| {
        let mut cuts: Vec<usize> = coloured
            .iter()
            .flat_map(|(range, _)| [range.start, range.end])
            .filter(|cut| within.contains(cut))
            .collect();
        cuts.extend([within.start, within.end]);
        cuts.sort_unstable();
        cuts.dedup();
        html! { @for cut in cuts.windows(2) {
            @let piece = &text[cut[0]..cut[1]];
            @match coloured.iter().find(|(range, _)| range.contains(&cut[0])) {
                Some((_, class)) => span class=(class) { (piece) },
                None => (piece),
            }
        } }
    };
    html! {
        @if changed.is_empty() { (part(0..text.len())) } @else {
            (part(0..changed.start)) mark { (part(changed.clone())) } (part(changed.end..text.len()))
        }
    }
}

/// Gives the other line of the pair, if this line is part of a change in which one line replaced one other.
fn counterpart(lines: &[Line<'_>], index: usize) -> Option<usize> {
    let mark = |index: Option<usize>| Some(lines.get(index?)?.mark);
    let removed = if lines[index].mark == '+' { index.checked_sub(1)? } else { index };
    let around = [removed.checked_sub(1), Some(removed), Some(removed + 1), Some(removed + 2)].map(mark);
    let is_a_pair = around[0] != Some('-') && around[1..3] == [Some('-'), Some('+')] && around[3] != Some('+');
    is_a_pair.then(|| 2 * removed + 1 - index)
}

/// Gives what lies between the start and the end that `text` shares with `other`.
fn changed_part(text: &str, other: &str) -> Range<usize> {
    let shared = |pairs: &mut dyn Iterator<Item = (char, char)>| {
        pairs.take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum::<usize>()
    };
    let start = shared(&mut text.chars().zip(other.chars()));
    start..text.len() - shared(&mut text[start..].chars().rev().zip(other[start..].chars().rev()))
}

#[cfg(test)]
mod tests {
    use super::{super::patch::files, *};

    #[test]
    fn a_replaced_line_has_its_colours_and_its_changed_part() {
        let patch = "diff --git a/a.rs b/a.rs\n@@ -1 +1 @@\n-let é = 10; // <b>\n+let é = 1; // <b>\n";
        let rendered = lines(&files(patch)[0], true).into_string();
        let removed = r#"<span class="keyword">let</span> é = <span class="constant">1</span><mark><span class="constant">0</span></mark>; <span class="comment">// &lt;b&gt;</span>"#;
        assert!(rendered.contains(removed), "{rendered}");
    }
}
