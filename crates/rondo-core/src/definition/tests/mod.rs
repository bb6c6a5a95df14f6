//! Tests of definitions as a whole.

mod report;
mod schema;
mod stages;
mod stored;
