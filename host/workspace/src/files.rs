//! File access in a directory that an agent can write, where no link or special file is trusted.

use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_std::ambient_authority;
use cap_std::fs::{Dir, File, Metadata, OpenOptions, OpenOptionsExt};
use ralph_model::ports::ProjectFiles;
use ralph_model::text::{self, FileEncoding};
use ralph_process::View;

use crate::disk::is_absent;

/// The files under one directory. No `..` or link leads out of it.
#[derive(Debug)]
pub struct ConfinedFiles {
    pub(crate) dir: Dir,
    directory: PathBuf,
    /// Maps paths in the user's checkout to the copy that the directory lies in, if it does.
    view: Option<View>,
}

impl ConfinedFiles {
    /// Opens a directory.
    pub fn open(directory: &Path) -> io::Result<Self> {
        let dir = Dir::open_ambient_dir(directory, ambient_authority());
        Ok(Self {
            dir: dir.map_err(naming(directory))?,
            directory: directory.to_owned(),
            view: None,
        })
    }

    /// Has paths in the user's checkout stand for those in the copy that this directory lies in.
    pub(crate) fn seen_through(self, view: Option<View>) -> Self {
        Self { view, ..self }
    }

    pub(crate) fn directory(&self) -> &Path {
        &self.directory
    }

    /// Returns the open directory, for operations that this type does not have.
    pub fn dir(&self) -> &Dir {
        &self.dir
    }

    /// Describes what is at a path, if anything is. It does not follow a link there.
    pub(crate) fn metadata(&self, path: &Path) -> Option<Metadata> {
        self.dir.symlink_metadata(path).ok()
    }

    /// Whether anything is at a path, even a link that leads nowhere.
    pub(crate) fn has(&self, path: &Path) -> bool {
        self.metadata(path).is_some()
    }

    /// Whether a path is a directory, and no link to one.
    pub(crate) fn is_plain_dir(&self, path: &Path) -> bool {
        self.metadata(path).is_some_and(|it| it.is_dir())
    }

    /// Whether a file or a link is at a path, and so in the way of anything below it.
    pub(crate) fn is_non_directory(&self, path: &Path) -> bool {
        self.metadata(path).is_some_and(|it| !it.is_dir())
    }

    /// Opens a plain file to read, and refuses anything else: reading a named pipe would never end.
    pub fn open_file(&self, path: &Path) -> io::Result<File> {
        let mut options = OpenOptions::new();
        options.read(true).custom_flags(libc::O_NONBLOCK);
        let file = self.dir.open_with(path, &options).map_err(naming(path))?;
        if !file.metadata()?.is_file() {
            return Err(naming(path)(io::Error::other("not a plain file")));
        }
        Ok(file)
    }

    /// Sets a plain file's modification time. A file that cannot be opened keeps its own.
    pub(crate) fn set_modified(&self, path: &Path, time: SystemTime) {
        if let Ok(file) = self.open_file(path) {
            let _ = file.into_std().set_modified(time);
        }
    }

    /// Creates a new file in place of the old, so that nothing is written through a link.
    pub(crate) fn create(&self, path: &Path, mode: u32) -> io::Result<File> {
        self.make_room(path)?;
        let mut options = OpenOptions::new();
        options.write(true).create_new(true).mode(mode);
        self.dir.open_with(path, &options).map_err(naming(path))
    }

    /// Creates the directories around a path, and removes what is at the path itself.
    pub(crate) fn make_room(&self, path: &Path) -> io::Result<()> {
        self.create_parent(path)?;
        self.remove(path)
    }

    fn create_parent(&self, path: &Path) -> io::Result<()> {
        match path.parent().filter(|it| !it.as_os_str().is_empty()) {
            Some(parent) => self.dir.create_dir_all(parent).map_err(naming(parent)),
            None => Ok(()),
        }
    }

    /// Removes a file, a link or an empty directory, if there is one.
    pub(crate) fn remove(&self, path: &Path) -> io::Result<()> {
        let removed = match self.dir.symlink_metadata(path) {
            Ok(metadata) if metadata.is_dir() => self.dir.remove_dir(path),
            Ok(_) => self.dir.remove_file(path),
            Err(error) if is_absent(&error) => Ok(()),
            Err(error) => Err(error),
        };
        removed.map_err(naming(path))
    }

    /// Removes each of the directories in turn, and stops at the first that is not empty.
    pub(crate) fn remove_while_empty<'a>(&self, mut directories: impl Iterator<Item = &'a Path>) {
        directories.find(|directory| self.dir.remove_dir(directory).is_err());
    }

    /// Calls `work` with the directory that is responsible for `path`, and the path from there.
    ///
    /// That is the copy for a path in the user's checkout, the path's own parent for any other
    /// absolute path outside this directory, and otherwise this directory.
    fn resolve<T>(
        &self,
        path: &Path,
        work: impl FnOnce(&Self, &Path) -> io::Result<T>,
    ) -> io::Result<T> {
        if let Some(view) = &self.view
            && let Ok(inside) = self.absolute(path).strip_prefix(&view.original)
        {
            return work(&Self::open(&view.copy)?, inside);
        }
        if let Ok(inside) = path.strip_prefix(&self.directory) {
            return work(self, inside);
        }
        match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) if path.is_absolute() => {
                work(&Self::open(parent)?, name.as_ref())
            }
            _ => work(self, path),
        }
    }

    fn open_if_there(&self, path: &Path) -> io::Result<Option<File>> {
        match self.resolve(path, Self::open_file) {
            Err(error) if is_absent(&error) => Ok(None),
            opened => opened.map(Some),
        }
    }

    /// Replaces a file atomically with what `fill` writes, and syncs it. The file keeps its
    /// permissions, and a new one gets `mode`.
    pub fn write_with(
        &self,
        path: &Path,
        mode: u32,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<()> {
        self.resolve(path, |files, path| {
            files.replace(path, mode, |file| {
                fill(file)?;
                if let Some(old) = files.metadata(path).filter(Metadata::is_file) {
                    file.set_permissions(old.permissions())?;
                }
                file.sync_data()
            })
        })
    }

    /// Puts a new file in the place of whatever is at `path`, once `fill` has written all of it.
    pub(crate) fn replace(
        &self,
        path: &Path,
        mode: u32,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<()> {
        self.create_parent(path)?;
        let replaced = ralph_util::atomic::replace_in(&self.dir, path, mode, |file| {
            fill(file)?;
            if self.is_plain_dir(path) {
                self.remove(path)?;
            }
            Ok(())
        });
        replaced.map_err(naming(path))
    }

    /// Opens a file to add to its end, creating it if need be.
    pub fn append(&self, path: &Path) -> io::Result<impl Write + Send + use<>> {
        let mut options = OpenOptions::new();
        options.append(true).custom_flags(libc::O_NONBLOCK);
        self.resolve(path, |files, path| {
            match files.dir.open_with(path, &options) {
                Err(error) if is_absent(&error) => files.create(path, 0o666),
                opened => opened.map_err(naming(path)),
            }
        })
    }
}

impl ProjectFiles for ConfinedFiles {
    fn absolute(&self, path: &Path) -> PathBuf {
        match &self.view {
            Some(view) => view.in_original(&self.directory).join(path),
            None => self.directory.join(path),
        }
    }

    fn read(&self, path: &Path, limit: u64) -> io::Result<Option<Vec<u8>>> {
        let Some(file) = self.open_if_there(path)? else {
            return Ok(None);
        };
        if file.metadata()?.len() > limit {
            let mebibytes = limit >> 20;
            let message = format!("`{}` is over the limit of {mebibytes} MiB", path.display());
            return Err(io::Error::new(ErrorKind::FileTooLarge, message));
        }
        read_part(&file, 0, limit).map(Some)
    }

    fn excerpt(&self, path: &Path, limit: u64) -> io::Result<String> {
        let Some(file) = self.open_if_there(path)? else {
            return Ok(String::new());
        };
        let length = file.metadata()?.len();
        if length <= limit {
            return Ok(text::decode(&read_part(&file, 0, limit)?));
        }
        // Some notes grow at the top and some at the bottom. Each end is cut at a line.
        // Both ends have an even length, so that no character of UTF-16 is cut.
        let half = limit / 4 * 2;
        let start = read_part(&file, 0, half)?;
        let end = read_part(&file, (length - half) / 2 * 2, half + 1)?;
        let last_break = start.iter().rposition(|byte| *byte == b'\n');
        let encoding = FileEncoding::of(&start[..last_break.unwrap_or(start.len())]);
        // The end is decoded behind the file's first bytes, which may be a byte order mark.
        let end = encoding.decode(&[&start[..4.min(start.len())], &end].concat());
        let start = encoding.decode(&start);
        Ok(format!(
            "{}\n\n[The middle is left out. All {length} bytes are in {}]\n\n{}",
            start.rsplit_once('\n').map_or(&*start, |(lines, _)| lines),
            self.absolute(path).display(),
            end.split_once('\n').map_or(&*end, |(_, lines)| lines),
        ))
    }

    fn list(&self, directory: &Path) -> Vec<String> {
        let entries = self.resolve(directory, |files, path| files.dir.read_dir(path));
        let entries = entries.into_iter().flatten().flatten();
        let mut names = Vec::from_iter(entries.filter_map(|it| it.file_name().into_string().ok()));
        names.sort();
        names
    }

    fn write(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        self.write_with(path, 0o666, |file| file.write_all(content))
    }

    fn clear(&self, path: &Path) -> io::Result<()> {
        self.resolve(path, Self::make_room)
    }
}

fn read_part(mut file: &File, start: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(start))?;
    file.take(length).read_to_end(&mut bytes).map(|_| bytes)
}

/// Returns a function that adds `path` to an error's message, and keeps its kind.
fn naming(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("`{}`: {error}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_note_reads_the_same_in_any_encoding() {
        let directory = tempfile::tempdir().unwrap();
        let files = ConfinedFiles::open(directory.path()).unwrap();
        let text = format!("premier été\n{}dernier été\n", "ééééééé\n".repeat(500));
        for sample in [
            &b"utf-8"[..],
            b"\xef\xbb\xbf",
            b"\xff\xfe",
            b"\xfe\xff",
            b"a\0",
            b"\xe9",
        ] {
            files
                .write("note".as_ref(), &FileEncoding::of(sample).encode(&text))
                .unwrap();
            for limit in 200..208 {
                let excerpt = files.excerpt("note".as_ref(), limit).unwrap();
                assert!(excerpt.starts_with("premier été\nééééééé\n"), "{excerpt}");
                assert!(excerpt.ends_with("\nééééééé\ndernier été\n"), "{excerpt}");
            }
        }
    }

    #[test]
    fn two_writers_of_one_file_do_not_share_a_draft() {
        let directory = tempfile::tempdir().unwrap();
        let files = ConfinedFiles::open(directory.path()).unwrap();
        let path = Path::new("trust.json");
        let first = files.write_with(path, 0o666, |file| {
            files.write(path, b"second")?;
            file.write_all(b"first")
        });
        first.unwrap();
        assert_eq!(files.read(path, 100).unwrap().unwrap(), b"first");
        assert_eq!(files.list(".".as_ref()), ["trust.json"]);
    }
}
