//! Tests of where a problem is marked, and of how it is shown.

use crate::{
    definition::{Environment, KeysFile, LoopFile, render_problems},
    problem::Problem,
    text,
};

/// Gives the text that each problem of a loop file marks.
fn marked(file: impl AsRef<[u8]>) -> Vec<String> {
    marked_by(file.as_ref(), &LoopFile::parse(file.as_ref(), "task").unwrap_err())
}

fn marked_by(file: &[u8], problems: &[Problem]) -> Vec<String> {
    let source = text::decode(file).unwrap();
    problems.iter().map(|problem| problem.span.map_or("(none)", |span| &source[span.range()]).to_owned()).collect()
}

fn render(file: &str, colour: bool) -> String {
    render_problems("task.md", file.as_bytes(), &LoopFile::parse(file.as_bytes(), "task").unwrap_err(), colour)
}

#[test]
fn the_key_or_value_at_fault_is_marked_however_the_file_was_saved() {
    let file = "\n \t\n--- \nlabel: Größe 日本\ncommand: a\ncheks: x\nlimits: { run: { usd:\ttwo } } # é\n\
                network: [none, 'a/b.c']\nLabel: again\nmetric:\n  better: lower\n---\n";
    let with_mark = format!("\u{feff}{}", file.replace('\n', "\r\n"));
    let variants: [Vec<u8>; 5] = [
        file.into(),
        file.replace('\n', "\r").into(),
        with_mark.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        with_mark.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        with_mark.into(),
    ];
    for variant in variants {
        assert_eq!(marked(variant), ["cheks", "two", "none", "'a/b.c'", "Label", "metric"]);
    }
}

#[test]
fn syntax_errors_and_misread_values_are_marked() {
    assert_eq!(marked("---\nlabel: é\ncommand: [é, @a]\n---\n"), ["@"]);
    assert_eq!(marked("---\ncommand: a\nchecks:\n  - ! grep TODO\n---\n"), ["! grep TODO"]);
    assert_eq!(marked("\nJust a task.\n"), ["Just a task."]);
    assert_eq!(marked("---\n---\nDo it."), ["(none)"]);

    let json = "{\n  \"é\": 'a'\n}".as_bytes();
    assert_eq!(marked_by(json, &KeysFile::parse_json(json).unwrap_err()), ["'"]);
}

#[test]
fn a_problem_that_is_found_later_is_marked_too() {
    let yaml = b"secrets: [TOKEN, PATH]\nsetpu: make\n";
    let file = KeysFile::parse(yaml).unwrap();
    let problems = file.locate(Environment::from_json(&file.keys).unwrap_err());
    assert_eq!(marked_by(yaml, &problems), ["PATH", "setpu"]);
}

#[test]
fn each_problem_shows_its_line_between_its_heading_and_its_remedy() {
    let file = "---\nlimit: {}\nlimits: { run: { time:\t30 } }\ntriggers:\n  - { every: 1h, api: true }\n---\n";
    let expected = "\
error: task.md:1: agent: nothing says who does the work
  fix: add `agent: claude`, `agent: codex` or a `command`
error: task.md:2: limit: unknown key
   ╭────
 2 │ limit: {}
   · ─────
   ╰────
  fix: did you mean `limits`?
error: task.md:3: limits.run.time: `30` has no unit
   ╭────
 3 │ limits: { run: { time:  30 } }
   ·                         ──
   ╰────
  fix: write 30s, 30m or 30h
error: task.md:5: triggers[0]: a trigger has one kind, and this has 2
   ╭────
 5 │   - { every: 1h, api: true }
   ·     ─
   ╰────
  fix: give each trigger one of cron, every, at, on, api
";
    assert_eq!(render(file, false), expected);
    let coloured = render(file, true);
    assert!(coloured.contains('\x1b'));
    assert_eq!(text::plain(&coloured), expected);
}

#[test]
fn no_control_character_of_the_file_reaches_the_terminal() {
    let shown = render("---\ncommand: a\ncheks: \"\x1b]0;title\x07 \x1b[2J \u{9b}31m \u{202e}\"\n---\n", false);
    assert!(shown.contains(r"\u{1b}]0;title"), "{shown}");
    assert!(!shown.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'), "{shown}");
}

#[test]
fn a_long_line_is_cut_around_the_mark() {
    let long = "é".repeat(30_000);
    let digits = "1".repeat(60_000);
    let padding = format!("{long}, ").repeat(4);
    let file = format!(
        "---\n{{command: a, tags: [{padding}], cheks: x, checks: [{padding}], limits: {{overdue: '{digits}'}}}}\n---\n"
    );
    assert!(file.len() > 500_000);
    let shown = render(&file, false);
    assert!(shown.len() < 5000 && shown.contains("é, ], cheks: x, checks: [é"), "{}", text::head(&shown, 5000));
}

#[test]
fn a_problem_with_no_place_in_these_bytes_has_no_excerpt() {
    let problems = LoopFile::parse(b"---\ncommand: a\ncheks: x\n---\n", "task").unwrap_err();
    for file in [&b""[..], b"\xff\xff", b"a\nb\nc\n", b"a line that is longer than all of the original\nb\nc\n"] {
        let expected = "error: task.md:3: cheks: unknown key\n  fix: did you mean `checks`?\n";
        assert_eq!(render_problems("task.md", file, &problems, false), expected);
    }
}
