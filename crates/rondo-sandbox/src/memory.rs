//! Finds how much memory this process and its sandboxes may use together.

use std::{fs, path::Path};

use crate::cgroup;

/// Gives the machine's memory in bytes, or the limit of the container or service that Rondo runs in if that is lower.
pub fn usable_memory() -> u64 {
    let system = rustix::system::sysinfo();
    let installed = (system.totalram as u64).saturating_mul(system.mem_unit.into());
    let limits = [("memory", "memory.limit_in_bytes"), ("", "memory.max")]
        .into_iter()
        .filter_map(|(controller, file)| lowest_limit(&cgroup::own_folder(controller)?, file));
    limits.fold(installed, u64::min)
}

/// Gives the lowest limit of a cgroup and those around it. A container may see only the outer part of that path.
fn lowest_limit(cgroup: &Path, file: &str) -> Option<u64> {
    cgroup.ancestors().filter_map(|folder| fs::read_to_string(folder.join(file)).ok()?.trim().parse().ok()).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_limit_of_a_cgroup_further_out_counts() {
        let root = tempfile::tempdir().unwrap();
        let own = root.path().join("container/service");
        fs::create_dir_all(&own).unwrap();
        fs::write(own.join("memory.max"), "max\n").unwrap();
        assert_eq!(lowest_limit(&own, "memory.max"), None);

        fs::write(root.path().join("memory.max"), "9000\n").unwrap();
        fs::write(root.path().join("container/memory.max"), "4096\n").unwrap();
        assert_eq!(lowest_limit(&own.join("unseen"), "memory.max"), Some(4096));
    }
}
