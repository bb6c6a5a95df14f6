//! The flags of `rondo serve` that bound what a loop may ask of the machine.

use std::{path::Path, time::Duration};

use rondo_core::{
    definition::Ceilings,
    units::{self, GIB},
};
use serde::{Deserialize, Serialize};

#[derive(clap::Args, Serialize, Deserialize)]
#[command(next_help_heading = "Ceilings on limits.run, for loops that are not the operator's own")]
pub(crate) struct CeilingArgs {
    /// The most memory of a run [default: half of the machine's, and at least 4G]
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    max_memory: Option<u64>,

    /// The most disk of a run [default: a tenth of the data folder's disk, and at least 20G]
    #[arg(long, value_name = "SIZE", value_parser = units::size)]
    max_disk: Option<u64>,

    /// The most processes of a run [default: 8192]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u64).range(8..))]
    max_processes: Option<u64>,

    /// The most time of a run [default: 12h]
    #[arg(long, value_name = "TIME", value_parser = units::duration)]
    max_time: Option<Duration>,
}

impl CeilingArgs {
    /// Fills in the defaults. They are never below a loop's own, so that a loop which asks for nothing is not lowered.
    pub(crate) fn resolve(&self, data: &Path) -> Ceilings {
        let disk = data.ancestors().find_map(|folder| rustix::fs::statvfs(folder).ok());
        let disk = disk.map_or(0, |disk| disk.f_blocks * disk.f_frsize);
        let whole_gibibytes = |bytes: u64| bytes / GIB * GIB;
        Ceilings {
            memory: self.max_memory.unwrap_or(whole_gibibytes(rondo_sandbox::usable_memory() / 2).max(4 * GIB)),
            disk: self.max_disk.unwrap_or(whole_gibibytes(disk / 10).max(20 * GIB)),
            processes: self.max_processes.unwrap_or(8192),
            time: self.max_time.unwrap_or(Duration::from_hours(12)),
        }
    }
}
