//! Where in a process's private directory each of the user's paths has its counterpart.

use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;

use crate::scratch;

const HOME: &str = "home";
/// For what lies outside the user's home, by its whole path.
const ELSEWHERE: &str = "elsewhere";

pub(super) struct Layout {
    root: PathBuf,
    pub user_home: PathBuf,
}

impl Layout {
    pub(super) fn new(root: &Path, user_home: PathBuf) -> io::Result<Self> {
        fs::create_dir(root.join(HOME))?;
        Ok(Self {
            root: root.to_owned(),
            user_home,
        })
    }

    /// The counterpart of one of the user's real paths.
    pub(super) fn place_of(&self, path: &Path) -> PathBuf {
        match path.strip_prefix(&self.user_home) {
            Ok(inside) => self.root.join(HOME).iter().chain(inside).collect(),
            Err(_) => self
                .root
                .join(ELSEWHERE)
                .iter()
                .chain(path.iter().skip(1))
                .collect(),
        }
    }

    /// The same, with the directories above it made.
    pub(super) fn make_room_for(&self, path: &Path) -> io::Result<PathBuf> {
        let place = self.place_of(path);
        place
            .parent()
            .map_or(Ok(()), fs::create_dir_all)
            .map(|()| place)
    }
}

/// The user's path that a process means, if it names one in its private home.
pub(in crate::sandbox) fn in_user_home(
    path: &Path,
    ralph_home: &Path,
    user_home: &Path,
) -> Option<PathBuf> {
    let mut parts = path
        .strip_prefix(scratch::root(ralph_home))
        .ok()?
        .iter()
        .skip(1);
    (parts.next()? == HOME).then(|| user_home.iter().chain(parts).collect())
}
