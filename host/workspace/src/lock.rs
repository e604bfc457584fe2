//! Locks that say which run may write a work tree. The system releases each when its holder dies.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ralph_model::ports::{Clock, Turns};
use ralph_model::{Halt, digest};

/// How often a waiting run looks for its turn. A blocking wait could not be interrupted.
const POLL: Duration = Duration::from_millis(200);

/// A run's lock on a work tree. It is on the directory itself, so there is no file for an agent to
/// remove, and none to go stale.
#[derive(Debug)]
pub struct WorkTreeLock(#[expect(dead_code, reason = "closing it releases the lock")] File);

impl WorkTreeLock {
    /// Locks the work tree for one run alone. Returns `None` if any other run is there.
    pub fn exclusive(root: &Path) -> io::Result<Option<Self>> {
        let directory = File::open(root)?;
        Ok(is_acquired(directory.try_lock())?.then_some(Self(directory)))
    }

    /// Locks the work tree for a loop that takes turns with others. Returns `None` if a run has it
    /// alone.
    pub fn shared(root: &Path) -> io::Result<Option<Self>> {
        let directory = File::open(root)?;
        Ok(is_acquired(directory.try_lock_shared())?.then_some(Self(directory)))
    }
}

/// The lock by which loops that share a work tree take turns in it.
pub struct TurnLock {
    /// The lock of whoever is next, so that a loop cannot give up its turn and take it straight
    /// back.
    queue: File,
    /// The lock of the loop whose turn it is.
    turn: File,
    clock: Arc<dyn Clock>,
}

impl TurnLock {
    /// Waits for the first turn in the work tree at `root`, and calls `on_wait` if that takes time.
    /// `directory` holds the lock files.
    pub fn take(
        directory: &Path,
        root: &Path,
        clock: Arc<dyn Clock>,
        on_wait: impl FnOnce(),
    ) -> Result<Self, Halt> {
        fs_err::create_dir_all(directory)?;
        let name = digest(root.as_os_str().as_encoded_bytes());
        let open = |kind: &str| File::create(directory.join(format!("{}.{kind}", &name[..16])));
        let turn = Self {
            queue: open("queue")?,
            turn: open("turn")?,
            clock,
        };
        turn.wait(on_wait).map(|()| turn)
    }

    fn wait(&self, on_wait: impl FnOnce()) -> Result<(), Halt> {
        let mut on_wait = Some(on_wait);
        for file in [&self.queue, &self.turn] {
            while !is_acquired(file.try_lock())? {
                if let Some(on_wait) = on_wait.take() {
                    on_wait();
                }
                self.clock.sleep(POLL)?;
            }
        }
        Ok(self.queue.unlock()?)
    }
}

impl Turns for TurnLock {
    fn pass(&self, pause: Duration) -> Result<(), Halt> {
        self.turn.unlock()?;
        self.clock.sleep(pause)?;
        self.wait(|| ())
    }

    fn is_wanted(&self) -> Result<bool, Halt> {
        let is_free = is_acquired(self.queue.try_lock())?;
        Ok(self.queue.unlock().map(|()| !is_free)?)
    }
}

fn is_acquired(tried: Result<(), TryLockError>) -> io::Result<bool> {
    match tried {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
