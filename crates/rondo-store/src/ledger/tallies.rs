//! What has been used in a run, in a loop's day, in its whole life, and in its project's day.

use jiff::{Timestamp, civil::Date, tz::TimeZone};
use rondo_core::{
    budget::{Account, Cap},
    ids::{ActorId, Home, LoopId, RunId},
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
    loops::Viewer,
};

/// The names of the tallies that a run or a model call counts toward.
#[derive(Clone, Debug, PartialEq)]
pub struct Periods {
    pub run: String,
    pub day: String,
    pub total: String,
    pub project: String,
    /// Those that only some calls count toward: a person's share of the project's day, and an org's allowance.
    pub others: Vec<String>,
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

pub async fn read(db: &mut Conn, periods: &Periods) -> Result<Tallies> {
    let rows: Vec<NamedTally> = sql!(
        "SELECT * FROM tallies WHERE period IN ($1, $2, $3, $4)",
        periods.run,
        periods.day,
        periods.total,
        periods.project
    )
    .all(db)
    .await?;
    let find = |period: &str| rows.iter().find(|row| row.period == period).map(|row| row.tally).unwrap_or_default();
    Ok(Tallies {
        run: find(&periods.run),
        day: find(&periods.day),
        total: find(&periods.total),
        project: find(&periods.project),
    })
}

pub async fn read_one(db: &mut Conn, period: &str) -> Result<Tally> {
    let row: Option<NamedTally> = sql!("SELECT * FROM tallies WHERE period = $1", period).optional(db).await?;
    Ok(row.map(|row| row.tally).unwrap_or_default())
}

/// Names the tally of what an org has used of the operator's keys on the day of `time`.
pub fn allowance_day(org: &str, time: Timestamp) -> String {
    format!("allowance {org} {}", TimeZone::UTC.to_datetime(time).date())
}

/// Names the tally of what a person's personal loops have used of their project's day.
pub fn personal_share(project_day: &str, owner: ActorId) -> String {
    format!("{project_day} {owner}")
}

pub async fn add_runs(tx: &mut Tx, periods: &Periods, runs: i64) -> Result<()> {
    add(tx, periods, Change { runs, ..Change::default() }).await
}

/// Gives what a project spent on each of these days, less what other people's personal loops did.
pub async fn project_spend(db: &mut Conn, viewer: Viewer, days: &[Date]) -> Result<Vec<Usd>> {
    let periods: Vec<String> = days.iter().map(|day| project_day(Home::Served(viewer.project), *day)).collect();
    let Some((first, last)) = periods.first().zip(periods.last()) else { return Ok(Vec::new()) };
    let query = sql!("SELECT period, usd FROM tallies WHERE period >= $1 AND period < $2", first, format!("{last} z"));
    let rows: Vec<(String, Usd)> = query.all(db).await?;
    let seen_on = |day: &String| {
        let sum = |is_counted: &dyn Fn(&str) -> bool| {
            rows.iter().filter(|(name, _)| is_counted(name)).map(|(_, usd)| usd.0).sum::<u64>()
        };
        let own = personal_share(day, viewer.actor);
        let hidden = sum(&|name| name.starts_with(day.as_str()) && name != day && name != own);
        Usd(sum(&|name| name == day).saturating_sub(hidden))
    };
    Ok(periods.iter().map(seen_on).collect())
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
    let names = periods.names();
    let rows: Vec<String> = (0..names.len()).map(|index| format!("(${}, $1, $2, $3, $4, $5, $6)", index + 7)).collect();
    let upsert = sql!(format!(
        "INSERT INTO tallies (period, runs, tokens, usd, open_calls, reserved_tokens, reserved_usd) VALUES {}
         ON CONFLICT (period) DO UPDATE SET
             runs = tallies.runs + $1, tokens = tallies.tokens + $2, usd = tallies.usd + $3,
             open_calls = tallies.open_calls + $4,
             reserved_tokens = tallies.reserved_tokens + $5, reserved_usd = tallies.reserved_usd + $6",
        rows.join(", ")
    ));
    let Change { runs, tokens, usd, reserved_tokens, reserved_usd, open_calls } = change;
    let upsert = [runs, tokens, usd, open_calls, reserved_tokens, reserved_usd].iter().fold(upsert, Sql::bind);
    names.into_iter().fold(upsert, Sql::bind).run(tx).await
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
