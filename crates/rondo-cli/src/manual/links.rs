//! Follows every link of the manual that stays within the project.

use std::{
    collections::{BTreeSet, HashMap},
    path::PathBuf,
};

use rondo_testkit::manual::{Page, pages, project_path};

/// Gives the file that a link leads to, if it exists, and the anchor in it.
fn target<'a>(page: &Page, link: &'a str) -> (Option<PathBuf>, &'a str) {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let own = project_path(&page.path);
    let file = if file.is_empty() { own } else { own.with_file_name(file) };
    (file.canonicalize().ok(), anchor)
}

#[test]
fn every_link_leads_to_a_file_and_a_heading_that_exist() {
    let pages = pages();
    let anchors: HashMap<_, _> = pages.iter().map(|page| (target(page, "").0.unwrap(), &page.anchors)).collect();
    let mut broken = Vec::new();
    for page in &pages {
        for link in page.links.iter().filter(|link| !link.starts_with("https://")) {
            let is_found = match target(page, link) {
                (None, _) => false,
                (Some(_), "") => true,
                (Some(file), anchor) => anchors.get(&file).is_some_and(|all| all.iter().any(|it| it == anchor)),
            };
            if !is_found {
                broken.push(format!("{}: {link}", page.path));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_table_of_contents_lists_every_page() {
    let contents = Page::read("docs/README.md");
    let listed: BTreeSet<PathBuf> = contents.links.iter().filter_map(|link| target(&contents, link).0).collect();
    let others = pages().into_iter().filter(|page| page.path.starts_with("docs/") && page.path != contents.path);
    let unlisted: Vec<String> =
        others.filter(|page| !listed.contains(&target(page, "").0.unwrap())).map(|page| page.path).collect();
    assert_eq!(unlisted, [""; 0]);
}
