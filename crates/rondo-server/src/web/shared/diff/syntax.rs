//! Finds the parts of a line of code that are coloured, such as its keywords and strings.

use std::{
    ops::Range,
    path::Path,
    sync::LazyLock,
    time::{Duration, Instant},
};

use two_face::re_exports::syntect::{
    easy::ScopeRangeIterator,
    parsing::{ParseState, Scope, ScopeStack, SyntaxReference, SyntaxSet},
};

/// The grammars are regular expressions, which a long or a hostile line can make slow. Past either limit there is no
/// colour.
const LONGEST_LINE: usize = 400;
const LONGEST_TIME: Duration = Duration::from_secs(3);

static SYNTAXES: LazyLock<SyntaxSet> = LazyLock::new(two_face::syntax::extra_no_newlines);
/// The start of a scope's name, and the class that the stylesheet colours. An earlier one wins over a later.
static CLASSES: LazyLock<Vec<(Scope, Option<&str>)>> = LazyLock::new(|| {
    let classes = [
        ("comment", Some("comment")),
        ("string", Some("string")),
        ("constant", Some("constant")),
        ("keyword.operator", None),
        ("keyword", Some("keyword")),
        ("storage", Some("keyword")),
        ("entity.name", Some("name")),
        ("markup.heading", Some("name")),
        ("support.function", Some("name")),
        ("variable.function", Some("name")),
    ];
    classes.into_iter().filter_map(|(name, class)| Some((Scope::new(name).ok()?, class))).collect()
});

pub(super) type Coloured = Vec<(Range<usize>, &'static str)>;

/// Reads one file's lines in order, since a comment or a string may go on over several.
#[derive(Clone)]
pub(super) struct Highlighter {
    syntax: &'static SyntaxReference,
    state: ParseState,
    scopes: ScopeStack,
    deadline: Instant,
}

impl Highlighter {
    pub(super) fn for_file(path: &str) -> Option<Self> {
        let names = [Path::new(path).file_name(), Path::new(path).extension()];
        let syntax = names.into_iter().find_map(|name| SYNTAXES.find_syntax_by_extension(name?.to_str()?))?;
        Some(Self {
            syntax,
            state: ParseState::new(syntax),
            scopes: ScopeStack::new(),
            deadline: Instant::now() + LONGEST_TIME,
        })
    }

    /// Forgets the lines so far, for a hunk that does not follow from them.
    pub(super) fn restart(&mut self) {
        self.state = ParseState::new(self.syntax);
        self.scopes = ScopeStack::new();
    }

    pub(super) fn next_line(&mut self, line: &str) -> Coloured {
        let mut coloured = Coloured::new();
        if line.len() > LONGEST_LINE || Instant::now() > self.deadline {
            return coloured;
        }
        let changes = self.state.parse_line(line, &SYNTAXES).unwrap_or_default();
        for (range, change) in ScopeRangeIterator::new(&changes, line) {
            let _ = self.scopes.apply(change);
            let applies =
                |(prefix, _): &&(Scope, _)| self.scopes.as_slice().iter().any(|scope| prefix.is_prefix_of(*scope));
            match (CLASSES.iter().find(applies).and_then(|(_, class)| *class), coloured.last_mut()) {
                (Some(class), Some((last, same))) if *same == class && last.end == range.start => last.end = range.end,
                (Some(class), _) if !range.is_empty() => coloured.push((range, class)),
                _ => {}
            }
        }
        coloured
    }
}
