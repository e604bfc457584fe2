//! Restores *protected* files: those that lie in a writable directory, and would be run outside the
//! sandbox, such as git's hooks.
//!
//! A supervisor records a *baseline* of each group of them before its program starts, and restores
//! it afterwards. The baseline stays on disk meanwhile, so after a crash of the whole machine the
//! next `ralph` restores it.

pub(super) mod baseline;
pub(crate) mod parts;
pub(crate) mod protected;
mod tree;

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use ralph_model::{Diagnostic, digest};

use self::baseline::{Baseline, Restored};
use self::protected::Protected;
use super::spec::SandboxSpec;
use crate::files::{create_private_dir, list_dir};

/// The directory in Ralph's own that has a subdirectory for each group.
const GROUPS: &str = "sandbox/protected";

/// A guard that restores a sandbox's protected files when it is dropped. It lasts as long as one
/// program.
pub(crate) struct ProtectionGuard<'a> {
    spec: &'a SandboxSpec,
    groups: Vec<Group>,
}

impl<'a> ProtectionGuard<'a> {
    /// Records a baseline for each group that has none in use.
    pub(crate) fn begin(spec: &'a SandboxSpec) -> io::Result<Self> {
        let mut guard = Self {
            spec,
            groups: Vec::new(),
        };
        for members in &spec.rules.protected {
            let directory = dir_of(spec, members)?;
            // The baseline has copies of agents' settings, which can hold keys.
            create_private_dir(&directory)?;
            let group = Group::open(directory)?;
            let _lock = group.lock()?;
            // The first user records the baseline, after restoring any that a crash has left.
            if group.users.try_lock().is_ok() && group.restore(&spec.ralph_home, None).is_complete {
                Baseline::record(&group.directory, spec, members)?;
            }
            group.users.lock_shared()?;
            guard.groups.push(group);
        }
        Ok(guard)
    }
}

impl Drop for ProtectionGuard<'_> {
    fn drop(&mut self) {
        for group in &self.groups {
            let _lock = group.lock();
            let restored = group.restore(&self.spec.ralph_home, Some(self.spec));
            // The last user retires the baseline, unless something is still not restored.
            let has_left = group.users.unlock().is_ok();
            if has_left && restored.is_complete && group.users.try_lock().is_ok() {
                Baseline::retire(&group.directory);
                let _ = group.users.unlock();
            }
        }
    }
}

/// Restores the baselines that killed supervisors have left in Ralph's directory `home`, and
/// returns what that undid.
pub fn recover_from_crashes(home: &Path) -> Vec<Diagnostic> {
    let recover = |group: Group| {
        let _lock = group.lock().ok()?;
        group.users.try_lock().ok()?;
        Baseline::set_missing_aside(&group.directory).ok()?;
        let restored = group.restore(home, None);
        tracing::debug!(group = ?group.directory, restored.is_complete, "recovered from a crash");
        if restored.is_complete {
            Baseline::retire(&group.directory);
        }
        group.users.unlock().ok().map(|()| restored.incidents)
    };
    group_dirs(home)
        .filter(|it| Baseline::exists(it))
        .flat_map(Group::open)
        .filter_map(recover)
        .flatten()
        .collect()
}

/// Restores the protected files of a project that was moved `from` one place `to` another after a
/// crash, and that [`recover_from_crashes`] therefore did not find.
pub fn recover_moved(home: &Path, from: &Path, to: &Path) -> Vec<Diagnostic> {
    group_dirs(home)
        .flat_map(|it| Baseline::restore_moved(&it, home, from, to))
        .collect()
}

/// Returns the directories of all groups.
fn group_dirs(home: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    list_dir(&home.join(GROUPS)).map(|it| it.path())
}

/// Restores each of a sandbox's groups that has a baseline, and leaves the baselines in use.
pub(super) fn restore_now(spec: &SandboxSpec) -> io::Result<()> {
    for members in &spec.rules.protected {
        let directory = dir_of(spec, members)?;
        if Baseline::exists(&directory) {
            let group = Group::open(directory)?;
            let _lock = group.lock()?;
            group.restore(&spec.ralph_home, Some(spec));
        }
    }
    Ok(())
}

/// Returns the directory of a group, which is named after its members' paths.
fn dir_of(spec: &SandboxSpec, members: &[Protected]) -> io::Result<PathBuf> {
    let paths: Vec<_> = members.iter().map(|it| &it.path).collect();
    let id = digest(serde_json::to_vec(&paths)?);
    Ok(spec.ralph_home.join(GROUPS).join(&id[..16]))
}

/// The stored state of one group of protected files, which concurrent supervisors share.
struct Group {
    directory: PathBuf,
    /// A file on which each supervisor that relies on the baseline holds a shared lock.
    users: File,
}

impl Group {
    fn open(directory: PathBuf) -> io::Result<Self> {
        Ok(Self {
            users: fs_err::File::create(directory.join("users"))?.into(),
            directory,
        })
    }

    /// Waits for the sole right to record or restore the group, which lasts until the file is
    /// dropped.
    fn lock(&self) -> io::Result<File> {
        let lock = File::open(&self.directory)?;
        lock.lock().map(|()| lock)
    }

    /// Restores the baseline, if there is one. It reports to the log of `spec`, or else to that of
    /// the supervisor that recorded the baseline.
    fn restore(&self, home: &Path, spec: Option<&SandboxSpec>) -> Restored {
        let Some(baseline) = Baseline::read(&self.directory) else {
            return Restored {
                incidents: Vec::new(),
                is_complete: true,
            };
        };
        let restored = baseline.restore(&self.directory, home);
        let log = spec.map_or(&baseline.incidents, |it| &it.incidents);
        restored.incidents.iter().for_each(|it| log.add(it));
        restored
    }
}
