//! Unpacks the binary hunks of a git patch, and packs them again.
//!
//! git deflates such a hunk and writes it in base 85, so one changed byte changes all that follows it. Two patches can
//! only be compared once their hunks are unpacked.

use std::io::{Read, Write};

use flate2::{Compression, read::ZlibDecoder, write::ZlibEncoder};

const DIGITS: &[u8; 85] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
/// A line begins with the letter that says how many bytes it holds.
const LENGTHS: &[u8; 52] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/// Gives the patch with the plain bytes of each hunk, unless one is damaged or the result would be over `largest`.
pub(super) fn unpack(mut patch: &[u8], largest: usize) -> Option<Vec<u8>> {
    let mut unpacked = Vec::new();
    while let Some(line) = take_line(&mut patch) {
        unpacked.extend_from_slice(line);
        let Some(size) = size_of_hunk(line) else { continue };
        let end = unpacked.len().checked_add(size).filter(|end| *end <= largest)?;
        let mut deflated = Vec::new();
        while let Some(line) = take_line(&mut patch).filter(|line| *line != b"\n") {
            deflated.extend(decode_line(line.strip_suffix(b"\n")?)?);
        }
        ZlibDecoder::new(&deflated[..]).take(size as u64).read_to_end(&mut unpacked).ok()?;
        (unpacked.len() == end).then_some(())?;
    }
    Some(unpacked)
}

/// Undoes [`unpack`]. The patch makes the same change, though its hunks may be deflated otherwise than by git.
pub(super) fn pack(mut unpacked: &[u8]) -> Option<Vec<u8>> {
    let mut patch = Vec::new();
    while let Some(line) = take_line(&mut unpacked) {
        patch.extend_from_slice(line);
        let Some(size) = size_of_hunk(line) else { continue };
        let mut deflater = ZlibEncoder::new(Vec::new(), Compression::fast());
        deflater.write_all(unpacked.split_off(..size)?).ok()?;
        deflater.finish().ok()?.chunks(LENGTHS.len()).for_each(|bytes| encode_line(bytes, &mut patch));
        patch.push(b'\n');
    }
    Some(patch)
}

fn take_line<'a>(text: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = text.split_inclusive(|byte| *byte == b'\n').next()?.len();
    text.split_off(..length)
}

/// Reads a hunk's first line. No other line of a patch can look like one, because those of a text have a mark in front.
fn size_of_hunk(line: &[u8]) -> Option<usize> {
    let size = line.strip_prefix(b"literal ").or(line.strip_prefix(b"delta "))?;
    str::from_utf8(size).ok()?.trim_end().parse().ok()
}

fn decode_line(line: &[u8]) -> Option<Vec<u8>> {
    let place_in = |alphabet: &[u8], letter: &u8| alphabet.iter().position(|known| known == letter);
    let (length, digits) = line.split_first()?;
    let mut bytes = Vec::new();
    for group in digits.chunks(5) {
        let value = group.iter().try_fold(0, |value: u64, digit| Some(value * 85 + place_in(DIGITS, digit)? as u64))?;
        bytes.extend(u32::try_from(value).ok()?.to_be_bytes());
    }
    bytes.truncate(place_in(LENGTHS, length)? + 1);
    Some(bytes)
}

fn encode_line(bytes: &[u8], patch: &mut Vec<u8>) {
    patch.push(LENGTHS[bytes.len() - 1]);
    for group in bytes.chunks(4) {
        let value = u32::from_be_bytes(std::array::from_fn(|index| group.get(index).copied().unwrap_or(0)));
        patch.extend((0..5).rev().map(|place| DIGITS[(value / 85_u32.pow(place) % 85) as usize]));
    }
    patch.push(b'\n');
}
