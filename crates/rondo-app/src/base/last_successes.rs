//! Remembers when each reconciler last did its work, so that the server can say whether it is healthy.

use std::{
    collections::BTreeMap,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use tokio::time::Instant;

/// A reconciler looks once a second, so one that has not succeeded for this long is stuck or keeps failing.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct LastSuccesses(Mutex<BTreeMap<&'static str, Instant>>);

impl LastSuccesses {
    pub(crate) fn record(&self, reconciler: &'static str) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(reconciler, Instant::now());
    }

    pub(crate) fn stalled(&self) -> Vec<&'static str> {
        let all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.iter().filter(|(_, last)| last.elapsed() > LONGEST_SILENCE).map(|(name, _)| *name).collect()
    }
}
