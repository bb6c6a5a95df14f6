//! The keys of a stage and of a candidate.

use super::{
    choices::{Effort, Protocol},
    forms::{Count, Either, Flag, List, Text, Word, table},
};

table! {
    /// One step of a run: an agent, a plain command or an approval. It takes the agent keys that it lacks from the loop.
    pub struct StageKeys as "LoopStage" {
        /// The stage's name, which is unique in its loop.
        name: Text,
        /// Whether the stage is an approval, at which the run waits for a person. It then has no other key but `name`.
        #[schemars(extend("default" = false))]
        approve: Option<Flag>,
        /// The agent: `claude`, `codex`, `npm:PACKAGE`, `pip:PACKAGE` or a registered name, each with an optional
        /// `@VERSION`.
        agent: Option<Text>,
        /// A shell line. With no other key but `name` and `checks`, it is a plain command, such as a formatter.
        command: Option<Text>,
        /// The protocol by which the agent is driven: `acp` is the Agent Client Protocol. A built-in agent needs none.
        protocol: Option<Word<Protocol>>,
        /// The model that the agent uses.
        model: Option<Text>,
        /// How hard the model reasons. A built-in agent gets the nearest level that it knows.
        effort: Option<Word<Effort>>,
        /// A saved role, from which the stage takes its missing agent keys. The role's instructions come first.
        role: Option<Text>,
        /// What the stage's agent is to do. It is also given the loop's task, and the summaries of the earlier stages.
        instructions: Option<Text>,
        /// Shell lines that must pass before the next stage begins. A failure starts another attempt of this stage.
        checks: Option<List<Text>>,
        /// Up to 8 agents that try the stage side by side: a number of tries, or a list of agents or of agent keys.
        candidates: Option<Either<Count, List<Either<Text, CandidateKeys>>>>,
    }
}

table! {
    /// One of several agents that try the same task. It takes the agent keys that it lacks from its stage and its loop.
    pub struct CandidateKeys as "LoopCandidate" {
        /// The agent: `claude`, `codex`, `npm:PACKAGE`, `pip:PACKAGE` or a registered name, each with an optional
        /// `@VERSION`.
        agent: Option<Text>,
        /// A shell line that starts the agent.
        command: Option<Text>,
        /// The protocol by which the agent is driven: `acp` is the Agent Client Protocol. A built-in agent needs none.
        protocol: Option<Word<Protocol>>,
        /// The model that the agent uses.
        model: Option<Text>,
        /// How hard the model reasons. A built-in agent gets the nearest level that it knows.
        effort: Option<Word<Effort>>,
        /// A saved role, from which the candidate takes its missing agent keys. The role's instructions come first.
        role: Option<Text>,
        /// What only this candidate is told, such as an approach to try.
        instructions: Option<Text>,
    }
}
