//! Who is working on a loop. A runner holds `daemon.lock` for its life, and whoever does
//! iterations holds `iteration.lock`.

use std::fs::File;
use std::io;

use fs_err as fs;
use ralph_model::Diagnostic;

use super::{Loop, LoopState, LoopStatus};
use crate::pid_lock;

const RUNNER: &str = "daemon.lock";
const ITERATION: &str = "iteration.lock";
const RUNNER_PID: &str = "daemon.pid";

impl Loop {
    /// `None` if an iteration is going on.
    pub(crate) fn lock_iteration(&self) -> io::Result<Option<File>> {
        pid_lock::take(&self.directory.join(ITERATION))
    }

    /// Both locks, for a process that runs the loop to its end.
    pub(crate) fn lock_as_runner(&self) -> Result<[File; 2], Diagnostic> {
        let busy = || {
            Diagnostic::new(
                format!("loop `{}` is running", self.id),
                format!("`ralph stop {}` stops it.", self.id),
            )
        };
        let locks = [
            pid_lock::take(&self.directory.join(RUNNER))?.ok_or_else(busy)?,
            self.lock_iteration()?.ok_or_else(busy)?,
        ];
        fs::write(
            self.directory.join(RUNNER_PID),
            std::process::id().to_string(),
        )?;
        Ok(locks)
    }

    pub(crate) fn has_had_runner(&self) -> bool {
        self.directory.join(RUNNER_PID).exists()
    }

    /// The process that runs the loop, if there is one.
    pub(crate) fn runner(&self) -> Option<i32> {
        // Without a lock file, the number may since have gone to any other program.
        let is_ralph = |pid: &i32| {
            fs::read(format!("/proc/{pid}/cmdline"))
                .is_ok_and(|it| String::from_utf8_lossy(&it).contains("ralph"))
        };
        pid_lock::pid_in(&self.directory.join(RUNNER_PID)).filter(|pid| {
            pid_lock::is_held(&self.directory.join(RUNNER)).unwrap_or_else(|| is_ralph(pid))
        })
    }

    /// The runner, or else the tick that is going on.
    pub(crate) fn worker(&self) -> Option<i32> {
        self.runner()
            .or_else(|| pid_lock::holder(&self.directory.join(ITERATION)))
    }

    /// The state, after noting that a runner has died.
    pub(crate) fn current_state(&self) -> Result<LoopState, Diagnostic> {
        let is_orphaned = |state: &LoopState| {
            state.status == LoopStatus::Running
                && state.cron_expression.is_none()
                && self.has_had_runner()
                && self.runner().is_none()
        };
        if is_orphaned(&self.state()?) {
            self.update(|state| {
                if is_orphaned(state) {
                    state.status = LoopStatus::Stopped;
                }
            })?;
        }
        self.state()
    }
}
