//! What the machine has for the host to share out.

use std::sync::LazyLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

/// What is assumed of a system that does not tell.
const UNKNOWN_MEMORY: u64 = 4 << 30;

/// The bytes of the machine's memory, or the limit of this process's cgroup if that is less.
pub(super) static MEMORY: LazyLock<u64> = LazyLock::new(|| read_memory().unwrap_or(UNKNOWN_MEMORY));

/// How many files this process may have open. The first use raises the limit as far as it may go.
pub(super) static DESCRIPTORS: LazyLock<u64> = LazyLock::new(|| {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    // macOS reports a maximum that it does not honour, but it always allows 10,240 (OPEN_MAX).
    let allowed =
        if cfg!(target_os = "macos") { Some(maximum.unwrap_or(u64::MAX).min(10_240)) } else { maximum };
    _ = setrlimit(Resource::Nofile, Rlimit { current: current.max(allowed), maximum });
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX).min(1 << 30)
});

fn read_memory() -> Option<u64> {
    let (mut system, pid) = (System::new().ok()?, sysinfo::get_current_pid().ok()?);
    system.refresh_memory();
    let only_itself = ProcessRefreshKind::nothing().without_tasks();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, only_itself);
    let cgroups = [system.process(pid).and_then(|process| process.cgroup_limits()), system.cgroup_limits()];
    let limits = cgroups.into_iter().flatten().map(|cgroup| cgroup.total_memory);
    limits.chain([system.total_memory()]).filter(|bytes| *bytes > 0).min()
}
