//! The one source of the date and time. Lengths of time come from the monotonic clock, which cannot jump.

use std::sync::Arc;

use jiff::Timestamp;

#[derive(Clone)]
pub struct Clock(Arc<dyn Fn() -> Timestamp + Send + Sync>);

impl Clock {
    pub fn new(now: impl Fn() -> Timestamp + Send + Sync + 'static) -> Self {
        Self(Arc::new(now))
    }

    pub fn system() -> Self {
        // Whole milliseconds, as the store keeps them.
        Self::new(|| {
            #[expect(clippy::disallowed_methods)]
            let now = Timestamp::now();
            Timestamp::from_millisecond(now.as_millisecond()).unwrap_or(now)
        })
    }

    pub fn now(&self) -> Timestamp {
        (self.0)()
    }
}
