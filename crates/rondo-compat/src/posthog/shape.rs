//! Reads a body as PostHog's serializers do: unknown keys are dropped, text is trimmed, and the first fault is named.

use serde_json::Value;
use uuid::Uuid;

use crate::json::Object;

/// What is wrong with one field of a request, as PostHog reports it.
#[derive(Debug, PartialEq)]
pub struct FieldError {
    pub code: &'static str,
    /// The path of the field, with `__` between its steps.
    pub attr: String,
    pub detail: String,
}

/// The kind of value that a field takes.
#[derive(Clone, Copy)]
pub(super) enum Shape {
    /// Text that is not blank, of up to this many characters.
    Text(usize),
    TextOrBlank,
    Choice(&'static [&'static str]),
    Flag,
    /// A whole number from the first bound to the second.
    Integer(i64, i64),
    Id,
    /// A list of up to this many items.
    List(&'static Shape, usize),
    /// A mapping with known fields.
    Fields(&'static [Field]),
    /// A mapping with any fields.
    Mapping,
    Anything,
}

/// Whether a field may be left out, and whether it may also be null.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Presence {
    Required,
    Optional,
    Nullable,
}

/// A field's name, whether it must be given, and the values that it takes.
pub(super) type Field = (&'static str, Presence, Shape);

impl FieldError {
    pub fn invalid(attr: impl Into<String>, detail: impl Into<String>) -> Self {
        Self::new("invalid_input", &attr.into(), detail)
    }

    pub(super) fn new(code: &'static str, attr: &str, detail: impl Into<String>) -> Self {
        Self { code, attr: attr.to_owned(), detail: detail.into() }
    }
}

/// Validates a body and gives its known fields. `at` is the body's own path. In a partial body nothing is required,
/// except within the items of a list, because a list is always replaced whole.
pub(super) fn read(fields: &[Field], body: &Value, at: &str, is_partial: bool) -> Result<Value, FieldError> {
    let given = body.as_object().ok_or_else(|| FieldError::new("invalid", at, "Give a JSON object."))?;
    let mut read = Object::new();
    for (name, presence, shape) in fields {
        let at = if at.is_empty() { name.to_string() } else { format!("{at}__{name}") };
        let value = match given.get(*name) {
            None if *presence == Presence::Required && !is_partial => {
                return Err(FieldError::new("required", &at, "This field is required."));
            }
            None => continue,
            Some(Value::Null) if *presence == Presence::Nullable => Value::Null,
            Some(value) => shape.read(value, &at, is_partial)?,
        };
        read.insert(name.to_string(), value);
    }
    Ok(read.into())
}

impl Shape {
    fn read(self, value: &Value, at: &str, is_partial: bool) -> Result<Value, FieldError> {
        let refusal = |code, detail: &str| FieldError::new(code, at, detail);
        let text = || match value {
            Value::String(text) if text.contains('\0') => {
                Err(refusal("null_characters_not_allowed", "It holds a NUL."))
            }
            Value::String(text) => Ok(text.trim().to_owned()),
            Value::Number(_) => Ok(value.to_string()),
            Value::Bool(_) if matches!(self, Self::Flag) => Ok(value.to_string()),
            _ => Err(refusal("invalid", "It is of the wrong type.")),
        };
        Ok(match self {
            _ if value.is_null() => return Err(refusal("null", "This field may not be null.")),
            Self::Text(longest) => match text()? {
                text if text.is_empty() => return Err(refusal("blank", "This field may not be blank.")),
                text if text.chars().count() > longest => {
                    return Err(refusal("max_length", &format!("Give at most {longest} characters.")));
                }
                text => text.into(),
            },
            Self::TextOrBlank => text()?.into(),
            Self::Choice(choices) => (text().ok().filter(|text| choices.contains(&text.as_str())))
                .ok_or_else(|| refusal("invalid_choice", &format!("Give one of {}.", choices.join(", "))))?
                .into(),
            Self::Flag => match text()?.to_lowercase().as_str() {
                "true" | "yes" | "on" | "1" => true.into(),
                "false" | "no" | "off" | "0" => false.into(),
                _ => return Err(refusal("invalid", "Give true or false.")),
            },
            Self::Integer(least, most) => match text()?.trim_end_matches(".0").parse::<i64>() {
                Ok(number) if number < least => return Err(refusal("min_value", &format!("Give {least} or more."))),
                Ok(number) if number > most => return Err(refusal("max_value", &format!("Give {most} or less."))),
                number => number.map_err(|_| refusal("invalid", "Give a whole number."))?.into(),
            },
            Self::Id => text()?.parse::<Uuid>().map_err(|_| refusal("invalid", "Give a UUID."))?.to_string().into(),
            Self::List(item, most) => match value.as_array().ok_or_else(|| refusal("not_a_list", "Give a list."))? {
                all if all.len() > most => return Err(refusal("max_length", &format!("Give at most {most} items."))),
                all => all
                    .iter()
                    .enumerate()
                    .map(|(index, value)| item.read(value, &format!("{at}__{index}"), false))
                    .collect::<Result<_, _>>()?,
            },
            Self::Fields(fields) => read(fields, value, at, is_partial)?,
            Self::Mapping if !value.is_object() => return Err(refusal("not_a_dict", "Give a JSON object.")),
            Self::Mapping | Self::Anything => value.clone(),
        })
    }
}
