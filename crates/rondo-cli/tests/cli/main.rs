//! Tests of the built `rondo` program, with real sandboxes, git, registries and agents. Only the model is a double.
#![allow(clippy::unwrap_used, clippy::disallowed_methods, unreachable_pub)]
// Some of the support is only for the tests of a cluster.
#![cfg_attr(not(feature = "temporal"), allow(dead_code))]

mod acp;
mod agents;
mod backups;
mod browser;
mod budgets;
mod candidates;
mod checks;
mod clouds;
#[cfg(feature = "temporal")]
mod cluster;
mod commands;
mod conversations;
mod environments;
mod errors;
mod evidence;
mod hostile;
mod importing;
mod isolation;
mod kept_work;
mod manual;
mod messages;
mod models;
mod network;
mod outcomes;
mod patterns;
mod projects;
mod proxies;
mod registries;
mod releases;
mod repository_settings;
mod reviews;
mod rough_provider;
mod server;
mod soak;
mod spaces;
mod stages;
mod stopping;
mod support;
