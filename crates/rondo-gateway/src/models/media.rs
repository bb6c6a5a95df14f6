//! Puts upper bounds on the tokens of pictures and documents. A few bytes can describe a large one, so their size says
//! little.

use std::{io::Read, sync::LazyLock};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::read::ZlibDecoder;
use regex::bytes::Regex;

use super::api::Api;

/// The cap on a document's tokens. No model takes a longer input, and a request that is refused costs nothing.
const LARGEST_CONTEXT: u64 = 1_050_000;
/// The allowance for a page's picture and its text together. Providers give 3,000 to 8,000 for a dense page, but no
/// maximum.
const TOKENS_PER_PAGE: u64 = 10_000;
/// The allowance for each byte of sound, or of a compressed document such as Word's.
const TOKENS_PER_BYTE: u64 = 8;
/// The most bytes that are inflated from all the object streams of one PDF.
const MAX_INFLATED_BYTES: u64 = 16 << 20;

/// Bounds the tokens of a picture in base64 or in a `data:` URL. OpenAI's models count either tiles, for at most 1,445
/// tokens, or patches of 32 pixels at up to 2.46 tokens each. Anthropic's count one token for each patch of 28 pixels.
pub(super) fn image_tokens(api: Api, model: &str, data: &str) -> u64 {
    let most = if api == Api::Messages { 8_000 } else { 50_000 };
    // This one model counts 33 times as many tokens for a picture as the others.
    let size = imagesize::blob_size(&decode(data)).ok().filter(|_| !model.contains("4o-mini"));
    size.map_or(most, |size| {
        let patches = (size.width as u64).div_ceil(28).saturating_mul((size.height as u64).div_ceil(28));
        (patches.saturating_mul(5) / 2 + 1_500).min(most)
    })
}

/// Bounds the tokens of a document or a sound, for use where the provider cannot count them.
pub(super) fn document_tokens(data: &str) -> u64 {
    let bytes = decode(data);
    let tokens = match bytes.starts_with(b"%PDF") {
        true => pdf_pages(&bytes).map_or(LARGEST_CONTEXT, |pages| pages * TOKENS_PER_PAGE),
        false => data.len() as u64 * TOKENS_PER_BYTE + TOKENS_PER_PAGE,
    };
    tokens.min(LARGEST_CONTEXT)
}

fn decode(data: &str) -> Vec<u8> {
    BASE64_STANDARD.decode(data.split_once(',').map_or(data, |(_, data)| data)).unwrap_or_default()
}

/// Counts the page objects, those inside compressed object streams too. Gives `None` if some of those cannot be read.
///
/// The file is an agent's, so it is searched in bounded time and memory instead of being given to a PDF parser.
fn pdf_pages(pdf: &[u8]) -> Option<u64> {
    static PAGE: LazyLock<Regex> = LazyLock::new(|| pattern(r"/Type\s*/Page\b"));
    static OBJECT_STREAM: LazyLock<Regex> = LazyLock::new(|| pattern(r"/ObjStm\b.*?stream\r?\n"));
    let mut pages = PAGE.find_iter(pdf).count();
    let mut bytes_left = MAX_INFLATED_BYTES;
    for start in OBJECT_STREAM.find_iter(pdf) {
        let mut decoder = ZlibDecoder::new(&pdf[start.end()..]).take(bytes_left);
        let mut objects = Vec::new();
        decoder.read_to_end(&mut objects).ok()?;
        let work = (objects.len() as u64).max(decoder.get_ref().total_in()).max(1024);
        bytes_left = bytes_left.checked_sub(work + 1)?;
        pages += PAGE.find_iter(&objects).count();
    }
    // A file that is too short to hide anything may have no page at all.
    (pages > 0 || pdf.len() < 1024).then_some(pages.max(1) as u64)
}

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?s-u){text}")).expect("the pattern is well formed")
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::{Compression, write::ZlibEncoder};

    use super::*;

    fn png(width: u32, height: u32) -> String {
        let header =
            [&b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"[..], &width.to_be_bytes(), &height.to_be_bytes(), &[8, 2, 0, 0, 0]];
        format!("data:image/png;base64,{}", BASE64_STANDARD.encode(header.concat()))
    }

    #[test]
    fn a_picture_is_bounded_by_its_pixels_and_an_unreadable_one_by_the_dearest() {
        let tokens = |data: &str| image_tokens(Api::Responses, "gpt-6.2-sol", data);
        assert_eq!([&png(8, 8), &png(6000, 6000), "AAAA"].map(tokens), [1502, 50_000, 50_000]);
    }

    #[test]
    fn pages_are_found_inside_compressed_object_streams() {
        let mut objects = ZlibEncoder::new(Vec::new(), Compression::best());
        objects.write_all("<</Type /Page>>".repeat(40).as_bytes()).unwrap();
        let start = b"%PDF-1.7\n<</Type/Pages>> <</Type/Page>> <</Type/ObjStm/Filter/FlateDecode>>stream\r\n";
        let tokens = |stream: &[u8]| document_tokens(&BASE64_STANDARD.encode([start, stream].concat()));
        assert_eq!(tokens(&objects.finish().unwrap()), 41 * TOKENS_PER_PAGE);
        assert_eq!(tokens(b"encrypted"), LARGEST_CONTEXT);
    }
}
