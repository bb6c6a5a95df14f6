//! Cuts a program's output at line ends, in bounded memory.

use rondo_core::text::{
    self,
    mask::{Mask, Masking},
};

/// An unfinished line is looked at anew with each piece, so a longer one waits for its end.
const LONGEST_PREVIEW: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// Holds back an unfinished line, so that no character or escape sequence is split between two pieces of text.
pub struct WholeLines {
    pending: Vec<u8>,
    longest: usize,
}

impl WholeLines {
    /// Makes a buffer from which a line of more than `longest` bytes comes out in pieces.
    pub fn new(longest: usize) -> Self {
        Self { pending: Vec::new(), longest }
    }

    /// Gives the lines that `bytes` completes.
    pub fn push(&mut self, bytes: &[u8]) -> String {
        let held = self.pending.len();
        self.pending.extend_from_slice(bytes);
        let begins_character = |byte: &u8| byte & 0xc0 != 0x80;
        let end = match bytes.iter().rposition(|byte| *byte == b'\n') {
            Some(newline) => held + newline + 1,
            None if self.pending.len() <= self.longest => return String::new(),
            None => {
                self.pending.len() - self.pending.iter().rev().take(4).position(begins_character).map_or(0, |n| n + 1)
            }
        };
        let text = String::from_utf8_lossy(&self.pending[..end]).into_owned();
        self.pending.drain(..end);
        text
    }

    /// Gives the unfinished line, if there is one, with a line end added.
    pub fn finish(&mut self) -> String {
        if self.pending.is_empty() { String::new() } else { self.push(b"\n") }
    }
}

/// Turns both of a program's streams into lines of plain text with no secret in them.
pub struct MaskedOutput([(WholeLines, Masking); 2]);

impl Default for MaskedOutput {
    fn default() -> Self {
        Self::new(&Mask::default())
    }
}

impl MaskedOutput {
    pub fn new(mask: &Mask) -> Self {
        Self([(); 2].map(|()| (WholeLines::new(16 * 1024), mask.stream())))
    }

    /// Gives the lines that `bytes` completes. They are masked after they are made plain, because an escape sequence
    /// inside a secret would otherwise let it through.
    pub fn push(&mut self, stream: Stream, bytes: &[u8]) -> Option<String> {
        let (lines, masking) = &mut self.0[stream as usize];
        let masked = masking.push(text::plain(&lines.push(bytes)).as_bytes());
        Some(String::from_utf8_lossy(&masked).into_owned()).filter(|lines| !lines.is_empty())
    }

    /// Gives what may be shown so far of a short line that has not ended, such as the dots of a test run. The whole line
    /// still comes when it ends.
    pub fn unfinished_line(&self, stream: Stream) -> String {
        let (lines, masking) = &self.0[stream as usize];
        if lines.pending.len() > LONGEST_PREVIEW {
            return String::new();
        }
        let mut bytes = lines.pending.clone();
        text::drop_partial_character(&mut bytes);
        masking.preview(&text::plain(&String::from_utf8_lossy(&bytes)))
    }

    pub fn finish(&mut self) -> impl Iterator<Item = (Stream, String)> {
        let rest = [Stream::Stdout, Stream::Stderr].map(|stream| {
            let (lines, masking) = &mut self.0[stream as usize];
            let masked = [masking.push(text::plain(&lines.finish()).as_bytes()), masking.finish()].concat();
            (stream, String::from_utf8_lossy(&masked).into_owned())
        });
        rest.into_iter().filter(|(_, line)| !line.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_chunking_splits_a_character_or_holds_more_than_the_limit() {
        let text = "één\nregel 🦀🦀🦀🦀🦀🦀 lang\nzonder eind";
        for size in 1..12 {
            let mut lines = WholeLines::new(8);
            let mut seen = String::new();
            for chunk in text.as_bytes().chunks(size) {
                seen += &lines.push(chunk);
                assert!(lines.pending.len() <= 8.max(size));
            }
            assert_eq!(seen + &lines.finish(), format!("{text}\n"));
        }
    }
}
