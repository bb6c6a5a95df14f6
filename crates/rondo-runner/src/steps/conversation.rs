//! Keeps track of whose conversation a workspace holds, so that the agent of each stage begins a fresh one.

use std::{fs, io};

use anyhow::Result;
use rondo_core::{
    definition::{AgentConfig, Protocol},
    run::progress::Progress,
};
use rondo_sandbox::remove_tree;

use super::context::RunContext;

/// Forgets a conversation that is another stage's, and records that the next one is this stage's.
pub(super) async fn claim_for_stage(context: &RunContext<'_>, progress: &Progress, config: &AgentConfig) -> Result<()> {
    let workspace = &context.workspace;
    let stage = &progress.current_stage(&context.run.definition).name;
    if fs::read_to_string(workspace.stage_of_conversation()).is_ok_and(|owner| owner != *stage) {
        remove_tree(&workspace.conversation()).await?;
    }
    if !workspace.conversation().exists() {
        mark_beginning(context, Some(config))?;
    }
    Ok(fs::write(workspace.stage_of_conversation(), stage)?)
}

/// Records the time from which what changes in an ACP agent's home folder may be its conversation. The other agents
/// keep theirs in known places.
pub(super) fn mark_beginning(context: &RunContext<'_>, config: Option<&AgentConfig>) -> io::Result<()> {
    let mark = context.workspace.start_of_conversation();
    match config.and_then(|config| config.protocol) {
        Some(Protocol::Acp) => context.runner.sandboxes.write_file(&mark, "\n"),
        None if mark.exists() => fs::remove_file(mark),
        None => Ok(()),
    }
}
