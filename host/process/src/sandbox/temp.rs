//! The temporary directories of a sandbox's processes.

use std::path::{Path, PathBuf};

use crate::error::SandboxError;
use crate::files::create_private_dir;
use crate::scratch::{self, Scratch};

/// A sandbox's `TMPDIR` and its private `/tmp`. They lie side by side, so that no process can put a
/// link in the place of either.
#[derive(Debug)]
pub(super) struct TempDirs {
    parent: Scratch,
    tmpdir: PathBuf,
    private_tmp: PathBuf,
}

impl TempDirs {
    /// Creates both in a new directory in `parent`.
    pub(super) fn inside(parent: &Path) -> Result<Self, SandboxError> {
        let parent = Scratch::inside(parent).map_err(|source| SandboxError::TempDir {
            parent: parent.to_owned(),
            source,
        })?;
        let temp = Self {
            tmpdir: parent.path().join("t"),
            private_tmp: parent.path().join("tmp"),
            parent,
        };
        temp.make();
        Ok(temp)
    }

    /// Returns the directory that `TMPDIR` names.
    pub(super) fn path(&self) -> &Path {
        &self.tmpdir
    }

    /// Returns the directory that is mounted at `/tmp`.
    pub(super) fn private_tmp(&self) -> &Path {
        &self.private_tmp
    }

    /// Creates the directories, or creates them again after a process has cleared out a shared
    /// `/tmp`.
    pub(super) fn make(&self) {
        for path in [&self.tmpdir, &self.private_tmp] {
            if !path.exists()
                && let Err(error) = create_private_dir(path)
            {
                tracing::warn!(?path, %error, "failed to make a temporary directory");
            }
        }
    }

    /// Removes the directories now, and not only when they are dropped.
    pub(super) fn remove(&self) {
        scratch::remove(self.parent.path());
    }
}
