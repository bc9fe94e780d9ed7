//! How much of the machine all runs may take, and each of them.

use std::sync::Arc;

use rustix::process::{Resource, getrlimit};
use tokio::sync::Semaphore;
use tollgate_policy::server::Server as Settings;
use tollgate_proxy::host::{MAX_BODY, MemoryLimit};

/// A container's own limit, under version 2 and version 1 of control groups.
const MEMORY_LIMIT_FILES: [&str; 2] = ["/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"];
/// About twice what an open stream takes, since a client can make its buffers grow.
const MEMORY_PER_CONNECTION: u64 = 128 << 10;

pub(crate) struct Limits {
    pub(crate) connections: Arc<Semaphore>,
    pub(crate) run_connections: usize,
    pub(crate) anonymous: usize,
    pub(crate) buffered: Arc<MemoryLimit>,
    pub(crate) run_buffered: usize,
}

impl Limits {
    pub(crate) fn new(settings: &Settings) -> Self {
        let buffered = (settings.max_buffered_mib as usize) << 20;
        let memory = MEMORY_LIMIT_FILES.iter().find_map(|file| std::fs::read_to_string(file).ok()?.trim().parse().ok());
        let affordable = affordable_connections(getrlimit(Resource::Nofile).current, memory, buffered as u64);
        let connections = settings.max_connections.map_or(affordable, |most| most as usize);
        Self {
            connections: Arc::new(Semaphore::new(connections)),
            run_connections: settings.max_run_connections.map_or(connections.div_ceil(4), |most| most as usize),
            anonymous: (affordable / 2).min(4096),
            buffered: MemoryLimit::new(buffered),
            run_buffered: (buffered / 4).max(MAX_BODY),
        }
    }
}

fn affordable_connections(descriptors: Option<u64>, memory: Option<u64>, buffered: u64) -> usize {
    // A run's connection takes two descriptors, and an anonymous client's one.
    let by_descriptors = descriptors.unwrap_or(u64::MAX).saturating_sub(128) / 5 * 2;
    let memory = memory.unwrap_or(u64::MAX);
    let by_memory = memory.saturating_sub(buffered).max(memory / 4) / MEMORY_PER_CONNECTION;
    by_descriptors.min(by_memory).clamp(32, 65_536) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connections_follow_the_scarcer_of_descriptors_and_memory() {
        let affordable = |descriptors, mib: Option<u64>| {
            affordable_connections(Some(descriptors), mib.map(|mib| mib << 20), 512 << 20)
        };
        assert_eq!([None, Some(1024), Some(256)].map(|mib| affordable(1 << 20, mib)), [65_536, 4096, 512]);
        assert_eq!(affordable(1024, Some(1024)), 358);
    }
}
