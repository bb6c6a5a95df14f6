//! Writes a run's log, and holds it to a size by keeping its start and its end.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, Write},
    os::unix::fs::FileExt,
    path::Path,
};

/// The room that is kept for the line which says how much was dropped.
const MARK_BYTES: u64 = 128;

pub(crate) struct Transcript {
    /// The file to which the start of the log is written as it comes, so that it survives a crash.
    start: File,
    room_in_start: usize,
    end: VecDeque<u8>,
    end_bytes: usize,
    dropped: u64,
    /// The start of a line that has been written before its end has come.
    unfinished: String,
}

pub(crate) fn ends_with(path: &Path, text: &str) -> io::Result<bool> {
    let file = File::open(path)?;
    let mut end = vec![0; text.len()];
    let Some(start) = file.metadata()?.len().checked_sub(text.len() as u64) else { return Ok(false) };
    file.read_exact_at(&mut end, start).map(|()| end == text.as_bytes())
}

impl Transcript {
    /// Opens a transcript that goes on after what the file already holds.
    pub(crate) fn open(path: &Path, limit: u64) -> io::Result<Self> {
        let start = File::options().append(true).create(true).open(path)?;
        let half = limit.saturating_sub(MARK_BYTES) / 2;
        let written = start.metadata()?.len();
        let end_bytes = half.min((2 * half).saturating_sub(written)) as usize;
        let room_in_start = half.saturating_sub(written) as usize;
        let mut transcript =
            Self { start, room_in_start, end: VecDeque::new(), end_bytes, dropped: 0, unfinished: String::new() };
        // The start stops short of its room by less than one character.
        if room_in_start < char::MAX.len_utf8() {
            transcript.push("\n[… what followed was lost when Rondo was killed …]\n");
        }
        Ok(transcript)
    }

    /// Adds whole lines. If the first is not the one that has been begun, that one is ended here and comes again whole.
    pub(crate) fn push(&mut self, text: &str) {
        if text.is_empty() {
            return;
        }
        match text.strip_prefix(&std::mem::take(&mut self.unfinished)) {
            Some(rest) => self.write(rest),
            None => self.write(&format!("\n{text}")),
        }
    }

    /// Adds what is new of a line that has not ended, unless another has been begun.
    pub(crate) fn push_unfinished(&mut self, line: &str) {
        if let Some(new) = line.strip_prefix(&self.unfinished) {
            self.write(new);
            self.unfinished.push_str(new);
        }
    }

    fn write(&mut self, text: &str) {
        let (first, rest) = text.as_bytes().split_at(text.floor_char_boundary(self.room_in_start));
        self.room_in_start = if rest.is_empty() { self.room_in_start - first.len() } else { 0 };
        // A full disk must not end the run; the loss is stated with the rest.
        if self.start.write_all(first).is_err() {
            self.dropped += first.len() as u64;
        }
        let kept = &rest[rest.len().saturating_sub(self.end_bytes)..];
        let excess = (self.end.len() + kept.len()).saturating_sub(self.end_bytes);
        self.end.drain(..excess);
        self.end.extend(kept);
        self.dropped += (excess + rest.len() - kept.len()) as u64;
    }

    /// Writes the end into the file.
    pub(crate) fn flush(&mut self) -> io::Result<()> {
        while self.end.pop_front_if(|byte| *byte & 0xc0 == 0x80).is_some() {
            self.dropped += 1;
        }
        if self.dropped > 0 {
            write!(
                self.start,
                "\n[… {} bytes dropped to stay within limits.run.log …]\n",
                std::mem::take(&mut self.dropped)
            )?;
        }
        io::copy(&mut self.end, &mut self.start).map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(limit: u64, pieces: impl Iterator<Item = String>) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut transcript = Transcript::open(file.path(), limit).unwrap();
        pieces.for_each(|piece| transcript.push(&piece));
        transcript.flush().unwrap();
        std::fs::read_to_string(file.path()).unwrap()
    }

    #[test]
    fn an_end_that_was_lost_in_a_crash_is_marked() {
        let file = tempfile::NamedTempFile::new().unwrap();
        Transcript::open(file.path(), 1000).unwrap().push(&"x".repeat(5000));
        Transcript::open(file.path(), 1000).unwrap().flush().unwrap();
        assert!(
            std::fs::read_to_string(file.path())
                .unwrap()
                .ends_with("x\n[… what followed was lost when Rondo was killed …]\n")
        );
    }

    #[test]
    fn every_byte_is_kept_or_counted() {
        let pieces = || (0..400).map(|number| format!("{number}é🦀\n"));
        let whole: String = pieces().collect();
        assert_eq!(written(whole.len() as u64 + MARK_BYTES + 8, pieces()), whole);
        for limit in 200..220 {
            let log = written(limit, pieces());
            let (start, rest) = log.split_once("\n[… ").unwrap();
            let (dropped, end) = rest.split_once(" bytes dropped to stay within limits.run.log …]\n").unwrap();
            assert!(log.len() as u64 <= limit && whole.starts_with(start) && whole.ends_with(end));
            assert_eq!(start.len() + dropped.parse::<usize>().unwrap() + end.len(), whole.len());
        }
    }
}
