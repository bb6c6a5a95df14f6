//! agent.ceo's loops. A tick is a finished run, an output is an artifact, and the observer is the loop's reviewer.

mod annotation;
mod loops;
mod patterns;
mod spec;
mod ticks;

pub use self::{
    loops::{Signal, describe, describe_capability, describe_with_summary},
    spec::{NewLoop, at_spec_field},
    ticks::{PREVIEW_BYTES, describe_output, describe_tick, is_output},
};
