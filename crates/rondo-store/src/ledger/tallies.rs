//! What has been used in a run, in a loop's day, in its whole life, and in its project's day.

use std::collections::HashMap;

use jiff::{Timestamp, civil::Date, tz::TimeZone};
use rondo_core::{
    budget::{Account, Cap},
    ids::{Home, LoopId, ProjectId, RunId},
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

/// The names of the four tallies that a run or a model call counts toward.
#[derive(Clone, Debug, PartialEq)]
pub struct Periods {
    pub run: String,
    pub day: String,
    pub total: String,
    pub project: String,
}

#[derive(Clone, Copy, Default)]
pub struct Tallies {
    pub run: Tally,
    pub day: Tally,
    pub total: Tally,
    pub project: Tally,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub runs: u64,
    pub used: Amount,
    reserved: Amount,
    open_calls: u64,
}

/// What to add to a tally. A field may be negative.
#[derive(Default)]
pub(crate) struct Change {
    pub(crate) runs: i64,
    pub(crate) tokens: i64,
    pub(crate) usd: i64,
    pub(crate) reserved_tokens: i64,
    pub(crate) reserved_usd: i64,
    pub(crate) open_calls: i64,
}

from_row!(Amount { tokens, usd });

impl Periods {
    /// A loop's day is in its own time zone, and a project's is in UTC.
    pub fn new(home: Home, loop_id: LoopId, zone: TimeZone, run: Option<RunId>, time: Timestamp) -> Self {
        Self {
            run: format!("run {}", run.map(|run| run.to_string()).unwrap_or_default()),
            day: format!("loop {loop_id} {}", zone.to_datetime(time).date()),
            total: format!("loop {loop_id}"),
            project: project_day(home, TimeZone::UTC.to_datetime(time).date()),
        }
    }

    pub fn of_loop(loop_: &Loop, time: Timestamp) -> Self {
        Self::new(loop_.home, loop_.id, loop_.definition.zone(), None, time)
    }

    fn bound(&self, text: &'static str) -> Sql {
        sql!(text, self.run, self.day, self.total, self.project)
    }
}

impl Tally {
    pub fn against(self, cap: Cap) -> Account {
        Account { cap, used: self.used, reserved: self.reserved, open_calls: self.open_calls }
    }
}

pub async fn read(db: &mut Conn, periods: &Periods) -> Result<Tallies> {
    let rows: Vec<NamedTally> = periods.bound("SELECT * FROM tallies WHERE period IN ($1, $2, $3, $4)").all(db).await?;
    let find = |period: &str| rows.iter().find(|row| row.period == period).map(|row| row.tally).unwrap_or_default();
    Ok(Tallies {
        run: find(&periods.run),
        day: find(&periods.day),
        total: find(&periods.total),
        project: find(&periods.project),
    })
}

pub async fn add_runs(tx: &mut Tx, periods: &Periods, runs: i64) -> Result<()> {
    add(tx, periods, Change { runs, ..Change::default() }).await
}

/// Gives what a project spent on each of these days.
pub async fn project_spend(db: &mut Conn, project: ProjectId, days: &[Date]) -> Result<Vec<Usd>> {
    let periods: Vec<String> = days.iter().map(|day| project_day(Home::Served(project), *day)).collect();
    let places: Vec<String> = (1..=days.len()).map(|place| format!("${place}")).collect();
    let query = sql!(format!("SELECT period, usd FROM tallies WHERE period IN ({})", places.join(", ")));
    let spent: HashMap<_, _> =
        periods.iter().fold(query, Sql::bind).all::<(String, Usd)>(db).await?.into_iter().collect();
    Ok(periods.iter().map(|period| spent.get(period).copied().unwrap_or_default()).collect())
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

pub(crate) async fn add(tx: &mut Tx, periods: &Periods, change: Change) -> Result<()> {
    let upsert = periods.bound(
        "INSERT INTO tallies (period, runs, tokens, usd, open_calls, reserved_tokens, reserved_usd)
         VALUES ($1, $5, $6, $7, $8, $9, $10), ($2, $5, $6, $7, $8, $9, $10),
                ($3, $5, $6, $7, $8, $9, $10), ($4, $5, $6, $7, $8, $9, $10)
         ON CONFLICT (period) DO UPDATE SET
             runs = tallies.runs + $5, tokens = tallies.tokens + $6, usd = tallies.usd + $7,
             open_calls = tallies.open_calls + $8,
             reserved_tokens = tallies.reserved_tokens + $9, reserved_usd = tallies.reserved_usd + $10",
    );
    let Change { runs, tokens, usd, reserved_tokens, reserved_usd, open_calls } = change;
    [runs, tokens, usd, open_calls, reserved_tokens, reserved_usd].iter().fold(upsert, Sql::bind).run(tx).await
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
            reserved,
            open_calls: get(row, "open_calls")?,
        };
        Ok(Self { period: get(row, "period")?, tally })
    }
}

impl ToCell for Periods {
    fn to_cell(&self) -> Result<Cell> {
        format!("{}\n{}\n{}\n{}", self.run, self.day, self.total, self.project).to_cell()
    }
}

impl FromCell for Periods {
    fn from_cell(value: sqlx::any::AnyValueRef<'_>) -> anyhow::Result<Self> {
        let names: Vec<String> = String::from_cell(value)?.lines().map(str::to_owned).collect();
        let [run, day, total, project] =
            names.try_into().map_err(|_| anyhow::anyhow!("it does not name four tallies"))?;
        Ok(Self { run, day, total, project })
    }
}
