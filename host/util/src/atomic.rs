//! Replaces a file atomically: a reader sees the old content or the new, even after a crash.
//!
//! The new content is written to a *draft* beside the file, which is then renamed. A draft's name
//! follows from the file's, so the next write removes one that a crash has left in a user's
//! project.

use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use cap_std::ambient_authority;
use cap_std::fs::{Dir, File, OpenOptions, OpenOptionsExt};
use sha2::{Digest, Sha256};

/// The extension of every draft, by which scans can leave drafts out.
pub const DRAFT_EXTENSION: &str = "ralph-draft";

/// Long enough for a writer to lock the draft that it has just made.
const TIME_TO_LOCK: Duration = Duration::from_millis(50);

/// Replaces the file at `path` with `bytes`, which are synced first. Only the user can read it.
pub fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    replace(path, 0o600, |file| {
        file.write_all(bytes)?;
        file.sync_data()
    })
}

/// Replaces the file at `path` with what `fill` writes, making its directory if need be.
pub fn replace<T>(
    path: &Path,
    mode: u32,
    fill: impl FnOnce(&mut File) -> io::Result<T>,
) -> io::Result<T> {
    let attempt = || {
        let path = std::path::absolute(path)?;
        let (parent, name) = path
            .parent()
            .zip(path.file_name())
            .ok_or(ErrorKind::IsADirectory)?;
        std::fs::create_dir_all(parent)?;
        let dir = Dir::open_ambient_dir(parent, ambient_authority())?;
        replace_in(&dir, Path::new(name), mode, fill)
    };
    attempt().map_err(|error| {
        let message = format!("failed to write `{}`: {error}", path.display());
        io::Error::new(error.kind(), message)
    })
}

/// Replaces the file at `path` in `dir` with what `fill` writes, or leaves it if `fill` fails.
/// No link leads the write out of `dir`. The new file has `mode`, less the umask.
pub fn replace_in<T>(
    dir: &Dir,
    path: &Path,
    mode: u32,
    fill: impl FnOnce(&mut File) -> io::Result<T>,
) -> io::Result<T> {
    let (draft, mut file) = create_draft(dir, path, mode)?;
    let written = fill(&mut file).and_then(|value| dir.rename(&draft, dir, path).map(|()| value));
    if written.is_err() {
        let _ = dir.remove_file(&draft);
    }
    written
}

/// Creates and locks a draft for `path`. The lock tells another writer's draft from a stale one.
fn create_draft(dir: &Dir, path: &Path, mode: u32) -> io::Result<(PathBuf, File)> {
    let draft_named = |id: String| path.with_file_name(format!(".{id}.{DRAFT_EXTENSION}"));
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    let mut draft = draft_named(hex::encode(&Sha256::digest(name)[..8]));
    let mut options = OpenOptions::new();
    options.write(true).create_new(true).mode(mode);
    let file = match dir.open_with(&draft, &options) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            std::thread::sleep(TIME_TO_LOCK);
            if is_stale(dir, &draft) {
                let _ = dir.remove_file(&draft);
            } else {
                draft = draft_named(format!("{:016x}", fastrand::u64(..)));
            }
            dir.open_with(&draft, &options)?
        }
        created => created?,
    };
    let file = file.into_std();
    // Some network file systems have no locks.
    let _ = file.try_lock();
    Ok((draft, File::from_std(file)))
}

/// Whether `draft` is a plain file that no writer has locked.
fn is_stale(dir: &Dir, draft: &Path) -> bool {
    // Without this flag, opening a named pipe that an agent has put there would block.
    let mut options = OpenOptions::new();
    options.read(true).custom_flags(libc::O_NONBLOCK);
    dir.symlink_metadata(draft).is_ok_and(|it| it.is_file())
        && dir
            .open_with(draft, &options)
            .is_ok_and(|file| file.into_std().try_lock().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(directory: &Path) -> Vec<String> {
        let entries = directory.read_dir().unwrap();
        let name = |entry: std::fs::DirEntry| entry.file_name().into_string().unwrap();
        entries.flatten().map(name).collect()
    }

    #[test]
    fn a_failed_write_leaves_the_old_content_and_no_draft() {
        let temp = tempfile::tempdir().unwrap();
        let path = temp.path().join("file");
        write(&path, b"old").unwrap();
        let failed = replace(&path, 0o600, |file| {
            file.write_all(b"half")?;
            Err::<(), _>(ErrorKind::StorageFull.into())
        });
        assert_eq!(failed.unwrap_err().kind(), ErrorKind::StorageFull);
        assert_eq!(std::fs::read(&path).unwrap(), b"old");
        assert_eq!(names(temp.path()), ["file"]);
    }

    #[test]
    fn a_draft_that_a_crash_has_left_is_removed_by_the_next_write() {
        let temp = tempfile::tempdir().unwrap();
        let dir = Dir::open_ambient_dir(temp.path(), ambient_authority()).unwrap();
        drop(create_draft(&dir, Path::new("file"), 0o600).unwrap());
        assert_eq!(names(temp.path()).len(), 1);
        write(&temp.path().join("file"), b"new").unwrap();
        assert_eq!(names(temp.path()), ["file"]);
    }

    #[test]
    fn a_write_inside_another_does_not_take_its_draft() {
        let temp = tempfile::tempdir().unwrap();
        let path = temp.path().join("file");
        replace(&path, 0o600, |outer| {
            outer.write_all(b"the last to ")?;
            write(&path, b"inner")?;
            outer.write_all(b"finish")
        })
        .unwrap();
        assert_eq!(std::fs::read(&path).unwrap(), b"the last to finish");
    }
}
