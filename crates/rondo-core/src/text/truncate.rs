//! Cuts text to a length without splitting a character.

use super::sanitize::plain;

/// Gives at most `bytes` from the start of the text, followed by `…` if it was cut.
pub fn head(text: &str, bytes: usize) -> String {
    match text.floor_char_boundary(bytes) {
        end if end == text.len() => text.to_owned(),
        end => format!("{}…", &text[..end]),
    }
}

/// Turns the text into one plain line, cut after `bytes`.
pub fn one_line(text: &str, bytes: usize) -> String {
    head(&plain(&head(text, bytes * 4)).split_whitespace().collect::<Vec<_>>().join(" "), bytes)
}

/// Removes an unfinished character from the end of a piece of a longer text. The next piece will then begin with that
/// character.
pub fn drop_partial_character(piece: &mut Vec<u8>) {
    let last = piece.utf8_chunks().last().map_or(&[][..], |chunk| chunk.invalid());
    if str::from_utf8(last).is_err_and(|error| error.error_len().is_none()) {
        piece.truncate(piece.len() - last.len());
    }
}

/// The end of a stream of text, in bounded memory.
#[derive(Debug)]
pub struct Tail {
    text: String,
    bytes: usize,
    dropped: u64,
}

impl Tail {
    pub fn new(bytes: usize) -> Self {
        Self { text: String::new(), bytes, dropped: 0 }
    }

    pub fn push(&mut self, text: &str) {
        self.text.push_str(text);
        // Trimming only at twice the size keeps the copying linear in what is pushed.
        if self.text.len() > 2 * self.bytes {
            self.trim();
        }
    }

    /// Gives the kept text, and the number of bytes that came before it.
    pub fn into_parts(mut self) -> (String, u64) {
        self.trim();
        (self.text, self.dropped)
    }

    /// Gives the kept text without surrounding white space, after `…` if it was cut.
    pub fn into_text(self) -> String {
        let (text, dropped) = self.into_parts();
        format!("{}{}", if dropped > 0 { "…" } else { "" }, text.trim())
    }

    fn trim(&mut self) {
        let start = self.text.ceil_char_boundary(self.text.len().saturating_sub(self.bytes));
        self.text.drain(..start);
        self.dropped += start as u64;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tail_keeps_whole_characters_and_counts_the_rest() {
        let mut tail = Tail::new(5);
        (0..10).for_each(|_| tail.push("é"));
        assert_eq!(tail.into_parts(), ("éé".to_owned(), 16));
    }
}
