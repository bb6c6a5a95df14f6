//! Follows each page of the first steps and the guides, running its commands as they are written there.
//!
//! A module is named after its page. The guide to a cluster is followed in `cluster::guide`.

mod answer_and_approve;
mod backups_and_upgrades;
mod container;
mod dependency_updates;
mod first_agent;
mod first_loop;
mod first_pull_request;
mod from_agent_ceo;
mod from_posthog;
mod from_runloop;
mod from_tessl;
mod install;
mod issues_to_pull_requests;
mod loops_in_the_repository;
mod models;
mod plan_then_build;
mod prepare_a_repository;
mod proxy;
pub mod reader;
mod red_ci;
mod review_pull_requests;
mod team_server;
mod virtual_machine;

use rondo_testkit::manual::{Block, pages, project_path};

#[test]
fn every_page_that_has_commands_to_follow_has_a_test() {
    let is_to_follow = |path: &str| path.starts_with("docs/first-steps/") || path.starts_with("docs/guides/");
    let has_test = |path: &str| {
        let name = path.rsplit('/').next().unwrap().replace('-', "_").replace(".md", ".rs");
        let module = if name == "cluster.rs" { "cluster/guide.rs".into() } else { format!("manual/{name}") };
        project_path("crates/rondo-cli/tests/cli").join(module).exists()
    };
    let pages =
        pages().into_iter().filter(|page| is_to_follow(&page.path) && page.blocks.iter().any(Block::is_runnable));
    assert_eq!(pages.map(|page| page.path).filter(|path| !has_test(path)).collect::<Vec<_>>(), [""; 0]);
}
