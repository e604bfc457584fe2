//! Temporary directories, which go when their owner does.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::sandbox::protect::open_up;

/// A directory this young may be one whose owner has yet to lock it.
const GRACE: Duration = Duration::from_mins(1);

/// A temporary directory that only this user can open. It is removed when it is dropped.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    /// Tells [`sweep`] that the directory is in use.
    _lock: File,
}

impl Scratch {
    /// Makes one in Ralph's own directory, where no confined process can reach it unless it is allowed to.
    pub fn new(ralph_home: &Path) -> io::Result<Self> {
        Self::inside(&root(ralph_home))
    }

    pub(crate) fn inside(parent: &Path) -> io::Result<Self> {
        DirBuilder::new().recursive(true).create(parent)?;
        let name: String = std::iter::repeat_with(fastrand::alphanumeric)
            .take(6)
            .collect();
        let path = parent.canonicalize()?.join(format!("ralph-{name}"));
        DirBuilder::new().mode(0o700).create(&path)?;
        let lock = File::open(&path)?;
        // A file system without locks has no sweeping either.
        let _ = lock.lock_shared();
        Ok(Self { path, _lock: lock })
    }

    /// The directory, by its real path.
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

/// The directory that has the temporary directories in Ralph's own.
pub(crate) fn root(ralph_home: &Path) -> PathBuf {
    ralph_home.join("tmp")
}

/// Removes the directories of processes that were killed.
pub(crate) fn sweep(ralph_home: &Path) {
    let is_abandoned = |path: &Path| {
        let age = path.metadata().ok()?.modified().ok()?.elapsed().ok()?;
        Some(age > GRACE && File::open(path).ok()?.try_lock().is_ok())
    };
    for entry in root(ralph_home).read_dir().into_iter().flatten().flatten() {
        if is_abandoned(&entry.path()) == Some(true) {
            remove(&entry.path());
        }
    }
}

/// Some tools leave read-only directories behind, as Go does.
pub(crate) fn remove(path: &Path) {
    if std::fs::remove_dir_all(path).is_err() {
        open_up(path);
        let _ = std::fs::remove_dir_all(path);
    }
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn a_sweep_removes_only_old_folders_that_nobody_holds() {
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
