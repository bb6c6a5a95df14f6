//! The `metric` key: a number that a result must improve.

use crate::{
    definition::{
        reader::Table,
        written::{Better, MetricKeys},
    },
    problem::Problem,
    text,
};

#[derive(Clone, Debug)]
pub struct Metric {
    pub command: String,
    pub better: Better,
    target: Option<f64>,
}

impl Metric {
    pub(crate) fn read(root: &Table<'_>) -> Option<Self> {
        let table = root.table("metric", MetricKeys::NAMES);
        let command = table.require("command").and_then(|command| command.text());
        let better = table.require("better").and_then(|better| better.word());
        let target = table.parse("target", Self::number);
        Some(Self { command: command?, better: better?, target })
    }

    /// Parses the one number on the last line of a command's output. The number may have a unit or words around it.
    pub fn number(printed: &str) -> Result<f64, Problem> {
        let line = printed.trim().lines().last().unwrap_or_default();
        let words = line
            .split([' ', '\t', '=', ':'])
            .filter(|word| word.trim_start_matches(['-', '+', '.']).starts_with(|c: char| c.is_ascii_digit()));
        let number = match words.collect::<Vec<_>>()[..] {
            [word] => word.trim_end_matches(|c: char| c.is_alphabetic() || c == '%').parse().ok(),
            _ => None,
        };
        number.filter(|number: &f64| number.is_finite()).ok_or_else(|| {
            Problem::new(
                format!("`{}` is not one number", text::one_line(line, 100)),
                "end with a line that has one, like 12.5",
            )
        })
    }

    pub fn improves(&self, before: f64, after: f64) -> bool {
        match self.better {
            Better::Lower => after < before,
            Better::Higher => after > before,
        }
    }

    pub fn is_on_target(&self, value: f64) -> bool {
        self.target.is_some_and(|target| !self.improves(value, target))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_line_with_one_number_counts() {
        for printed in ["12.5", "1 warning\r\np95: 12.5ms\r\n\n", "cover=12.5%", "1.25e1 seconds"] {
            assert_eq!(Metric::number(printed), Ok(12.5), "{printed}");
        }
        assert!(["", "12,5", "3 of 4", "nan", "1e999"].iter().all(|printed| Metric::number(printed).is_err()));
    }
}
