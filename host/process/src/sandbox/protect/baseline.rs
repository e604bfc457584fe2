//! A group of protected files as they were, and how to bring them back to that.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use fs_err as fs;
use ralph_model::Diagnostic;
use ralph_model::text::list;
use serde::{Deserialize, Serialize};

use super::Protected;
use super::parts::Verdict;
use super::tree::{self, Entry, Identity};
use crate::launch::Fence;
use crate::sandbox::IncidentLog;

const FORMAT: u32 = 1;
const FILE: &str = "baseline.json";
const RETIRED: &str = "retired.json";
/// The items that had gone as a whole by the time that a crash was noticed.
const MISSING: &str = "missing.json";
/// Has each file's content under its stamp, so that an unchanged one is never read again.
const COPIES: &str = "copies";

#[derive(Serialize, Deserialize)]
pub(super) struct Baseline {
    format: u32,
    /// Where to report, if the keeper that recorded this cannot.
    pub incidents: IncidentLog,
    /// Where a directory could have been moved to.
    writable: Vec<PathBuf>,
    items: Vec<Item>,
}

#[derive(Serialize, Deserialize)]
struct Item {
    protected: Protected,
    /// The nearest directory above it that the sandbox could not replace, if that was there.
    anchor: Option<PathBuf>,
    /// Those above it that could be replaced, outermost first. `None` if there was none.
    #[serde(rename = "folders")]
    directories: Vec<(PathBuf, Option<Identity>)>,
    entries: Vec<(OsString, Entry)>,
}

impl Item {
    fn of(protected: &Protected, fence: &Fence) -> Self {
        let movable = fence.policy.movable_above(&protected.path);
        let outermost = movable.first().copied().unwrap_or(&protected.path);
        Self {
            protected: protected.clone(),
            anchor: outermost
                .parent()
                .filter(|it| it.exists())
                .map(Path::to_owned),
            directories: movable
                .into_iter()
                .map(|it| (it.to_owned(), Identity::of(it)))
                .collect(),
            entries: entries(protected)
                .into_iter()
                .map(|(path, it)| (path.into(), it))
                .collect(),
        }
    }

    fn rebase(&mut self, from: &Path, to: &Path) {
        let moved = |path: &Path| {
            path.strip_prefix(from)
                .map_or(path.into(), |it| to.iter().chain(it).collect::<PathBuf>())
        };
        self.protected.path = moved(&self.protected.path);
        self.directories
            .iter_mut()
            .for_each(|(path, _)| *path = moved(path));
        self.entries
            .iter_mut()
            .for_each(|(path, _)| *path = moved(path.as_ref()).into());
    }
}

impl Baseline {
    pub(super) fn record(directory: &Path, fence: &Fence, members: &[Protected]) -> io::Result<()> {
        let items = Vec::from_iter(members.iter().map(|it| Item::of(it, fence)));
        let copies = directory.join(COPIES);
        let _ = fs::remove_file(directory.join(MISSING));
        fs::create_dir_all(&copies)?;
        let mut stale: BTreeSet<_> = fs::read_dir(&copies)?
            .flatten()
            .map(|it| it.path())
            .collect();
        for (path, entry) in items.iter().flat_map(|it| &it.entries) {
            if let Entry::File { stamp, .. } = entry {
                let copy = copies.join(stamp);
                stale.remove(&copy);
                // What cannot be read has no copy. If that changes, it can only be taken away.
                if let (false, Ok(bytes)) = (copy.exists(), fs::read(path)) {
                    write_whole(&copy, &bytes, 0o600)?;
                }
            }
        }
        stale.iter().try_for_each(fs::remove_file)?;
        let baseline = Self {
            format: FORMAT,
            incidents: fence.incidents.clone(),
            writable: fence.policy.writable.clone(),
            items,
        };
        let bytes = serde_json::to_vec(&baseline)?;
        // Most often nothing has changed, and that spares a wait for the disk.
        match fs::read(directory.join(RETIRED)).is_ok_and(|it| it == bytes) {
            true => fs::rename(directory.join(RETIRED), directory.join(FILE)),
            false => write_whole(&directory.join(FILE), &bytes, 0o600),
        }
    }

    pub(super) fn exists(directory: &Path) -> bool {
        directory.join(FILE).exists()
    }

    pub(super) fn read(directory: &Path) -> Option<Self> {
        Self::read_file(&directory.join(FILE))
    }

    fn read_file(path: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(path).ok()?)
            .ok()
            .filter(|it: &Self| it.format == FORMAT)
    }

    /// No agent can have taken an anchor away, so it was deleted by the user, or will turn up elsewhere.
    pub(super) fn set_missing_aside(directory: &Path) -> io::Result<()> {
        let Some(mut baseline) = Self::read(directory) else {
            return Ok(());
        };
        let is_missing = |it: &Item| it.anchor.as_ref().is_some_and(|it| !it.exists());
        let (missing, present): (Vec<_>, _) = baseline.items.into_iter().partition(is_missing);
        if missing.is_empty() {
            return Ok(());
        }
        for (name, items) in [(MISSING, missing), (FILE, present)] {
            baseline.items = items;
            write_whole(
                &directory.join(name),
                &serde_json::to_vec(&baseline)?,
                0o600,
            )?;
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
        let (incidents, _) = baseline.restore(directory, home);
        let _ = fs::remove_file(directory.join(MISSING));
        incidents
    }

    pub(super) fn forget(directory: &Path) {
        let _ = fs::rename(directory.join(FILE), directory.join(RETIRED));
    }

    /// Gives what to report, and whether all is now as it was.
    pub(super) fn restore(&self, directory: &Path, home: &Path) -> (Vec<Diagnostic>, bool) {
        let mut work = Restoration {
            baseline: self,
            copies: directory.join(COPIES),
            kept: super::undone_dir(home),
            undone: BTreeSet::new(),
        };
        let failure = |item: &Item, error| {
            let path = item.protected.path.display();
            Diagnostic::new(
                format!("`{path}` was changed, and could not be put back: {error}"),
                "Look at it before you use git or an agent here.",
            )
        };
        let mut incidents: Vec<_> = self
            .items
            .iter()
            .filter_map(|item| work.restore(item).err().map(|it| failure(item, it)))
            .collect();
        let is_whole = incidents.is_empty();
        if !work.undone.is_empty() {
            let kept = if work.kept.exists() {
                format!("What was taken out is in `{}`. ", work.kept.display())
            } else {
                String::new()
            };
            incidents.push(Diagnostic::new(
                format!("the sandbox undid a change to {}", list(work.undone.iter().map(|it| it.to_string_lossy()))),
                format!("{kept}If the change was yours, make it again between runs; to let agents make it, name that path in `sandbox.write`."),
            ));
        }
        (incidents, is_whole)
    }
}

struct Restoration<'a> {
    baseline: &'a Baseline,
    copies: PathBuf,
    /// Gets all that is taken out, since the change could have been the user's.
    kept: PathBuf,
    undone: BTreeSet<PathBuf>,
}

impl Restoration<'_> {
    fn restore(&mut self, item: &Item) -> io::Result<()> {
        for (directory, identity) in &item.directories {
            self.restore_dir(directory, identity.as_ref(), item.protected.goes_with_dir)?;
        }
        let root = &item.protected.path;
        if item.protected.goes_with_dir && root.parent().is_some_and(|it| !it.exists()) {
            return Ok(());
        }
        tree::open_up(root);
        let before: BTreeMap<_, _> = item
            .entries
            .iter()
            .map(|(path, entry)| (PathBuf::from(path), entry.clone()))
            .collect();
        let (now, mut to_write) = (entries(&item.protected), Vec::new());
        for path in BTreeSet::from_iter(before.keys().chain(now.keys())) {
            let (old, new) = (before.get(path), now.get(path));
            let patched = match self.compare(&item.protected, path, old, new) {
                Verdict::Same => continue,
                Verdict::Changed => None,
                Verdict::Patched(bytes) => Some(bytes),
            };
            self.undone
                .extend((!item.protected.is_transient).then(|| root.clone()));
            if let Some(bytes) = patched {
                // In place, since a rule of another run's sandbox may be holding on to the file.
                if !item.protected.is_transient {
                    tree::copy(path, &self.place_for(path)?)?;
                }
                fs::write(path, bytes)?;
            } else {
                new.map_or(Ok(()), |_| self.take_out(path))?;
                to_write.extend(old.map(|old| (path, old)));
            }
        }
        // Only now is it certain that no link lies on the way to any of them.
        to_write
            .into_iter()
            .try_for_each(|(path, entry)| self.write_back(path, entry))
    }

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
        if let Some(moved) = moved {
            // It may lie inside what has taken its place.
            let aside = directory.with_added_extension(format!("{}.back", std::process::id()));
            fs::rename(moved, &aside)?;
            directory
                .symlink_metadata()
                .map_or(Ok(()), |_| self.take_out(directory))?;
            fs::rename(aside, directory)?;
            self.undone.insert(directory.to_owned());
        } else if directory.is_symlink() || (old.is_some() && new.is_none() && directory.exists()) {
            self.take_out(directory)?;
            self.undone.insert(directory.to_owned());
        }
        tree::open_dir(directory);
        Ok(())
    }

    fn compare(
        &self,
        protected: &Protected,
        path: &Path,
        old: Option<&Entry>,
        new: Option<&Entry>,
    ) -> Verdict {
        /// Of a larger file, a change is not read but only taken out.
        const SIZE_LIMIT: u64 = 256 << 20;
        let read = |path: &Path| {
            path.metadata()
                .ok()
                .filter(|it| it.len() <= SIZE_LIMIT)
                .and_then(|_| fs::read(path).ok())
        };
        match (old, new) {
            _ if old == new => Verdict::Same,
            (Some(Entry::File { stamp, mode }), Some(Entry::File { mode: new_mode, .. }))
                if mode & 0o111 == new_mode & 0o111 =>
            {
                read(&self.copies.join(stamp))
                    .zip(read(path))
                    .map_or(Verdict::Changed, |(old, new)| {
                        protected.part.compare(Some(&old), &new)
                    })
            }
            (None, Some(Entry::File { .. })) => {
                read(path).map_or(Verdict::Changed, |new| protected.part.compare(None, &new))
            }
            _ => Verdict::Changed,
        }
    }

    fn place_for(&self, path: &Path) -> io::Result<PathBuf> {
        let mut place = self.kept.join(path.strip_prefix("/").unwrap_or(path));
        // What was taken out earlier may be a link, or have the same name.
        if place
            .ancestors()
            .take_while(|it| *it != self.kept)
            .any(|it| {
                it.symlink_metadata()
                    .is_ok_and(|found| it == place || !found.is_dir())
            })
        {
            fs::create_dir_all(&self.kept)?;
            place = tempfile::tempdir_in(&self.kept)?
                .keep()
                .join(path.file_name().unwrap_or_default());
        }
        place
            .parent()
            .map_or(Ok(()), fs::create_dir_all)
            .map(|()| place)
    }

    fn take_out(&self, path: &Path) -> io::Result<()> {
        let place = self.place_for(path)?;
        fs::rename(path, &place).or_else(|_| {
            tree::open_up(path);
            tree::copy(path, &place)?;
            if path.symlink_metadata()?.is_dir() {
                fs::remove_dir_all(path)
            } else {
                fs::remove_file(path)
            }
        })
    }

    fn write_back(&self, path: &Path, entry: &Entry) -> io::Result<()> {
        // Only empty directories can be left there.
        if path.symlink_metadata().is_ok_and(|it| it.is_dir()) {
            fs::remove_dir_all(path)?;
        }
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        match entry {
            Entry::File { stamp, mode } => fs::read(self.copies.join(stamp))
                .map_or(Ok(()), |bytes| write_whole(path, &bytes, *mode)),
            Entry::Link(target) => std::os::unix::fs::symlink(target, path),
            Entry::Other => Ok(()),
        }
    }
}

fn entries(protected: &Protected) -> BTreeMap<PathBuf, Entry> {
    let mut entries = tree::entries(&protected.path);
    entries.retain(|path, _| !protected.part.leaves_out(&protected.path, path));
    entries
}

/// So that even a power cut leaves all of it or nothing.
fn write_whole(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let draft = path.with_added_extension("ralph-draft");
    let _ = fs::remove_file(&draft);
    let mut file = std::fs::File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(&draft)?;
    file.write_all(bytes)?;
    file.set_permissions(std::fs::Permissions::from_mode(mode))?;
    file.sync_data()?;
    fs::rename(draft, path)
}
