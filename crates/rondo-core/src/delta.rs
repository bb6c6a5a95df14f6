//! Describes one text by what it shares with another.
//!
//! Deltas can be composed without the texts in between being made. So the oldest of thousands of large patches, each
//! stored as a delta from the next, is read in about the time that its own bytes take.

use std::{collections::HashMap, ops::Range};

/// A shorter match takes more bytes to describe than it has.
const SHORTEST_COPY: usize = 24;

/// The pieces of a text, in order.
#[derive(Debug, Default, PartialEq)]
pub struct Delta(Vec<Piece>);

#[derive(Debug, PartialEq)]
enum Piece {
    /// These bytes of the base.
    Copy(Range<usize>),
    Literal(Vec<u8>),
}

impl Delta {
    /// Describes `text` by the lines that `base` has too.
    pub fn between(base: &[u8], text: &[u8]) -> Self {
        let mut first_at = HashMap::new();
        let mut offset = 0;
        for line in lines(base) {
            if line.len() >= SHORTEST_COPY {
                first_at.entry(line).or_insert(offset);
            }
            offset += line.len();
        }
        let mut delta = Self::default();
        // Where the base would go on after the last match. A changed line is usually followed by unchanged ones.
        let mut expected = 0;
        let mut position = 0;
        for line in lines(text) {
            let continues_at = |start: usize| base.get(start..)?.starts_with(line).then_some(start);
            let after_one_line = expected + lines(&base[expected..]).next().map_or(0, <[u8]>::len);
            match continues_at(expected)
                .or_else(|| first_at.get(line).copied())
                .or_else(|| continues_at(after_one_line))
                // Bytes that change in place may add or remove line ends, but move nothing that follows them.
                .or_else(|| continues_at(position))
                .or_else(|| continues_at((base.len() + position).checked_sub(text.len())?))
            {
                Some(start) => {
                    expected = start + line.len();
                    delta.push(Piece::Copy(start..expected));
                }
                None => delta.push(Piece::Literal(line.to_vec())),
            }
            position += line.len();
        }
        delta
    }

    /// Makes the text. It gives `None` if `base` is not the one that the delta was made for.
    pub fn apply(&self, base: &[u8]) -> Option<Vec<u8>> {
        let mut text = Vec::new();
        for piece in &self.0 {
            text.extend_from_slice(match piece {
                Piece::Copy(range) => base.get(range.clone())?,
                Piece::Literal(bytes) => bytes,
            });
        }
        Some(text)
    }

    /// Gives the same text as a delta from the base of `of_base`, which describes this delta's own base.
    pub fn through(self, of_base: &Self) -> Option<Self> {
        let ends: Vec<usize> = of_base
            .0
            .iter()
            .scan(0, |end, piece| {
                *end += piece.len();
                Some(*end)
            })
            .collect();
        let mut composed = Self::default();
        for piece in self.0 {
            let Piece::Copy(mut wanted) = piece else {
                composed.push(piece);
                continue;
            };
            while !wanted.is_empty() {
                let index = ends.partition_point(|end| *end <= wanted.start);
                let source = of_base.0.get(index)?;
                let skipped = wanted.start - (ends[index] - source.len());
                let length = wanted.len().min(source.len() - skipped);
                composed.push(match source {
                    Piece::Copy(range) => Piece::Copy(range.start + skipped..range.start + skipped + length),
                    Piece::Literal(bytes) => Piece::Literal(bytes[skipped..skipped + length].to_vec()),
                });
                wanted.start += length;
            }
        }
        Some(composed)
    }

    /// Gives the stored form: a line `copy START LENGTH`, or a line `literal LENGTH` and those bytes, for each piece.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut stored = Vec::new();
        for piece in &self.0 {
            match piece {
                Piece::Copy(range) => stored.extend(format!("copy {} {}\n", range.start, range.len()).bytes()),
                Piece::Literal(bytes) => {
                    stored.extend(format!("literal {}\n", bytes.len()).bytes());
                    stored.extend_from_slice(bytes);
                }
            }
        }
        stored
    }

    pub fn from_bytes(mut stored: &[u8]) -> Option<Self> {
        let mut delta = Self::default();
        while let Some(line) = lines(stored).next() {
            stored = &stored[line.len()..];
            match str::from_utf8(line).ok()?.split_whitespace().collect::<Vec<_>>()[..] {
                ["copy", start, length] => {
                    let start: usize = start.parse().ok()?;
                    delta.push(Piece::Copy(start..start.checked_add(length.parse().ok()?)?));
                }
                ["literal", length] => {
                    let (bytes, rest) = stored.split_at_checked(length.parse().ok()?)?;
                    delta.push(Piece::Literal(bytes.to_vec()));
                    stored = rest;
                }
                _ => return None,
            }
        }
        Some(delta)
    }

    fn push(&mut self, piece: Piece) {
        match (self.0.last_mut(), piece) {
            (Some(Piece::Copy(last)), Piece::Copy(next)) if last.end == next.start => last.end = next.end,
            (Some(Piece::Literal(last)), Piece::Literal(next)) => last.extend(next),
            (_, piece) => self.0.push(piece),
        }
    }
}

impl Piece {
    fn len(&self) -> usize {
        match self {
            Self::Copy(range) => range.len(),
            Self::Literal(bytes) => bytes.len(),
        }
    }
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|byte| *byte == b'\n')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_of_many_versions_is_made_from_the_last_and_small_deltas() {
        let mut random = fastrand::Rng::with_seed(16);
        let mut file: Vec<Vec<u8>> = Vec::new();
        let mut versions = Vec::new();
        for _ in 0..60 {
            for _ in 0..5 {
                let line = (0..random.usize(0..60)).map(|_| random.u8(..)).chain([b'\n']).collect();
                file.insert(random.usize(0..=file.len()), line);
            }
            file.remove(random.usize(0..file.len()));
            versions.push(file.concat());
        }
        let stored: Vec<Vec<u8>> =
            versions.windows(2).map(|pair| Delta::between(&pair[1], &pair[0]).to_bytes()).collect();
        assert!(stored.iter().all(|delta| delta.len() < 1000));
        for (index, version) in versions.iter().enumerate().take(stored.len()) {
            let deltas = stored[index..].iter().map(|bytes| Delta::from_bytes(bytes).unwrap());
            let composed = deltas.reduce(|so_far, next| so_far.through(&next).unwrap()).unwrap();
            assert_eq!(composed.apply(versions.last().unwrap()).as_ref(), Some(version));
        }
    }

    #[test]
    fn a_damaged_delta_or_a_wrong_base_gives_nothing() {
        assert_eq!(Delta::from_bytes(b"literal 9\nshort"), None);
        assert_eq!(Delta::from_bytes(b"copy 2 9\n").unwrap().apply(b"short"), None);
    }
}
