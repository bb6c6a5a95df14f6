//! The periods that a visitor can look back over, in their own time zone.

use jiff::{Timestamp, ToSpan, ZonedDateTime};
use rondo_app::runs::totals::start_of_quarter;

use super::visitor::Visitor;

const EVENING_HOUR: i8 = 18;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Period {
    Day,
    Night,
    Today,
    Week,
    Month,
}

impl Period {
    pub(crate) const ALL: [Self; 5] = [Self::Day, Self::Night, Self::Today, Self::Week, Self::Month];

    /// Gives the period that the page's query names, if it names one.
    pub(crate) fn asked_for(visitor: &Visitor) -> Option<Self> {
        Self::ALL.into_iter().find(|period| period.word() == visitor.query.get("period"))
    }

    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Day => "24h",
            Self::Night => "night",
            Self::Today => "today",
            Self::Week => "7d",
            Self::Month => "30d",
        }
    }

    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::Day => "24 hours",
            Self::Night => "Since last evening",
            Self::Today => "Today",
            Self::Week => "7 days",
            Self::Month => "30 days",
        }
    }

    pub(crate) fn start(self, visitor: &Visitor) -> Result<Timestamp, jiff::Error> {
        let now = visitor.now.to_zoned_datetime(visitor.zone.clone());
        let start = match self {
            Self::Day => now.checked_sub(24.hours())?,
            Self::Night => now.yesterday()?.date().at(EVENING_HOUR, 0, 0, 0).to_zoned_datetime(visitor.zone.clone())?,
            Self::Today => now.start_of_day()?,
            Self::Week => now.checked_sub(6.days())?.start_of_day()?,
            Self::Month => now.checked_sub(29.days())?.start_of_day()?,
        };
        Ok(start_of_quarter(start.timestamp()))
    }

    pub(crate) fn is_counted_in_days(self) -> bool {
        matches!(self, Self::Week | Self::Month)
    }

    /// Gives the start of each hour or day of the period, and then the end of the last.
    pub(crate) fn bounds(self, visitor: &Visitor) -> Result<Vec<Timestamp>, jiff::Error> {
        let next = |time: &ZonedDateTime| match self.is_counted_in_days() {
            true => time.tomorrow()?.start_of_day(),
            false => time.checked_add((60 - time.minute()).minutes()),
        };
        let mut time = self.start(visitor)?.to_zoned_datetime(visitor.zone.clone());
        let mut bounds = vec![time.timestamp()];
        while time.timestamp() <= visitor.now {
            time = next(&time)?;
            bounds.push(time.timestamp());
        }
        Ok(bounds)
    }
}
