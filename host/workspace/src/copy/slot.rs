//! *Slots*: the directories that hold copies, and who is using each. A slot is reused from run to
//! run, so that only what has changed needs copying.
//!
//! A project has `checkouts/NAME-HASH/` under Ralph's home, with a numbered slot for each copy.

use std::collections::BTreeSet;
use std::fs::{DirEntry, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use fs_err as fs;
use ralph_model::digest;

use crate::disk::{self, remove_all};

const CHECKOUTS: &str = "checkouts";
/// The slot's file that names the worker whose files it has.
const HOLDER: &str = "holder";
/// The slot's file that is present while a snapshot has all of the holder's work, so that another
/// may take the slot.
const FREE: &str = "free";
/// The slot's file that is locked while it is in use. Its time is that of the last use.
const LOCK: &str = "lock";
/// The slot's file that is written whenever the copy has been made like its source.
pub(super) const LAST_PASS: &str = "mirrored";

/// A directory for one copy of a checkout. It is locked for as long as this value lives.
#[derive(Debug)]
pub struct Slot {
    directory: PathBuf,
    _lock: File,
}

/// Returns the directory that has the slots for the checkout at `root`.
pub(super) fn project_dir(home: &Path, root: &Path) -> PathBuf {
    let mut name = disk::file_name(root);
    name.retain(|letter| letter.is_ascii_alphanumeric());
    let hash = digest(root.as_os_str().as_encoded_bytes());
    home.join(CHECKOUTS).join(format!("{name:.24}-{hash:.12}"))
}

impl Slot {
    /// Locks and returns the slots for the checkout at `root` that no process is using.
    pub fn unused(home: &Path, root: &Path) -> Vec<Self> {
        Self::unused_in(&project_dir(home, root))
    }

    /// Whether any of a project's slots is in use, or has work that no snapshot holds.
    pub(super) fn any_is_held(project: &Path) -> bool {
        !slot_dirs(project).all(|slot| is_free(&slot))
    }

    /// Takes the slot that has this worker's files, or else a free one, or else a new one.
    pub(super) fn claim(project: &Path, holder: &str) -> io::Result<Self> {
        fs::create_dir_all(project)?;
        // Copies have the user's secrets, such as `.env`.
        fs::set_permissions(project, PermissionsExt::from_mode(0o700))?;
        // Looking at a slot locks it, which must not make another process pass over its own.
        let project_lock = File::open(project)?;
        project_lock.lock()?;
        let mut unused = Self::unused_in(project);
        let held_slot = unused.iter().position(|slot| slot.is_held_by(holder));
        let slot = match held_slot.or_else(|| unused.iter().position(Self::is_free)) {
            Some(index) => unused.swap_remove(index),
            None => Self::create(project)?,
        };
        drop(unused);
        slot.touch(LOCK)?;
        tracing::debug!(slot = %slot.directory.display(), holder, "claimed a slot");
        Ok(slot)
    }

    /// Removes every project's copies that have not been used for this long.
    pub fn prune(home: &Path, age: Duration) {
        let is_old = |slot: &Self| slot.time_of(LOCK).and_then(|it| it.elapsed().ok()) >= Some(age);
        for project in disk::entries(&home.join(CHECKOUTS)) {
            for slot in Self::unused_in(&project.path()).into_iter().filter(is_old) {
                // It is tried again at the next pruning.
                if let Err(error) = slot.remove() {
                    tracing::warn!(%error, "cannot remove an old copy");
                }
            }
        }
    }

    /// Removes the slot and, with the last one, all else that is kept for the project.
    pub fn remove(self) -> io::Result<()> {
        let project = self.directory.parent().unwrap_or(&self.directory);
        let project_lock = File::open(project)?;
        project_lock.lock()?;
        self.set_holder(None)?;
        remove_all(&self.directory)?;
        if numbered(project).is_empty() {
            remove_all(project)?;
        }
        Ok(())
    }

    /// Returns the slot's directory.
    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// Returns the id of the run that has work here which no snapshot holds, as after a kill.
    pub fn run_with_unsaved_work(&self) -> Option<String> {
        let holder = fs::read_to_string(self.file(HOLDER))
            .ok()
            .filter(|_| !self.is_free())?;
        Some(holder.split('/').next()?.to_owned())
    }

    /// Returns the path of a file of the slot's own, which agents can neither read nor write.
    pub(super) fn file(&self, name: &str) -> PathBuf {
        self.directory.join(name)
    }

    /// Writes a file of the slot's own, to note the present time by the file system's clock.
    pub(super) fn touch(&self, name: &str) -> io::Result<()> {
        fs::write(self.file(name), "\n")
    }

    /// Returns when a file of the slot's own was last written.
    pub(super) fn time_of(&self, name: &str) -> Option<SystemTime> {
        self.file(name).metadata().and_then(|it| it.modified()).ok()
    }

    /// Returns the top of the copy. Some tools derive names from it, so it is named as
    /// the original is.
    pub(super) fn tree(&self, original: &Path) -> PathBuf {
        let name = original.file_name().unwrap_or("root".as_ref());
        self.directory.join("tree").join(name)
    }

    pub(super) fn is_held_by(&self, holder: &str) -> bool {
        fs::read_to_string(self.file(HOLDER)).is_ok_and(|it| it == holder)
    }

    /// Reserves the slot for a worker or, with `None`, says that its files are nobody's.
    pub(super) fn set_holder(&self, holder: Option<&str>) -> io::Result<()> {
        match holder {
            Some(holder) => fs::write(self.file(HOLDER), holder)?,
            None => remove_all(&self.file(HOLDER))?,
        }
        remove_all(&self.file(FREE))
    }

    /// Lets others take the slot. Until one does, the holder can still resume in it.
    pub(crate) fn set_free(&self) -> io::Result<()> {
        fs::write(self.file(FREE), "")
    }

    fn is_free(&self) -> bool {
        is_free(&self.directory)
    }

    fn create(project: &Path) -> io::Result<Self> {
        let number = numbered(project).last().map_or(1, |last| last + 1);
        let directory = project.join(number.to_string());
        fs::create_dir(&directory)?;
        Self::lock(directory).ok_or_else(|| io::Error::other("failed to lock a new checkout"))
    }

    fn unused_in(project: &Path) -> Vec<Self> {
        slot_dirs(project).filter_map(Self::lock).collect()
    }

    /// Locks the slot in `directory`, unless it is in use.
    fn lock(directory: PathBuf) -> Option<Self> {
        let mut options = File::options();
        let _lock = options
            .create(true)
            .append(true)
            .open(directory.join(LOCK))
            .ok()?;
        _lock.try_lock().ok()?;
        Some(Self { directory, _lock })
    }
}

fn is_free(slot: &Path) -> bool {
    slot.join(FREE).exists() || !slot.join(HOLDER).exists()
}

fn slot_dirs(project: &Path) -> impl Iterator<Item = PathBuf> {
    numbered(project)
        .into_iter()
        .map(|it| project.join(it.to_string()))
}

/// Returns the numbers of a project's slots, in order.
fn numbered(project: &Path) -> BTreeSet<u32> {
    let number = |entry: DirEntry| entry.file_name().to_str()?.parse().ok();
    disk::entries(project).filter_map(number).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slot_with_unsaved_work_goes_only_to_its_holder() {
        let home = tempfile::tempdir().unwrap();
        let claim = |holder: &str| {
            let slot = Slot::claim(home.path(), holder).unwrap();
            slot.set_holder(Some(holder)).unwrap();
            slot
        };
        let killed = claim("a/lead").directory;
        let second = claim("b/lead");
        assert_ne!(second.directory, killed);
        second.set_free().unwrap();
        assert!(
            claim("c/lead").directory.ends_with("3"),
            "the second is still locked"
        );
        drop(second);
        assert!(claim("d/lead").directory.ends_with("2"));
        assert_eq!(claim("a/lead").directory, killed);
    }
}
