//! The form of one thing in the catalog. It writes only the fields that were edited, so that two people who edit one
//! thing do not undo each other.

use std::collections::BTreeMap;

use maud::{Markup, html};
use rondo_app::catalog::health::Described;
use rondo_core::{identity::access::Denied, problem::Problem, text::one_line};
use serde_json::{Map, Value};

use super::fields::{Control, Field};
use crate::web::shared::{
    components::toned_badge,
    form_data::FormData,
    forms::input,
    key_fields::{Format, set},
};

/// The text of each field as it was when the form was opened.
pub(super) type Shown = BTreeMap<String, String>;

pub(super) fn shown(fields: &[Field], keys: &Value) -> Shown {
    fields.iter().filter_map(|field| Some((field.key.to_owned(), field.format()?.show(&keys[field.key])))).collect()
}

/// Lists the edited fields that someone else has changed too, each with its text as that is now.
pub(super) fn conflicts(fields: &[Field], opened: &Shown, sent: &FormData, current: &Value) -> Shown {
    let mut now = shown(fields, current);
    now.retain(|key, text| {
        is_edited(opened, sent, key) && opened.get(key) != Some(text) && text.trim() != sent.get(key)
    });
    now
}

/// Writes the edited fields into keys that have no credentials. A credential that these do not mention is kept.
pub(super) fn edited(fields: &[Field], opened: &Shown, sent: &FormData, mut keys: Value) -> Result<Value, Denied> {
    for field @ Field { key, control, .. } in fields {
        let at_key = |problem: Problem| Denied::from(problem.at_key(*key));
        match (control, field.format()) {
            (_, Some(format)) if is_edited(opened, sent, key) => {
                set(&mut keys, key, format.read(sent.get(key)).map_err(at_key)?)
            }
            (_, Some(_)) => {}
            (Control::NamedSecrets(names), None) => {
                let known = Format::Items.show(&keys[names]);
                let removed = known.lines().filter(|name| sent.is_ticked(&removal(key, name)));
                let mut named: Map<String, Value> = removed.map(|name| (name.to_owned(), Value::Null)).collect();
                let added = Format::Pairs.read(sent.get(key)).map_err(at_key)?.unwrap_or_default();
                named.extend(added.as_object().cloned().unwrap_or_default());
                set(&mut keys, names, None);
                set(&mut keys, key, (!named.is_empty()).then(|| named.into()));
            }
            (_, None) => {
                let removed = sent.is_ticked(&removal(key, "")).then_some(Value::Null);
                set(&mut keys, key, sent.non_empty(key).map(Value::from).or(removed));
            }
        }
    }
    Ok(keys)
}

/// `sent` is what has been typed, if the form is shown again, and `conflicts` is what others have saved meanwhile.
pub(super) fn show(
    fields: &[Field],
    saved: Option<&Described>,
    opened: &Shown,
    sent: Option<&FormData>,
    conflicts: &Shown,
) -> Markup {
    let value = |field: &Field| match sent {
        Some(sent) => sent.raw(field.key).unwrap_or_default(),
        None => opened.get(field.key).map_or("", String::as_str),
    };
    let one = |field: &Field| {
        let conflict = conflicts.get(field.key).map(|theirs| {
            format!(
                "Someone else has changed this to “{}” since you opened it. Save again to replace theirs.",
                one_line(theirs, 300)
            )
        });
        control(field, saved, value(field), Vec::from_iter(conflict))
    };
    let (advanced, usual): (Vec<&Field>, Vec<&Field>) = fields.iter().partition(|field| field.is_advanced);
    let is_in_use =
        |field: &&Field| !value(field).is_empty() || saved.is_some_and(|it| it.credentials.contains(&field.key));
    html! {
        input type="hidden" name="shown" value=(Value::from_iter(opened.clone()));
        @for field in usual { (one(field)) }
        @if !advanced.is_empty() {
            details #advanced open[advanced.iter().any(is_in_use)] {
                summary { "More settings" } @for field in &advanced { (one(field)) }
            }
        }
    }
}

fn control(field: &Field, saved: Option<&Described>, value: &str, problems: Vec<String>) -> Markup {
    let Field { key, label, placeholder, hint, .. } = *field;
    let is_set = saved.is_some_and(|saved| saved.credentials.contains(&key));
    let plain =
        input(key, label).placeholder(placeholder).hint(hint).problems(problems).required(field.is_required && !is_set);
    let removal_box = |name: &str, label: Markup| {
        html! {
            label.check.removal { input type="checkbox" name=(removal(key, name)); (label) }
        }
    };
    html! { @match field.control {
            Control::Line(_) if key == "url" => (plain.value(value).private()),
    Control::Line(_) => (plain.value(value)),
            Control::Lines(_) if key == "instructions" => (plain.value(value).lines(4)),
            Control::Lines(_) => (plain.value(value).lines(2).code()),
            Control::Choice(choices) => (plain.value(value).options(choices.iter().copied())),
            Control::Checkbox => label.check.field {
                input type="checkbox" name=(key) value="true" checked[!value.is_empty()]; (label)
            },
            Control::Secret | Control::LongSecret => {
                @let plain = if field.control == Control::LongSecret { plain.secret().lines(3).code() } else { plain.secret() };
                @if is_set {
                    (plain.status(toned_badge("passed", "Set")).placeholder("Leave it empty to keep the saved one"))
                } @else {
                    (plain)
                }
                @if is_set && !field.is_required { (removal_box("", html! { "Remove the saved " (label.to_lowercase()) })) }
            }
            Control::NamedSecrets(names) => {
                (plain.secret().lines(1).code())
                @for name in saved.map(|saved| Format::Items.show(&saved.keys[names])).unwrap_or_default().lines() {
                    (removal_box(name, html! { "Remove " code { (name) } (toned_badge("passed", "Set")) }))
                }
            }
        } }
}

fn is_edited(opened: &Shown, sent: &FormData, key: &str) -> bool {
    opened.get(key).map_or("", |text| text.trim()) != sent.get(key)
}

/// Names the box that removes a credential.
fn removal(key: &str, name: &str) -> String {
    format!("remove-{key}-{name}")
}
