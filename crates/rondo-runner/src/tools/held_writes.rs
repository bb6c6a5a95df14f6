//! Holds back what a candidate writes to the project's context and findings, until it is known to be the chosen one.

use std::{fs, io::Write, path::Path};

use anyhow::Result;
use rondo_app::is_cut_off;
use serde_json::{Value, json};

use super::own_tools::{Name, OwnTools};

impl Name {
    pub(super) fn writes_memory(self) -> bool {
        matches!(
            self,
            Self::RecordFinding | Self::ObserveFinding | Self::UpdateContext | Self::UpdateCanvas | Self::PostToFeed
        )
    }
}

/// Adds a call to the file, which has one to a line, and gives the answer for the agent.
pub(super) fn hold(file: &Path, tool: Name, arguments: &Value) -> Result<Value> {
    let line = format!("{}\n", json!([tool, arguments]));
    fs::File::options().append(true).create(true).open(file)?.write_all(line.as_bytes())?;
    Ok(json!({"held": "other agents try the same task, so this is only written if your work is chosen"}))
}

impl OwnTools {
    /// Makes the calls that are in the file, and gives a note on each that fails. Each is taken out once it is made,
    /// so that a crash repeats at most one.
    pub(crate) async fn make_held_writes(&self) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        let held = fs::read_to_string(&self.held_writes).unwrap_or_default();
        let lines: Vec<&str> = held.lines().collect();
        let calls: Vec<Option<(Name, Value)>> = lines.iter().map(|line| serde_json::from_str(line).ok()).collect();
        for (index, call) in calls.iter().enumerate() {
            let Some((tool, arguments)) = call else { continue };
            // Each text of a document was based on the same version, so only the last can be written.
            let is_replaced = matches!(tool, Name::UpdateContext | Name::UpdateCanvas)
                && calls[index + 1..].iter().flatten().any(|(later, _)| later == tool);
            if !is_replaced && let Err(error) = self.answer(*tool, arguments.clone()).await {
                if is_cut_off(&error) {
                    return Err(error);
                }
                notes.push(format!("the chosen candidate's call of {tool} failed: {error:#}"));
            }
            fs::write(&self.held_writes, lines[index + 1..].join("\n"))?;
        }
        Ok(notes)
    }
}
