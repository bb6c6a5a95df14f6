//! Money is counted in integers, so that sums are exact.

use std::{fmt, ops::Add, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error};

use crate::problem::Problem;

/// US dollars, counted in millionths. In JSON it is a number of dollars.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, schemars::JsonSchema)]
#[schemars(with = "f64", inline)]
pub struct Usd(pub u64);

const MICROS: u64 = 1_000_000;
const MOST_DOLLARS: f64 = 1e9;

impl Usd {
    pub const fn dollars(dollars: u64) -> Self {
        Self(dollars * MICROS)
    }

    pub fn times(self, factor: u64) -> Self {
        Self(self.0.saturating_mul(factor))
    }

    pub fn from_number(dollars: f64) -> Option<Self> {
        // An amount that would round to nothing, such as a price for one token, must not pass for free.
        let is_countable = dollars == 0.0 || (1.0 / MICROS as f64..=MOST_DOLLARS).contains(&dollars);
        is_countable.then(|| Self((dollars * MICROS as f64).round() as u64))
    }
}

impl Add for Usd {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl FromStr for Usd {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let lower = text.to_lowercase().replace("usd", "");
        let number = lower.trim_matches([' ', '$']);
        number.parse().ok().and_then(Self::from_number).ok_or_else(|| {
            Problem::new(
                format!("`{text}` is not an amount of dollars"),
                "write 0 to a billion with no comma, like 2 or 0.50",
            )
        })
    }
}

impl fmt::Display for Usd {
    /// Writes cents, or as many digits as it takes for a small amount not to read as nothing.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = match self.0 {
            1..100 => 6,
            100..10_000 => 4,
            _ => 2,
        };
        write!(f, "${:.digits$}", self.0 as f64 / MICROS as f64)
    }
}

impl Serialize for Usd {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.0 as f64 / MICROS as f64)
    }
}

impl<'de> Deserialize<'de> for Usd {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_number(f64::deserialize(deserializer)?)
            .ok_or_else(|| D::Error::custom("not 0, or from a millionth of a dollar up"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dollars_read_as_people_type_them() {
        for text in ["2.5", "$2.50", "2.50 USD", "usd 2.5", "2.5$"] {
            assert_eq!(text.parse(), Ok(Usd(2_500_000)), "{text}");
        }
        for text in ["2,50", "-1", "nan", "1e30", "1e-7", "€2", ""] {
            assert!(text.parse::<Usd>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_small_amount_never_shows_as_zero() {
        assert_eq!([0, 7, 1_620, 1_250_000].map(|n| Usd(n).to_string()), ["$0.00", "$0.000007", "$0.0016", "$1.25"]);
    }
}
