//! The temporary directories of a sandbox's processes.

use std::path::{Path, PathBuf};

use ralph_model::Diagnostic;

use crate::{Scratch, scratch};

#[derive(Debug)]
pub(super) struct Temp {
    directory: Scratch,
    /// Side by side, so that no process can put a link in the place of either.
    named: PathBuf,
    mounted: PathBuf,
}

impl Temp {
    pub(super) fn inside(parent: &Path) -> Result<Self, Diagnostic> {
        let directory = Scratch::inside(parent).map_err(|error| {
            let message = format!(
                "failed to make a temporary folder in `{}`: {error}",
                parent.display()
            );
            Diagnostic::new(message, "Set `TMPDIR` to a folder that you can write.")
        })?;
        let temp = Self {
            named: directory.path().join("t"),
            mounted: directory.path().join("tmp"),
            directory,
        };
        temp.make();
        Ok(temp)
    }

    /// The one that `TMPDIR` names.
    pub(super) fn path(&self) -> &Path {
        &self.named
    }

    /// The one that is mounted at `/tmp`.
    pub(super) fn in_place_of_tmp(&self) -> &Path {
        &self.mounted
    }

    /// Makes them, or makes them again after a process has cleared out a shared `/tmp`.
    pub(super) fn make(&self) {
        use std::os::unix::fs::DirBuilderExt;

        for path in [&self.named, &self.mounted]
            .into_iter()
            .filter(|it| !it.exists())
        {
            let _ = std::fs::DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(path);
        }
    }

    pub(super) fn remove(&self) {
        scratch::remove(self.directory.path());
    }
}
