//! Helpers for files that are named by their full paths. None of them confines a path to a
//! directory, as `ConfinedFiles` does.

use std::ffi::OsString;
use std::fs::{DirEntry, File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use fs_err as fs;

/// Whether an error means that nothing is at the path.
pub(crate) fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// Whether an error means that nothing is at the path, or that it may not be read.
pub(crate) fn is_unreachable(error: &io::Error) -> bool {
    is_absent(error) || error.kind() == ErrorKind::PermissionDenied
}

/// Whether anything is at a path, even a link that leads nowhere.
pub(crate) fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// Whether a path is a directory, and no link to one.
pub(crate) fn is_plain_dir(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|it| it.is_dir())
}

/// Whether no part of an absolute path is a link, through which a write could go astray.
pub(crate) fn has_no_links(path: &Path) -> bool {
    ralph_process::real_path(path) == path
}

/// Returns a path's last part as text.
pub(crate) fn file_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().into_owned()
}

/// Returns a directory's entries, or none if it cannot be read.
pub(crate) fn entries(directory: &Path) -> impl Iterator<Item = DirEntry> + use<> {
    directory.read_dir().into_iter().flatten().flatten()
}

/// Returns the name and metadata of a directory's entries, without any that go while it is read.
pub(crate) fn list(directory: &Path) -> io::Result<Vec<(OsString, Metadata)>> {
    let describe = |entry: DirEntry| Some((entry.file_name(), entry.metadata().ok()?));
    Ok(directory
        .read_dir()?
        .flatten()
        .filter_map(describe)
        .collect())
}

/// Yields the file at a path, or all the files below the directory there. It follows no link.
pub(crate) fn files_at(path: &Path) -> impl Iterator<Item = (PathBuf, Metadata)> + use<> {
    let mut pending = Vec::from_iter(path.symlink_metadata().map(|it| (path.to_owned(), it)));
    std::iter::from_fn(move || {
        loop {
            let (path, metadata) = pending.pop()?;
            if !metadata.is_dir() {
                return Some((path, metadata));
            }
            for (name, metadata) in list(&path).unwrap_or_default() {
                pending.push((path.join(name), metadata));
            }
        }
    })
}

/// Returns when a file's content or status last changed. Unlike the modification time, no process
/// can set this back.
pub(crate) fn changed_at(metadata: &Metadata) -> SystemTime {
    let nanoseconds = metadata.ctime_nsec().try_into().unwrap_or(0);
    SystemTime::UNIX_EPOCH + Duration::new(metadata.ctime().try_into().unwrap_or(0), nanoseconds)
}

/// Converts a timestamp, to compare it with a file's times.
pub(crate) fn system_time(time: jiff::Timestamp) -> SystemTime {
    SystemTime::UNIX_EPOCH + time.as_duration().unsigned_abs()
}

/// Removes whatever is at a path, even directories that a tool has made read-only.
pub(crate) fn remove_all(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(error) if is_absent(&error) => Ok(()),
        Ok(metadata) if metadata.is_dir() => std::fs::remove_dir_all(path).or_else(|_| {
            fs::set_permissions(path, PermissionsExt::from_mode(0o700))?;
            for (name, _) in list(path)? {
                remove_all(&path.join(name))?;
            }
            fs::remove_dir(path)
        }),
        _ => fs::remove_file(path),
    }
}

/// Copies a file, with its permissions and time, so that nobody finds a part of it under its name.
pub(crate) fn copy_atomically(from: &Path, to: &Path) -> io::Result<()> {
    let mut source: File = fs::File::open(from)?.into();
    let metadata = source.metadata()?;
    ralph_util::atomic::replace(to, 0o600, |draft| {
        // Between two of the standard library's files, the kernel does the copying.
        let mut draft = draft.try_clone()?.into_std();
        io::copy(&mut source, &mut draft)?;
        draft.set_permissions(metadata.permissions())?;
        draft.set_modified(metadata.modified()?)
    })
}

/// Whether a path, or anything below it, has changed since `time`.
pub(crate) fn has_changed(path: &Path, time: jiff::Timestamp) -> bool {
    let Ok(metadata) = path.symlink_metadata() else {
        return false;
    };
    changed_at(&metadata) > system_time(time)
        || (metadata.is_dir() && entries(path).any(|entry| has_changed(&entry.path(), time)))
}

/// Returns the directory that has `path`, in the tree at `root`.
pub(crate) fn parent_in(root: &Path, path: &Path) -> PathBuf {
    let full = root.join(path);
    full.parent().unwrap_or(root).components().collect()
}
