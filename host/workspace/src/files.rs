//! File access in a tree that an agent has had its hands on.

use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use cap_std::ambient_authority;
use cap_std::fs::{Dir, File, OpenOptions, OpenOptionsExt};
use ralph_model::digest;
use ralph_model::ports::ProjectFiles;
use ralph_model::text::{self, FileEncoding};
use ralph_process::View;

/// Of a file that is being written. A crash can leave one behind.
pub(crate) const DRAFT_ENDING: &str = "ralph-draft";

/// The files under one directory. No `..` or link leads out of it.
#[derive(Debug)]
pub struct ConfinedFiles {
    pub(crate) dir: Dir,
    directory: PathBuf,
    /// Set if the directory lies in a copy of the user's checkout.
    view: Option<View>,
}

impl ConfinedFiles {
    pub fn open(directory: &Path) -> io::Result<Self> {
        let dir =
            Dir::open_ambient_dir(directory, ambient_authority()).map_err(naming(directory))?;
        Ok(Self {
            dir,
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

    pub fn dir(&self) -> &Dir {
        &self.dir
    }

    /// Refuses anything but a plain file: reading a named pipe would never end.
    pub fn open_file(&self, path: &Path) -> io::Result<File> {
        let file = self.dir.open_with(
            path,
            OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK),
        );
        let file = file.map_err(naming(path))?;
        if !file.metadata()?.is_file() {
            return Err(naming(path)(io::Error::other("not a plain file")));
        }
        Ok(file)
    }

    /// Makes a new file in place of the old, so that nothing is written through a link.
    pub(crate) fn create(&self, path: &Path, mode: u32) -> io::Result<File> {
        self.free(path)?;
        let created = self.dir.open_with(
            path,
            OpenOptions::new().write(true).create_new(true).mode(mode),
        );
        created.map_err(naming(path))
    }

    pub(crate) fn free(&self, path: &Path) -> io::Result<()> {
        if let Some(parent) = path
            .parent()
            .filter(|parent| !parent.as_os_str().is_empty())
        {
            self.dir.create_dir_all(parent).map_err(naming(parent))?;
        }
        self.remove(path)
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
}

impl ConfinedFiles {
    /// Works on `path` from this directory or, for an absolute path outside it, from its own.
    fn reach<T>(
        &self,
        path: &Path,
        work: impl FnOnce(&Self, &Path) -> io::Result<T>,
    ) -> io::Result<T> {
        if let Some(view) = &self.view
            && let Ok(inside) = self.absolute(path).strip_prefix(&view.original)
        {
            return work(&Self::open(&view.copy)?, inside);
        }
        match (
            path.strip_prefix(&self.directory),
            path.parent(),
            path.file_name(),
        ) {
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
            files.replace(path, mode, |file| {
                fill(file)?;
                if let Some(old) = files
                    .dir
                    .symlink_metadata(path)
                    .ok()
                    .filter(|it| it.is_file())
                {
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
        let (draft, mut file) = self.create_draft(path, mode)?;
        let written = fill(&mut file).and_then(|()| {
            if self.dir.symlink_metadata(path).is_ok_and(|it| it.is_dir()) {
                self.remove(path)?;
            }
            self.dir.rename(&draft, &self.dir, path)
        });
        written
            .inspect_err(|_| drop(self.remove(&draft)))
            .map_err(naming(path))
    }

    /// Makes the file in which `path` is written, and locks it. A draft that a crash has left is
    /// replaced, and one that another writer has locked is not.
    fn create_draft(&self, path: &Path, mode: u32) -> io::Result<(PathBuf, File)> {
        /// Long enough for a writer to lock the draft that it has just made.
        const GRACE: Duration = Duration::from_millis(50);
        let name = |id: &str| path.with_file_name(format!(".{id}.{DRAFT_ENDING}"));
        let mut draft =
            name(&digest(path.file_name().unwrap_or_default().as_encoded_bytes())[..16]);
        path.parent()
            .filter(|it| !it.as_os_str().is_empty())
            .map_or(Ok(()), |it| self.dir.create_dir_all(it).map_err(naming(it)))?;
        let mut options = OpenOptions::new();
        let file = match self
            .dir
            .open_with(&draft, options.write(true).create_new(true).mode(mode))
        {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                std::thread::sleep(GRACE);
                let is_left = self
                    .open_file(&draft)
                    .is_ok_and(|it| it.into_std().try_lock().is_ok());
                if !is_left {
                    draft = name(&format!("{:016x}", fastrand::u64(..)));
                }
                self.create(&draft, mode)?
            }
            created => created.map_err(naming(path))?,
        };
        let file = file.into_std();
        // Some network file systems have no locks.
        let _ = file.try_lock();
        Ok((draft, File::from_std(file)))
    }

    /// Opens a file to add to its end, making it if need be.
    pub fn append(&self, path: &Path) -> io::Result<impl Write + Send + use<>> {
        self.reach(path, |files, path| {
            match files.dir.open_with(
                path,
                OpenOptions::new()
                    .append(true)
                    .custom_flags(libc::O_NONBLOCK),
            ) {
                Err(error) if is_absent(&error) => files.create(path, 0o666),
                opened => opened.map_err(naming(path)),
            }
        })
    }
}

impl ProjectFiles for ConfinedFiles {
    fn absolute(&self, path: &Path) -> PathBuf {
        self.view
            .as_ref()
            .map_or(self.directory.clone(), |view| {
                view.in_original(&self.directory)
            })
            .join(path)
    }

    fn read(&self, path: &Path, limit: u64) -> io::Result<Option<Vec<u8>>> {
        let Some(file) = self.open_if_there(path)? else {
            return Ok(None);
        };
        if file.metadata()?.len() > limit {
            let message = format!(
                "`{}` is over the limit of {} MiB",
                path.display(),
                limit >> 20
            );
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
        let whole_lines = start
            .iter()
            .rposition(|byte| *byte == b'\n')
            .unwrap_or(start.len());
        let saved = FileEncoding::of(&start[..whole_lines]);
        let [start, end] = [
            saved.decode(&start),
            saved.decode(&[&start[..4.min(start.len())], &end].concat()),
        ];
        Ok(format!(
            "{}\n\n[The middle is left out. All {length} bytes are in {}]\n\n{}",
            start.rsplit_once('\n').map_or(&*start, |(lines, _)| lines),
            self.absolute(path).display(),
            end.split_once('\n').map_or(&*end, |(_, lines)| lines),
        ))
    }

    fn list(&self, directory: &Path) -> Vec<String> {
        let entries = self
            .reach(directory, |files, path| files.dir.read_dir(path))
            .into_iter()
            .flatten();
        let mut names: Vec<_> = entries
            .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
            .collect();
        names.sort();
        names
    }

    fn write(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        self.write_with(path, 0o666, |file| file.write_all(content))
    }

    fn clear(&self, path: &Path) -> io::Result<()> {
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
    fn a_draft_that_a_crash_has_left_goes_with_the_next_write() {
        let directory = tempfile::tempdir().unwrap();
        let files = ConfinedFiles::open(directory.path()).unwrap();
        drop(files.create_draft("prd.json".as_ref(), 0o666).unwrap());
        files.write("prd.json".as_ref(), b"whole").unwrap();
        assert_eq!(files.list(".".as_ref()), ["prd.json"]);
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
