//! File access in a tree that an agent has had its hands on.

use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, File, OpenOptions, OpenOptionsExt};
use ralph_model::ports::ProjectFiles;
use ralph_model::text;

/// Of a file that is being written. A crash can leave one behind.
pub(crate) const DRAFT_ENDING: &str = "ralph-draft";

/// The files under one folder. No `..` or link leads out of it.
#[derive(Debug)]
pub struct ConfinedFiles {
    pub(crate) dir: Dir,
    folder: PathBuf,
}

impl ConfinedFiles {
    pub fn open(folder: &Path) -> io::Result<Self> {
        let dir = Dir::open_ambient_dir(folder, ambient_authority()).map_err(naming(folder))?;
        Ok(Self { dir, folder: folder.to_owned() })
    }

    pub fn dir(&self) -> &Dir {
        &self.dir
    }

    /// Refuses anything but a plain file: reading a named pipe would never end.
    pub fn open_file(&self, path: &Path) -> io::Result<File> {
        let file =
            self.dir.open_with(path, OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK));
        let file = file.map_err(naming(path))?;
        if !file.metadata()?.is_file() {
            return Err(naming(path)(io::Error::other("not a plain file")));
        }
        Ok(file)
    }

    /// Makes a new file in place of the old, so that nothing is written through a link.
    pub(crate) fn create(&self, path: &Path, mode: u32) -> io::Result<File> {
        self.free(path)?;
        let created =
            self.dir.open_with(path, OpenOptions::new().write(true).create_new(true).mode(mode));
        created.map_err(naming(path))
    }

    pub(crate) fn free(&self, path: &Path) -> io::Result<()> {
        if let Some(parent) = path.parent().filter(|parent| !parent.as_os_str().is_empty()) {
            self.dir.create_dir_all(parent).map_err(naming(parent))?;
        }
        self.remove(path)
    }

    /// Removes a file, a link or an empty folder, if there is one.
    pub(crate) fn remove(&self, path: &Path) -> io::Result<()> {
        let removed = match self.dir.symlink_metadata(path) {
            Ok(metadata) if metadata.is_dir() => self.dir.remove_dir(path),
            Ok(_) => self.dir.remove_file(path),
            Err(error) if is_absent(&error) => Ok(()),
            Err(error) => Err(error),
        };
        removed.map_err(naming(path))
    }
}

impl ConfinedFiles {
    /// Works on `path` from this folder or, for an absolute path outside it, from its own.
    fn reach<T>(
        &self,
        path: &Path,
        work: impl FnOnce(&Self, &Path) -> io::Result<T>,
    ) -> io::Result<T> {
        match (path.strip_prefix(&self.folder), path.parent(), path.file_name()) {
            (Ok(inside), ..) => work(self, inside),
            (_, Some(parent), Some(name)) if path.is_absolute() => {
                work(&Self::open(parent)?, name.as_ref())
            }
            _ => work(self, path),
        }
    }

    fn open_if_there(&self, path: &Path) -> io::Result<Option<File>> {
        match self.reach(path, Self::open_file) {
            Err(error) if is_absent(&error) => Ok(None),
            opened => opened.map(Some),
        }
    }

    /// Replaces a file at once with what `fill` writes, or else leaves it. A new one gets `mode`.
    pub fn write_with(
        &self,
        path: &Path,
        mode: u32,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<()> {
        self.reach(path, |files, path| {
            let draft = path.with_added_extension(DRAFT_ENDING);
            let mut file = files.create(&draft, mode)?;
            let written = fill(&mut file).and_then(|()| {
                match files.dir.symlink_metadata(path) {
                    Ok(old) if old.is_file() => file.set_permissions(old.permissions())?,
                    _ => files.remove(path)?,
                }
                file.sync_data()?;
                files.dir.rename(&draft, &files.dir, path)
            });
            written.inspect_err(|_| drop(files.remove(&draft))).map_err(naming(path))
        })
    }

    /// Opens a file to add to its end, making it if need be.
    pub fn append(&self, path: &Path) -> io::Result<impl Write + Send + use<>> {
        self.reach(path, |files, path| {
            match files
                .dir
                .open_with(path, OpenOptions::new().append(true).custom_flags(libc::O_NONBLOCK))
            {
                Err(error) if is_absent(&error) => files.create(path, 0o666),
                opened => opened.map_err(naming(path)),
            }
        })
    }
}

impl ProjectFiles for ConfinedFiles {
    fn absolute(&self, path: &Path) -> PathBuf {
        self.folder.join(path)
    }

    fn read(&self, path: &Path, limit: u64) -> io::Result<Option<Vec<u8>>> {
        let Some(file) = self.open_if_there(path)? else { return Ok(None) };
        if file.metadata()?.len() > limit {
            let message = format!("`{}` is over the limit of {} MiB", path.display(), limit >> 20);
            return Err(io::Error::new(ErrorKind::FileTooLarge, message));
        }
        read_part(&file, 0, limit).map(Some)
    }

    fn excerpt(&self, path: &Path, limit: u64) -> io::Result<String> {
        let Some(file) = self.open_if_there(path)? else { return Ok(String::new()) };
        let length = file.metadata()?.len();
        if length <= limit {
            return Ok(text::decode(&read_part(&file, 0, limit)?));
        }
        // Some notes grow at the top and some at the bottom. Each end is cut at a line.
        let part = |start| {
            read_part(&file, start, limit / 2).map(|it| String::from_utf8_lossy(&it).into_owned())
        };
        let (start, end) = (part(0)?, part(length - limit / 2)?);
        Ok(format!(
            "{}\n\n[The middle is left out. All {length} bytes are in {}]\n\n{}",
            start.rsplit_once('\n').map_or(&*start, |(lines, _)| lines),
            self.absolute(path).display(),
            end.split_once('\n').map_or(&*end, |(_, lines)| lines),
        ))
    }

    fn list(&self, folder: &Path) -> Vec<String> {
        let entries =
            self.reach(folder, |files, path| files.dir.read_dir(path)).into_iter().flatten();
        let mut names: Vec<_> =
            entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect();
        names.sort();
        names
    }

    fn write(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        self.write_with(path, 0o666, |file| file.write_all(content))
    }

    fn vacate(&self, path: &Path) -> io::Result<()> {
        self.reach(path, Self::free)
    }
}

fn read_part(mut file: &File, start: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(start))?;
    file.take(length).read_to_end(&mut bytes).map(|_| bytes)
}

pub(crate) fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

fn naming(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("`{}`: {error}", path.display()))
}
