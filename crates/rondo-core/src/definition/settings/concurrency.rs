//! The `concurrency` key: when a loop's runs may overlap.

use std::time::Duration;

use serde_json::Value;

use crate::{
    definition::{
        ranges::positive_count,
        reader::{Field, Table},
        written::{ConcurrencyTableKeys, LimitedKeyKeys, Mode},
    },
    problem::Problem,
    text::{
        self,
        template::{Inputs, Template},
    },
    units,
};

/// The most bytes of a key's template, and of each value that is filled into it.
const LONGEST_VALUE: usize = 200;

#[derive(Clone, Debug)]
pub struct Concurrency {
    pub mode: Option<Mode>,
    pub debounce: Duration,
    /// The keys that a run holds. If there are none, the loop is its own key, with a limit of one.
    keys: Vec<LimitedKey>,
}

#[derive(Clone, Debug)]
struct LimitedKey {
    template: Template,
    /// The number of runs that may hold the key at once.
    limit: u64,
}

impl Concurrency {
    pub(crate) fn read(root: &Table<'_>) -> Self {
        let table = root.table("concurrency", ConcurrencyTableKeys::NAMES);
        let debounce = table.parse("debounce", units::duration).unwrap_or_default();
        Self { mode: table.word("mode"), debounce, keys: table.list("keys", LimitedKey::read) }
    }

    /// Tells whether the loop's own settings let two of its runs go on at once.
    pub(crate) fn allows_overlap(&self) -> bool {
        self.mode == Some(Mode::Allow) || !self.keys.is_empty()
    }

    pub(crate) fn templates(&self) -> impl Iterator<Item = &Template> {
        self.keys.iter().map(|key| &key.template)
    }

    /// Gives the keys of a fire with this payload, in order, each with its lowest limit.
    pub fn keys(&self, payload: &Value, inputs: &Inputs) -> Vec<(String, u64)> {
        let fill = |key: &Template| {
            text::head(&key.fill(payload, inputs, |value| text::one_line(value, LONGEST_VALUE)), 5 * LONGEST_VALUE)
        };
        let mut keys: Vec<_> = self.keys.iter().map(|key| (fill(&key.template), key.limit)).collect();
        keys.sort();
        keys.dedup_by(|(later, _), (first, _)| later == first);
        keys
    }
}

impl LimitedKey {
    fn read(field: &Field<'_>) -> Option<Self> {
        if !field.value.is_object() {
            return Some(Self { template: read_template(field)?, limit: 1 });
        }
        let table = field.table(LimitedKeyKeys::NAMES);
        let template = read_template(&table.require("key")?)?;
        Some(Self { template, limit: positive_count(&table, "limit").unwrap_or(1) })
    }
}

fn read_template(field: &Field<'_>) -> Option<Template> {
    let checked = |text: &str| match text.len() {
        ..=LONGEST_VALUE => text.parse(),
        _ => Err(Problem::new("it is over 200 bytes", "write it like deploy-{{ event.branch }}")),
    };
    field.parse_or_keep(checked, |text| text.parse().ok())
}
