//! The layout of a process's private directory, in which each of the user's paths has a
//! *counterpart*.

use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;

use crate::files::create_parent;
use crate::paths::rebase;
use crate::scratch;

/// The subdirectory for what lies in the user's home.
const HOME: &str = "home";
/// The subdirectory for what lies outside the user's home, by its whole path.
const ELSEWHERE: &str = "elsewhere";

/// The map from the user's paths to those in one private directory.
pub(super) struct Layout {
    root: PathBuf,
    /// The real path of the user's home directory.
    pub user_home: PathBuf,
}

impl Layout {
    /// Creates the empty private home in `root`.
    pub(super) fn new(root: &Path, user_home: PathBuf) -> io::Result<Self> {
        fs::create_dir(root.join(HOME))?;
        Ok(Self {
            root: root.to_owned(),
            user_home,
        })
    }

    /// Returns the counterpart of one of the user's real paths.
    pub(super) fn counterpart(&self, path: &Path) -> PathBuf {
        if path.starts_with(&self.user_home) {
            rebase(path, &self.user_home, &self.root.join(HOME))
        } else {
            rebase(path, "/".as_ref(), &self.root.join(ELSEWHERE))
        }
    }

    /// Returns the counterpart of a path, and creates the directories above it.
    pub(super) fn prepare_counterpart(&self, path: &Path) -> io::Result<PathBuf> {
        let place = self.counterpart(path);
        create_parent(&place)?;
        Ok(place)
    }
}

/// Returns the user's path that a process means, if `path` lies in a private home.
pub(crate) fn in_user_home(path: &Path, ralph_home: &Path, user_home: &Path) -> Option<PathBuf> {
    let in_scratch = path.strip_prefix(scratch::root(ralph_home)).ok()?;
    let mut parts = in_scratch.iter().skip(1);
    (parts.next()? == HOME).then(|| user_home.iter().chain(parts).collect())
}
