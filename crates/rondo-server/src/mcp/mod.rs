//! An MCP server for people's own assistants. Each tool does what a route does, with the rights of the key that asks.

mod arguments;
mod assistant;
mod changes;
mod reads;
mod tools;

pub(crate) use self::tools::answer;
