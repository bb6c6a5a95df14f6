//! Everything that Rondo keeps: one set of queries for SQLite and PostgreSQL, and the artifacts' bytes.
//!
//! Each method that writes is one transaction, and writers take turns, so a rule that is decided inside one sees the
//! effects of all earlier ones. The crate is internal and offers no Rust API.

mod admit;
mod agents;
mod audit;
mod base_checks;
mod blobs;
mod bucket;
mod catalog;
mod cipher;
mod columns;
mod connections;
mod contexts;
mod database;
mod edits;
mod environments;
mod events;
mod findings;
mod fires;
mod follow_up;
mod holds;
mod installation;
mod intake;
mod kits;
mod lane;
mod ledger;
mod lifecycle;
mod loops;
mod notices;
mod objects;
mod page;
mod parks;
mod peers;
mod previews;
mod projects;
mod pulls;
mod queue;
mod reactions;
mod rehearse;
mod replays;
mod repository;
mod retention;
mod revisions;
mod roles;
mod runs;
mod seats;
mod secrets;
mod sessions;
mod skills;
mod statistics;
mod sync;
mod tallies;
mod tenancy;
mod transfer;
mod trends;
mod users;
mod watches;
mod workers;

pub use self::{
    agents::AgentFilter,
    audit::AuditEntry,
    blobs::{Blob, Blobs, DRAFT, LocalCopy},
    bucket::Bucket,
    catalog::Shelf,
    cipher::Cipher,
    connections::Saved,
    contexts::{ContextEntry, ContextPart, ContextSummary},
    database::{Store, is_cut_off},
    edits::Vet,
    events::{StoredEvent, Unvetted},
    fires::{Call, Room, Via},
    holds::{Superseded, TakenUp, Ticket},
    intake::NewEvent,
    kits::{Ambient, Found},
    notices::{Due, ListedNotice, MessageState, MessageStatus, Unsent},
    objects::{NewObject, ObjectFilter, Transfer},
    page::{Counted, Listing, Page},
    peers::{Channel, Turn},
    previews::Preview,
    projects::Project,
    pulls::{Claim, Offer, StoredPull, Totals},
    replays::Writing,
    repository::{FileProblem, Repository},
    revisions::Revision,
    runs::StoredRun,
    seats::Placing,
    secrets::{ModelSecret, SecretKey, SecretRecord},
    sessions::{LINK_LIFE, SESSION_LIFE},
    skills::UploadedSkill,
    statistics::Statistics,
    sync::{Declaration, ReadFile, Snapshot},
    tenancy::{ApiKey, Secret},
    trends::{Day, Pulse},
    users::User,
    watches::Watch,
    workers::{Registration, Renewal, Worker, WorkerStatus},
};
