//! What a definition needs of the place where it is to run. A key that is accepted takes effect or is refused.

use super::Definition;
use crate::problem::Problem;

/// Where a loop's runs take place.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    /// The `rondo run` command, with no server.
    Foreground,
    /// A server that runs its sandboxes itself.
    Server,
    /// A server that hands its runs to workers.
    Workers,
}

impl Definition {
    /// Lists the keys that could not take effect in that place.
    pub fn unavailable(&self, place: Place) -> Vec<Problem> {
        let mut problems = Vec::new();
        let mut refuse = |key: &str, message: &str, remedy: &str| {
            problems.push(Problem::new(message, remedy).at_key(key));
        };
        match place {
            Place::Foreground => {
                let roles = self.named_roles().into_iter().map(|(key, _)| key);
                for key in roles.chain((!self.repos.is_empty()).then(|| "repos".to_owned())) {
                    refuse(&key, "only a served loop can have this key", "remove it, or use `rondo apply`");
                }
            }
            Place::Server | Place::Workers => {
                if self.runs_on.is_some() && place == Place::Server {
                    refuse("runs_on", "this server has no workers", "remove it, or start the server with --temporal");
                }
                if self.carry && self.repos.is_empty() {
                    refuse("carry", "it needs a repository", "add `repos`");
                }
                if self.carry && self.repos.len() > 1 && !self.deliver.pushes() {
                    let message = "work on several repositories is carried only on branches";
                    refuse("carry", message, "deliver a branch or a pull request");
                }
            }
        }
        problems
    }
}
