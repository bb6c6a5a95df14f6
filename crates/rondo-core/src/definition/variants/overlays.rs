//! The keys `overlays` and `select_overlays`: variants of a loop, which a fire's inputs choose from.

use serde_json::{Value, json};

use super::{inputs::InputTemplates, overrides::Overrides};
use crate::{
    definition::{
        filter::Filter,
        reader::{Field, Table},
        written::OverlayKeys,
    },
    text::template::{Inputs, Template},
};

/// A variant that applies when its conditions hold, or when a selector gives its name.
#[derive(Clone, Debug)]
pub(crate) struct Overlay {
    name: Option<String>,
    when: Option<Filter>,
    pub(crate) with: Overrides,
    pub(crate) inputs: InputTemplates,
}

#[derive(Clone, Debug)]
pub(crate) struct Overlays {
    pub(crate) all: Vec<Overlay>,
    /// The templates that each give the name of an overlay.
    pub(crate) selectors: Vec<Template>,
}

impl Overlay {
    fn read(field: &Field<'_>) -> Self {
        let table = field.table(OverlayKeys::NAMES);
        table.text("description");
        let name = table.text("name");
        let when = table.get("when").map(|when| Filter::read_over_inputs(&when));
        if name.is_none() && when.is_none() {
            field.reject_input("nothing chooses it", "give it a `when`, or a `name` for `select_overlays`");
        }
        Self { name, when, with: Overrides::read(&table), inputs: InputTemplates::read(&table) }
    }
}

impl Overlays {
    pub(crate) fn read(root: &Table<'_>) -> Self {
        let all = root.list("overlays", |field| Some(Overlay::read(field)));
        let selectors = root.list("select_overlays", |field| {
            field.parse(|text| {
                if !text.contains("{{") && all.iter().all(|overlay| overlay.name.as_deref() != Some(text)) {
                    field.reject_input(format!("there is no overlay `{text}`"), "add it to `overlays`");
                }
                text.parse()
            })
        });
        Self { all, selectors }
    }

    /// Gives the overlays that these inputs choose, in the order in which they apply.
    pub(crate) fn chosen(&self, inputs: &Inputs) -> Vec<&Overlay> {
        let as_payload = json!(inputs);
        let holds = |overlay: &&Overlay| overlay.when.as_ref().is_some_and(|when| when.miss(&as_payload).is_none());
        let selected = self.selectors.iter().filter_map(|selector| {
            let name = Some(selector.fill(&Value::Null, inputs, str::to_owned));
            self.all.iter().find(|overlay| overlay.name == name)
        });
        self.all.iter().filter(holds).chain(selected).collect()
    }
}
