//! File access in a tree that an agent has had its hands on.

use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use cap_std::ambient_authority;
use cap_std::fs::{Dir, File, OpenOptions, OpenOptionsExt};
use ralph_model::ports::ProjectFiles;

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

    /// Refuses anything but a plain file: reading a named pipe would never end.
    pub(crate) fn open_file(&self, path: &Path) -> io::Result<File> {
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

    pub(crate) fn append(&self, path: &Path) -> io::Result<File> {
        match self
            .dir
            .open_with(path, OpenOptions::new().append(true).custom_flags(libc::O_NONBLOCK))
        {
            Err(error) if is_absent(&error) => self.create(path, 0o666),
            opened => opened.map_err(naming(path)),
        }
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

impl ProjectFiles for ConfinedFiles {
    fn absolute(&self, path: &str) -> PathBuf {
        self.folder.join(path)
    }

    fn read(&self, path: &str, limit: u64) -> io::Result<Option<Vec<u8>>> {
        let file = match self.open_file(Path::new(path)) {
            Err(error) if is_absent(&error) => return Ok(None),
            opened => opened?,
        };
        if file.metadata()?.len() > limit {
            let message = format!("`{path}` is over the limit of {} MiB", limit >> 20);
            return Err(io::Error::new(ErrorKind::FileTooLarge, message));
        }
        let mut bytes = Vec::new();
        file.take(limit).read_to_end(&mut bytes)?;
        Ok(Some(bytes))
    }

    fn write(&self, path: &str, content: &[u8]) -> io::Result<()> {
        self.create(Path::new(path), 0o666)?.write_all(content)
    }

    fn vacate(&self, path: &str) -> io::Result<()> {
        self.free(Path::new(path))
    }
}

pub(crate) fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

fn naming(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("`{}`: {error}", path.display()))
}
