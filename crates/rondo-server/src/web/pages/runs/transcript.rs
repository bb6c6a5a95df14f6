//! Shows a piece of a transcript as blocks, with each tool call beside its result.
//!
//! Only the last block can still grow. The script therefore asks for the piece that begins with that block, and
//! replaces the block with it.

use anyhow::Result;
use maud::{Markup, html};
use rondo_app::runs::{self, artifacts};
use rondo_core::{
    outcome::Reason,
    run::{Run, RunStatus, TRANSCRIPT, event::MORE_INPUT},
    text,
};

use crate::web::shared::{components::sentence, visitor::Visitor, words::of_reason};

/// The most bytes of a transcript that one request shows.
const PIECE_BYTES: u64 = 256 * 1024;
/// The size at which a block is cut. It is far below a piece's size, so that each piece gets further than the last.
const BLOCK_BYTES: usize = 16 * 1024;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Step,
    Tool,
    Notice,
    Text,
}

/// Consecutive lines that are shown as one element.
#[derive(Debug, PartialEq)]
struct Block<'a> {
    kind: Kind,
    /// The position in the piece at which the block starts.
    offset: usize,
    bytes: &'a [u8],
}

/// Renders the piece that starts at the query's `from`. By default that is the last piece of a finished transcript, or
/// the first of one that is still being written.
pub(super) async fn show(visitor: &Visitor, run: &Run) -> Result<Markup> {
    let total_bytes =
        run.artifacts.iter().find(|artifact| artifact.name == TRANSCRIPT).map_or(0, |artifact| artifact.bytes);
    let from = visitor.query.get("from").parse::<u32>().map_or(total_bytes.saturating_sub(PIECE_BYTES), u64::from);
    let mut piece = match visitor.has_static("transcript") {
        true => Vec::new(),
        false => artifacts::transcript(&visitor.app, run.id, from, PIECE_BYTES).await?,
    };
    if piece.len() as u64 == PIECE_BYTES || run.status != RunStatus::Finished {
        text::drop_partial_character(&mut piece);
    }
    let end = from + piece.len() as u64;
    let is_finished = run.status == RunStatus::Finished;
    let own_path = format!("/runs/{}/transcript", run.id);
    let more = (!is_finished || (end < total_bytes && visitor.path == own_path)).then_some(own_path);
    let piece_at = |from: u64| format!("{}#conversation", visitor.here_with("from", &from.to_string()));
    let has_later = is_finished && from + PIECE_BYTES < total_bytes;
    Ok(html! {
        @if from > 0 { p.quiet { a href=(piece_at(from.saturating_sub(PIECE_BYTES))) { "Show what came before" } } }
        div #transcript .card.transcript data-static data-more=[more] tabindex="0" role="log" aria-live="off"
            aria-label="Conversation"
            data-empty=(match run.status {
                RunStatus::Queued => "The run has not begun.",
                RunStatus::Running => "The run is starting.",
                RunStatus::Waiting | RunStatus::Finished => "The run never began, or its transcript has expired.",
            }) {
            @for block in blocks(&piece) { (block.render(from)) }
        }
        @if has_later { p.quiet { a href=(piece_at(from + PIECE_BYTES)) { "Show what came after" } } }
    })
}

/// Whether the rest of the transcript is being held back. Past half of its size limit, the end of a transcript is kept
/// in memory until the run finishes.
pub(super) async fn is_buffered(visitor: &Visitor, run: &Run) -> Result<bool> {
    if run.status != RunStatus::Running {
        return Ok(false);
    }
    let half = runs::load(&visitor.app, run.id).await?.definition.limits.run.log / 2;
    Ok(!artifacts::transcript(&visitor.app, run.id, half.saturating_sub(100), 1).await?.is_empty())
}

fn blocks(piece: &[u8]) -> Vec<Block<'_>> {
    let mut blocks = Vec::<Block<'_>>::new();
    let mut offset = 0;
    for line in piece.split_inclusive(|byte| *byte == b'\n').flat_map(split_long_line) {
        let last = blocks.last_mut();
        let is_line_start = offset == 0 || piece[offset - 1] == b'\n';
        let follows_a_gap = offset == 0 || piece[..offset].ends_with(b"\n\n") || piece[..offset] == *b"\n";
        let kind = match line {
            [b'=', b'=', b' ', ..] if follows_a_gap => Kind::Step,
            [b'>', b' ', ..] if follows_a_gap => Kind::Tool,
            [b'!', b' ', ..] if is_line_start => Kind::Notice,
            _ => Kind::Text,
        };
        let continues = |last: &&mut Block<'_>| match last.kind {
            _ if last.bytes.len() >= BLOCK_BYTES => false,
            // A notice can come between a call and its result.
            Kind::Tool => kind == Kind::Notice || line.starts_with(b"    ") || line.starts_with(MORE_INPUT.as_bytes()),
            Kind::Text => kind == Kind::Text,
            Kind::Step | Kind::Notice => false,
        };
        match last.filter(continues) {
            Some(last) => last.bytes = &piece[last.offset..offset + line.len()],
            None => blocks.push(Block { kind, offset, bytes: line }),
        }
        offset += line.len();
    }
    blocks
}

/// Cuts a very long line between its characters.
fn split_long_line(mut line: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let end = (BLOCK_BYTES..line.len())
            .take(4)
            .find(|index| line[*index] & 0xc0 != 0x80)
            .unwrap_or(line.len().min(BLOCK_BYTES + 4));
        line.split_off(..end).filter(|part| !part.is_empty())
    })
}

impl Block<'_> {
    fn render(&self, from: u64) -> Markup {
        let words = text::plain(&String::from_utf8_lossy(self.bytes));
        let offset = from + self.offset as u64;
        let after_mark = words.split_once(' ').unwrap_or_default().1.trim_end();
        let words = words.trim_matches('\n');
        html! {
            @match self.kind {
                Kind::Step => h3 data-from=(offset) { (step_in_words(after_mark)) },
                Kind::Notice => p.notice data-from=(offset) { (sentence(after_mark)) },
                Kind::Text => pre data-from=(offset) { (words) },
                Kind::Tool => div data-from=(offset) { (tool_call(after_mark, offset)) },
            }
        }
    }
}

/// The last step names the run's ending by its codes, as in `failed (agent_error): DETAIL`.
fn step_in_words(title: &str) -> String {
    let (codes, detail) = title.split_once(": ").unwrap_or((title, ""));
    let reason = codes.strip_suffix(')').and_then(|codes| codes.split_once(" (")?.1.parse::<Reason>().ok());
    match reason.map(|reason| of_reason(reason).headline) {
        Some(headline) if detail.is_empty() => headline.to_owned(),
        Some(headline) => format!("{headline}: {detail}"),
        None => title.to_owned(),
    }
}

fn tool_call(words: &str, offset: u64) -> Markup {
    let (tool, rest) = words.split_once(": ").unwrap_or((words.trim_end_matches(':'), ""));
    let mut lines = rest.lines().peekable();
    let mut input = vec![lines.next().unwrap_or_default()];
    input.extend(std::iter::from_fn(|| {
        lines.next_if(|line| line.starts_with(MORE_INPUT)).map(|line| &line[MORE_INPUT.len()..])
    }));
    let (notices, result): (Vec<_>, Vec<_>) = lines.partition(|line| line.starts_with("! "));
    let result = result.iter().map(|line| line.strip_prefix("    ").unwrap_or(line)).collect::<Vec<_>>().join("\n");
    let failure = result.strip_prefix("(failed) ");
    let result = failure.unwrap_or(&result);
    html! {
        details.tool id={ "tool-" (offset) } open[failure.is_some()] {
            summary {
                span.call { b { (tool) } " " (text::one_line(input[0], 200)) }
                span.result { @if failure.is_some() { span.removed { "Failed " } } (text::one_line(result, 200)) }
            }
            div { pre.call { (input.join("\n")) } pre.result { (result) } }
        }
        @for notice in notices { p.notice { (sentence(&notice[2..])) } }
    }
}

#[cfg(test)]
mod tests {
    use rondo_core::run::event::Event;

    use super::*;

    #[test]
    fn resuming_from_the_last_block_gives_the_blocks_of_the_whole() {
        let events = [
            Event::step("Attempt 1"),
            Event::notice("slow"),
            Event::message("Looking.\n\n> not a tool\n! nor a notice"),
            Event::tool_call("Bash", "ls\n-l"),
            Event::notice("refused"),
            Event::tool_result("a\n\n== b", true),
            Event::Output(format!("{}\n", "é".repeat(BLOCK_BYTES))),
        ];
        let whole: String = events.iter().map(Event::transcript).collect();
        let all = blocks(whole.as_bytes());
        let kinds: Vec<Kind> =
            all.iter().filter(|block| !block.bytes.trim_ascii().is_empty()).map(|block| block.kind).collect();
        assert_eq!(kinds, [Kind::Step, Kind::Notice, Kind::Text, Kind::Tool, Kind::Text, Kind::Text]);
        for block in &all {
            let again = &blocks(&whole.as_bytes()[block.offset..])[0];
            assert_eq!(
                (again.kind, str::from_utf8(again.bytes).unwrap()),
                (block.kind, str::from_utf8(block.bytes).unwrap())
            );
        }
    }
}
