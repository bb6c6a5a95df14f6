//! How each of Rondo's types is stored. There are only two kinds of column, text and 64-bit integers, so that no query
//! needs one form for SQLite and another for PostgreSQL.

use anyhow::Context;
use jiff::{Timestamp, civil::Date};
use rondo_core::{
    budget::{Allowance, ProjectLimits},
    catalog::{
        CatalogKind,
        registry::{Object, ObjectFormat, ObjectState, RegisteredAgent},
        skills::UploadedSkill,
    },
    cluster::WorkerStatus,
    definition::{Definition, Destination, Mode, Overrides},
    delivery::{
        Reply, WriteRequest,
        follow_up::FollowUpState,
        pulls::{Pull, PullState},
    },
    events::{EventFacts, Subject},
    fire::Fire,
    identity::access::{KeyScope, UserRole, UserStatus},
    ids::*,
    loops::agent_totals::AgentShare,
    loops::uses::UseKind,
    loops::{LoopStatus, State, repository::Repository},
    memory::findings::{Finding, FindingState, Observation},
    money::Usd,
    notices::{MessageState, Notice},
    outcome::{Ending, Outcome, Reason},
    run::listing::Todo,
    run::{ArtifactKind, Base, RunStatus, backoff::Backoff, progress::Progress},
    text::template::Inputs,
};
use serde_json::{Map, Value};
use sqlx::{
    Any, Column, Decode, Row, ValueRef,
    any::{AnyRow, AnyValueRef},
};

use super::error::{Result, StoreError};

/// Numbers are capped at this, so that thousands of the largest still add up within a column.
const LARGEST_NUMBER: u64 = 1 << 50;
/// The loops of `rondo run` belong to no project, and have this in place of a project's id.
const NO_PROJECT: u32 = 0;

/// A parameter of a statement. PostgreSQL needs the kind even of a null.
#[derive(Clone)]
pub(crate) enum Cell {
    Text(Option<String>),
    Integer(Option<i64>),
}

pub(crate) trait ToCell {
    const NULL: Cell = Cell::Text(None);

    fn to_cell(&self) -> Result<Cell>;
}

pub(crate) trait FromCell: Sized {
    fn from_cell(value: AnyValueRef<'_>) -> anyhow::Result<Self>;
}

/// A lone value is read from the first column, a tuple by position, and a struct by the names of its fields.
pub(crate) trait FromRow: Sized {
    fn from_row(row: &AnyRow) -> Result<Self>;
}

/// Reads a struct from the columns that have its fields' names. It takes the struct's declaration, or the name and the
/// fields of one that is declared elsewhere.
macro_rules! from_row {
    ($name:ident { $($field:ident),* $(,)? } $(with { $($other:ident: $value:expr),* })?) => {
        impl $crate::db::columns::FromRow for $name {
            fn from_row(row: &sqlx::any::AnyRow) -> $crate::Result<Self> {
                Ok(Self { $($field: $crate::db::columns::get(row, stringify!($field))?,)* $($($other: $value),*)? })
            }
        }
    };
    ($(#[$meta:meta])* $vis:vis struct $name:ident { $($(#[$doc:meta])* $field_vis:vis $field:ident: $kind:ty),* $(,)? }) => {
        $(#[$meta])* $vis struct $name { $($(#[$doc])* $field_vis $field: $kind),* }
        from_row!($name { $($field),* });
    };
}
pub(crate) use from_row;

pub(crate) fn get<T: FromCell>(row: &AnyRow, column: impl sqlx::ColumnIndex<AnyRow>) -> Result<T> {
    let index = column.index(row)?;
    let unreadable = || format!("cannot read the stored {}", row.column(index).name());
    T::from_cell(row.try_get_raw(index)?).with_context(unreadable).map_err(StoreError::Failed)
}

impl<T: FromCell> FromRow for T {
    fn from_row(row: &AnyRow) -> Result<Self> {
        get(row, 0)
    }
}

impl<A: FromCell, B: FromCell> FromRow for (A, B) {
    fn from_row(row: &AnyRow) -> Result<Self> {
        Ok((get(row, 0)?, get(row, 1)?))
    }
}

impl<T: ToCell + ?Sized> ToCell for &T {
    const NULL: Cell = T::NULL;

    fn to_cell(&self) -> Result<Cell> {
        T::to_cell(self)
    }
}

impl<T: ToCell> ToCell for Option<T> {
    fn to_cell(&self) -> Result<Cell> {
        self.as_ref().map_or(Ok(T::NULL), T::to_cell)
    }
}

impl<T: FromCell> FromCell for Option<T> {
    fn from_cell(value: AnyValueRef<'_>) -> anyhow::Result<Self> {
        if value.is_null() { Ok(None) } else { T::from_cell(value).map(Some) }
    }
}

impl ToCell for str {
    /// PostgreSQL refuses a NUL. Nothing that is stored has one, so this only makes a search find nothing.
    fn to_cell(&self) -> Result<Cell> {
        Ok(Cell::Text(Some(self.replace('\0', "\u{fffd}"))))
    }
}

impl ToCell for String {
    fn to_cell(&self) -> Result<Cell> {
        self.as_str().to_cell()
    }
}

impl FromCell for String {
    fn from_cell(value: AnyValueRef<'_>) -> anyhow::Result<Self> {
        Decode::<Any>::decode(value).map_err(anyhow::Error::from_boxed)
    }
}

macro_rules! integers {
    ($($kind:ty: |$own:ident| $encode:expr, |$number:ident| $decode:expr;)*) => {$(
        impl ToCell for $kind {
            const NULL: Cell = Cell::Integer(None);

            fn to_cell(&self) -> Result<Cell> {
                let $own = *self;
                Ok(Cell::Integer(Some($encode)))
            }
        }

        impl FromCell for $kind {
            fn from_cell(value: AnyValueRef<'_>) -> anyhow::Result<Self> {
                let $number: i64 = Decode::<Any>::decode(value).map_err(anyhow::Error::from_boxed)?;
                Ok($decode)
            }
        }
    )*};
}

integers! {
    i64: |own| own, |number| number;
    u64: |own| capped(own), |number| number.try_into()?;
    bool: |own| own.into(), |number| number != 0;
    Usd: |own| capped(own.0), |number| Usd(number.try_into()?);
    Timestamp: |own| own.as_millisecond(), |number| Timestamp::from_millisecond(number)?;
    ProjectId: |own| own.0.into(), |number| ProjectId(number.try_into()?);
    Home: |own| home_number(own).into(), |number| home_of(number.try_into()?);
}

macro_rules! texts {
    ($encode:expr, $decode:expr; $($kind:ty),* $(,)?) => {$(
        impl ToCell for $kind {
            fn to_cell(&self) -> Result<Cell> {
                Ok(Cell::Text(Some($encode(self)?)))
            }
        }

        impl FromCell for $kind {
            fn from_cell(value: AnyValueRef<'_>) -> anyhow::Result<Self> {
                Ok($decode(&String::from_cell(value)?)?)
            }
        }
    )*};
}

// Ids and words are stored as they are printed.
texts! {
    |own: &Self| anyhow::Ok(own.to_string()), str::parse::<Self>;
    ActorId, AgentId, AuditId, CallId, EntryId, EventId, FindingId, FireId, LoopId, MessageId, NoticeId, ObjectId,
    OutboxId, ProposalId, PullId, RevisionId, RunId, SecretId, SkillId,
    ArtifactKind, CatalogKind, Date, Destination, FindingState, LoopStatus, MessageState, Mode, ObjectState, Outcome,
    ObjectFormat, PullState, Reason, RunStatus, Todo, UseKind, UserRole, UserStatus, WorkerStatus,
}

// Records are stored as JSON, so a field that is added to one needs a default.
texts! {
    serde_json::to_string, serde_json::from_str::<Self>;
    Allowance, Backoff, Base, Definition, Ending, EventFacts, Finding, Fire, FollowUpState, Inputs, Map<String, Value>,
    Notice, Object, Observation, Overrides, Progress, ProjectLimits, Pull, RegisteredAgent, Reply, Repository, State,
    Subject, UploadedSkill, Value, Vec<AgentShare>, Vec<KeyScope>, Vec<WriteRequest>, Vec<i32>,
}

pub(crate) fn capped(number: u64) -> i64 {
    number.min(LARGEST_NUMBER).cast_signed()
}

pub(crate) fn home_number(home: Home) -> u32 {
    match home {
        Home::Foreground => NO_PROJECT,
        Home::Served(project) => project.0,
    }
}

fn home_of(number: u32) -> Home {
    if number == NO_PROJECT { Home::Foreground } else { Home::Served(ProjectId(number)) }
}
