//! The parts of a Markdown page that tests look at: its anchors, links and code.

use std::fs;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use super::project_path;

#[derive(Default)]
pub struct Page {
    /// The path from the top of the project.
    pub path: String,
    pub text: String,
    /// What a link may put after `#`, as a forge derives it from the headings.
    pub anchors: Vec<String>,
    pub links: Vec<String>,
    pub blocks: Vec<Block>,
    pub inline_code: Vec<String>,
}

/// A fenced block of code. `CONTRIBUTING.md` says what the words after a fence mean.
#[derive(Clone, Debug)]
pub struct Block {
    /// The nearest heading above it, which is empty before the first one below the title.
    pub section: String,
    pub language: String,
    /// The words after the language.
    pub marks: Vec<String>,
    pub text: String,
}

impl Page {
    pub fn read(path: &str) -> Self {
        let text = fs::read_to_string(project_path(path)).unwrap_or_else(|error| panic!("{path}: {error}"));
        let mut page = Self { path: path.into(), text: text.clone(), ..Self::default() };
        let mut section = String::new();
        // The text of the heading or the block that is being read.
        let mut content = String::new();
        let mut fence = String::new();
        for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Heading { .. }) => content.clear(),
                Event::Start(Tag::CodeBlock(kind)) => {
                    content.clear();
                    fence = if let CodeBlockKind::Fenced(words) = kind { words.to_string() } else { String::new() };
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(dest_url.to_string());
                }
                Event::Text(text) => content.push_str(&text),
                Event::Code(code) => {
                    content.push_str(&code);
                    page.inline_code.push(code.to_string());
                }
                Event::End(TagEnd::Heading(_)) => {
                    if !page.anchors.is_empty() {
                        section.clone_from(&content);
                    }
                    page.add_anchor(&content);
                }
                Event::End(TagEnd::CodeBlock) => {
                    let mut words = fence.split_whitespace().map(str::to_owned);
                    let language = words.next().unwrap_or_default();
                    let marks = words.collect();
                    page.blocks.push(Block { section: section.clone(), language, marks, text: content.clone() });
                }
                _ => {}
            }
        }
        page
    }

    fn add_anchor(&mut self, heading: &str) {
        let is_kept = |character: char| character.is_alphanumeric() || " -_".contains(character);
        let plain = heading.to_lowercase().replace(|character| !is_kept(character), "").replace(' ', "-");
        let numbered = (1..).map(|number| format!("{plain}-{number}"));
        let unused = [plain.clone()].into_iter().chain(numbered).find(|anchor| !self.anchors.contains(anchor));
        self.anchors.extend(unused);
    }
}

impl Block {
    pub fn has_mark(&self, word: &str) -> bool {
        self.marks.iter().any(|mark| mark == word)
    }

    /// Gives the value of a mark such as `exit=1` or `title="forge.yaml"`.
    pub fn value(&self, name: &str) -> Option<&str> {
        self.marks.iter().find_map(|mark| Some(mark.strip_prefix(name)?.strip_prefix('=')?.trim_matches('"')))
    }

    /// Tells whether a reader is meant to run it, and a test can too.
    pub fn is_runnable(&self) -> bool {
        self.language == "sh" && !self.has_mark("not-run") && self.value("title").is_none()
    }
}
