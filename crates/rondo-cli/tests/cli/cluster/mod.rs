//! What only a cluster can do or suffer. The tests in `server` show that it behaves as one server does.

mod databases;
mod faults;
mod guide;
mod joining;
mod metering;
mod migrating;
mod moving;
mod starting;
mod workers;
