//! A run's patch: an index of all its files, and the diff of each.
//!
//! Colouring code takes time, so the page brings most lines plain, and leaves the largest files of a long patch folded.
//! The script fetches each file whole once it is in view.

use anyhow::Result;
use axum::{extract::Path, response::IntoResponse};
use maud::{Markup, html};
use rondo_app::runs::{self, StoredRun, artifacts};
use rondo_core::{
    identity::access::Denied,
    ids::RunId,
    run::{CARRIED, PATCH, Run},
    text::{self, counted},
};

use super::downloads::download_path;
use crate::{
    extract::id,
    web::shared::{
        components::{heading_below, line_counts, toned_badge},
        diff::{
            patch::{self, File},
            view,
        },
        layout::Refresh,
        response::PageResult,
        visitor::Visitor,
    },
};

const MOST_BYTES: u64 = 16 << 20;
const MOST_FILES: usize = 3000;
/// The page has this many lines before any file is fetched, and so many of them coloured.
const LINES_AT_ONCE: usize = 6000;
const COLOURED_AT_ONCE: usize = 150;

pub(super) async fn show(visitor: &Visitor, run: &Run, stored: &StoredRun) -> Result<Markup> {
    let Some(patch) = run.artifacts.iter().find(|artifact| artifact.name == PATCH && artifact.bytes > 0) else {
        return Ok(html! {});
    };
    let changes = &run.changes;
    let tree = stored.progress.work.fingerprint.lines().next().unwrap_or_default();
    let section = format!("files-{tree:.12}-{}", patch.bytes);
    let files = match visitor.has_static(&section) {
        true => html! {},
        false => {
            let text = read(visitor, run.id).await?;
            let (run, count) = (run.id, changes.files_changed);
            tokio::task::spawn_blocking(move || all_files(run, &text, count)).await?
        }
    };
    let is_carried = run.artifacts.iter().any(|artifact| artifact.name == CARRIED);
    Ok(html! {
        section #changes .stack.tight {
            .bar {
                h2 {
                    "Changes" span.quiet { (counted(changes.files_changed, "file")) }
                    (line_counts(changes.insertions, changes.deletions))
                }
                .actions {
                    @if is_carried { a.button.small href=(download_path(run.id, PATCH)) download { "This run's changes alone" } }
                    a.button.small href=(download_path(run.id, if is_carried { CARRIED } else { PATCH })) download {
                        "Download the patch"
                    }
                }
            }
            @if run.checks.is_empty() { p.alert { "No check has run on this patch." } }
            @else if run.checks.iter().any(|check| !check.passed) { p.alert { "This patch does not pass the checks." } }
            @else if changes.touches_tests { p.note { "The change touches tests, so read those before you trust the checks." } }
            div id=(section) .changes data-static { (files) }
        }
    })
}

/// Shows one file of a patch with its colours: alone to the script, and otherwise on a page.
pub(crate) async fn changed_file(visitor: Visitor, Path((run, index)): Path<(String, String)>) -> PageResult {
    let run = runs::find(&visitor.app, &visitor.caller, id(&run, "run")?).await?;
    let text = read(&visitor, run.id).await?;
    let render = move || {
        patch::files(&text).get(index.parse::<usize>().ok()?).map(|file| (file.name.clone(), view::lines(file, true)))
    };
    let (name, lines) = tokio::task::spawn_blocking(render).await?.ok_or(Denied::NotFound("file"))?;
    if visitor.query.is_ticked("alone") {
        return Ok(lines.into_response());
    }
    let heading = heading_below((&format!("/runs/{}", run.id), "The run"), html! { (name) }, html! {}, html! {});
    visitor.page(&name, Refresh::Never, html! { (heading) .card.flush.diff { (lines) } }).await
}

async fn read(visitor: &Visitor, run: RunId) -> Result<String> {
    let mut bytes = artifacts::open(&visitor.app, run, PATCH, 0).await?.read(MOST_BYTES).await?;
    text::drop_partial_character(&mut bytes);
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn all_files(run: RunId, patch: &str, files_changed: u64) -> Markup {
    let mut files = patch::files(patch);
    files.truncate(MOST_FILES);
    // The smallest files come first to the room that there is, so that generated files hide no real change.
    let mut by_length: Vec<usize> = (0..files.len()).collect();
    by_length.sort_by_key(|index| files[*index].length);
    let mut lines_before = vec![0; files.len()];
    by_length.into_iter().fold(0, |sum, index| {
        lines_before[index] = sum;
        sum + files[index].length
    });
    let unnamed = files_changed.saturating_sub(files.len() as u64);
    html! {
        @if files.len() > 1 {
            nav.card.index aria-label="Changed files" { @for (index, file) in files.iter().enumerate() {
                a href={ "#file-" (index) } title=(file.name) { span.path { bdi { (file.name) } } (marks(file)) }
            } }
        }
        .files {
            @if unnamed > 0 || patch.len() as u64 + 4 > MOST_BYTES {
                p.alert {
                    "The patch is too long to show whole, so download it."
                    @if unnamed > 0 { " It changes " (counted(unnamed, "more file")) "." }
                }
            }
            @for (index, file) in files.iter().enumerate() { (one_file(run, index, file, lines_before[index] + file.length)) }
        }
    }
}

/// `lines_so_far` counts this file's lines and those of all smaller ones.
fn one_file(run: RunId, index: usize, file: &File<'_>, lines_so_far: usize) -> Markup {
    let address = format!("/runs/{run}/files/{index}");
    let is_shown = lines_so_far <= LINES_AT_ONCE;
    let is_coloured = lines_so_far <= COLOURED_AT_ONCE;
    html! {
        details.card.flush.file id={ "file-" (index) } open[is_shown] {
            summary { code { (file.name) } span.quiet { (file.remarks.join(", ")) } (marks(file)) }
            .diff data-load=[(!is_coloured && file.length > 0).then(|| format!("{address}?alone=1"))] {
                @if is_shown {
                    (view::lines(file, is_coloured))
                } @else {
                    p.rest { a href=(address) { "Show its " (counted(file.length as u64, "line")) } }
                }
            }
        }
    }
}

fn marks(file: &File<'_>) -> Markup {
    html! { @if file.has_tests() { (toned_badge("test", "Test")) } @if file.added + file.removed > 0 { (line_counts(file.added, file.removed)) } }
}
