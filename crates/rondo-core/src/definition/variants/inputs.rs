//! The keys `inputs` and `params`: named strings that a fire's payload or its caller fills, and which of them a loop
//! expects.

use serde_json::Value;

use crate::{
    definition::{
        reader::{Field, Table},
        written::{Need, ParamKeys},
    },
    problem::Problem,
    text::{
        self, is_word,
        template::{Inputs, Template},
    },
};

/// The most bytes of one input. Each must fit in a variable, and all of them together in a program's environment.
const LONGEST_INPUT: usize = 8 * 1024;
const MOST_GIVEN: usize = 100;

/// The `inputs` of a loop, a trigger or an overlay: the name of each, with the template that fills it.
#[derive(Clone, Debug)]
pub(crate) struct InputTemplates(Vec<(String, Template)>);

/// An input that a loop expects.
#[derive(Clone, Debug)]
pub(crate) struct Param {
    pub(crate) name: String,
    pub(crate) is_optional: bool,
    /// Whether the input only chooses overlays and fills concurrency keys, so that the run is not told it.
    pub(crate) is_hidden: bool,
}

/// An input that a form asks for before it fires a loop.
pub struct AskedInput {
    pub name: String,
    pub description: String,
    /// The value that the loop gives it, which is empty if it gives none.
    pub default: String,
    pub is_optional: bool,
}

impl InputTemplates {
    pub(crate) fn read(table: &Table<'_>) -> Self {
        Self(table.entries("inputs", |name, field| Some((name.to_owned(), read_template(name, field)?))))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.0.iter().any(|(known, _)| known == name)
    }

    pub(crate) fn fill(&self, event: &Value) -> Inputs {
        let clip = |text: &str| text::plain(&text::head(text, LONGEST_INPUT));
        let fill = |template: &Template| clip(&template.fill(event, &Inputs::new(), clip));
        self.0.iter().map(|(name, template)| (name.clone(), fill(template))).collect()
    }
}

fn read_template(name: &str, field: &Field<'_>) -> Option<Template> {
    // An empty value is how a trigger takes away one of the loop's inputs.
    if field.value.is_null() || field.value == "" {
        return Some(Template::default());
    }
    let checked = |text: &str| match text.parse::<Template>()? {
        template if template.inputs().next().is_none() => check_input_name(name).map(|()| template),
        _ => Err(Problem::new("an input cannot be made from another", "fill it from `event.`")),
    };
    field.parse_or_keep(checked, |text| text.parse().ok())
}

impl Param {
    pub(crate) fn read(name: &str, field: &Field<'_>) -> Option<Self> {
        field.enforce(check_input_name(name))?;
        let name = name.to_owned();
        if !field.value.is_object() {
            return Some(Self { name, is_optional: field.word::<Need>()? == Need::Optional, is_hidden: false });
        }
        let table = field.table(ParamKeys::NAMES);
        table.text("description");
        let is_optional = table.flag("optional") == Some(true);
        let is_hidden = table.flag("hidden") == Some(true);
        Some(Self { name, is_optional, is_hidden })
    }
}

/// Checks the inputs that a caller gives. Those are never read as templates.
pub fn check_inputs(inputs: &Inputs) -> Result<(), Problem> {
    if inputs.len() > MOST_GIVEN {
        let too_many = Problem::new(format!("there are {}", inputs.len()), format!("give at most {MOST_GIVEN}"));
        return Err(too_many.at_key("inputs"));
    }
    for (name, value) in inputs {
        check_input_name(name).map_err(|problem| problem.at_key("inputs"))?;
        if value.len() > LONGEST_INPUT || value.contains('\0') {
            let unfit = Problem::new("it is over 8 KiB, or holds a NUL", "send long text as the payload");
            return Err(unfit.at_key(format!("inputs.{name}")));
        }
    }
    Ok(())
}

fn check_input_name(name: &str) -> Result<(), Problem> {
    if !is_word(name.trim_start_matches('_'), "_-") {
        let message = format!("`{}` cannot name an input", text::one_line(name, 100));
        return Err(Problem::new(message, "use letters, digits, `_` and `-`"));
    }
    Ok(())
}
