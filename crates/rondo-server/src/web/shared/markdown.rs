//! Renders Markdown that an agent or a person wrote. Its HTML stays text, an image becomes a link so that nothing is
//! fetched, and ammonia then keeps only the tags that Markdown itself makes.

use std::{
    collections::{HashMap, HashSet},
    sync::LazyLock,
};

use ammonia::{Builder, UrlRelative};
use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use rondo_core::text;

/// A browser and the sanitiser are both slow with deeper nesting, so such a text is shown as it was written.
const DEEPEST: usize = 32;
#[rustfmt::skip]
const TAGS: [&str; 21] = [
    "a", "blockquote", "br", "code", "del", "em", "h3", "h4", "hr", "li", "ol", "p", "pre", "strong", "table", "tbody", "td",
    "th", "thead", "tr", "ul",
];

static SANITISER: LazyLock<Builder<'static>> = LazyLock::new(|| {
    let mut builder = Builder::empty();
    builder
        .tags(HashSet::from(TAGS))
        .generic_attributes(HashSet::new())
        .tag_attributes(HashMap::from([("a", HashSet::from(["href"])), ("ol", HashSet::from(["start"]))]))
        .url_schemes(HashSet::from(["http", "https"]))
        .url_relative(UrlRelative::Deny)
        .link_rel(Some("noopener noreferrer nofollow"));
    builder
});

pub(crate) fn markdown(written: &str) -> Markup {
    let written = text::plain(written);
    let events: Vec<Event<'_>> = parse(&written).map(harmless).collect();
    let mut depths = events.iter().scan(0, |depth: &mut usize, event| {
        *depth = *depth + usize::from(matches!(event, Event::Start(_))) - usize::from(matches!(event, Event::End(_)));
        Some(*depth)
    });
    if depths.any(|depth| depth > DEEPEST) {
        return html! { p.prose { (written) } };
    }
    let mut rendered = String::new();
    pulldown_cmark::html::push_html(&mut rendered, events.into_iter());
    html! { .markdown { (PreEscaped(SANITISER.clean(&rendered).to_string())) } }
}

/// Gives the first line that says something, without its marks. A heading such as "Done" says nothing.
pub(crate) fn first_line(written: &str) -> String {
    let start = text::head(written, 2000);
    let mut line = String::new();
    let mut short_heading = String::new();
    for event in parse(&start) {
        match event {
            Event::Text(words) | Event::Code(words) | Event::InlineHtml(words) | Event::Html(words) => line += &words,
            Event::End(TagEnd::Heading(_)) if line.split_whitespace().count() < 3 => {
                short_heading = std::mem::take(&mut line)
            }
            Event::SoftBreak
            | Event::HardBreak
            | Event::End(
                TagEnd::Paragraph | TagEnd::Heading(_) | TagEnd::Item | TagEnd::CodeBlock | TagEnd::TableCell,
            ) if !line.trim().is_empty() => break,
            _ => {}
        }
    }
    text::one_line(if line.trim().is_empty() { &short_heading } else { &line }, 160)
}

fn parse(written: &str) -> Parser<'_> {
    Parser::new_ext(written, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH)
}

/// No heading may be as large as those of the page, above all Rondo's verdict. Line breaks are kept, as in a comment on
/// a forge, because a summary may be a program's plain output.
fn harmless(event: Event<'_>) -> Event<'_> {
    let lowered = |level| if level <= HeadingLevel::H2 { HeadingLevel::H3 } else { HeadingLevel::H4 };
    match event {
        Event::Html(markup) | Event::InlineHtml(markup) => Event::Text(markup),
        Event::Start(Tag::HtmlBlock) => Event::Start(Tag::Paragraph),
        Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::Paragraph),
        Event::Start(Tag::Image { link_type, dest_url, title, id }) => {
            Event::Start(Tag::Link { link_type, dest_url, title, id })
        }
        Event::End(TagEnd::Image) => Event::InlineHtml(" (image)</a>".into()),
        Event::Start(Tag::Heading { level, id, classes, attrs }) => {
            Event::Start(Tag::Heading { level: lowered(level), id, classes, attrs })
        }
        Event::End(TagEnd::Heading(level)) => Event::End(TagEnd::Heading(lowered(level))),
        Event::SoftBreak => Event::HardBreak,
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_stays_text_and_nothing_is_fetched_or_run() {
        let written =
            "# Done\n**renamed** `<b>` <script>1</script>\n\n![a](http://x.test/a.png) [b](javascript:1) [c](/keys)";
        let rel = r#"rel="noopener noreferrer nofollow""#;
        let expected = format!(
            "<div class=\"markdown\"><h3>Done</h3>\n<p><strong>renamed</strong> <code>&lt;b&gt;</code> &lt;script&gt;1&lt;/script&gt;</p>\n\
             <p><a href=\"http://x.test/a.png\" {rel}>a (image)</a> <a {rel}>b</a> <a {rel}>c</a></p>\n</div>"
        );
        assert_eq!(markdown(written).into_string(), expected);
        assert!(markdown(&">".repeat(10_000)).into_string().starts_with("<p class=\"prose\">"));
    }

    #[test]
    fn a_title_is_the_first_line_that_says_something() {
        assert_eq!(first_line("## Done\n\n**Renamed** `a` to `b`.\nMore."), "Renamed a to b.");
        assert_eq!(first_line("# Fix the flaky test\nBody"), "Fix the flaky test");
        assert_eq!([first_line("# Done"), first_line("")], ["Done", ""]);
    }
}
