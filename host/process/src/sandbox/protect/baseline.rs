//! The baseline of a group of protected files: how they were, and how to restore them to that.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use cap_std::fs::{Permissions, PermissionsExt};
use fs_err as fs;
use ralph_model::Diagnostic;
use ralph_util::atomic;
use serde::{Deserialize, Serialize};

use super::parts::Comparison;
use super::protected::Protected;
use super::tree::{self, Entry, Identity};
use crate::files::{create_parent, make_accessible, make_dir_accessible};
use crate::paths::rebase;
use crate::sandbox::incidents::IncidentLog;
use crate::sandbox::messages;
use crate::sandbox::spec::SandboxSpec;

/// The version of the stored format. A baseline of another version is ignored.
const FORMAT: u32 = 1;
/// The file of the baseline that is in use.
const FILE: &str = "baseline.json";
/// The file of the last baseline that was restored in full.
const RETIRED: &str = "retired.json";
/// The file of the items that had gone as a whole by the time that a crash was noticed.
const MISSING: &str = "missing.json";
/// The directory that has each file's content under its stamp, so that an unchanged file is never
/// read again.
const COPIES: &str = "copies";

/// The recorded state of a group. Its functions take the `directory` in which the group is stored.
#[derive(Serialize, Deserialize)]
pub(super) struct Baseline {
    format: u32,
    /// Where to report, if the supervisor that recorded this cannot.
    pub incidents: IncidentLog,
    /// The paths in which to look for a directory that a process has moved.
    writable: Vec<PathBuf>,
    items: Vec<Item>,
}

/// The recorded state of one protected path.
#[derive(Serialize, Deserialize)]
struct Item {
    protected: Protected,
    /// The nearest directory above the path that the sandbox could not replace, if that was there.
    anchor: Option<PathBuf>,
    /// The directories above the path that could be replaced, outermost first, each with its
    /// identity if it existed.
    #[serde(rename = "folders")]
    directories: Vec<(PathBuf, Option<Identity>)>,
    /// The files and links at or under the path.
    entries: Vec<(OsString, Entry)>,
}

impl Item {
    fn of(protected: &Protected, spec: &SandboxSpec) -> Self {
        let movable = spec.rules.movable_above(&protected.path);
        let outermost = movable.first().copied().unwrap_or(&protected.path);
        let anchor = outermost.parent().filter(|it| it.exists());
        let identify = |directory: &Path| (directory.to_owned(), Identity::of(directory));
        let entries = entries(protected).into_iter();
        Self {
            protected: protected.clone(),
            anchor: anchor.map(Path::to_owned),
            directories: movable.into_iter().map(identify).collect(),
            entries: entries.map(|(path, it)| (path.into(), it)).collect(),
        }
    }

    /// Changes the item's paths to follow a directory that has moved.
    fn rebase(&mut self, from: &Path, to: &Path) {
        self.protected.path = rebase(&self.protected.path, from, to);
        for (path, _) in &mut self.directories {
            *path = rebase(path, from, to);
        }
        for (path, _) in &mut self.entries {
            *path = rebase(path.as_ref(), from, to).into();
        }
    }
}

/// The outcome of restoring a baseline.
pub(super) struct Restored {
    /// What was undone, and what could not be.
    pub incidents: Vec<Diagnostic>,
    /// Whether all is now as it was.
    pub is_complete: bool,
}

impl Baseline {
    /// Records the present state of `members`, with a copy of each file.
    pub(super) fn record(
        directory: &Path,
        spec: &SandboxSpec,
        members: &[Protected],
    ) -> io::Result<()> {
        let items = Vec::from_iter(members.iter().map(|it| Item::of(it, spec)));
        let copies = directory.join(COPIES);
        let _ = fs::remove_file(directory.join(MISSING));
        fs::create_dir_all(&copies)?;
        let mut stale = BTreeSet::from_iter(fs::read_dir(&copies)?.flatten().map(|it| it.path()));
        for (path, entry) in items.iter().flat_map(|it| &it.entries) {
            if let Entry::File { stamp, .. } = entry {
                let copy = copies.join(stamp);
                stale.remove(&copy);
                // What cannot be read has no copy. If that changes, it can only be taken away.
                if !copy.exists()
                    && let Ok(bytes) = fs::read(path)
                {
                    write_atomically(&copy, &bytes, 0o600)?;
                }
            }
        }
        stale.iter().try_for_each(fs::remove_file)?;
        let baseline = Self {
            format: FORMAT,
            incidents: spec.incidents.clone(),
            writable: spec.rules.writable.clone(),
            items,
        };
        let bytes = serde_json::to_vec(&baseline)?;
        // Most often nothing has changed, and reusing the retired file spares a wait for the disk.
        if fs::read(directory.join(RETIRED)).is_ok_and(|it| it == bytes) {
            fs::rename(directory.join(RETIRED), directory.join(FILE))
        } else {
            write_atomically(&directory.join(FILE), &bytes, 0o600)
        }
    }

    /// Whether the group has a baseline in use.
    pub(super) fn exists(directory: &Path) -> bool {
        directory.join(FILE).exists()
    }

    /// Reads the baseline that is in use.
    pub(super) fn read(directory: &Path) -> Option<Self> {
        Self::read_file(&directory.join(FILE))
    }

    fn read_file(path: &Path) -> Option<Self> {
        let baseline: Self = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
        (baseline.format == FORMAT).then_some(baseline)
    }

    /// Moves the items whose anchors are gone out of the baseline, for [`Self::restore_moved`]. No
    /// agent can have taken an anchor away, so the user has deleted or moved it.
    pub(super) fn set_missing_aside(directory: &Path) -> io::Result<()> {
        let Some(mut baseline) = Self::read(directory) else {
            return Ok(());
        };
        let is_missing = |item: &Item| item.anchor.as_ref().is_some_and(|it| !it.exists());
        let (missing, present): (Vec<_>, _) = baseline.items.into_iter().partition(is_missing);
        if missing.is_empty() {
            return Ok(());
        }
        for (name, items) in [(MISSING, missing), (FILE, present)] {
            baseline.items = items;
            let bytes = serde_json::to_vec(&baseline)?;
            write_atomically(&directory.join(name), &bytes, 0o600)?;
        }
        Ok(())
    }

    /// Restores what was set aside, if it lay in a directory that has moved.
    pub(super) fn restore_moved(
        directory: &Path,
        home: &Path,
        from: &Path,
        to: &Path,
    ) -> Vec<Diagnostic> {
        let Some(mut baseline) = Self::read_file(&directory.join(MISSING)) else {
            return Vec::new();
        };
        baseline
            .items
            .retain(|it| it.protected.path.starts_with(from));
        if baseline.items.is_empty() {
            return Vec::new();
        }
        baseline.items.iter_mut().for_each(|it| it.rebase(from, to));
        baseline.writable = vec![to.to_owned()];
        let incidents = baseline.restore(directory, home).incidents;
        let _ = fs::remove_file(directory.join(MISSING));
        incidents
    }

    /// Takes the baseline out of use.
    pub(super) fn retire(directory: &Path) {
        let _ = fs::rename(directory.join(FILE), directory.join(RETIRED));
    }

    /// Restores every item. What it takes out goes into Ralph's directory `home`.
    pub(super) fn restore(&self, directory: &Path, home: &Path) -> Restored {
        let mut work = Restoration {
            baseline: self,
            copies: directory.join(COPIES),
            kept: undone_dir(home),
            undone: BTreeSet::new(),
        };
        let mut incidents = Vec::new();
        for item in &self.items {
            if let Err(error) = work.restore(item) {
                let path = item.protected.path.display();
                incidents.push(Diagnostic::new(
                    format!("`{path}` was changed, and could not be put back: {error}"),
                    "Look at it before you use git or an agent here.",
                ));
            }
        }
        let is_complete = incidents.is_empty();
        if !work.undone.is_empty() {
            let kept = work.kept.exists().then_some(work.kept.as_path());
            incidents.push(messages::undone(&work.undone, kept));
        }
        Restored {
            incidents,
            is_complete,
        }
    }
}

/// One restoration in progress.
struct Restoration<'a> {
    baseline: &'a Baseline,
    /// The directory with the recorded contents.
    copies: PathBuf,
    /// The directory that gets all that is taken out, since the change could have been the user's.
    kept: PathBuf,
    /// The protected paths in which a change was undone.
    undone: BTreeSet<PathBuf>,
}

impl Restoration<'_> {
    /// Restores one item: first the directories above it, and then its files.
    fn restore(&mut self, item: &Item) -> io::Result<()> {
        for (directory, identity) in &item.directories {
            self.restore_dir(directory, identity.as_ref(), item.protected.goes_with_dir)?;
        }
        let root = &item.protected.path;
        if item.protected.goes_with_dir && root.parent().is_some_and(|it| !it.exists()) {
            return Ok(());
        }
        // Git would still find a hook in a directory that cannot be listed.
        make_accessible(root);
        let before: BTreeMap<_, _> = item
            .entries
            .iter()
            .map(|(path, entry)| (PathBuf::from(path), entry.clone()))
            .collect();
        let now = entries(&item.protected);
        let mut to_write = Vec::new();
        for path in BTreeSet::from_iter(before.keys().chain(now.keys())) {
            let old = before.get(path);
            let new = now.get(path);
            let patched = match self.compare(&item.protected, path, old, new) {
                Comparison::Same => continue,
                Comparison::Changed => None,
                Comparison::Patched(bytes) => Some(bytes),
            };
            if !item.protected.is_transient {
                self.undone.insert(root.clone());
            }
            if let Some(bytes) = patched {
                if !item.protected.is_transient {
                    tree::copy(path, &self.place_for(path)?)?;
                }
                // It is written in place, since a rule of another run's sandbox may refer to its
                // inode.
                fs::write(path, bytes)?;
            } else {
                if new.is_some() {
                    self.take_out(path)?;
                }
                to_write.extend(old.map(|old| (path, old)));
            }
        }
        // Only now is it certain that no link lies on the way to any of them.
        to_write
            .into_iter()
            .try_for_each(|(path, entry)| self.write_back(path, entry))
    }

    /// Moves a directory back if `is_wanted_back`, or else takes out a link or a file that has
    /// replaced it.
    fn restore_dir(
        &mut self,
        directory: &Path,
        old: Option<&Identity>,
        is_wanted_back: bool,
    ) -> io::Result<()> {
        let new = Identity::of(directory);
        let moved = old
            .filter(|old| is_wanted_back && new.as_ref() != Some(old))
            .and_then(|old| old.find_in(&self.baseline.writable));
        let is_now_a_file = old.is_some() && new.is_none() && directory.exists();
        if let Some(moved) = moved {
            // The moved directory may lie inside what has taken its place.
            let aside = directory.with_added_extension(format!("{}.back", std::process::id()));
            fs::rename(moved, &aside)?;
            if directory.symlink_metadata().is_ok() {
                self.take_out(directory)?;
            }
            fs::rename(aside, directory)?;
            self.undone.insert(directory.to_owned());
        } else if directory.is_symlink() || is_now_a_file {
            self.take_out(directory)?;
            self.undone.insert(directory.to_owned());
        }
        make_dir_accessible(directory);
        Ok(())
    }

    /// Compares the recorded and the present state of one file.
    fn compare(
        &self,
        protected: &Protected,
        path: &Path,
        old: Option<&Entry>,
        new: Option<&Entry>,
    ) -> Comparison {
        /// The size above which a changed file is not read, but only taken out.
        const SIZE_LIMIT: u64 = 256 << 20;
        let read = |path: &Path| {
            let is_small = path.metadata().ok()?.len() <= SIZE_LIMIT;
            is_small.then(|| fs::read(path).ok())?
        };
        match (old, new) {
            _ if old == new => Comparison::Same,
            (Some(Entry::File { stamp, mode }), Some(Entry::File { mode: new_mode, .. }))
                if mode & 0o111 == new_mode & 0o111 =>
            {
                match (read(&self.copies.join(stamp)), read(path)) {
                    (Some(old), Some(new)) => protected.part.compare(Some(&old), &new),
                    _ => Comparison::Changed,
                }
            }
            (None, Some(Entry::File { .. })) => read(path).map_or(Comparison::Changed, |new| {
                protected.part.compare(None, &new)
            }),
            _ => Comparison::Changed,
        }
    }

    /// Returns a free place in `kept` for `path`, and creates the directories above it.
    fn place_for(&self, path: &Path) -> io::Result<PathBuf> {
        let mut place = self.kept.join(path.strip_prefix("/").unwrap_or(path));
        // What was taken out earlier may be a link, or have the same name.
        let is_in_the_way = |path: &Path| {
            let found = path.symlink_metadata();
            found.is_ok_and(|it| path == place || !it.is_dir())
        };
        let mut inside_kept = place.ancestors().take_while(|it| *it != self.kept);
        if inside_kept.any(is_in_the_way) {
            fs::create_dir_all(&self.kept)?;
            let directory = tempfile::tempdir_in(&self.kept)?.keep();
            place = directory.join(path.file_name().unwrap_or_default());
        }
        create_parent(&place)?;
        Ok(place)
    }

    /// Moves `path` into `kept`, even across file systems.
    fn take_out(&self, path: &Path) -> io::Result<()> {
        let place = self.place_for(path)?;
        fs::rename(path, &place).or_else(|_| {
            make_accessible(path);
            tree::copy(path, &place)?;
            if path.symlink_metadata()?.is_dir() {
                fs::remove_dir_all(path)
            } else {
                fs::remove_file(path)
            }
        })
    }

    /// Creates `path` again as it was recorded.
    fn write_back(&self, path: &Path, entry: &Entry) -> io::Result<()> {
        // Only empty directories can be left there.
        if path.symlink_metadata().is_ok_and(|it| it.is_dir()) {
            fs::remove_dir_all(path)?;
        }
        create_parent(path)?;
        match entry {
            Entry::File { stamp, mode } => match fs::read(self.copies.join(stamp)) {
                Ok(bytes) => write_atomically(path, &bytes, *mode),
                // The file could not be read when the baseline was recorded.
                Err(_) => Ok(()),
            },
            Entry::Link(target) => std::os::unix::fs::symlink(target, path),
            Entry::Other => Ok(()),
        }
    }
}

/// Returns the present entries in the protected part of a path.
fn entries(protected: &Protected) -> BTreeMap<PathBuf, Entry> {
    let mut entries = tree::entries(&protected.path);
    entries.retain(|path, _| !protected.part.leaves_out(&protected.path, path));
    entries
}

/// Replaces a file so that even a power cut leaves all of it or nothing. It gets exactly `mode`,
/// whatever the umask.
fn write_atomically(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    atomic::replace(path, 0o600, |file| {
        file.write_all(bytes)?;
        file.set_permissions(Permissions::from_mode(mode))?;
        file.sync_data()
    })
}

/// Returns a new place for what is taken away from a process, since the user may want it. The
/// directory is not created yet.
pub(crate) fn undone_dir(home: &Path) -> PathBuf {
    let time = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.6f");
    home.join("sandbox/undone")
        .join(format!("{time}-{}", std::process::id()))
}
