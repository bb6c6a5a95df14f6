//! The repository in which a project keeps loop files. The serialised names are public.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::problem::Problem;

/// The repository from which a project's loops are synced, and how the last sync went.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Repository {
    pub repo: String,
    /// The tip of the default branch, as it was last read.
    pub commit: Option<String>,
    pub branch: Option<String>,
    #[schemars(with = "Option<String>")]
    pub synced_at: Option<Timestamp>,
    /// Why the repository could not be read at the last try.
    pub error: Option<String>,
    /// The mistakes in loop files. A file that has one changes no loop.
    pub problems: Vec<FileProblem>,
    /// The things that loops name and the project lacks. The fires of such a loop are refused until they are supplied.
    pub warnings: Vec<FileProblem>,
}

/// A problem in one file of the repository.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FileProblem {
    pub file: String,
    #[serde(flatten)]
    pub problem: Problem,
}
