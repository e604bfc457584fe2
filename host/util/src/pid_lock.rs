//! A lock file that holds its owner's process id. The system releases the lock if the owner dies.

use std::fs::{File, TryLockError};
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

/// Takes the lock until the returned file is dropped. Returns `None` if another process holds it.
pub fn take(path: &Path) -> io::Result<Option<File>> {
    let mut options = fs_err::OpenOptions::new();
    let mut file = File::from(options.create(true).append(true).open(path)?);
    // `is_held` takes the lock for a moment too, so one failure proves nothing.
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

/// Whether a process holds the lock, or `None` if there is no such file.
pub fn is_held(path: &Path) -> Option<bool> {
    Some(File::open(path).ok()?.try_lock_shared().is_err())
}

/// The process id in a file, whether or not that process still lives.
pub fn pid_in(path: &Path) -> Option<i32> {
    std::fs::read_to_string(path).ok()?.trim().parse().ok()
}

/// The id of the process that holds the lock, if one does.
pub fn holder(path: &Path) -> Option<i32> {
    pid_in(path).filter(|_| is_held(path) == Some(true))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_names_its_holder_only_while_it_is_held() {
        let temp = tempfile::tempdir().unwrap();
        let path = temp.path().join("lock");
        let held = take(&path).unwrap();
        assert_eq!(holder(&path), i32::try_from(std::process::id()).ok());
        assert!(take(&path).unwrap().is_none());
        drop(held);
        assert_eq!(holder(&path), None);
    }
}
