//! A version made of numbers, which may be only the start of one, such as `22` or `3.12`.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::problem::Problem;

const MOST_PARTS: usize = 6;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Version(pub(crate) Vec<u32>);

impl Version {
    /// Gives the number at a position, which is 0 past the end.
    pub fn part(&self, index: usize) -> u32 {
        self.0.get(index).copied().unwrap_or(0)
    }

    /// Tells whether this version is `start`, or begins with it. So 3.12.4 is within 3.12, and 21 is within 21.0.
    pub fn is_within(&self, start: &Self) -> bool {
        start.0.iter().enumerate().all(|(index, part)| self.part(index) == *part)
    }

    /// Gives at most the first `length` numbers.
    pub fn cut_to(&self, length: usize) -> Self {
        Self(self.0.iter().take(length).copied().collect())
    }
}

/// Reads a version as people write it: `22`, `v22.1.0`, `3.12.x` or `=1.2.*`.
impl FromStr for Version {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let bare = text.trim().trim_start_matches('=').trim_start().trim_start_matches(['v', 'V']);
        let mut parts: Vec<&str> = bare.split('.').collect();
        while parts.pop_if(|part| ["x", "X", "*"].contains(part)).is_some() {}
        let number = |part: &&str| part.parse().ok().filter(|_| !part.starts_with('+'));
        let numbers: Option<Vec<u32>> = parts.iter().map(number).collect();
        let numbers = numbers.filter(|numbers| (1..=MOST_PARTS).contains(&numbers.len()));
        numbers
            .map(Self)
            .ok_or_else(|| Problem::new(format!("`{text}` is not a version"), "write it like 22 or 3.12.4"))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().map(u32::to_string).collect::<Vec<_>>().join(".").fmt(f)
    }
}

impl From<Version> for String {
    fn from(version: Version) -> Self {
        version.to_string()
    }
}

impl TryFrom<String> for Version {
    type Error = Problem;

    fn try_from(text: String) -> Result<Self, Problem> {
        text.parse()
    }
}
