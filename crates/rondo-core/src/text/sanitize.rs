//! Makes text from files and agents safe to store and show.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::problem::Problem;

/// Decodes a file's text, with LF line ends and no byte-order mark.
pub fn decode(bytes: &[u8]) -> Result<String, Problem> {
    let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
    if malformed || text.contains('\0') {
        let line = text.split([char::REPLACEMENT_CHARACTER, '\0']).next().unwrap_or_default().split('\n').count();
        return Err(Problem::new("the file is not UTF-8 text", "save it as UTF-8").at_line(line as u64));
    }
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Removes escape sequences, and the characters that move a cursor or reorder what is shown.
pub fn plain(text: &str) -> String {
    // A sequence that is never ended must not swallow more than its own line.
    let lines = text.split_inclusive('\n').flat_map(|line| {
        let body = line.trim_end_matches('\n');
        anstream::adapter::strip_str(body).chain([&line[body.len()..]])
    });
    if text.chars().all(|c| is_shown(&c)) {
        return text.to_owned();
    }
    lines.flat_map(str::chars).filter(is_shown).collect()
}

/// Spells out the control characters that [`plain`] would remove. This suits code, in which it matters that they are
/// there.
pub fn visible(text: &str) -> String {
    text.chars().fold(String::with_capacity(text.len()), |mut shown, c| {
        if is_shown(&c) {
            shown.push(c)
        } else {
            shown.extend(c.escape_default())
        }
        shown
    })
}

fn is_shown(c: &char) -> bool {
    match c {
        '\n' | '\t' => true,
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => false,
        _ => !c.is_control(),
    }
}

/// Replaces each escape of half a character in JSON text, as a sender leaves who cuts a string within an emoji. JSON's
/// grammar allows those, but no Rust string can hold one.
pub fn without_lone_surrogates(json: &str) -> std::borrow::Cow<'_, str> {
    static ESCAPES: LazyLock<Regex> = LazyLock::new(|| {
        let [high, low] = ["89abAB", "c-fC-F"].map(|digits| format!(r"\\u[dD][{digits}][0-9a-fA-F]{{2}}"));
        Regex::new(&format!(r"\\\\|{high}{low}|({high}|{low})")).expect("the pattern is well formed")
    });
    ESCAPES.replace_all(
        json,
        |found: &Captures<'_>| if found.get(1).is_some() { r"\ufffd".to_owned() } else { found[0].to_owned() },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_half_an_emoji_is_replaced() {
        let json = without_lone_surrogates(r#""\ud83d \ud83d\ude00 \uDE00\ud83d\ud83d\ude00 \\ud83d""#);
        assert_eq!(serde_json::from_str::<String>(&json).unwrap(), "\u{fffd} 😀 \u{fffd}\u{fffd}😀 \\ud83d");
    }

    #[test]
    fn plain_text_cannot_drive_a_terminal() {
        assert_eq!(plain("\x1b[31mred\x1b[0m\ta\r\n\x1b]0;title\x07b\u{202e}\u{9b}\0é"), "red\ta\nbé");
        assert_eq!(plain("\x1b]never ended\nnext\n"), "\nnext\n");
    }

    #[test]
    fn a_file_in_another_encoding_is_named_with_its_line() {
        assert_eq!(decode(b"\xef\xbb\xbfa\r\nb\rc").unwrap(), "a\nb\nc");
        assert_eq!(decode(b"one\ncaf\xe9").unwrap_err().line, Some(2));
    }
}
