//! Stops a run that another process is running.

use std::time::{Duration, Instant};

use ralph_journal::RunDir;

use crate::stored_run::runner_of;

/// How long a process has to stop by itself before it is killed.
const GRACE: Duration = Duration::from_secs(30);

/// Stops a run, and waits until its process has let go of it.
pub fn run(run: &RunDir) {
    end_process(|| runner_of(run));
}

/// Asks the process that `holder` names to stop, waits until it names it no longer, and kills it
/// if that takes too long.
pub fn end_process(holder: impl Fn() -> Option<i32>) {
    let Some(pid) = holder() else { return };
    let deadline = Instant::now() + GRACE;
    ralph_process::instances::terminate(pid);
    while holder() == Some(pid) {
        if Instant::now() > deadline {
            return ralph_process::instances::kill(pid);
        }
        std::thread::sleep(Duration::from_millis(20));
    }
}
