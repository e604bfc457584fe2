//! The directories that hold copies, and who is using each.
//!
//! A project has `checkouts/NAME-HASH/` under Ralph's home, with a numbered slot for each copy.

use std::fs::File;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use fs_err as fs;
use ralph_model::digest;

use super::mirror::remove_all;

const CHECKOUTS: &str = "checkouts";
/// Names the worker whose files the slot has.
const HOLDER: &str = "holder";
/// Present while a snapshot has all of the holder's work, so that another may take the slot.
const FREE: &str = "free";
const LOCK: &str = "lock";

/// A place for one copy. It is locked for as long as this value lives.
#[derive(Debug)]
pub struct Slot {
    directory: PathBuf,
    _lock: File,
}

/// The directory that has a project's slots.
pub(super) fn project_dir(home: &Path, root: &Path) -> PathBuf {
    let name = root.file_name().unwrap_or_default().to_string_lossy();
    let name: String = name
        .chars()
        .filter(char::is_ascii_alphanumeric)
        .take(24)
        .collect();
    let hash = digest(root.as_os_str().as_encoded_bytes());
    home.join(CHECKOUTS).join(format!("{name}-{}", &hash[..12]))
}

impl Slot {
    /// The project's slots that no process is using.
    pub fn unused(home: &Path, root: &Path) -> Vec<Self> {
        Self::unused_in(&project_dir(home, root))
    }

    /// Whether any of a project's slots is in use, or has work that no snapshot holds.
    pub(super) fn any_is_held(project: &Path) -> bool {
        numbered(project)
            .iter()
            .any(|number| !is_free(&project.join(number.to_string())))
    }

    /// Takes the slot that has this worker's files, or else a free one, or else a new one.
    pub(super) fn claim(project: &Path, holder: &str) -> io::Result<Self> {
        fs::create_dir_all(project)?;
        // Copies have the user's secrets, such as `.env`.
        fs::set_permissions(project, PermissionsExt::from_mode(0o700))?;
        // Looking at a slot locks it, which must not make another process pass over its own.
        let turn = File::open(project)?;
        turn.lock()?;
        let mut unused = Self::unused_in(project);
        let own = unused.iter().position(|slot| slot.is_held_by(holder));
        let slot = match own.or_else(|| unused.iter().position(Self::is_free)) {
            Some(index) => unused.swap_remove(index),
            None => Self::create(project)?,
        };
        drop(unused);
        fs::write(slot.file(LOCK), "\n")?;
        Ok(slot)
    }

    /// Removes every project's copies that have not been used for this long.
    pub fn prune(home: &Path, age: Duration) {
        for project in home
            .join(CHECKOUTS)
            .read_dir()
            .into_iter()
            .flatten()
            .flatten()
        {
            let is_old =
                |slot: &Self| slot.time_of(LOCK).and_then(|it| it.elapsed().ok()) >= Some(age);
            for slot in Self::unused_in(&project.path()).into_iter().filter(is_old) {
                // It is tried again at the next pruning.
                let _ = slot.remove();
            }
        }
    }

    /// Removes the slot and, with the last one, all else that is kept for the project.
    pub fn remove(self) -> io::Result<()> {
        let project = self.directory.parent().unwrap_or(&self.directory);
        let turn = File::open(project)?;
        turn.lock()?;
        self.set_holder(None)?;
        remove_all(&self.directory)?;
        if numbered(project).is_empty() {
            remove_all(project)
        } else {
            Ok(())
        }
    }

    pub fn directory(&self) -> &Path {
        &self.directory
    }

    /// The run that has work here which no snapshot holds, as after a kill.
    pub fn run_with_unsaved_work(&self) -> Option<String> {
        let holder = fs::read_to_string(self.file(HOLDER))
            .ok()
            .filter(|_| !self.is_free())?;
        Some(holder.split('/').next()?.to_owned())
    }

    /// A file of the slot's own, which agents can neither read nor write.
    pub(super) fn file(&self, name: &str) -> PathBuf {
        self.directory.join(name)
    }

    /// When such a file was last written.
    pub(super) fn time_of(&self, name: &str) -> Option<SystemTime> {
        self.file(name).metadata().and_then(|it| it.modified()).ok()
    }

    /// The top of the copy. It has the original's name, from which some tools derive their own.
    pub(super) fn tree(&self, original: &Path) -> PathBuf {
        self.directory
            .join("tree")
            .join(original.file_name().unwrap_or("root".as_ref()))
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
        let directories = numbered(project)
            .into_iter()
            .map(|number| project.join(number.to_string()));
        directories.filter_map(Self::lock).collect()
    }

    fn lock(directory: PathBuf) -> Option<Self> {
        let lock = File::options()
            .create(true)
            .append(true)
            .open(directory.join(LOCK))
            .ok()?;
        lock.try_lock().ok().map(|()| Self {
            directory,
            _lock: lock,
        })
    }
}

fn is_free(slot: &Path) -> bool {
    slot.join(FREE).exists() || !slot.join(HOLDER).exists()
}

/// The numbers of a project's slots, in order.
fn numbered(project: &Path) -> Vec<u32> {
    let entries = project.read_dir().into_iter().flatten().flatten();
    let mut numbers: Vec<u32> = entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect();
    numbers.sort_unstable();
    numbers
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
