//! Makes and edits a loop, in a form or as the text of a loop file. Every POST carries the whole draft.

mod fields;
mod outlook;

use anyhow::Result;
use axum::{extract::Path, http::StatusCode};
use maud::{Markup, html};
use rondo_app::{
    catalog::environments,
    loops::{self, previews},
};
use rondo_core::{
    catalog::templates,
    definition::{Definition, LoopFile, write_file},
    events::ForgeKind,
    identity::access::{Action, Denied},
    loops::{Loop, edit::Edit},
    problem::Problem,
};
use serde_json::{Value, json};

use super::{
    forms::{Fields, input},
    layout::{Shown, go_to},
    parts::{heading, sentence},
    session::Visitor,
};
use crate::{
    api::rehearsals::{USUAL_PERIOD, rehearse},
    extract::{id, read},
};

struct Editor {
    visitor: Visitor,
    replaced: Option<Loop>,
    /// That the draft began from.
    revision: String,
    draft: Draft,
    problems: Vec<Problem>,
}

enum Draft {
    Keys(Value),
    Text(String),
}

pub(super) async fn new(visitor: Visitor) -> Shown {
    let keys = match visitor.query.get("template") {
        "" => json!({"name": "", "agent": "claude"}),
        name => {
            let forges = environments::directory(&visitor.app, &visitor.caller).await?.forges;
            templates::keys(name, forges.first().map_or(ForgeKind::Github, |(_, forge)| forge.kind))
                .map_err(Denied::from)?
        }
    };
    Editor::open(visitor, None, keys).await
}

pub(super) async fn edit(visitor: Visitor, Path(of): Path<String>) -> Shown {
    let replaced = loops::find(&visitor.app, &visitor.caller, id(&of, "loop")?).await?;
    let keys = replaced.definition.keys().clone();
    Editor::open(visitor, Some(replaced), keys).await
}

pub(super) async fn submit(visitor: Visitor, of: Option<Path<String>>, form: Fields) -> Shown {
    let replaced = match of {
        Some(Path(of)) => Some(loops::find(&visitor.app, &visitor.caller, id(&of, "loop")?).await?),
        None => None,
    };
    let draft = form.exact("text").map_or_else(|| Draft::Keys(fields::keys(&form)), |text| Draft::Text(text.into()));
    let mut editor = Editor { visitor, replaced, revision: form.get("revision").into(), draft, problems: Vec::new() };
    match form.get("do") {
        "save" => match editor.save(&form).await.map_err(anyhow::Error::downcast) {
            Ok(saved) => return go_to(&format!("/loops/{}", saved.id)),
            Err(Ok(Denied::Invalid(problems))) => editor.problems = editor.located(problems),
            Err(Ok(denied)) => return Err(denied.into()),
            Err(Err(error)) => return Err(error.into()),
        },
        "switch" => editor.switch()?,
        _ => {}
    }
    editor.show(&form).await
}

impl Editor {
    async fn open(visitor: Visitor, replaced: Option<Loop>, keys: Value) -> Shown {
        let revision = replaced.as_ref().map(|it| it.revision.to_string()).unwrap_or_default();
        Self { visitor, replaced, revision, draft: Draft::Keys(keys), problems: Vec::new() }
            .show(&Fields::default())
            .await
    }

    /// While someone types, `is_lenient` supplies what they have not come to yet.
    fn definition(&self, is_lenient: bool) -> Result<Definition, Vec<Problem>> {
        match &self.draft {
            Draft::Keys(keys) => Definition::from_json(if is_lenient { fields::completed(keys) } else { keys.clone() }),
            Draft::Text(text) => self.file(text).map(|file| file.definition),
        }
    }

    fn file(&self, text: &str) -> Result<LoopFile, Vec<Problem>> {
        LoopFile::parse(text.as_bytes(), self.replaced.as_ref().map_or("", |it| &it.definition.name))
    }

    fn located(&self, problems: Vec<Problem>) -> Vec<Problem> {
        let (keyed, loose): (Vec<_>, Vec<_>) = problems.iter().cloned().partition(|problem| problem.key.is_some());
        match &self.draft {
            Draft::Text(text) => self.file(text).map_or_else(|own| own, |file| [file.locate(keyed), loose].concat()),
            Draft::Keys(_) => problems,
        }
    }

    /// Text that is not valid stays text.
    fn switch(&mut self) -> Result<()> {
        match &self.draft {
            Draft::Keys(keys) => self.draft = Draft::Text(write_file(keys)?),
            Draft::Text(text) => {
                if let Ok(keys) = LoopFile::keys(text.as_bytes()) {
                    self.draft = Draft::Keys(keys);
                }
            }
        }
        Ok(())
    }

    async fn save(&self, form: &Fields) -> Result<Loop> {
        let Visitor { app, caller, .. } = &self.visitor;
        let definition = self.definition(false).map_err(Denied::Invalid)?;
        let keys = read(definition.keys().clone())?;
        let take_ownership = form.given("take_ownership").is_some();
        let problems = previews::preview(&app, caller, definition, self.replaced.as_ref()).await?.problems;
        if !problems.is_empty() {
            return Err(Denied::Invalid(problems).into());
        }
        if self.is_anothers() && !take_ownership {
            return Err(Denied::from(Problem::new("the loop is someone else's", "tick the box to take it over")).into());
        }
        let edit = Edit { keys, take_ownership, ..Edit::default() };
        let Some(replaced) = &self.replaced else { return Ok(loops::create(&app, caller, edit).await?) };
        let unless_overtaken = |stored: &Loop| match stored.revision.to_string() == self.revision {
            true => Ok(edit),
            false => Err(Problem::new(
                "the loop has been changed since you opened it",
                "copy your draft, and load the page again",
            )
            .into()),
        };
        Ok(loops::edit(&app, caller, replaced.id, unless_overtaken).await?)
    }

    async fn show(mut self, form: &Fields) -> Shown {
        let Visitor { app, caller, .. } = &self.visitor;
        let is_refused = !self.problems.is_empty();
        let preview = match self.definition(true) {
            Ok(definition) => Ok(previews::preview(&app, caller, definition, self.replaced.as_ref()).await?),
            Err(problems) => Err(problems),
        };
        if !is_refused {
            self.problems = self.located(preview.as_ref().map_or_else(Vec::clone, |it| it.problems.clone()));
        }
        let since = form.given("since").unwrap_or(USUAL_PERIOD.into());
        let rehearsal = match preview.as_ref().ok().filter(|_| form.get("do") == "rehearse" && self.problems.is_empty())
        {
            Some(preview) => Some(rehearse(app, caller, (preview, self.replaced.clone()), &since).await?),
            None => None,
        };
        let title = self.replaced.as_ref().map_or("New loop".into(), |it| format!("Edit {}", it.definition.label()));
        let body = html! {
            (heading(&title, if self.replaced.is_some() { "The loop goes on as it is until you save." } else { "Nothing runs or is spent until you save it." }, html! {}))
            @if self.replaced.is_none() { (self.templates()) }
            form #editor .editor method="post" action=(self.visitor.path) data-preview novalidate {
                input type="hidden" name="revision" value=(self.revision);
                // The Enter key presses a form's first button.
                button hidden name="do" value="preview" {}
                .card { (self.inputs()) }
                aside.stack aria-label="Before you save" {
                    (outlook::forecast(&self.visitor, preview.as_ref().ok()).await?)
                    (outlook::rehearsal(&since, rehearsal.as_ref()))
                    (self.ending())
                }
            }
        };
        let mut page = self.visitor.page(&title, body).await?;
        if is_refused {
            *page.status_mut() = StatusCode::UNPROCESSABLE_ENTITY;
        }
        Ok(page)
    }

    fn templates(&self) -> Markup {
        let chosen = self.visitor.query.get("template");
        html! {
            nav.chips aria-label="Templates" {
                span.quiet { "Start from" }
                a href="/loops/new" aria-current=[chosen.is_empty().then_some("true")] { "a blank loop" }
                @for (name, _) in templates::ALL { a href={ "/loops/new?template=" (name) } aria-current=[(chosen == name).then_some("true")] { (name) } }
            }
        }
    }

    fn inputs(&self) -> Markup {
        let switch = |label| html! { button.small.switch name="do" value="switch" data-whole-page { (label) } };
        html! {
            @match &self.draft {
                Draft::Keys(keys) => { (switch("Edit as text")) (fields::show(keys, &self.problems)) }
                Draft::Text(text) => {
                    (switch("Edit in a form"))
                    (input("text", "Loop file").lines(28).code().value(text).problems(self.problems.iter().collect())
                        .hint("Keys go between the two `---` lines, and the task below them."))
                }
            }
        }
    }

    fn is_anothers(&self) -> bool {
        self.replaced.as_ref().is_some_and(|it| self.visitor.caller.may(Action::Edit, &it.state.ownership).is_err())
    }

    fn ending(&self) -> Markup {
        let lacks_a_connection = self.problems.iter().any(|problem| problem.remedy.contains("connections save"));
        let unplaced = self
            .problems
            .iter()
            .filter(|problem| matches!(&self.draft, Draft::Keys(keys) if !fields::has_a_place(keys, problem)));
        html! {
            div #unplaced data-live {
                @for problem in unplaced { p.error { (sentence(&problem.to_string())) } }
                @if lacks_a_connection { p.note { "Name its repository, and add its forge under " a href="/connections" target="_blank" { "Connections" } "." } }
            }
            @if self.is_anothers() { label.check { input type="checkbox" name="take_ownership"; "Take the loop over. Only its owner can change it." } }
            .actions {
                button.primary name="do" value="save" { @if self.replaced.is_some() { "Save" } @else { "Create loop" } }
                a.button href=(self.replaced.as_ref().map_or("/".into(), |it| format!("/loops/{}", it.id))) { "Cancel" }
                noscript { button name="do" value="preview" { "Preview" } }
            }
        }
    }
}
