//! A draft of a loop: its text, as the form or the text area has left it, and what is wrong with that.

use rondo_core::{
    definition::{Definition, LoopFile, amend_file},
    identity::access::Denied,
    problem::Problem,
};
use serde_json::Value;

use super::{fields, schedules};
use crate::web::shared::{diff::texts, form_data::FormData};

pub(super) struct Draft {
    /// The loop file as it would be saved.
    pub(super) text: String,
    /// The form, unless the text is being edited itself.
    pub(super) form: Option<Form>,
}

pub(super) struct Form {
    /// The text that the fields were filled in from, and its keys.
    pub(super) source: String,
    pub(super) source_keys: Value,
    /// The keys with the edited fields written into them.
    pub(super) keys: Value,
    /// What has been typed and cannot be written into the keys, by the name of its field.
    pub(super) unreadable: Vec<(String, Problem)>,
}

impl Draft {
    /// Opens a text in the form if that is wanted and its keys can be read, and otherwise as text.
    pub(super) fn open(text: String, wants_form: bool) -> Self {
        let keys = LoopFile::keys(text.as_bytes()).ok().filter(|_| wants_form && texts::conflicts(&text).is_empty());
        let form =
            keys.map(|keys| Form { source: text.clone(), source_keys: keys.clone(), keys, unreadable: Vec::new() });
        Self { text, form }
    }

    pub(super) fn submitted(sent: &FormData) -> Result<Self, Denied> {
        let Some(source) = sent.raw("source") else {
            return Ok(Self::open(sent.raw("text").unwrap_or_default().into(), false));
        };
        let source_keys = LoopFile::keys(source.as_bytes()).map_err(Denied::Invalid)?;
        let mut keys = source_keys.clone();
        let mut unreadable = schedules::write(&mut keys, sent);
        for (name, field) in fields::ALL {
            if sent.raw(name).is_some() && field.show(&source_keys).trim() != sent.get(name) {
                unreadable
                    .extend(field.write(&mut keys, sent.get(name)).err().map(|problem| (name.to_owned(), problem)));
            }
        }
        let text = amend_file(source, &keys).unwrap_or_else(|problem| {
            unreadable.push((String::new(), problem));
            source.to_owned()
        });
        Ok(Self { text, form: Some(Form { source: source.to_owned(), source_keys, keys, unreadable }) })
    }

    pub(super) fn is_readable(&self) -> bool {
        self.form.as_ref().is_none_or(|form| form.unreadable.is_empty())
    }

    /// Reads the draft. `name` is the loop's name if the text has none.
    pub(super) fn definition(&self, name: &str) -> Result<Definition, Vec<Problem>> {
        match texts::conflicts(&self.text) {
            conflicts if conflicts.is_empty() => {
                LoopFile::parse(self.text.as_bytes(), name).map(|file| file.definition)
            }
            conflicts => Err(conflicts),
        }
    }

    /// Reads the draft for a preview, for which a form may still lack its name and its instructions.
    pub(super) fn unfinished_definition(&self, name: &str) -> Result<Definition, Vec<Problem>> {
        let Some(form) = &self.form else { return self.definition(name) };
        let mut keys = form.keys.clone();
        for key in ["name", "instructions"].into_iter().filter(|key| form.keys[key].as_str().is_none_or(str::is_empty))
        {
            keys[key] = "…".into();
        }
        Definition::from_json(keys)
    }

    /// Gives each problem that names a key the line of that key.
    pub(super) fn with_lines(&self, problems: Vec<Problem>, name: &str) -> Vec<Problem> {
        let (keyed, others): (Vec<_>, Vec<_>) = problems.into_iter().partition(|problem| problem.key.is_some());
        match LoopFile::parse(self.text.as_bytes(), name) {
            Ok(file) => [file.locate(keyed), others].concat(),
            Err(_) => [keyed, others].concat(),
        }
    }
}

#[cfg(test)]
mod tests {
    use rondo_core::catalog::templates;

    use super::*;

    fn edited(source: &str, typed: &[(&str, &str)]) -> String {
        let keys = LoopFile::keys(source.as_bytes()).unwrap();
        let mut form = url::form_urlencoded::Serializer::new(String::new());
        form.append_pair("source", source).extend_pairs(fields::ALL.map(|(name, field)| (name, field.show(&keys))));
        for row in schedules::rows(&keys, "Asia/Tokyo") {
            form.extend_pairs(row.names().into_iter().zip([row.schedule, row.zone]));
        }
        let draft = Draft::submitted(&FormData::parse(form.extend_pairs(typed).finish().as_bytes())).unwrap();
        assert!(draft.is_readable());
        draft.text
    }

    const ODD: &str = "---\nagent: claude # usual\nrepos: [{ repo: r, base: b }]\nchecks: [\"a\\nb\"]\n\
                       triggers:\n  - cron: 0 6 * * *\n    timezone: Asia/Tokyo\n  - { cron: 0 18 * * *, with: { model: null } }\n\
                       deliver: { as: pull_request, draft: true, allow: [comment] }\n---\nTask\n";

    #[test]
    fn a_form_that_is_left_alone_changes_nothing() {
        for text in templates::ALL.map(|(name, _)| templates::file(name).unwrap()).into_iter().chain([ODD.into()]) {
            assert_eq!(edited(&text, &[]), text);
        }
    }

    #[test]
    fn a_field_changes_only_what_it_shows() {
        let changes = [
            (("schedule-0", ""), "  - cron: 0 6 * * *\n    timezone: Asia/Tokyo\n", ""),
            (("schedule-1", "weekdays at 7pm"), "0 18 * * *", "\"0 19 * * 1-5\""),
            (("schedule-2", "every 2h"), "null } }\n", "null } }\n  - { every: 2h }\n"),
            (("repos", "other"), "repo: r,", "repo: other,"),
            (("deliver", "patch"), "pull_request,", "patch,"),
        ];
        for (typed, old, new) in changes {
            assert_eq!(edited(ODD, &[typed]), ODD.replace(old, new));
        }
        let with_role = LoopFile::keys(edited(ODD, &[("agent", "role:talker")]).as_bytes()).unwrap();
        assert_eq!((with_role.get("agent"), with_role["role"].as_str()), (None, Some("talker")));
    }
}
