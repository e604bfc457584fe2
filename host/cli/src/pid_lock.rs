//! A lock file that names its holder. The system lets go of it when that dies.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

/// `None` if another process holds it.
pub(crate) fn take(path: &Path) -> io::Result<Option<File>> {
    let mut file = fs_err::OpenOptions::new()
        .create(true)
        .append(true)
        .open(path)?
        .into_parts()
        .0;
    // Whoever only looks at a lock holds it too, for a moment.
    for _ in 0..5 {
        match file.try_lock() {
            Ok(()) => {
                file.set_len(0)?;
                write!(file, "{}", std::process::id())?;
                return Ok(Some(file));
            }
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(10)),
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
    Ok(None)
}

/// `None` if there is no such file.
pub(crate) fn is_held(path: &Path) -> Option<bool> {
    Some(File::open(path).ok()?.try_lock_shared().is_err())
}

pub(crate) fn pid_in(path: &Path) -> Option<i32> {
    std::fs::read_to_string(path).ok()?.trim().parse().ok()
}

pub(crate) fn holder(path: &Path) -> Option<i32> {
    pid_in(path).filter(|_| is_held(path) == Some(true))
}
