//! Hides secrets in what is stored or shown.
//!
//! A mask finds a secret as it is, line by line, inside JSON, in a URL and in base64. That guards against accidents. An
//! agent that means to leak one can always encode it some other way.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    io::{self, Read},
    sync::Arc,
};

use aho_corasick::{AhoCorasick, AhoCorasickKind, MatchKind};
use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use serde_json::Value;

use crate::{problem::Problem, text};

/// The length of the shortest secret that is masked. Anything shorter would be found all over ordinary text.
pub const SHORTEST: usize = 6;
/// The greatest size of one run's secrets together. Finding them takes some hundred times as much memory.
pub const MOST_BYTES: usize = 256 * 1024;

/// A set of secrets to hide. The default hides nothing, and costs nothing.
#[derive(Clone, Default)]
pub struct Mask(Option<Arc<Finder>>);

struct Finder {
    patterns: AhoCorasick,
    labels: Vec<String>,
    /// The patterns in order, in which those that begin with a text are found by halving.
    sorted: Vec<String>,
}

/// The state of masking a stream, however that is cut into pieces. No pattern holds a line end, so only an unfinished
/// line is ever held back.
pub struct Masking {
    mask: Mask,
    held: Vec<u8>,
}

/// A reader that masks the bytes of another.
pub struct Masked<R> {
    source: Option<R>,
    masking: Masking,
    ready: io::Cursor<Vec<u8>>,
}

impl Mask {
    /// Builds a mask from each secret's name and value.
    pub fn new<'a>(secrets: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let labelled = |(name, value)| spellings(value).map(move |spelling| (spelling, format!("[secret {name}]")));
        Self::from_patterns(secrets.into_iter().flat_map(labelled).collect())
    }

    /// Builds a mask from each pattern and its label.
    fn from_patterns(all: BTreeMap<String, String>) -> Self {
        let finder = (!all.is_empty()).then(|| {
            // By default the library builds a table, which takes 3,000 bytes for each byte of a secret.
            let kind = Some(AhoCorasickKind::ContiguousNFA);
            let patterns = AhoCorasick::builder().kind(kind).match_kind(MatchKind::LeftmostLongest).build(all.keys());
            let (sorted, labels) = all.into_iter().unzip();
            Finder { patterns: patterns.expect("secrets are few and short"), labels, sorted }
        });
        Self(finder.map(Arc::new))
    }

    /// Gives a mask that finds this one's labels, which stand where a secret has been masked.
    pub fn of_labels(&self) -> Self {
        let labels = self.0.iter().flat_map(|finder| &finder.labels).collect::<BTreeSet<_>>();
        Self::from_patterns(labels.into_iter().map(|label| (label.clone(), label.clone())).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn text<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.0.as_ref().filter(|finder| finder.patterns.is_match(text)) {
            Some(finder) => finder.patterns.replace_all(text, &finder.labels).into(),
            None => text.into(),
        }
    }

    /// Masks every string and key. Each one is made plain first, because an escape sequence could otherwise hide a
    /// secret until it is shown.
    pub fn json(&self, value: &mut Value) {
        let hidden = |text: &str| match self.text(&text::plain(text)) {
            Cow::Owned(masked) => masked,
            Cow::Borrowed(_) => self.text(text).into_owned(),
        };
        match value {
            _ if self.is_empty() => {}
            Value::String(text) => *text = hidden(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.json(item)),
            Value::Object(fields) => {
                fields.values_mut().for_each(|field| self.json(field));
                *fields = std::mem::take(fields).into_iter().map(|(key, field)| (hidden(&key), field)).collect();
            }
            Value::Number(number) => {
                if let Cow::Owned(masked) = self.text(&number.to_string()) {
                    *value = masked.into();
                }
            }
            Value::Null | Value::Bool(_) => {}
        }
    }

    pub fn stream(&self) -> Masking {
        Masking { mask: self.clone(), held: Vec::new() }
    }

    pub fn reader<R: Read>(&self, source: R) -> Masked<R> {
        Masked { source: Some(source), masking: self.stream(), ready: io::Cursor::default() }
    }

    /// Gives the label of the first secret that a file holds.
    pub fn find(&self, mut source: impl Read) -> io::Result<Option<&str>> {
        let Some(Finder { patterns, labels, .. }) = self.0.as_deref() else { return Ok(None) };
        let mut window = Vec::new();
        while source.by_ref().take(1 << 20).read_to_end(&mut window)? > 0 {
            if let Some(found) = patterns.find(&window) {
                return Ok(Some(&labels[found.pattern()]));
            }
            window.drain(..window.len().saturating_sub(patterns.max_pattern_len()));
        }
        Ok(None)
    }
}

impl Masking {
    /// Takes the next piece of the stream, and gives what is safe to pass on. It never splits a character.
    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        let Some(finder) = &self.mask.0 else { return bytes.to_vec() };
        self.held.extend_from_slice(bytes);
        let after_lines = self.held.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        let before_any_open_match = self.held.len().saturating_sub(finder.patterns.max_pattern_len());
        let inside_character =
            self.held[before_any_open_match..].iter().take(3).take_while(|byte| *byte & 0xc0 == 0x80).count();
        self.release(after_lines.max(before_any_open_match + inside_character))
    }

    /// Masks a line that has not ended, and leaves off an end that may turn out to begin a secret. It takes nothing from
    /// the stream, which still brings the whole line.
    pub fn preview(&self, line: &str) -> String {
        let Some(finder) = &self.mask.0 else { return line.to_owned() };
        if !self.held.is_empty() {
            return String::new();
        }
        let may_begin_a_secret = |start: &usize| {
            let rest = &line[*start..];
            let first = finder.sorted.partition_point(|pattern| pattern.as_str() <= rest);
            finder.sorted.get(first).is_some_and(|pattern| pattern.starts_with(rest))
        };
        let end = line.char_indices().map(|(start, _)| start).find(may_begin_a_secret).unwrap_or(line.len());
        // A whole secret that the cut would go through is left off too.
        let end =
            finder.patterns.find_iter(line).find(|found| found.range().contains(&end)).map_or(end, |it| it.start());
        self.mask.text(&line[..end]).into_owned()
    }

    pub fn finish(&mut self) -> Vec<u8> {
        self.release(self.held.len())
    }

    /// Gives what lies before `end`, and the whole of a secret that begins there.
    fn release(&mut self, end: usize) -> Vec<u8> {
        let Some(finder) = &self.mask.0 else { return Vec::new() };
        let mut released = Vec::new();
        let mut done = 0;
        for found in finder.patterns.find_iter(&self.held).take_while(|found| found.start() < end) {
            released.extend_from_slice(&self.held[done..found.start()]);
            released.extend_from_slice(finder.labels[found.pattern()].as_bytes());
            done = found.end();
        }
        released.extend(self.held.drain(..end.max(done)).skip(done));
        released
    }
}

impl<R: Read> Read for Masked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.ready.position() == self.ready.get_ref().len() as u64
            && let Some(source) = &mut self.source
        {
            let mut chunk = Vec::new();
            self.ready = io::Cursor::new(match source.take(1 << 18).read_to_end(&mut chunk)? {
                0 => {
                    self.source = None;
                    self.masking.finish()
                }
                _ => self.masking.push(&chunk),
            });
        }
        self.ready.read(buffer)
    }
}

/// Lists the forms in which a secret's value is looked for.
fn spellings(value: &str) -> impl Iterator<Item = String> {
    let in_json = |text: &String| {
        let quoted = Value::from(text.as_str()).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    };
    let whole = value.trim().to_owned();
    let lines = whole.lines().flat_map(|line| [line.trim().to_owned(), text::plain(line.trim())]);
    let mut all: Vec<String> = lines.collect();
    let in_url: String = url::form_urlencoded::byte_serialize(whole.as_bytes()).collect();
    let in_ascii = |c: char| match c.is_ascii() {
        true => c.to_string(),
        false => c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect(),
    };
    let once = in_json(&whole);
    all.extend([in_url.replace('+', "%20"), in_url, in_json(&once), once.chars().map(in_ascii).collect(), once]);
    // Base64 spells bytes in one of three ways, by where they begin. The characters that are shared with neighbouring
    // bytes are left out.
    all.extend((0..3).filter(|_| whole.len() >= 2 * SHORTEST).map(|shift: usize| {
        let encoded = BASE64_STANDARD_NO_PAD.encode([&vec![0; shift], whole.as_bytes()].concat());
        encoded[(shift * 8).div_ceil(6)..(shift + whole.len()) * 8 / 6].to_owned()
    }));
    all.into_iter().filter(move |spelling| whole.len() >= SHORTEST && spelling.len() >= SHORTEST)
}

/// Checks that a new secret can be masked, which takes a line that is long enough.
pub fn check_maskable(value: &str) -> Result<(), Problem> {
    if value.lines().any(|line| line.trim().len() >= SHORTEST) {
        return Ok(());
    }
    let remedy = format!("give at least {SHORTEST} bytes; put what is not secret in an environment's `variables`");
    Err(Problem::new("it is too short to be masked", remedy))
}

/// Guesses whether a value is a secret, where secrets come mixed with settings. Masking a word such as `production`
/// would spoil every patch that has it.
pub fn looks_secret(name: &str, value: &str) -> bool {
    let secret_words = ["auth", "key", "token", "secret", "cookie", "pass", "pwd", "credential"];
    value.len() >= 20 || secret_words.iter().any(|word| name.to_lowercase().contains(word))
}

#[cfg(test)]
mod tests {
    use std::sync::OnceLock;

    use base64::prelude::BASE64_STANDARD;
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;

    const VALUE: &str = "tök\"en 51/c2e07";

    fn mask() -> Mask {
        let secrets = [("A", VALUE), ("PEM", "-----\r\nfirst-line\r\nsecond-line\r\n"), ("SHORT", "yes")];
        static MASK: OnceLock<Mask> = OnceLock::new();
        MASK.get_or_init(|| Mask::new(secrets)).clone()
    }

    #[test]
    fn a_secret_is_found_in_its_usual_spellings() {
        let in_base64 = |before: &str| BASE64_STANDARD.encode(format!("{before}{VALUE}\n"));
        let spelt = [
            json!(VALUE).to_string(),
            json!(json!(VALUE).to_string()).to_string(),
            r#"t\u00f6k\"en 51/c2e07"#.into(),
            "?key=t%C3%B6k%22en%2051%2Fc2e07".into(),
            in_base64(""),
            in_base64("u"),
            in_base64("u:"),
        ];
        for text in spelt {
            assert!(mask().text(&text).contains("[secret A]"), "{text}");
        }
        assert_eq!(mask().text("yes, second-line"), "yes, [secret PEM]");
    }

    #[test]
    fn a_long_secret_takes_little_memory() {
        let long: String = (0..4000).map(|number| BASE64_STANDARD.encode(format!("{number:012}"))).collect();
        let finder = Mask::new([("LONG", long.as_str())]).0.unwrap();
        assert!(finder.patterns.memory_usage() < 200 * long.len(), "{}", finder.patterns.memory_usage());
    }

    #[test]
    fn an_escape_sequence_does_not_hide_a_secret_in_json() {
        let mut value = json!({"first-line": ["first\x1b[0m-line", "\x1b[1mbold"]});
        mask().json(&mut value);
        assert_eq!(value, json!({"[secret PEM]": ["[secret PEM]", "\x1b[1mbold"]}));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..ProptestConfig::default() })]

        #[test]
        fn no_chunking_changes_the_result(
            parts in prop::collection::vec(prop::sample::select(vec![VALUE, "first-line", "first", "\n", "🦀", "x"]), 0..60),
            size in 1..50usize,
        ) {
            let text = parts.concat();
            let mut masking = mask().stream();
            let mut seen: Vec<u8> = text.as_bytes().chunks(size).flat_map(|chunk| masking.push(chunk)).collect();
            seen.extend(masking.finish());
            let expected = mask().text(&text).into_owned();
            prop_assert_eq!(&String::from_utf8(seen).unwrap(), &expected);
            prop_assert_eq!(&io::read_to_string(mask().reader(text.as_bytes())).unwrap(), &expected);
            prop_assert_eq!(mask().find(text.as_bytes()).unwrap().is_some(), text != expected);
        }
    }
}
