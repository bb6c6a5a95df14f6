//! A clock that stands still until the test moves it.

use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering::SeqCst},
};

use jiff::{SignedDuration, Timestamp};
use rondo_app::Clock;

/// A clone is the same clock. It keeps whole milliseconds, as the store does.
#[derive(Clone, Debug)]
pub struct TestClock(Arc<AtomicI64>);

/// Reads a day and a time of January 2027 in UTC, such as `01T09:30`. The first is a Friday.
pub fn at(time: &str) -> Timestamp {
    format!("2027-01-{time}Z").parse().expect("the time should look like 01T09:30")
}

impl Default for TestClock {
    /// Gives a clock that shows `at("01T00:00")`.
    fn default() -> Self {
        Self(Arc::new(at("01T00:00").as_millisecond().into()))
    }
}

impl TestClock {
    pub fn now(&self) -> Timestamp {
        Timestamp::from_millisecond(self.0.load(SeqCst)).expect("the clock should be within the calendar")
    }

    /// Moves the clock to any time, even an earlier one, as a machine's clock may jump.
    pub fn set(&self, time: Timestamp) {
        self.0.store(time.as_millisecond(), SeqCst);
    }

    pub fn advance(&self, by: SignedDuration) {
        self.set(self.now() + by);
    }
}

impl From<TestClock> for Clock {
    fn from(clock: TestClock) -> Self {
        Self::new(move || clock.now())
    }
}
