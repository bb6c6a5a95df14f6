//! Reads the project's Markdown pages for the tests that check them, and keeps the generated ones current.

mod page;

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

pub use self::page::{Block, Page};

/// The first line of a page that is generated whole.
pub const GENERATED: &str = "<!-- This page is generated. `make docs` writes it again. -->";

/// Gives the path of a file or folder of the project, such as `docs/guides`.
pub fn project_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// Reads the pages at the top of the project, and all those below `docs`.
pub fn pages() -> Vec<Page> {
    let root = project_path("");
    let entries = WalkDir::new(&root).max_depth(1).into_iter().chain(WalkDir::new(root.join("docs")));
    let files = entries.map(|entry| entry.expect("the project's folders can be read").into_path());
    let pages = files.filter(|file| file.extension().is_some_and(|ending| ending == "md"));
    pages.map(|page| Page::read(&page.strip_prefix(&root).unwrap_or(&page).to_string_lossy())).collect()
}

/// Fails unless the project's file has this text. With `RONDO_UPDATE_DOCS` set, it writes the file instead.
#[track_caller]
pub fn assert_current(path: &str, text: &str) {
    let stored = fs::read_to_string(project_path(path)).unwrap_or_default();
    if stored == text {
        return;
    }
    if env::var_os("RONDO_UPDATE_DOCS").is_some() {
        return fs::write(project_path(path), text).expect("the page can be written");
    }
    let difference = stored.lines().zip(text.lines()).find(|(old, new)| old != new);
    panic!("{path} is out of date, so run `make docs`. The first lines that differ: {difference:#?}");
}

/// Puts a description on one line, and escapes what would end a cell of a table.
pub fn table_cell(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").replace('|', "\\|")
}
