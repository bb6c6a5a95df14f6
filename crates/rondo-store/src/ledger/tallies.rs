//! What has been used in a run, in a loop's day, in its whole life, and in its project's day.
//!
//! Only model calls write to `tallies`, and only fires and cancellations to `run_counts`, so neither waits for the other.

use jiff::{Timestamp, civil::Date, tz::TimeZone};
use rondo_core::{
    budget::{Account, Cap},
    ids::{Home, LoopId, RunId},
    loops::Loop,
    models::usage::Amount,
    money::Usd,
};

use crate::{
    Conn, Result, Tx,
    db::{
        columns::{Cell, FromCell, FromRow, ToCell, from_row, get, home_number},
        sql::{Sql, sql},
    },
};

/// The names of the tallies that a run or a model call counts toward.
#[derive(Clone, Debug, PartialEq)]
pub struct Periods {
    pub run: String,
    pub day: String,
    pub total: String,
    pub project: String,
    /// Those that only some calls count toward, such as an org's allowance.
    pub others: Vec<String>,
}

#[derive(Clone, Default)]
pub struct Tallies {
    pub run: Tally,
    pub day: Tally,
    pub total: Tally,
    pub project: Tally,
    /// One for each of the periods' `others`, in their order.
    pub others: Vec<Tally>,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub runs: u64,
    pub used: Amount,
    /// The part of the dollars in `used` that no provider reported.
    pub estimated_usd: Usd,
    pub reserved: Amount,
    open_calls: u64,
}

/// What to add to a tally. A field may be negative.
#[derive(Clone, Copy, Default)]
pub(super) struct Change {
    pub(super) tokens: i64,
    pub(super) usd: i64,
    pub(super) estimated_usd: i64,
    pub(super) reserved_tokens: i64,
    pub(super) reserved_usd: i64,
    pub(super) open_calls: i64,
}

from_row!(Amount { tokens, usd });

impl Periods {
    /// A loop's day is in its own time zone, and a project's is in UTC.
    pub fn new(home: Home, loop_id: LoopId, zone: TimeZone, run: Option<RunId>, time: Timestamp) -> Self {
        Self {
            run: run_period(run),
            day: format!("loop {loop_id} {}", zone.to_datetime(time).date()),
            total: format!("loop {loop_id}"),
            project: project_day(home, TimeZone::UTC.to_datetime(time).date()),
            others: Vec::new(),
        }
    }

    pub fn of_loop(loop_: &Loop, time: Timestamp) -> Self {
        Self::new(loop_.home, loop_.id, loop_.definition.zone(), None, time)
    }

    fn names(&self) -> Vec<&str> {
        [&self.run, &self.day, &self.total, &self.project].into_iter().chain(&self.others).map(String::as_str).collect()
    }
}

impl Tally {
    pub fn against(self, cap: Cap) -> Account {
        Account { cap, used: self.used, reserved: self.reserved, open_calls: self.open_calls, is_a_share: false }
    }
}

impl Tallies {
    /// Sorts rows by their periods. A period that has no row has used nothing.
    fn of(periods: &Periods, rows: &[NamedTally]) -> Self {
        let find = |period: &String| {
            let own = rows.iter().filter(|row| row.period == *period);
            own.fold(Tally::default(), |sum, NamedTally { tally, .. }| Tally {
                runs: sum.runs + tally.runs,
                used: sum.used + tally.used,
                estimated_usd: sum.estimated_usd + tally.estimated_usd,
                reserved: sum.reserved + tally.reserved,
                open_calls: sum.open_calls + tally.open_calls,
            })
        };
        Self {
            run: find(&periods.run),
            day: find(&periods.day),
            total: find(&periods.total),
            project: find(&periods.project),
            others: periods.others.iter().map(find).collect(),
        }
    }
}

pub async fn read(db: &mut Conn, periods: &Periods) -> Result<Tallies> {
    let names = periods.names();
    let list = (1..=names.len()).map(|number| format!("${number}")).collect::<Vec<_>>().join(", ");
    let query = sql!(format!(
        "SELECT period, 0 AS runs, tokens, usd, estimated_usd, open_calls, reserved_tokens, reserved_usd FROM tallies WHERE period IN ({list})
         UNION ALL SELECT period, runs, 0, 0, 0, 0, 0, 0 FROM run_counts WHERE period IN ({list})"
    ));
    Ok(Tallies::of(periods, &names.into_iter().fold(query, Sql::bind).all(db).await?))
}

/// Gives what has been spent in one period.
pub async fn spent(db: &mut Conn, period: &str) -> Result<Amount> {
    Ok(sql!("SELECT tokens, usd FROM tallies WHERE period = $1", period).optional(db).await?.unwrap_or_default())
}

/// Names the tally of what an org has used of the operator's keys on the day of `time`.
pub fn allowance_day(org: &str, time: Timestamp) -> String {
    format!("allowance {org} {}", TimeZone::UTC.to_datetime(time).date())
}

pub async fn add_runs(tx: &mut Tx, periods: &Periods, runs: i64) -> Result<()> {
    sql!(
        "INSERT INTO run_counts (period, runs) VALUES ($2, $1), ($3, $1), ($4, $1)
         ON CONFLICT (period) DO UPDATE SET runs = run_counts.runs + $1",
        runs,
        periods.day,
        periods.total,
        periods.project
    )
    .run(tx)
    .await
}

/// Gives what all served loops have spent.
pub async fn total_spend(db: &mut Conn) -> Result<Amount> {
    sql!(
        "SELECT CAST(COALESCE(SUM(tokens), 0) AS BIGINT) AS tokens, CAST(COALESCE(SUM(usd), 0) AS BIGINT) AS usd
          FROM loops JOIN tallies ON period = 'loop ' || id WHERE project_id <> $1",
        Home::Foreground
    )
    .one(db)
    .await
}

/// Holds up all model calls on PostgreSQL until the transaction ends. One that closes the calls of several loops cannot
/// lock their tallies in order, and would deadlock with a live call.
pub async fn lock_all(tx: &mut Tx) -> Result<()> {
    sql!("LOCK TABLE tallies IN EXCLUSIVE MODE").run(tx).await
}

/// Makes a write to a call's row and, if that has changed the row, the change to its tallies. Gives the tallies as they
/// were just before, without their runs. Every such statement locks them in the order of their names.
pub(super) async fn add_with(tx: &mut Tx, write: Sql, periods: &Periods, change: Change) -> Result<Option<Tallies>> {
    let upsert = |sql: &mut Sql| {
        let Change { tokens, usd, estimated_usd, reserved_tokens, reserved_usd, open_calls } = change;
        let [tokens, usd, estimated_usd, reserved_tokens, reserved_usd, open_calls] =
            [tokens, usd, estimated_usd, reserved_tokens, reserved_usd, open_calls]
                .map(|number| sql.parameter(&number));
        let names: Vec<String> = periods.names().into_iter().map(|name| format!("({})", sql.parameter(name))).collect();
        format!(
            "INSERT INTO tallies (period, tokens, usd, estimated_usd, open_calls, reserved_tokens, reserved_usd)
             SELECT column1, {tokens}, {usd}, {estimated_usd}, {open_calls}, {reserved_tokens}, {reserved_usd}
             FROM written, (VALUES {}) AS named WHERE TRUE ORDER BY column1
             ON CONFLICT (period) DO UPDATE SET
                 tokens = tallies.tokens + {tokens}, usd = tallies.usd + {usd},
                 estimated_usd = tallies.estimated_usd + {estimated_usd},
                 open_calls = tallies.open_calls + {open_calls},
                 reserved_tokens = tallies.reserved_tokens + {reserved_tokens},
                 reserved_usd = tallies.reserved_usd + {reserved_usd}
             RETURNING period, 0 AS runs, tokens - {tokens} AS tokens, usd - {usd} AS usd,
                 estimated_usd - {estimated_usd} AS estimated_usd,
                 open_calls - {open_calls} AS open_calls, reserved_tokens - {reserved_tokens} AS reserved_tokens,
                 reserved_usd - {reserved_usd} AS reserved_usd",
            names.join(", ")
        )
    };
    let rows: Vec<NamedTally> = write.then(tx, upsert).await?;
    Ok((!rows.is_empty()).then(|| Tallies::of(periods, &rows)))
}

pub(crate) fn run_period(run: Option<RunId>) -> String {
    format!("run {}", run.map(|run| run.to_string()).unwrap_or_default())
}

fn project_day(home: Home, day: Date) -> String {
    format!("project {} {day}", home_number(home))
}

struct NamedTally {
    period: String,
    tally: Tally,
}

impl FromRow for NamedTally {
    fn from_row(row: &sqlx::any::AnyRow) -> Result<Self> {
        let reserved = Amount { tokens: get(row, "reserved_tokens")?, usd: get(row, "reserved_usd")? };
        let tally = Tally {
            runs: get(row, "runs")?,
            used: Amount::from_row(row)?,
            estimated_usd: get(row, "estimated_usd")?,
            reserved,
            open_calls: get(row, "open_calls")?,
        };
        Ok(Self { period: get(row, "period")?, tally })
    }
}

impl ToCell for Periods {
    fn to_cell(&self) -> Result<Cell> {
        self.names().join("\n").to_cell()
    }
}

impl FromCell for Periods {
    fn from_cell(value: sqlx::any::AnyValueRef<'_>) -> anyhow::Result<Self> {
        let names: Vec<String> = String::from_cell(value)?.lines().map(str::to_owned).collect();
        let (first, others) =
            names.split_first_chunk().ok_or_else(|| anyhow::anyhow!("it does not name four tallies"))?;
        let [run, day, total, project] = first.clone();
        Ok(Self { run, day, total, project, others: others.to_vec() })
    }
}
