//! The built `rondo` program: the project in which a test starts it, its process, its result, and a child for its agent.

mod project;
mod ran;
mod running;
mod sleeper;

pub use self::{project::Project, ran::Ran, running::Running, sleeper::Sleeper};
