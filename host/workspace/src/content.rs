//! Describes what is at a path in a work tree, as snapshots, shelves and patches record it.

use std::collections::BTreeMap;

use ralph_model::CommitId;
use serde::{Deserialize, Serialize};

use crate::path::RepoPath;

/// The size of the largest file whose bytes are saved.
pub(crate) const SIZE_LIMIT: u64 = 32 << 20;

/// The content of each of some paths.
pub(crate) type Files = BTreeMap<RepoPath, Content>;

/// What is at a path in the work tree. A `blob` is the id of the bytes in the snapshot store.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Content {
    /// Nothing, or a directory, whose files have paths of their own.
    Absent,
    /// A plain file.
    File {
        blob: String,
        executable: bool,
        #[serde(default, skip_serializing_if = "Mode::is_usual")]
        mode: Mode,
    },
    /// A symbolic link, whose target is the blob.
    Link { blob: String },
    /// A file that is too large or not readable, and so is known only by its size, inode and time.
    Unsaved { stamp: String },
    /// A submodule, or another repository inside this one.
    Repository { head: Option<CommitId> },
}

/// A file's permissions, if they are not git's usual ones. They are restored, and never compared.
#[derive(Debug, Clone, Copy, Default, Eq, Serialize, Deserialize)]
pub(crate) struct Mode(pub Option<u32>);

impl Mode {
    pub(crate) fn new(mode: u32) -> Self {
        Self(Some(mode & 0o777).filter(|mode| ![0o644, 0o755].contains(mode)))
    }

    pub(crate) fn is_usual(&self) -> bool {
        self.0.is_none()
    }
}

impl PartialEq for Mode {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Content {
    /// Describes a plain file with the usual permissions.
    pub(crate) fn file(blob: String, executable: bool) -> Self {
        Self::File {
            blob,
            executable,
            mode: Mode::default(),
        }
    }

    /// Returns the blob of a plain file.
    pub(crate) fn file_blob(&self) -> Option<&str> {
        match self {
            Self::File { blob, .. } => Some(blob),
            _ => None,
        }
    }

    pub(crate) fn is_absent(&self) -> bool {
        *self == Self::Absent
    }

    pub(crate) fn is_repository(&self) -> bool {
        matches!(self, Self::Repository { .. })
    }

    pub(crate) fn is_executable(&self) -> bool {
        matches!(self, Self::File { executable, .. } if *executable)
    }

    /// Whether the store can restore this content.
    pub(crate) fn is_saved(&self) -> bool {
        !matches!(self, Self::Unsaved { .. } | Self::Repository { .. })
    }

    /// Returns this file with the other's permissions, or `None` unless those are unusual.
    pub(crate) fn with_permissions_of(mut self, other: &Self) -> Option<Self> {
        match (&mut self, other) {
            (Self::File { mode, .. }, Self::File { mode: wanted, .. }) if !wanted.is_usual() => {
                *mode = *wanted;
                Some(self)
            }
            _ => None,
        }
    }
}

/// Orders files for writing. Removals come first, since a file may have to take the place of a
/// directory.
pub(crate) fn removals_first<'a>(
    files: impl IntoIterator<Item = (&'a RepoPath, &'a Content)>,
) -> Vec<(&'a RepoPath, &'a Content)> {
    let mut files = Vec::from_iter(files);
    files.sort_by_key(|(_, content)| !content.is_absent());
    files
}
