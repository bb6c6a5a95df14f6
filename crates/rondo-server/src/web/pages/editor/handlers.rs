//! The editor's routes: opening a draft, and previewing, rehearsing or saving one.

use axum::extract::Path;
use rondo_app::{
    Error,
    loops::{self, previews},
};
use rondo_core::{
    identity::access::{Denied, KeyScope, Visibility},
    loops::{Loop, edit::Edit},
    problem::Problem,
};

use super::{draft::Draft, templates, view::Editor};
use crate::{
    extract::{id, read},
    web::shared::{diff::texts, form_data::FormData, response::PageResult, visitor::Visitor},
};

pub(crate) async fn new(visitor: Visitor) -> PageResult {
    visitor.caller.needs(KeyScope::Write)?;
    let text = templates::text_of(&visitor.app, visitor.query.get("template")).map_err(Denied::from)?;
    Editor::new(visitor, None, Draft::open(text, true), FormData::default()).show().await
}

/// Opens the loop as it is, or with the text of the revision that the query's `restore` names.
pub(crate) async fn edit(visitor: Visitor, Path(loop_id): Path<String>) -> PageResult {
    let loop_ = editable(&visitor, &loop_id).await?;
    let revision = visitor.query.get("restore").parse().unwrap_or(loop_.revision);
    let text = file_of(&visitor, &loop_, revision).await?;
    Editor::new(visitor, Some(loop_), Draft::open(text, true), FormData::default()).show().await
}

/// Handles every POST of the editor. The form's `do` says whether to save, switch between form and text, or rehearse.
/// Anything else only refreshes the preview.
pub(crate) async fn submit(visitor: Visitor, loop_id: Option<Path<String>>, form: FormData) -> PageResult {
    visitor.caller.needs(KeyScope::Write)?;
    let replaced = match loop_id {
        Some(Path(loop_id)) => Some(editable(&visitor, &loop_id).await?),
        None => None,
    };
    let mut editor = Editor::new(visitor, replaced, Draft::submitted(&form)?, form);
    match editor.sent.get("do") {
        "save" | "switch" if !editor.draft.is_readable() => editor.is_refused = true,
        "save" if editor.replaced.as_ref().is_some_and(|it| Some(it.revision) != editor.revision) => {
            merge(&mut editor).await?
        }
        "save" => match save(&editor).await {
            Ok((saved, message)) => return editor.visitor.done(&format!("/loops/{}", saved.id), message),
            Err(Error::Denied(Denied::Invalid(problems))) => {
                editor.problems = problems;
                editor.is_refused = true;
            }
            Err(error) => return Err(error.into()),
        },
        "switch" => {
            let wants_form = editor.draft.form.is_none();
            editor.reopen(Draft::open(editor.draft.text.clone(), wants_form));
            editor.is_refused = wants_form && editor.draft.form.is_none();
        }
        _ => {}
    }
    editor.show().await
}

async fn editable(visitor: &Visitor, loop_id: &str) -> anyhow::Result<Loop> {
    visitor.caller.needs(KeyScope::Write)?;
    let loop_ = loops::find(&visitor.app, &visitor.caller, id(loop_id, "loop")?).await?;
    loop_.state.check_editable()?;
    Ok(loop_)
}

async fn file_of(visitor: &Visitor, loop_: &Loop, revision: u64) -> anyhow::Result<String> {
    Ok(loops::revision(&visitor.app, loop_, revision).await?.file()?)
}

/// Joins the draft with what someone else has saved since it was opened. The person sees that, and saves again.
async fn merge(editor: &mut Editor) -> anyhow::Result<()> {
    let Some(loop_) = editor.replaced.clone() else { return Ok(()) };
    let base = file_of(&editor.visitor, &loop_, editor.revision.unwrap_or_default()).await?;
    let merged = texts::merge(&base, &editor.draft.text, &file_of(&editor.visitor, &loop_, loop_.revision).await?);
    editor.reopen(Draft::open(merged.text, editor.draft.form.is_some() && !merged.has_conflicts));
    editor.merged_from = editor.revision.replace(loop_.revision);
    editor.is_refused = true;
    Ok(())
}

async fn save(editor: &Editor) -> rondo_app::Result<(Loop, &'static str)> {
    let Editor { visitor: Visitor { app, caller, .. }, replaced, draft, sent, .. } = editor;
    let definition = draft.definition(editor.stored_name()).map_err(Denied::Invalid)?;
    let keys = read(definition.keys().clone())?;
    let is_changed = |_: &Visibility| sent.get("visibility") != sent.get("shown_visibility");
    let visibility = sent.parsed("visibility").ok().filter(is_changed);
    let take_ownership = sent.is_ticked("take_ownership");
    let mut edit = Edit { keys, text: Some(draft.text.clone()), visibility, take_ownership, ..Edit::default() };
    if let Some(replaced) = replaced
        && file_of(&editor.visitor, replaced, replaced.revision).await? == draft.text
    {
        if visibility.is_none() && !take_ownership {
            return Ok((replaced.clone(), "There was no change to save."));
        }
        edit = Edit { is_partial: true, visibility, take_ownership, ..Edit::default() };
    } else {
        let problems = previews::preview(app, caller, definition, replaced.as_ref()).await?.problems;
        if !problems.is_empty() {
            return Err(Denied::Invalid(problems).into());
        }
    }
    if editor.is_owned_by_another() && !take_ownership {
        return Err(Denied::from(Problem::new("the loop is someone else's", "tick the box to take it over")).into());
    }
    let Some(replaced) = replaced else { return Ok((loops::create(app, caller, edit).await?, "The loop is created.")) };
    let unless_changed = |stored: &Loop| match stored.revision == replaced.revision {
        true => Ok(edit),
        false => Err(Denied::Conflict("someone else has just saved the loop; save again to see their change".into())),
    };
    Ok((loops::edit(app, caller, replaced.id, unless_changed).await?, "Saved."))
}
