//! What the tests share: the program under test, real services, and doubles of those that cannot run here.

pub mod cloud;
pub mod cluster;
pub mod connector;
pub mod daemon;
pub mod forge;
pub mod gitea;
pub mod github;
pub mod gitlab;
pub mod images;
mod json;
pub mod linear;
mod log_file;
pub mod mail;
pub mod model;
pub mod ntfy;
pub mod packages;
pub mod patience;
mod program;
pub mod proxy;
pub mod registry;
pub mod relay;
pub mod rough;
pub mod script;
pub mod server;
pub mod services;
mod signature;
pub mod staged;

pub use self::{
    json::pick,
    program::{Project, Ran, Running, Sleeper},
    signature::sign,
};

/// The model key that Rondo is given, and that no sandbox may see.
pub const KEY: &str = "made-up-key-51c2e07";
/// A shell line that mends the repository of [`Project::new`].
pub const FIX: &str = "echo fixed > status.txt";
/// A check that passes after [`FIX`].
pub const FIXED: &str = "grep -qx fixed status.txt";
/// A shell line with which an agent asks a question, and offers two answers.
pub const ASK: &str = r#"echo '{"status": "needs_input", "summary": "Which word?", "choices": ["fixed", "mended"]}' > $RONDO_OUT/result.json"#;
