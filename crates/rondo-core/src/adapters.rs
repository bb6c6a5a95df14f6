//! What the adapter for another product can add to Rondo besides its routes. The application and the runner know only
//! these shapes, and the program hands them the adapters that it has.

use serde_json::{Map, Value};

use crate::{
    definition::{Definition, Layout},
    events::ForgeKind,
    ids::RunId,
    loops::Loop,
    problem::Problem,
    text::template::Inputs,
};

#[derive(Clone, Copy, Default)]
pub struct Adapters {
    pub manifests: &'static [Manifest],
    pub layouts: &'static [WorkspaceLayout],
}

/// A file in a repository that declares loops in another product's format.
pub struct Manifest {
    pub path: &'static str,
    pub read: ReadManifest,
}

/// Reads a manifest's bytes. `repo` is the repository that holds it, and `forge` is that repository's kind of forge.
pub type ReadManifest = fn(bytes: &[u8], repo: &str, forge: ForgeKind) -> Result<Vec<Declaration>, Vec<Problem>>;

/// One loop of a file in a repository.
pub struct Declaration {
    pub definition: Definition,
    /// The loop file as it was written, unless the loop comes from another product's manifest.
    pub text: Option<String>,
    /// The part of the file that has the loop, if the file can hold several.
    pub section: Option<String>,
    /// What the adapter keeps with the loop for itself.
    pub annotations: Map<String, Value>,
}

/// The files and variables that skills written for another product expect. A loop asks for one with `layout`.
pub struct WorkspaceLayout {
    pub name: Layout,
    /// The folder of the workspace in which the launch files are put. No patch holds it.
    pub folder: &'static str,
    /// The file of the workspace in which a skill leaves its result, in place of `$RONDO_OUT/result.json`.
    pub result_file: &'static str,
    /// A shell line that is run before the loop's own `setup`.
    pub setup_hook: &'static str,
    /// Gives the name and the text of each launch file.
    pub files: fn(&LayoutRun<'_>, RunOrigin) -> Vec<(&'static str, String)>,
    /// Gives the name and the value of each variable.
    pub variables: fn(&LayoutRun<'_>) -> Vec<(&'static str, String)>,
}

/// The run that a layout is made for.
pub struct LayoutRun<'a> {
    pub run: RunId,
    pub definition: &'a Definition,
    pub inputs: &'a Inputs,
    /// The folder in which a sandbox also finds the launch files, outside the workspace.
    pub folder: &'a str,
}

/// How that run came about.
pub struct RunOrigin {
    pub loop_: Loop,
    pub org: String,
    /// The payload of each of its fires, with the name of the fire's event if it had one.
    pub causes: Vec<(Option<String>, Value)>,
}

impl Adapters {
    pub fn layout_of(&self, definition: &Definition) -> Option<&'static WorkspaceLayout> {
        self.layouts.iter().find(|layout| Some(layout.name) == definition.equipment.layout)
    }
}
