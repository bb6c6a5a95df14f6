//! The operator's ceilings on what a run may take of a machine.

use std::time::Duration;

use serde_json::Value;

use super::Definition;
use crate::units::{show_duration, show_size};

/// The most that anyone but the operator gets of each limit of a run.
#[derive(Clone, Copy, Debug)]
pub struct Ceilings {
    pub memory: u64,
    pub disk: u64,
    pub processes: u64,
    pub time: Duration,
}

impl Ceilings {
    pub const NONE: Self = Self { memory: u64::MAX, disk: u64::MAX, processes: u64::MAX, time: Duration::MAX };
}

impl Definition {
    /// Gives the definition with its limits lowered to the ceilings, and a note of each that was. It gives `None` if
    /// all are within them.
    pub fn lowered_to(&self, ceilings: &Ceilings) -> Option<(Self, Vec<String>)> {
        let own = &self.limits.run;
        let Ceilings { memory, disk, processes, time } = *ceilings;
        let passed = [
            (own.memory > memory).then(|| ("memory", Value::from(memory), show_size(memory))),
            (own.disk > disk).then(|| ("disk", disk.into(), show_size(disk))),
            (own.processes > processes).then(|| ("processes", processes.into(), processes.to_string())),
            (own.time > time).then(|| ("time", format!("{}ms", time.as_millis()).into(), show_duration(time))),
        ];
        passed.iter().flatten().next()?;
        let mut keys = self.keys.clone();
        let mut notes = Vec::new();
        for (key, ceiling, shown) in passed.into_iter().flatten() {
            keys["limits"]["run"][key] = ceiling;
            notes.push(format!("limits.run.{key} was lowered to {shown}, which is the server's `--max-{key}`"));
        }
        Some((Self::salvage(keys), notes))
    }
}
