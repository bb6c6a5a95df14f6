//! The keys that say what starts a run, and how that run differs from the loop.

use serde_json::Value;

use super::{
    choices::Effort,
    forms::{Either, Flag, List, Named, PlainValue, Text, Time, Word, table},
    settings::ConcurrencyTableKeys,
};

table! {
    /// Something that starts the loop. It has exactly one of `cron`, `every`, `at`, `on` and `api`.
    pub struct TriggerKeys as "LoopTrigger" {
        /// A schedule of minute, hour, day, month and weekday, in quotes, like "0 6 * * 1-5". The two day fields are
        /// ORed.
        cron: Option<Text>,
        /// A period of at least a second, like `15m`. The first run starts at once.
        every: Option<Time>,
        /// A single date and time, like `2027-03-01 09:00`.
        at: Option<Text>,
        /// The names of events, like `github:issues.labeled` or `custom:build.failed`. A name may end in `.*`.
        on: Option<List<Text>>,
        /// Marks a trigger that is fired by a call. Write `api: true`.
        api: Option<Value>,
        /// The IANA name of the time zone for `cron` and `at`, like `Europe/Berlin`.
        #[schemars(extend("default" = "UTC"))]
        timezone: Option<Text>,
        /// How late a scheduled fire may be and still start a run.
        #[schemars(extend("default" = "5m"))]
        catch_up: Option<Time>,
        /// The conditions that an event must all meet. A key is a path like `event.issue.labels.*.name`, or one of
        /// `label`, `labels`, `branch`, `association`, `isPullRequest`, `isDefaultBranch` and `labelAdded`. A plain
        /// value must be equal.
        when: Option<Named<Either<PlainValue, OperatorKeys>>>,
        /// Whose events count: any of `writers`, `anyone` and logins.
        #[schemars(extend("default" = "writers"))]
        senders: Option<List<Text>>,
        /// The web address of the repository whose events count. The default is the loop's own `repos`.
        repo: Option<Text>,
        /// The trigger's name, which is unique in the loop. The default is its kind, with a number from the second on.
        name: Option<Text>,
        /// Free text that says what this is for.
        description: Option<Text>,
        /// Whether the trigger fires.
        #[schemars(extend("default" = true))]
        enabled: Option<Flag>,
        /// Whether the trigger is skipped while its own last run is unfinished.
        #[schemars(extend("default" = false))]
        exclusive: Option<Flag>,
        /// Inputs for this trigger's runs, which win over the loop's. An empty value takes one of the loop's away.
        inputs: Option<Named<Option<Text>>>,
        /// Keys that replace the loop's in this trigger's runs.
        with: Option<OverrideKeys>,
    }
}

table! {
    /// Tests of a value, all of which must hold. A whole `"{{ event.PATH }}"` stands for another part of the payload.
    pub struct OperatorKeys as "LoopOperators" {
        /// Holds if the value is this one, with the same type.
        equals: Option<Value>,
        /// Holds if the value is one of these.
        r#in: Option<Value>,
        /// Holds if a text has this part, or a list has this item.
        contains: Option<Value>,
        /// Holds if this regular expression, in RE2's syntax, matches anywhere in the text.
        matches: Option<Text>,
        /// Holds if the text has this `@name` as a word, in any letter case.
        mentions: Option<Text>,
        /// Holds if the path has a value other than null, or with `false` if it has none.
        exists: Option<Flag>,
        /// Holds if the condition inside does not. Operators may be nested three deep.
        not: Option<Either<PlainValue, OperatorKeys>>,
        /// Holds if the condition inside holds for any item of a list.
        any: Option<Either<PlainValue, OperatorKeys>>,
        /// Holds if the condition inside holds for no item of a list.
        none: Option<Either<PlainValue, OperatorKeys>>,
    }
}

table! {
    /// Keys that replace the loop's for one run. Null removes the loop's value.
    pub struct OverrideKeys as "LoopOverrides" {
        /// The agent to use in place of the loop's.
        agent: Option<Text>,
        /// The model to use in place of the loop's.
        model: Option<Text>,
        /// The effort to use in place of the loop's.
        effort: Option<Word<Effort>>,
        /// The task to give in place of the loop's.
        instructions: Option<Text>,
        /// The skill that is the task, in place of the loop's.
        skill: Option<Text>,
        /// The name of a saved environment to use in place of the loop's.
        environment: Option<Text>,
        /// The name of a saved environment whose `tools` and cached `setup` are the base of the run.
        snapshot: Option<Text>,
        /// The time that the run may take, in place of `limits.run.time`.
        time: Option<Time>,
        /// The branch of the first repository that the run starts from.
        base: Option<Text>,
        /// The folder of the first repository in which the run starts.
        workdir: Option<Text>,
        /// Concurrency settings that win over the loop's. The `keys` are added to the loop's.
        concurrency: Option<ConcurrencyTableKeys>,
    }
}

table! {
    /// A variant of the loop. It applies if its `when` holds, or if `select_overlays` gives its `name`.
    pub struct OverlayKeys as "LoopOverlay" {
        /// The name by which `select_overlays` chooses the overlay.
        name: Option<Text>,
        /// Free text that says what this is for.
        description: Option<Text>,
        /// The conditions under which the overlay applies. Each key is an input, like `inputs.size`.
        when: Option<Named<Either<PlainValue, OperatorKeys>>>,
        /// Keys that replace the loop's in the runs that the overlay applies to.
        with: Option<OverrideKeys>,
        /// Inputs that the overlay sets. They win over the loop's, but not over the trigger's or the caller's.
        inputs: Option<Named<Option<Text>>>,
    }
}

table! {
    /// An input that the loop expects.
    pub struct ParamKeys as "LoopParam" {
        /// Whether a fire may leave the input empty.
        #[schemars(extend("default" = false))]
        optional: Option<Flag>,
        /// Whether the input only chooses overlays and fills concurrency keys, so that the run is not told it.
        #[schemars(extend("default" = false))]
        hidden: Option<Flag>,
        /// Free text that says what this is for.
        description: Option<Text>,
    }
}
