//! Puts back files that lie in a writable directory, and that would be run outside the sandbox.
//!
//! A keeper records each group of them before its program starts, and compares afterwards. The
//! record stays on disk meanwhile, so after a crash of the whole machine the next `ralph` compares.

mod baseline;
mod parts;
mod tree;

use std::fs::File;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use ralph_model::{Diagnostic, digest};
use serde::{Deserialize, Serialize};

use self::baseline::Baseline;
pub use self::parts::{Part, select_keys};
pub(crate) use self::tree::{files_under, open_up};
use crate::launch::Fence;

const GROUPS: &str = "sandbox/protected";

/// A file or a directory that has to stay as it is, or stay absent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Protected {
    pub(crate) path: PathBuf,
    pub(crate) is_frozen: bool,
    #[serde(rename = "goes_with_folder")]
    pub(crate) goes_with_dir: bool,
    pub(crate) is_transient: bool,
    pub(crate) part: Part,
}

impl Protected {
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self {
            path: path.into(),
            is_frozen: false,
            goes_with_dir: false,
            is_transient: false,
            part: Part::Whole,
        }
    }

    /// Makes it read-only too, where the tier can. Not for what git or an installer may rewrite.
    #[must_use]
    pub fn frozen(self, is_frozen: bool) -> Self {
        Self { is_frozen, ..self }
    }

    /// It means nothing without its directory: if that is moved it is moved back, and if that is
    /// deleted it is not missed.
    #[must_use]
    pub fn with_its_dir(self) -> Self {
        Self {
            goes_with_dir: true,
            ..self
        }
    }

    /// A change to it is expected. It is put back without a word, and even with the sandbox off.
    #[must_use]
    pub fn transient(self) -> Self {
        Self {
            is_frozen: false,
            is_transient: true,
            ..self
        }
    }

    #[must_use]
    pub fn only(self, part: Part) -> Self {
        Self { part, ..self }
    }
}

/// Lasts as long as one program.
pub(crate) struct Watch<'a> {
    fence: &'a Fence,
    groups: Vec<Group>,
}

impl<'a> Watch<'a> {
    pub(crate) fn begin(fence: &'a Fence) -> io::Result<Self> {
        let mut watch = Self {
            fence,
            groups: Vec::new(),
        };
        for members in &fence.policy.protected {
            let directory = dir_of(fence, members)?;
            // Agents' settings can hold keys.
            std::fs::DirBuilder::new()
                .recursive(true)
                .mode(0o700)
                .create(&directory)?;
            let group = Group::open(directory)?;
            let _turn = group.take_turn()?;
            if group.users.try_lock().is_ok() && group.restore(&fence.home, None).1 {
                Baseline::record(&group.directory, fence, members)?;
            }
            group.users.lock_shared()?;
            watch.groups.push(group);
        }
        Ok(watch)
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        for group in &self.groups {
            let _turn = group.take_turn();
            let (_, is_whole) = group.restore(&self.fence.home, Some(self.fence));
            if group.users.unlock().is_ok() && is_whole && group.users.try_lock().is_ok() {
                Baseline::forget(&group.directory);
                let _ = group.users.unlock();
            }
        }
    }
}

/// Does what keepers that were killed have left undone, and says what that was.
pub fn recover_from_crashes(home: &Path) -> Vec<Diagnostic> {
    let recover = |group: Group| {
        let _turn = group.take_turn().ok()?;
        group.users.try_lock().ok()?;
        Baseline::set_missing_aside(&group.directory).ok()?;
        let (incidents, is_whole) = group.restore(home, None);
        if is_whole {
            Baseline::forget(&group.directory);
        }
        group.users.unlock().ok().map(|()| incidents)
    };
    group_dirs(home)
        .filter(|it| Baseline::exists(it))
        .flat_map(Group::open)
        .filter_map(recover)
        .flatten()
        .collect()
}

/// Does the same for a directory that was moved after the crash, and so was not found.
pub fn recover_moved(home: &Path, from: &Path, to: &Path) -> Vec<Diagnostic> {
    group_dirs(home)
        .flat_map(|it| Baseline::restore_moved(&it, home, from, to))
        .collect()
}

/// A new place for what is taken out of a process's reach, since it could be wanted. It is not made yet.
pub(super) fn undone_dir(home: &Path) -> PathBuf {
    let time = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.6f");
    home.join("sandbox/undone")
        .join(format!("{time}-{}", std::process::id()))
}

fn group_dirs(home: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    home.join(GROUPS)
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
        .map(|it| it.path())
}

pub(super) fn restore_now(fence: &Fence) -> io::Result<()> {
    for members in &fence.policy.protected {
        let directory = dir_of(fence, members)?;
        if Baseline::exists(&directory) {
            let group = Group::open(directory)?;
            let _turn = group.take_turn()?;
            group.restore(&fence.home, Some(fence));
        }
    }
    Ok(())
}

fn dir_of(fence: &Fence, members: &[Protected]) -> io::Result<PathBuf> {
    let paths: Vec<_> = members.iter().map(|it| &it.path).collect();
    Ok(fence
        .home
        .join(GROUPS)
        .join(&digest(serde_json::to_vec(&paths)?)[..16]))
}

struct Group {
    directory: PathBuf,
    /// Each keeper that relies on the baseline holds a shared lock on this.
    users: File,
}

impl Group {
    fn open(directory: PathBuf) -> io::Result<Self> {
        Ok(Self {
            users: fs_err::File::create(directory.join("users"))?.into(),
            directory,
        })
    }

    fn take_turn(&self) -> io::Result<File> {
        let turn = File::open(&self.directory)?;
        turn.lock().map(|()| turn)
    }

    /// Gives what it has reported, and whether all is now as it was.
    fn restore(&self, home: &Path, fence: Option<&Fence>) -> (Vec<Diagnostic>, bool) {
        let Some(baseline) = Baseline::read(&self.directory) else {
            return (Vec::new(), true);
        };
        let (incidents, is_whole) = baseline.restore(&self.directory, home);
        incidents.iter().for_each(|it| {
            fence
                .map_or(&baseline.incidents, |it| &it.incidents)
                .add(it)
        });
        (incidents, is_whole)
    }
}
