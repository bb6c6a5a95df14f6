//! Migrations, from rows as the earlier schema held them. Every test runs on SQLite and on PostgreSQL.
#![cfg(test)]

mod forges;
mod old_database;
mod plain_columns;
mod repositories;
mod scheduling;
mod tenants;
