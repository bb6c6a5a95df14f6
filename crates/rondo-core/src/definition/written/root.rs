//! The keys at the top of a loop file.

use schemars::{Schema, schema_for};

use super::{
    catalog::EnvironmentKeys,
    choices::{Effort, Form, Layout, Need, Protocol, ToolAccess},
    forms::{ApiWord, Count, Either, Flag, List, Named, Text, Word, table},
    limits::LimitKeys,
    settings::{
        ConcurrencyTableKeys, ContextKeys, DeliverKeys, ForkKeys, ListenerKeys, MetricKeys, RepoKeys, ReviewerKeys,
    },
    stages::{CandidateKeys, StageKeys},
    triggers::{OverlayKeys, ParamKeys, TriggerKeys},
};
use crate::outcome::Outcome;

/// Gives the JSON Schema of a loop file's front matter.
pub fn schema() -> Schema {
    schema_for!(WrittenKeys)
}

table! {
    /// The keys of a loop: the front matter of a loop file, or the same keys as JSON.
    pub struct WrittenKeys as "LoopDefinition" {
        /// The loop's name, which no other loop on the same repository may have. In a file, the default is the file's
        /// name without its ending.
        name: Option<Text>,
        /// Free text that is shown in place of the loop's name.
        label: Option<Text>,
        /// Free text that says what the loop is for.
        description: Option<Text>,
        /// Free text by which loops can be grouped.
        tags: Option<List<Text>>,
        /// The ready-made loop that this one began as. It has no effect.
        template: Option<Text>,
        /// The agent's task, of up to 512 KiB. In a loop file, leave this key out and write the task below the second
        /// `---`.
        instructions: Option<Text>,
        /// The skill that is the task, named as in `skills`. The instructions may then be empty.
        skill: Option<Text>,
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
        /// A saved role, from which a served loop takes its missing agent keys, `repos` and `environment`. The role's
        /// instructions come before the loop's.
        role: Option<Text>,
        /// Up to 20 steps that a run takes in order, on one workspace: agents, plain commands and approvals.
        stages: Option<List<StageKeys>>,
        /// Up to 8 agents that try the task side by side, of which the best is kept: a number of tries, or a list of
        /// agents or of agent keys. A loop with `stages` has this key on a stage instead.
        candidates: Option<Either<Count, List<Either<Text, CandidateKeys>>>>,
        /// A second agent, which judges a copy of the result and cannot change it.
        reviewer: Option<ReviewerKeys>,
        /// The repositories that a served loop works on, up to five. Each is a web address, a folder of the host, or a
        /// table.
        repos: Option<List<Either<Text, RepoKeys>>>,
        /// The folder of the repository in which commands start. A `workdir` in `repos` wins over it.
        workdir: Option<Text>,
        /// The schedules and events that start the loop. A call needs no trigger.
        triggers: Option<List<Either<ApiWord, TriggerKeys>>>,
        /// Named strings that are filled from a fire's payload, like `{{ event.job.name }}`. A run gets each in its
        /// prompt and as a variable, so the input `job` is `$RONDO_INPUT_job`.
        inputs: Option<Named<Option<Text>>>,
        /// The inputs that the loop expects, by name. A fire is refused if a required one has no value.
        params: Option<Named<Either<Word<Need>, ParamKeys>>>,
        /// Variants of the loop, each of which replaces some keys for the runs that it applies to. A trigger's `with`
        /// wins over them.
        overlays: Option<List<OverlayKeys>>,
        /// Templates, like `{{ inputs.size }}`, each of which gives the name of an overlay to apply.
        select_overlays: Option<List<Text>>,
        /// When a served loop's runs may overlap, and what a fire does when they may not.
        concurrency: Option<ConcurrencyTableKeys>,
        /// Shell lines that prepare the workspace in every run. To have their result cached, put them in an
        /// environment's `setup`.
        setup: Option<List<Text>>,
        /// Shell lines that run after `setup`. If one fails, the run ends as `nothing_to_do`.
        only_if: Option<List<Text>>,
        /// Shell lines that must all pass for a result to be `verified`.
        checks: Option<List<Text>>,
        /// Whether the checks are also run on other trees than the result, to show what their passing proves.
        #[schemars(extend("default" = true))]
        evidence: Option<Flag>,
        /// Patterns, as in `.gitignore`, for the files that the agent may not change. They add to the default, which is
        /// `.rondo`, `tessl.json` and CI files. `!PATH` lifts an entry of the default.
        protect: Option<List<Text>>,
        /// Whether each run starts from the last good result. It needs a repository, and runs that never overlap.
        #[schemars(extend("default" = false))]
        carry: Option<Flag>,
        /// A number that a result must improve in order to count.
        metric: Option<MetricKeys>,
        /// The outcomes of a run that complete a served loop.
        until: Option<List<Word<Outcome>>>,
        /// What the loop may use in a run, in a day and in its whole life. No limit can be switched off.
        limits: Option<LimitKeys>,
        /// What becomes of a result: `patch`, `branch`, `pull_request`, or a table that says more.
        #[schemars(extend("default" = "patch"))]
        deliver: Option<Either<Word<Form>, DeliverKeys>>,
        /// The hosts that a sandbox may reach: `registries`, `none`, `full`, or a list of hosts like `example.com`,
        /// `*.example.com` or `example.com:8443`, which may include `registries` or `full`.
        #[schemars(extend("default" = "registries"))]
        network: Option<List<Text>>,
        /// Who is told what a served loop does: `inbox`, `slack:#CHANNEL`, `email:ADDRESS`, `ntfy:TOPIC`,
        /// `webhook:CONNECTION`, or a table that also names the topics.
        notify: Option<List<Either<Text, ListenerKeys>>>,
        /// The variables, tools and cached setup of the run's sandboxes. Give the name of a saved environment, or write
        /// its keys here.
        environment: Option<Either<Text, EnvironmentKeys>>,
        /// The name of a saved environment that is the base of the run: only its `tools` and its cached `setup` are
        /// used.
        snapshot: Option<Text>,
        /// Names of the project's secrets. Each becomes a variable in `setup`, the agent, the checks and the reviewer.
        secrets: Option<List<Text>>,
        /// The skills that the agent is given: `NAME`, `NAME@VERSION`, `registry:OWNER/PLUGIN#NAME`, or a folder of the
        /// repository, like `./skills/review`.
        skills: Option<List<Text>>,
        /// Names of saved connectors, which are MCP servers that the agent may call.
        connectors: Option<List<Text>>,
        /// The document in which the project's loops remember things between runs. Give its name, or a table that says
        /// more.
        context: Option<Either<Text, ContextKeys>>,
        /// What a run on a fork's commit is given. By default it has no secret, connector or registry login, and cannot
        /// write to the context.
        forks: Option<ForkKeys>,
        /// How much of Rondo's own tools a run gets. With `read_only`, it cannot record or add to a finding.
        #[schemars(extend("default" = "full"))]
        rondo_tools: Option<Word<ToolAccess>>,
        /// A set of extra files and variables for the run. `tessl` gives those that a skill written for Tessl expects.
        layout: Option<Word<Layout>>,
        /// The label that a worker must have. A server with no workers refuses this key, and `rondo run` ignores it.
        runs_on: Option<Text>,
    }
}
