//! Temporary directories, which are removed when dropped, or by a later sweep after a crash.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::files::{list_dir, make_accessible};

/// The age below which a directory is never swept, since its owner may have yet to lock it.
const GRACE: Duration = Duration::from_mins(1);

/// A temporary directory that only this user can open. It is removed when it is dropped.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    /// A shared lock on the directory, which tells [`sweep`] that it is in use.
    _lock: File,
}

impl Scratch {
    /// Creates a directory inside Ralph's own, where no confined process can reach it unless
    /// allowed to.
    pub fn new(ralph_home: &Path) -> io::Result<Self> {
        Self::inside(&root(ralph_home))
    }

    /// Creates a directory with a random name in `parent`.
    pub(crate) fn inside(parent: &Path) -> io::Result<Self> {
        DirBuilder::new().recursive(true).create(parent)?;
        let name: String = (0..6).map(|_| fastrand::alphanumeric()).collect();
        let path = parent.canonicalize()?.join(format!("ralph-{name}"));
        DirBuilder::new().mode(0o700).create(&path)?;
        let lock = File::open(&path)?;
        // A file system without locks has no sweeping either.
        let _ = lock.lock_shared();
        Ok(Self { path, _lock: lock })
    }

    /// Returns the directory's real path.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        remove(&self.path);
    }
}

/// Makes a named pipe that only this user can open.
#[expect(unsafe_code, reason = "no library has this call on every system")]
pub fn named_pipe(path: &Path) -> io::Result<()> {
    let path = std::ffi::CString::new(path.as_os_str().as_encoded_bytes())?;
    // SAFETY: the path ends in a zero, and outlives the call.
    match unsafe { libc::mkfifo(path.as_ptr(), 0o600) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Returns the parent of the directories that [`Scratch::new`] creates.
pub(crate) fn root(ralph_home: &Path) -> PathBuf {
    ralph_home.join("tmp")
}

/// Removes the directories of processes that were killed.
pub(crate) fn sweep(ralph_home: &Path) {
    let is_abandoned = |path: &Path| {
        let age = path.metadata().ok()?.modified().ok()?.elapsed().ok()?;
        Some(age > GRACE && File::open(path).ok()?.try_lock().is_ok())
    };
    for entry in list_dir(&root(ralph_home)) {
        if is_abandoned(&entry.path()) == Some(true) {
            tracing::debug!(path = ?entry.path(), "removing an abandoned directory");
            remove(&entry.path());
        }
    }
}

/// Removes a directory tree, even one with read-only directories, such as Go leaves behind.
pub(crate) fn remove(path: &Path) {
    if std::fs::remove_dir_all(path).is_err() {
        make_accessible(path);
        let _ = std::fs::remove_dir_all(path);
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn a_sweep_removes_only_old_directories_that_nobody_holds() {
        let home = tempfile::tempdir().unwrap();
        let held = Scratch::new(home.path()).unwrap();
        let [abandoned, young] = ["abandoned", "young"].map(|it| root(home.path()).join(it));
        std::fs::create_dir(&abandoned).unwrap();
        std::fs::create_dir(&young).unwrap();
        for path in [held.path(), &abandoned] {
            File::open(path)
                .unwrap()
                .set_modified(SystemTime::now() - 2 * GRACE)
                .unwrap();
        }
        sweep(home.path());
        assert_eq!(
            [held.path(), &young, &abandoned].map(Path::exists),
            [true, true, false]
        );
    }
}
