//! The closed lists of words that keys choose from.

use crate::string_enum;

string_enum! {
    /// How hard an agent's model reasons.
    pub enum Effort { Minimal, Low, Medium, High, Xhigh, Max, Ultracode }
}

string_enum! {
    /// A protocol by which Rondo can drive any agent that speaks it.
    pub enum Protocol { Acp }
}

string_enum! {
    /// What a fire does when its concurrency key is busy.
    pub enum Mode { Queue, Join, Skip, SkipIfWaiting, Replace, Allow }
}

string_enum! {
    /// The form in which a run's result is delivered.
    pub enum Form { Patch, Branch, PullRequest }
}

string_enum! {
    /// What an agent may ask the server to write on a forge.
    pub enum AllowedWrite { Comment, Label, Issue }
}

string_enum! {
    /// How much of Rondo's own tools a run gets.
    #[derive(Default)]
    pub enum ToolAccess {
        #[default]
        Full,
        ReadOnly,
    }
}

string_enum! {
    /// The name of a set of extra files and variables that a run's workspace gets. An adapter supplies each set.
    pub enum Layout { Tessl }
}

string_enum! {
    /// The direction in which a metric improves.
    pub enum Better { Lower, Higher }
}

string_enum! {
    /// Whether a fire must give a param a value.
    pub enum Need { Required, Optional }
}

string_enum! {
    /// How the connection to a mail server is encrypted.
    pub enum Security { Tls, Starttls, None }
}
