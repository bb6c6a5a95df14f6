//! Holds the sandboxes that a run has launched while its previous one was still at work. Each waits for its settings, and
//! runs nothing until then.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use crate::{launch::Launched, ready::Shape};

type Slot = Mutex<Option<Launched>>;

/// A sandbox that has been launched ahead. Dropping this ends it, unless it has been used.
pub struct Ahead {
    _slot: Arc<Slot>,
}

#[derive(Default)]
pub(crate) struct LaunchedAhead(Mutex<Vec<(Shape, Weak<Slot>)>>);

impl LaunchedAhead {
    pub(crate) fn add(&self, shape: Shape, launched: Launched) -> Ahead {
        let slot = Arc::new(Mutex::new(Some(launched)));
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|(_, slot)| slot.strong_count() > 0);
        all.push((shape, Arc::downgrade(&slot)));
        Ahead { _slot: slot }
    }

    pub(crate) fn take(&self, shape: &Shape) -> Option<Launched> {
        let all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut fitting = all.iter().filter(|(own, _)| own == shape);
        fitting.find_map(|(_, slot)| slot.upgrade()?.lock().unwrap_or_else(PoisonError::into_inner).take())
    }
}
