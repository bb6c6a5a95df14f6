//! A replayed fire before it is decided, in one shape for a schedule, an event and a call.

use jiff::Timestamp;
use serde_json::Value;

use super::past::{FireCause, PastCall, PastEvent};
use crate::{events::Subject, fire::Source, text::template::Inputs};

static NO_INPUTS: Inputs = Inputs::new();

pub(super) struct FireRequest<'a> {
    pub(super) cause: FireCause,
    pub(super) source: Source,
    /// The index of the trigger in the definition.
    pub(super) trigger: Option<usize>,
    pub(super) payload: &'a Value,
    pub(super) inputs: &'a Inputs,
    pub(super) subject: Option<&'a Subject>,
    pub(super) origin_issue: Option<&'a str>,
}

impl<'a> FireRequest<'a> {
    pub(super) fn for_slot(slot: Timestamp, trigger: usize) -> Self {
        Self {
            cause: FireCause::Slot(slot),
            source: Source::Schedule,
            trigger: Some(trigger),
            payload: &Value::Null,
            inputs: &NO_INPUTS,
            subject: None,
            origin_issue: None,
        }
    }

    pub(super) fn for_event(event: &'a PastEvent, trigger: usize) -> Self {
        Self {
            cause: FireCause::Event(event.id),
            source: Source::Event,
            trigger: Some(trigger),
            payload: &event.payload,
            inputs: &NO_INPUTS,
            subject: event.facts.subject.as_ref(),
            origin_issue: event.origin_issue.as_deref(),
        }
    }

    pub(super) fn for_call(call: &'a PastCall, trigger: Option<usize>) -> Self {
        Self {
            cause: FireCause::Call(call.id),
            source: call.source,
            trigger,
            payload: &call.payload,
            inputs: &call.inputs,
            subject: call.subject.as_ref(),
            origin_issue: None,
        }
    }
}
