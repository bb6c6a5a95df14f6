//! A draft of a loop, and what can be done with it: check it, rehearse it and save it.

use anyhow::Result;
use rondo_app::{
    fires::rehearsal,
    loops::{
        self,
        previews::{self, Preview},
    },
};
use rondo_core::{
    definition::{Definition, LoopFile, write_file},
    identity::access::{Action, Denied},
    loops::{Loop, edit::Edit},
    problem::Problem,
    rehearsal::RehearsalReport,
    units,
};
use serde_json::Value;

use super::fields;
use crate::{
    extract::read,
    web::shared::{form_data::FormData, visitor::Visitor},
};

/// The editor's state during one request.
pub(super) struct Editor {
    pub(super) visitor: Visitor,
    /// The loop that is being edited, or `None` for a new one.
    pub(super) replaced: Option<Loop>,
    /// The revision that the draft began from. Saving is refused if the loop has changed since.
    pub(super) revision: String,
    pub(super) draft: Draft,
    pub(super) problems: Vec<Problem>,
}

pub(super) enum Draft {
    /// The keys that the form edits.
    Keys(Value),
    /// The text of a loop file.
    Text(String),
}

impl Editor {
    /// Reads the draft. If `is_lenient`, a form may still lack its name and instructions, as it does while someone
    /// types.
    pub(super) fn definition(&self, is_lenient: bool) -> Result<Definition, Vec<Problem>> {
        match &self.draft {
            Draft::Keys(keys) => {
                Definition::from_json(if is_lenient { fields::with_placeholders(keys) } else { keys.clone() })
            }
            Draft::Text(text) => self.file(text).map(|file| file.definition),
        }
    }

    fn file(&self, text: &str) -> Result<LoopFile, Vec<Problem>> {
        LoopFile::parse(text.as_bytes(), self.replaced.as_ref().map_or("", |replaced| &replaced.definition.name))
    }

    /// Gives each problem its line, if the draft is text. If the text does not parse, its own problems are given
    /// instead.
    pub(super) fn with_line_numbers(&self, problems: Vec<Problem>) -> Vec<Problem> {
        let (keyed, unkeyed): (Vec<_>, Vec<_>) = problems.iter().cloned().partition(|problem| problem.key.is_some());
        match &self.draft {
            Draft::Text(text) => {
                self.file(text).map_or_else(|own_problems| own_problems, |file| [file.locate(keyed), unkeyed].concat())
            }
            Draft::Keys(_) => problems,
        }
    }

    /// Turns keys into text, or text into keys. Text that is not valid stays text.
    pub(super) fn switch_mode(&mut self) -> Result<()> {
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

    pub(super) async fn save(&self, form: &FormData) -> Result<Loop> {
        let Visitor { app, caller, .. } = &self.visitor;
        let definition = self.definition(false).map_err(Denied::Invalid)?;
        let keys = read(definition.keys().clone())?;
        let take_ownership = form.non_empty("take_ownership").is_some();
        let problems = previews::preview(app, caller, definition, self.replaced.as_ref()).await?.problems;
        if !problems.is_empty() {
            return Err(Denied::Invalid(problems).into());
        }
        if self.is_owned_by_another() && !take_ownership {
            return Err(Denied::from(Problem::new("the loop is someone else's", "tick the box to take it over")).into());
        }
        let edit = Edit { keys, take_ownership, ..Edit::default() };
        let Some(replaced) = &self.replaced else { return Ok(loops::create(app, caller, edit).await?) };
        let unless_changed = |stored: &Loop| match stored.revision.to_string() == self.revision {
            true => Ok(edit),
            false => Err(Problem::new(
                "the loop has been changed since you opened it",
                "copy your draft, and load the page again",
            )
            .into()),
        };
        Ok(loops::edit(app, caller, replaced.id, unless_changed).await?)
    }

    /// Replays the period `since` through a preview that has no problems.
    pub(super) async fn rehearse(&self, preview: &Preview, since: &str) -> Result<RehearsalReport> {
        let Visitor { app, caller, .. } = &self.visitor;
        let since = units::duration(since).map_err(|problem| Denied::from(problem.at_key("since")))?;
        Ok(rehearsal::rehearse(app, caller, &preview.loop_, self.replaced.clone(), since).await?)
    }

    pub(super) fn is_owned_by_another(&self) -> bool {
        self.replaced
            .as_ref()
            .is_some_and(|replaced| self.visitor.caller.may(Action::Edit, &replaced.state.ownership).is_err())
    }
}
