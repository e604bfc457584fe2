//! Syncs the top-level files of an agent's state directory with a sandboxed process's copy of it,
//! both ways, while the process runs.
//!
//! A login is refreshed by replacing its file, and the old one then stops working. So a change has
//! to reach the user's own sessions and other workers at once, and so do the locks around it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::OwnedFd;
use std::path::{Component, Path, PathBuf};
use std::thread::JoinHandle;
use std::time::SystemTime;

use cap_std::fs::{Dir, Metadata, MetadataExt, OpenOptions, OpenOptionsExt};
use ralph_model::Diagnostic;
use ralph_util::atomic::{self, DRAFT_EXTENSION};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::scripts::is_code_or_prompt;

/// The size of the largest file that is mirrored. A larger one is no login, and the process does
/// without it.
const SIZE_LIMIT: u64 = 8 << 20;

/// Returns the SQLite database that a file of this name is, or is a part of, as `a.db-wal` is of
/// `a.db`.
pub(super) fn database_of(name: &OsStr) -> Option<String> {
    let (stem, ending) = name.to_str()?.rsplit_once('.')?;
    let ending = ending.split('-').next()?;
    let is_database = ["db", "sqlite", "sqlite3"].contains(&ending);
    is_database.then(|| format!("{stem}.{ending}"))
}

/// Whether a directory of this name is a lock, which is taken by making it.
pub(super) fn is_lock(name: &OsStr) -> bool {
    name.as_encoded_bytes().ends_with(b".lock")
}

/// Whether a link with this target leads to something in its own directory.
pub(super) fn stays_inside(target: &Path) -> bool {
    let mut components = target.components();
    components.all(|it| matches!(it, Component::Normal(_)))
}

/// The state of a directory entry. Any change to the entry makes another value.
#[derive(Debug, Clone, PartialEq)]
enum Entry {
    /// A small file that is not a program, a script, instructions (`.md`) or a database.
    File {
        inode: u64,
        length: u64,
        modified: (i64, i64),
    },
    /// A lock directory, with its time, by which others tell whether its holder is still alive.
    Lock(SystemTime),
    /// A link whose target stays inside the directory.
    Link(PathBuf),
    /// Anything else. It is neither mirrored nor replaced.
    Other,
}

impl Entry {
    /// Reads the state of `name`. Returns `None` if nothing is there.
    fn at(directory: &Dir, name: &OsStr) -> Option<Self> {
        let metadata = directory.symlink_metadata(name).ok()?;
        let is_plain = !is_code_or_prompt(name, metadata.mode()) && metadata.len() <= SIZE_LIMIT;
        Some(match directory.read_link_contents(name) {
            Ok(target) if stays_inside(&target) => Self::Link(target),
            _ if metadata.is_dir() && is_lock(name) => {
                Self::Lock(metadata.modified().ok()?.into_std())
            }
            _ if metadata.is_file() && is_plain && database_of(name).is_none() => {
                Self::file(&metadata)
            }
            _ => Self::Other,
        })
    }

    fn file(metadata: &Metadata) -> Self {
        let modified = (metadata.mtime(), metadata.mtime_nsec());
        Self::File {
            inode: metadata.ino(),
            length: metadata.len(),
            modified,
        }
    }
}

/// Both sides of a name, as they were when they were last alike.
#[derive(Default)]
struct Synced {
    original: Option<Entry>,
    copy: Option<Entry>,
    /// Whether the process made the entry. Only then, or if it is a lock, may the process remove
    /// the user's too.
    is_from_process: bool,
}

/// One directory and its copy. The process can put links in the copy, so both are reached
/// through directory handles, which follow no link out of them.
pub(super) struct Mirror {
    /// The paths of the original and of the copy, for watching and for messages.
    paths: [PathBuf; 2],
    original: Dir,
    copy: Dir,
    /// The paths, relative to the directory, that are synced in neither direction.
    skipped: Vec<PathBuf>,
    /// The state of each name after its last transfer.
    synced: BTreeMap<OsString, Synced>,
}

impl Mirror {
    /// Opens both directories, and fills the copy with the original's files.
    pub(super) fn open(original: &Path, copy: &Path, skipped: Vec<PathBuf>) -> io::Result<Self> {
        let open = |path| Dir::open_ambient_dir(path, cap_std::ambient_authority());
        let mut mirror = Self {
            paths: [original.to_owned(), copy.to_owned()],
            original: open(original)?,
            copy: open(copy)?,
            skipped,
            synced: BTreeMap::new(),
        };
        let _ = mirror.update();
        Ok(mirror)
    }

    /// Passes on each change since the last time. Where both sides have changed, the user's wins.
    fn update(&mut self) -> io::Result<()> {
        let mut names = BTreeSet::from_iter(self.synced.keys().cloned());
        names.extend([&self.original, &self.copy].into_iter().flat_map(names_in));
        names.retain(|name| {
            // An atomic write that is under way has a temporary file.
            let is_temporary = Path::new(name).extension() == Some(DRAFT_EXTENSION.as_ref());
            !is_temporary && !self.skipped.iter().any(|it| it == name)
        });
        let mut outcome = Ok(());
        for name in names {
            let original = Entry::at(&self.original, &name);
            let copy = Entry::at(&self.copy, &name);
            let synced = self.synced.entry(name.clone()).or_default();
            if [&original, &copy].contains(&&Some(Entry::Other)) {
                continue;
            }
            // A deletion in the copy reaches the user only for a lock or the process's own entry.
            let may_pass_on = copy.is_some() || synced.is_from_process || is_lock(&name);
            if original != synced.original {
                if let Ok(copy) = transfer(&self.original, &self.copy, &name, original.as_ref()) {
                    *synced = Synced {
                        original,
                        copy,
                        is_from_process: false,
                    };
                }
            } else if copy != synced.copy && may_pass_on {
                match transfer(&self.copy, &self.original, &name, copy.as_ref()) {
                    Ok(written) => {
                        synced.is_from_process |= original.is_none();
                        synced.original = written;
                        synced.copy = copy;
                    }
                    Err(error) => outcome = Err(error),
                }
            }
        }
        self.synced
            .retain(|_, it| it.original.is_some() || it.copy.is_some());
        outcome
    }

    /// Removes the locks that a killed process has left.
    fn release_locks(&self) {
        for (name, synced) in self.synced.iter().filter(|it| it.1.is_from_process) {
            if matches!(synced.original, Some(Entry::Lock(_))) {
                let _ = self.original.remove_dir(name);
            }
        }
    }

    /// Moves to the user the directories that the process has made, such as that of its first
    /// session. `directory` is relative to the mirror's top.
    fn keep_new_dirs(&self, directory: &Path) -> io::Result<()> {
        let is_top = directory == Path::new("");
        let entries = self.copy.read_dir(Path::new(".").join(directory))?;
        for entry in entries.flatten() {
            let path = directory.join(entry.file_name());
            let is_dir = entry.file_type()?.is_dir();
            // `update` sees to the top level's files and locks.
            let is_mirrored = is_top && (!is_dir || is_lock(path.as_ref()));
            if is_mirrored || self.skipped.contains(&path) {
                continue;
            }
            let holds_skipped = self.skipped.iter().any(|it| it.starts_with(&path));
            let is_new = self.original.symlink_metadata(&path).is_err();
            if is_new && !holds_skipped && self.copy.rename(&path, &self.original, &path).is_ok() {
                continue;
            }
            if is_dir {
                self.original.create_dir_all(&path)?;
                self.keep_new_dirs(&path)?;
            } else if is_new && entry.file_type()?.is_file() {
                self.copy.copy(&path, &self.original, &path)?;
            }
        }
        Ok(())
    }
}

fn names_in(directory: &Dir) -> Vec<OsString> {
    let entries = directory.entries().into_iter().flatten().flatten();
    entries.map(|it| it.file_name()).collect()
}

/// Makes `name` in `to` what it is in `from`, which is `entry`, and returns what it then is in
/// `to`.
fn transfer(
    from: &Dir,
    to: &Dir,
    name: &OsStr,
    entry: Option<&Entry>,
) -> io::Result<Option<Entry>> {
    let present = Entry::at(to, name);
    if let Some(Entry::File { .. }) = entry {
        return transfer_file(from, to, name).map(Some);
    }
    if present.as_ref() == entry {
        return Ok(present);
    }
    match (&present, entry) {
        (Some(Entry::Lock(_)), Some(Entry::Lock(_))) | (None, _) => {}
        (Some(Entry::Lock(_)), _) => to.remove_dir_all(name)?,
        (Some(_), _) => to.remove_file(name)?,
    }
    match entry {
        Some(Entry::Link(target)) => to.symlink(target, name)?,
        Some(Entry::Lock(time)) => {
            to.create_dir_all(name)?;
            to.open(name)?.into_std().set_modified(*time)?;
        }
        _ => {}
    }
    Ok(Entry::at(to, name))
}

/// Copies a file, by appending to the old one or else by replacing it atomically.
fn transfer_file(from: &Dir, to: &Dir, name: &OsStr) -> io::Result<Entry> {
    let open = |directory: &Dir, options: &mut OpenOptions| {
        options.custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK);
        let file = directory.open_with(name, options)?;
        let mut bytes = Vec::new();
        (&file).take(SIZE_LIMIT).read_to_end(&mut bytes)?;
        io::Result::Ok((file, bytes))
    };
    let (source, new) = open(from, OpenOptions::new().read(true))?;
    // A log that has only grown stays the same file, for those who follow it.
    if let Ok((mut file, old)) = open(to, OpenOptions::new().read(true).append(true))
        && !old.is_empty()
        && new.starts_with(&old)
    {
        file.write_all(&new[old.len()..])?;
        return Ok(Entry::file(&file.metadata()?));
    }
    let mode = source.metadata()?.mode() & 0o666;
    atomic::replace_in(to, name.as_ref(), mode, |file| {
        file.write_all(&new)?;
        Ok(Entry::file(&file.metadata()?))
    })
}

/// Mirrors that a thread keeps up to date.
pub(super) struct Mirrors {
    /// A pipe whose closing ends the thread.
    stop: Option<PipeWriter>,
    thread: JoinHandle<Vec<Mirror>>,
}

impl Mirrors {
    /// Starts the thread.
    pub(super) fn start(mut mirrors: Vec<Mirror>) -> Self {
        let (stopped, stop) = io::pipe().ok().unzip();
        let thread = std::thread::spawn(move || {
            let notices = watch(mirrors.iter().flat_map(|it| &it.paths));
            while let Some(stopped) = &stopped
                && await_change(stopped, notices.as_ref())
            {
                mirrors.iter_mut().for_each(|it| _ = it.update());
            }
            // Closing an inotify descriptor takes some 15 ms, so that is left to the supervisor's
            // exit.
            std::mem::forget(notices);
            mirrors
        });
        Self { stop, thread }
    }

    /// Passes on the last changes, and reports those that could not be saved.
    pub(super) fn finish(self) -> Vec<Diagnostic> {
        drop(self.stop);
        let failure = |mut mirror: Mirror| {
            let updated = mirror.update();
            mirror.release_locks();
            let error = updated.and(mirror.keep_new_dirs("".as_ref())).err()?;
            let directory = mirror.paths[0].display();
            Some(Diagnostic::new(
                format!("an agent's changes to `{directory}` could not be saved: {error}"),
                "Make room on the disk, or make that folder writable. The agent may need a \
                     new login.",
            ))
        };
        let mirrors = self.thread.join().unwrap_or_default();
        mirrors.into_iter().filter_map(failure).collect()
    }
}

/// Returns a descriptor that becomes readable when a file in one of the directories has been
/// written.
#[cfg(target_os = "linux")]
fn watch<'a>(directories: impl Iterator<Item = &'a PathBuf>) -> Option<OwnedFd> {
    use rustix::fs::inotify::{CreateFlags, WatchFlags, add_watch, init};

    let notices = init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
    let events =
        WatchFlags::CLOSE_WRITE | WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
    for directory in directories {
        add_watch(&notices, directory, events | WatchFlags::DONT_FOLLOW).ok()?;
    }
    Some(notices)
}

/// Returns `None`, since only Linux has inotify. The mirrors are polled instead.
#[cfg(not(target_os = "linux"))]
fn watch<'a>(_: impl Iterator<Item = &'a PathBuf>) -> Option<OwnedFd> {
    None
}

/// Waits for a notice or, since a log that stays open sends none, for a moment. Returns false once
/// it is time to stop.
fn await_change(stopped: &PipeReader, notices: Option<&OwnedFd>) -> bool {
    // With notices, as long as `tv_nsec` allows: it must stay under a second.
    let milliseconds = if notices.is_some() { 999 } else { 100 };
    let pause = Timespec {
        tv_sec: 0,
        tv_nsec: milliseconds * 1_000_000,
    };
    let mut watched = vec![PollFd::new(stopped, PollFlags::IN)];
    watched.extend(notices.map(|it| PollFd::new(it, PollFlags::IN)));
    let _ = poll(&mut watched, Some(&pause));
    while notices.is_some_and(|it| rustix::io::read(it, &mut [0; 4096]).is_ok()) {}
    watched[0].revents().is_empty()
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn mirrored(files: &[&str]) -> (tempfile::TempDir, PathBuf, PathBuf, Mirror) {
        let directory = tempfile::tempdir().unwrap();
        let [original, copy] = ["original", "copy"].map(|it| directory.path().join(it));
        fs::create_dir(&original).unwrap();
        fs::create_dir(&copy).unwrap();
        files
            .iter()
            .for_each(|it| fs::write(original.join(it), "old").unwrap());
        let skipped = ["settings.json", "plugins/installed.json"]
            .map(PathBuf::from)
            .into();
        let mirror = Mirror::open(&original, &copy, skipped).unwrap();
        (directory, original, copy, mirror)
    }

    fn read(path: PathBuf) -> String {
        fs::read_to_string(path).unwrap_or_else(|_| "missing".to_owned())
    }

    #[test]
    fn changes_go_both_ways_and_the_users_wins() {
        let (_directory, original, copy, mut mirror) =
            mirrored(&["login", "theirs", "both", "gone"]);
        fs::write(copy.join("login"), "refreshed").unwrap();
        fs::write(original.join("theirs"), "the user's").unwrap();
        fs::write(original.join("both"), "the user's").unwrap();
        fs::write(copy.join("both"), "the agent's").unwrap();
        fs::remove_file(copy.join("gone")).unwrap();
        mirror.update().unwrap();
        let names = ["login", "theirs", "both", "gone"];
        assert_eq!(
            names.map(|it| read(original.join(it))),
            ["refreshed", "the user's", "the user's", "old"]
        );
        assert_eq!(
            names.map(|it| read(copy.join(it))),
            ["refreshed", "the user's", "the user's", "missing"]
        );
    }

    #[test]
    fn a_lock_is_held_on_both_sides_until_its_holder_lets_go() {
        let (_directory, original, copy, mut mirror) = mirrored(&[]);
        for (holder, other) in [(&copy, &original), (&original, &copy)] {
            fs::create_dir(holder.join("refresh.lock")).unwrap();
            mirror.update().unwrap();
            assert!(other.join("refresh.lock").is_dir());
            fs::remove_dir(holder.join("refresh.lock")).unwrap();
            mirror.update().unwrap();
            assert!(!other.join("refresh.lock").exists());
        }
    }

    #[test]
    fn a_lock_keeps_its_time_and_a_stale_one_can_be_taken_over() {
        let (_directory, original, copy, mut mirror) = mirrored(&[]);
        let [theirs, ours] = [original, copy].map(|it| it.join("refresh.lock"));
        let time = |lock: &Path| lock.metadata().unwrap().modified().unwrap();
        fs::create_dir(&theirs).unwrap();
        for seconds in [1000, 2000] {
            let then = SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(seconds);
            fs::File::open(&theirs).unwrap().set_modified(then).unwrap();
            mirror.update().unwrap();
            assert_eq!(time(&ours), then);
        }
        fs::remove_dir(&ours).unwrap();
        mirror.update().unwrap();
        fs::create_dir(&ours).unwrap();
        mirror.update().unwrap();
        assert_eq!(time(&theirs), time(&ours));
        mirror.release_locks();
        assert!(!theirs.exists());
    }

    #[test]
    fn settings_programs_databases_and_links_that_lead_out_stay_in_the_copy() {
        use std::os::unix::fs::{PermissionsExt, symlink};

        let (directory, original, copy, mut mirror) = mirrored(&["replaced"]);
        fs::write(directory.path().join("secret"), "hidden").unwrap();
        fs::create_dir_all(copy.join("plugins/store")).unwrap();
        for name in [
            "settings.json",
            "run",
            "lib.sh",
            "a.sqlite-wal",
            "plugins/installed.json",
            "plugins/store/a",
        ] {
            fs::write(copy.join(name), "new").unwrap();
        }
        fs::set_permissions(copy.join("run"), fs::Permissions::from_mode(0o755)).unwrap();
        fs::remove_file(copy.join("replaced")).unwrap();
        symlink("../secret", copy.join("replaced")).unwrap();
        mirror.update().unwrap();
        mirror.keep_new_dirs("".as_ref()).unwrap();
        let kept = Vec::from_iter(crate::files::files_under(&original).collect::<BTreeSet<_>>());
        assert_eq!(
            kept,
            ["plugins/store/a", "replaced"].map(|it| original.join(it))
        );
        assert_eq!(read(original.join("replaced")), "old");
    }
}
