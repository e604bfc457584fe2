//! The system's processes, from `/proc`. Where there is none, the table is empty.

use std::collections::BTreeMap;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};

pub(crate) struct Process {
    pub pid: Pid,
    /// Its own CPU time, and that of the children which it has waited for.
    pub cpu: Duration,
}

/// What a process and all below it have used so far.
#[derive(Debug, Clone, Copy, Default)]
pub struct Load {
    pub cpu: Duration,
    /// The bytes that have come in on the connections which they have open now.
    pub received: u64,
}

pub(crate) fn load(root: Pid) -> Load {
    let family = family(root);
    Load {
        cpu: family.iter().map(|it| it.cpu).sum(),
        received: crate::system::bytes_received(family.iter().map(|it| it.pid)),
    }
}

fn pids() -> impl Iterator<Item = Pid> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?))
}

/// `root` and all below it.
pub(crate) fn family(root: Pid) -> Vec<Process> {
    let (mut children, mut family) = (BTreeMap::<i32, Vec<Process>>::new(), Vec::new());
    for (parent, process) in pids().filter_map(read) {
        if process.pid == root {
            &mut family
        } else {
            children.entry(parent).or_default()
        }
        .push(process);
    }
    let mut next = 0;
    while let Some(parent) = family.get(next) {
        family.extend(
            children
                .remove(&parent.pid.as_raw_pid())
                .unwrap_or_default(),
        );
        next += 1;
    }
    family
}

fn read(pid: Pid) -> Option<(i32, Process)> {
    let stat = std::fs::read(format!("/proc/{}/stat", pid.as_raw_pid())).ok()?;
    // The name before it can hold anything, brackets too.
    let after_name = std::str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
    let fields: Vec<_> = after_name.split_whitespace().collect();
    let ticks: u64 = fields
        .get(11..15)?
        .iter()
        .filter_map(|it| it.parse::<u64>().ok())
        .sum();
    let cpu = Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second().max(1));
    Some((fields[1].parse().ok()?, Process { pid, cpu }))
}

/// Kills what is left of a run whose keepers were killed along with it.
pub fn end_marked(run: &str) {
    let (mark, own) = (format!("RALPH_RUN={run}"), rustix::process::getpid());
    let is_marked = |pid: &Pid| {
        let environment =
            std::fs::read(format!("/proc/{}/environ", pid.as_raw_pid())).unwrap_or_default();
        environment
            .split(|byte| *byte == 0)
            .any(|variable| variable == mark.as_bytes())
    };
    for pid in pids().filter(|pid| *pid != own).filter(is_marked) {
        let _ = kill_process(pid, Signal::KILL);
    }
}
