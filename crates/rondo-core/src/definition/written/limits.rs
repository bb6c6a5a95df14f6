//! The keys under `limits`.

use super::forms::{Count, Flag, Money, Size, Text, Time, table};

table! {
    /// A loop's limits. Write durations like `90s`, `1h30m` or `2 days`, counts like `250k` or `20M`, and sizes like
    /// `512M` or `4GB`.
    pub struct LimitKeys as "LoopLimits" {
        /// The limits on each run.
        run: Option<RunLimitKeys>,
        /// The limits on each day, which begins at midnight in the first `timezone` that a trigger names, or else in
        /// UTC.
        day: Option<DayLimitKeys>,
        /// The limits on the loop's whole life. By default there are none.
        total: Option<TotalLimitKeys>,
        /// The number of failures in a row that pause a served loop.
        #[schemars(extend("default" = 5))]
        failures: Option<Count>,
        /// Whether a cancelled run and a fire with no budget count as failures, a resume keeps the count of failures,
        /// and the loss of a connection pauses the loop.
        #[schemars(extend("default" = false))]
        strict: Option<Flag>,
        /// Limits that this loop shares with the other loops of its project that name the same pool.
        pool: Option<PoolKeys>,
        /// The time with no good run after which the owner is told.
        overdue: Option<Time>,
    }
}

table! {
    /// The limits on each run.
    pub struct RunLimitKeys as "LoopRunLimits" {
        /// The time that the whole run may take, including fetching.
        #[schemars(extend("default" = "30m"))]
        time: Option<Time>,
        /// The time for which the agent may print nothing and have no model traffic.
        #[schemars(extend("default" = "10m"))]
        idle: Option<Time>,
        /// The number of passes that the agent of each stage, and each candidate, gets, from 1 to 1000.
        #[schemars(extend("default" = 3))]
        attempts: Option<Count>,
        /// The number of attempts in a row with the same result and the same failing check that end the run.
        #[schemars(extend("default" = 3))]
        no_progress: Option<Count>,
        /// The US dollars that a run may spend on models.
        #[schemars(extend("default" = 5))]
        usd: Option<Money>,
        /// The model tokens that a run may use.
        #[schemars(extend("default" = "20M"))]
        tokens: Option<Count>,
        /// The memory of each sandbox, from 16M to 4096G.
        #[schemars(extend("default" = "4G"))]
        memory: Option<Size>,
        /// The disk space of each sandbox, from 1M to 65536G.
        #[schemars(extend("default" = "20G"))]
        disk: Option<Size>,
        /// The processes of each sandbox, from 8 to a million. Threads count as processes.
        #[schemars(extend("default" = 4096))]
        processes: Option<Count>,
        /// The size of the transcript, from 4K to 64M. A longer one keeps its start and its end.
        #[schemars(extend("default" = "8M"))]
        log: Option<Size>,
    }
}

table! {
    /// The limits on each day.
    pub struct DayLimitKeys as "LoopDayLimits" {
        /// The number of runs in a day.
        #[schemars(extend("default" = 100))]
        runs: Option<Count>,
        /// The number of runs for one issue or pull request in any 24 hours. It ends chains of loops and bots that
        /// answer each other.
        #[schemars(extend("default" = 10))]
        runs_per_issue: Option<Count>,
        /// The US dollars that the loop may spend on models in a day.
        #[schemars(extend("default" = 25))]
        usd: Option<Money>,
        /// The model tokens that the loop may use in a day.
        #[schemars(extend("default" = "100M"))]
        tokens: Option<Count>,
    }
}

table! {
    /// The limits on a loop's whole life. Reaching one completes a served loop.
    pub struct TotalLimitKeys as "LoopTotalLimits" {
        /// The number of runs in all.
        runs: Option<Count>,
        /// The US dollars that the loop may spend on models in all.
        usd: Option<Money>,
        /// The model tokens that the loop may use in all.
        tokens: Option<Count>,
        /// The time for which the loop lives. When it is up, a live run is ended too.
        time: Option<Time>,
    }
}

table! {
    /// Limits that are shared by all of a project's loops that name the same pool.
    pub struct PoolKeys as "LoopPool" {
        /// The pool's name.
        name: Text,
        /// The number of loops that may name this pool.
        loops: Option<Count>,
        /// The number of runs that the pool's loops share in any 24 hours.
        runs: Option<Count>,
    }
}
