//! The keys of a loop's smaller tables.

use super::{
    choices::{AllowedWrite, Better, Effort, Form, Mode, Protocol},
    forms::{Count, Either, Flag, List, Text, Time, Word, table},
};
use crate::notices::Topic;

table! {
    /// A second agent, which judges a copy of the result and answers `accept` or `revise`.
    pub struct ReviewerKeys as "LoopReviewer" {
        /// The agent: `claude`, `codex`, `npm:PACKAGE`, `pip:PACKAGE` or a registered name, each with an optional
        /// `@VERSION`.
        agent: Option<Text>,
        /// A shell line that starts the agent. With no `agent`, it uses the host's tools. The default is the package's
        /// own program.
        command: Option<Text>,
        /// The protocol by which the agent is driven: `acp` is the Agent Client Protocol. A built-in agent needs none.
        protocol: Option<Word<Protocol>>,
        /// The model that the agent uses. The default is `claude-sonnet-5-5` for `claude`, and `gpt-6.2-sol` for
        /// `codex`.
        model: Option<Text>,
        /// How hard the model reasons. A built-in agent gets the nearest level that it knows.
        effort: Option<Word<Effort>>,
        /// What the reviewer is to look for.
        instructions: Option<Text>,
        /// A saved role, from which the reviewer takes its missing agent keys. The role's instructions come first.
        role: Option<Text>,
        /// Whether the reviewer must accept the result. If so, `revise` starts another attempt, and no verdict fails
        /// the run.
        #[schemars(extend("default" = false))]
        required: Option<Flag>,
    }
}

table! {
    /// A repository, and where in it a run starts.
    pub struct RepoKeys as "LoopRepo" {
        /// The repository's web address, or a folder of the host.
        repo: Text,
        /// The branch or tag that a run starts from. The default is the repository's default branch.
        base: Option<Text>,
        /// The folder of the repository in which a run starts, like `services/api`. Only one repository may have it.
        workdir: Option<Text>,
    }
}

table! {
    /// When a loop's runs may overlap.
    pub struct ConcurrencyTableKeys as "LoopConcurrency" {
        /// Templates, like `deploy-{{ event.branch }}`, for the keys that a run holds. Keys are shared across the
        /// project. With none, the key is the loop together with the event's issue or pull request.
        keys: Option<List<Either<Text, LimitedKeyKeys>>>,
        /// The time for which a run waits before it starts, while further fires join it.
        #[schemars(extend("default" = "0s"))]
        debounce: Option<Time>,
        /// What a fire does when its key is busy: `queue`, `join` the waiting run, `skip`, `skip_if_waiting`, `replace`
        /// the loop's earlier runs, or `allow`. By default scheduled fires skip, and others queue.
        mode: Option<Word<Mode>>,
    }
}

table! {
    /// A concurrency key that several runs may hold at once.
    pub struct LimitedKeyKeys as "LoopConcurrencyKey" {
        /// A template for the key, like `deploy-{{ event.branch }}`, of up to 200 bytes.
        key: Text,
        /// The number of runs that may hold the key at once.
        #[schemars(extend("default" = 1))]
        limit: Option<Count>,
    }
}

table! {
    /// A number that a result must improve in order to count.
    pub struct MetricKeys as "LoopMetric" {
        /// A shell line whose last line of output has the one number.
        command: Text,
        /// Whether a `lower` or a `higher` number than on the base is an improvement.
        better: Word<Better>,
        /// The number at which a served loop is complete.
        target: Option<Text>,
    }
}

table! {
    /// What becomes of a run's result, and what else the server may write for it.
    pub struct DeliverKeys as "LoopDeliver" {
        /// The form of the result. A branch is pushed below `branch_prefix`.
        #[schemars(extend("default" = "patch"))]
        r#as: Option<Word<Form>>,
        /// What the agent may ask the server to write on the forge. By default it may ask for nothing.
        allow: Option<List<Word<AllowedWrite>>>,
        /// Whether a checked result waits until a person approves it. Until then, nothing of it is written outside.
        #[schemars(extend("default" = false))]
        approve: Option<Flag>,
        /// The number of open pull requests at which scheduled fires are skipped and other runs wait.
        #[schemars(extend("default" = 3))]
        max_open: Option<Count>,
        /// Whether a failed check or a conflict on one of the loop's pull requests starts a follow-up run.
        #[schemars(extend("default" = true))]
        watch_ci: Option<Flag>,
        /// Whether a writer's review that asks for something starts a follow-up run.
        #[schemars(extend("default" = true))]
        fix_reviews: Option<Flag>,
        /// The number of follow-up runs for a pull request, after which the owner is asked for attention.
        #[schemars(extend("default" = 3))]
        rounds: Option<Count>,
        /// Parts of the names of further checks that no change to the code can satisfy. When one fails, the owner is
        /// asked for attention.
        gates: Option<List<Text>>,
        /// The logins of bots, like `coderabbitai[bot]`, whose reviews count as a writer's.
        review_bots: Option<List<Text>>,
        /// Whether a pull request is opened as a draft. By default it is one if the result is not verified, or passes
        /// only because tests changed.
        draft: Option<Flag>,
        /// The title of the pull request and the commit, in which `{{ title }}` stands for the agent's and
        /// `{{ inputs.NAME }}` for an input. The default is the agent's.
        title: Option<Text>,
        /// The labels that a new pull request gets.
        labels: Option<List<Text>>,
        /// The users and teams who are asked to review a new pull request.
        reviewers: Option<List<Text>>,
        /// What the name of each branch begins with.
        #[schemars(extend("default" = "rondo/"))]
        branch_prefix: Option<Text>,
        /// Whether each commit has a `Signed-off-by` line with the connection's author.
        #[schemars(extend("default" = false))]
        sign_off: Option<Flag>,
    }
}

table! {
    /// A destination for notices, with the topics that it is told of.
    pub struct ListenerKeys as "LoopListener" {
        /// The destination: `inbox`, `slack:#CHANNEL`, `email:ADDRESS`, `ntfy:TOPIC` or `webhook:CONNECTION`.
        to: Text,
        /// The topics. The default is all but `nothing_to_do` and `pull_request_opened`.
        on: Option<List<Word<Topic>>>,
    }
}

table! {
    /// A context, and what the loop's runs may do to it.
    pub struct ContextKeys as "LoopContext" {
        /// The context's name. Naming a context makes it.
        name: Text,
        /// Free text that describes the context.
        label: Option<Text>,
        /// Whether a run may write to the context's document.
        #[schemars(extend("default" = true))]
        update: Option<Flag>,
        /// Whether each run's summary is posted to the context's feed.
        #[schemars(extend("default" = false))]
        feed: Option<Flag>,
        /// The name of a second document, which runs keep current for people to read.
        canvas: Option<Text>,
    }
}

table! {
    /// What a run on a fork's commit is given. Whoever owns the fork can read or misuse all of it.
    pub struct ForkKeys as "LoopForkKeys" {
        /// Those of the loop's secrets and secret variables that the run gets.
        secrets: Option<List<Text>>,
        /// Those of the loop's connectors that the run gets.
        connectors: Option<List<Text>>,
        /// Whether the gateway adds the saved logins to the run's requests to registries.
        #[schemars(extend("default" = false))]
        registry_logins: Option<Flag>,
        /// Whether the run may write to the loop's context and record findings.
        #[schemars(extend("default" = false))]
        memory: Option<Flag>,
    }
}
