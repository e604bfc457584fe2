//! The system's processes, read from `/proc`. Where there is no `/proc`, the table is empty.

use std::collections::BTreeMap;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

use crate::files::list_dir;
use crate::system;

/// One row of the table.
pub(crate) struct Process {
    /// The process id.
    pub pid: Pid,
    /// The CPU time of the process, and of the children that it has waited for.
    pub cpu: Duration,
}

/// The resources that a process and its descendants have used so far.
#[derive(Debug, Clone, Copy, Default)]
pub struct Load {
    /// Their CPU time.
    pub cpu: Duration,
    /// The bytes received on the TCP connections that they have open now.
    pub received: u64,
}

/// Measures `root` and its descendants.
pub(crate) fn load(root: Pid) -> Load {
    let tree = tree(root);
    Load {
        cpu: tree.iter().map(|it| it.cpu).sum(),
        received: system::bytes_received(tree.iter().map(|it| it.pid)),
    }
}

fn pids() -> impl Iterator<Item = Pid> {
    let entries = list_dir("/proc".as_ref());
    entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
}

/// Returns `root`, first, and all its descendants.
pub(crate) fn tree(root: Pid) -> Vec<Process> {
    let mut children = BTreeMap::<i32, Vec<Process>>::new();
    let mut tree = Vec::new();
    for (parent, process) in pids().filter_map(read) {
        if process.pid == root {
            tree.push(process);
        } else {
            children.entry(parent).or_default().push(process);
        }
    }
    let mut next = 0;
    while let Some(parent) = tree.get(next).map(|it| it.pid.as_raw_pid()) {
        tree.extend(children.remove(&parent).unwrap_or_default());
        next += 1;
    }
    tree
}

/// Reads a process's row, and returns it with its parent's id.
fn read(pid: Pid) -> Option<(i32, Process)> {
    let stat = std::fs::read(format!("/proc/{}/stat", pid.as_raw_pid())).ok()?;
    // The program's name is in brackets, and may itself hold brackets and spaces.
    let after_name = std::str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
    let fields: Vec<_> = after_name.split_whitespace().collect();
    // These are `utime`, `stime`, `cutime` and `cstime`; see `proc_pid_stat(5)`.
    let times = fields.get(11..15)?;
    let ticks: u64 = times.iter().flat_map(|it| it.parse::<u64>()).sum();
    let cpu = Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second().max(1));
    Some((fields[1].parse().ok()?, Process { pid, cpu }))
}

/// Kills every other process that has `RALPH_RUN` set to `run`. Those are what is left of a run
/// whose supervisors were killed along with it.
pub fn kill_run_processes(run: &str) {
    let marker = format!("RALPH_RUN={run}");
    for pid in pids().filter(|pid| *pid != rustix::process::getpid()) {
        let path = format!("/proc/{}/environ", pid.as_raw_pid());
        let environment = std::fs::read(path).unwrap_or_default();
        let mut variables = environment.split(|byte| *byte == 0);
        if variables.any(|it| it == marker.as_bytes()) {
            tracing::debug!(pid = pid.as_raw_pid(), "killing a survivor of the run");
            let _ = kill_process(pid, Signal::KILL);
        }
    }
}
