//! Who is working on a loop. A runner holds `daemon.lock` for its life, and whoever does
//! iterations holds `iteration.lock`.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::time::Duration;

use fs_err as fs;
use ralph_model::Problem;

use super::{Loop, LoopState, LoopStatus};

const RUNNER: &str = "daemon.lock";
const ITERATION: &str = "iteration.lock";
const RUNNER_PID: &str = "daemon.pid";

impl Loop {
    /// `None` if an iteration is going on.
    pub(crate) fn lock_iteration(&self) -> io::Result<Option<File>> {
        let Some(mut file) = self.lock(ITERATION)? else { return Ok(None) };
        file.set_len(0)?;
        write!(file, "{}", std::process::id())?;
        Ok(Some(file))
    }

    /// Both locks, for a process that runs the loop to its end.
    pub(crate) fn lock_as_runner(&self) -> Result<[File; 2], Problem> {
        let busy = || {
            Problem::new(
                format!("loop `{}` is running", self.id),
                format!("`ralph stop {}` stops it.", self.id),
            )
        };
        let locks =
            [self.lock(RUNNER)?.ok_or_else(busy)?, self.lock_iteration()?.ok_or_else(busy)?];
        fs::write(self.folder.join(RUNNER_PID), std::process::id().to_string())?;
        Ok(locks)
    }

    fn lock(&self, name: &str) -> io::Result<Option<File>> {
        let file = fs::OpenOptions::new()
            .create(true)
            .append(true)
            .open(self.folder.join(name))?
            .into_parts()
            .0;
        // Whoever only looks at a lock holds it too, for a moment.
        for _ in 0..5 {
            match file.try_lock() {
                Ok(()) => return Ok(Some(file)),
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
        Ok(None)
    }

    /// `None` if there is no such lock file.
    fn is_held(&self, name: &str) -> Option<bool> {
        Some(File::open(self.folder.join(name)).ok()?.try_lock_shared().is_err())
    }

    fn pid_in(&self, name: &str) -> Option<i32> {
        fs::read_to_string(self.folder.join(name)).ok()?.trim().parse().ok()
    }

    pub(crate) fn has_had_runner(&self) -> bool {
        self.folder.join(RUNNER_PID).exists()
    }

    /// The process that runs the loop, if there is one.
    pub(crate) fn runner(&self) -> Option<i32> {
        // Without a lock file, the number may since have gone to any other program.
        let is_ralph = |pid: &i32| {
            fs::read(format!("/proc/{pid}/cmdline"))
                .is_ok_and(|it| String::from_utf8_lossy(&it).contains("ralph"))
        };
        self.pid_in(RUNNER_PID).filter(|pid| self.is_held(RUNNER).unwrap_or_else(|| is_ralph(pid)))
    }

    /// The runner, or else the tick that is going on.
    pub(crate) fn worker(&self) -> Option<i32> {
        self.runner()
            .or_else(|| self.pid_in(ITERATION).filter(|_| self.is_held(ITERATION) == Some(true)))
    }

    /// The state, after noting that a runner has died.
    pub(crate) fn current_state(&self) -> Result<LoopState, Problem> {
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
