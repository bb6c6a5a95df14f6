//! What has been used in a run, in a loop's day, in its whole life, and in its project's day.

use anyhow::Result;
use jiff::{Timestamp, civil::Date, tz::TimeZone};
use rondo_core::{
    budget::{Account, Amount, Cap},
    definition::Definition,
    ids::{LoopId, ProjectId, RunId},
    money::Usd,
};
use sqlx::{
    Any, AnyConnection,
    any::{AnyArguments, AnyRow},
    query::Query,
};

use crate::columns::Columns;

/// The names of the four tallies that something counts toward.
pub(crate) struct Periods([String; 4]);

#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    pub(crate) runs: u64,
    pub(crate) used: Amount,
    reserved: Amount,
    open_calls: u64,
}

#[derive(Default)]
pub(crate) struct Change {
    pub(crate) runs: i64,
    pub(crate) tokens: i64,
    pub(crate) usd: i64,
    pub(crate) reserved_tokens: i64,
    pub(crate) reserved_usd: i64,
    pub(crate) open_calls: i64,
}

impl Periods {
    /// A loop's day is in its own zone, and a project's in UTC.
    pub(crate) fn new(
        project: ProjectId,
        of: LoopId,
        definition: &Definition,
        run: Option<RunId>,
        time: Timestamp,
    ) -> Self {
        let day = |zone| time.to_zoned_datetime(zone).date();
        Self([
            format!("run {}", run.map(|run| run.to_string()).unwrap_or_default()),
            format!("loop {of} {}", day(definition.zone())),
            format!("loop {of}"),
            project_day(project, day(TimeZone::UTC)),
        ])
    }

    pub(crate) fn names(&self) -> &[String; 4] {
        &self.0
    }

    pub(crate) fn stored(&self) -> String {
        self.0.join("\n")
    }

    pub(crate) fn from_row(row: &AnyRow) -> Result<Self> {
        let names: Vec<String> = row.parsed::<String>("periods")?.lines().map(str::to_owned).collect();
        Ok(Self(<&[String; 4]>::try_from(names.as_slice())?.clone()))
    }

    pub(crate) async fn read(&self, db: &mut AnyConnection) -> Result<[Tally; 4]> {
        let mut tallies = [Tally::default(); 4];
        for row in self.bound("SELECT * FROM tallies WHERE period IN ($1, $2, $3, $4)").fetch_all(db).await? {
            let period: String = row.parsed("period")?;
            if let Some(index) = self.0.iter().position(|name| *name == period) {
                let used = Amount { tokens: row.count("tokens")?, usd: Usd(row.count("usd")?) };
                let reserved = Amount { tokens: row.count("reserved_tokens")?, usd: Usd(row.count("reserved_usd")?) };
                tallies[index] =
                    Tally { runs: row.count("runs")?, used, reserved, open_calls: row.count("open_calls")? };
            }
        }
        Ok(tallies)
    }

    pub(crate) async fn add(&self, db: &mut AnyConnection, change: Change) -> Result<()> {
        let upsert = self.bound(
            "INSERT INTO tallies (period, runs, tokens, usd, open_calls, reserved_tokens, reserved_usd)
             VALUES ($1, $5, $6, $7, $8, $9, $10), ($2, $5, $6, $7, $8, $9, $10),
                    ($3, $5, $6, $7, $8, $9, $10), ($4, $5, $6, $7, $8, $9, $10)
             ON CONFLICT (period) DO UPDATE SET
                runs = tallies.runs + $5, tokens = tallies.tokens + $6, usd = tallies.usd + $7,
                open_calls = tallies.open_calls + $8,
                reserved_tokens = tallies.reserved_tokens + $9, reserved_usd = tallies.reserved_usd + $10",
        );
        let Change { runs, tokens, usd, reserved_tokens, reserved_usd, open_calls } = change;
        let values = [runs, tokens, usd, open_calls, reserved_tokens, reserved_usd];
        values.into_iter().fold(upsert, Query::bind).execute(db).await?;
        Ok(())
    }

    fn bound(&self, sql: &'static str) -> Query<'static, Any, AnyArguments> {
        self.0.iter().fold(sqlx::query(sql), |query, name| query.bind(name))
    }
}

impl Tally {
    pub(crate) fn against(self, cap: Cap) -> Account {
        Account { cap, used: self.used, reserved: self.reserved, open_calls: self.open_calls }
    }
}

pub(crate) fn project_day(project: ProjectId, day: Date) -> String {
    format!("project {} {day}", project.0)
}

/// From 1.
pub(crate) async fn next_number(db: &mut AnyConnection, counter: &str) -> Result<u64> {
    let upsert = sqlx::query(
        "INSERT INTO counters (name, latest) VALUES ($1, 1)
         ON CONFLICT (name) DO UPDATE SET latest = counters.latest + 1 RETURNING latest",
    );
    upsert.bind(counter).fetch_one(db).await?.count("latest")
}
