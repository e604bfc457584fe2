//! Reads what a program adds to a file while it runs, as `tail -F` does.

use std::fs::{File, Metadata};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

use ralph_process::secrets::Masker;

/// The most bytes that one read returns.
const CHUNK_LIMIT: u64 = 1 << 20;

/// A file that a program appends to, or starts anew. It need not exist yet.
pub(crate) struct FollowedFile {
    path: PathBuf,
    /// The directories in which the file has to lie, since the program could make it a link to a
    /// secret.
    roots: Vec<PathBuf>,
    /// How much of the file has been read, or was there before.
    position: u64,
    /// The file's metadata, as last seen.
    seen: Option<Metadata>,
    /// Whether the file has changed since the following began.
    has_changed: bool,
    masker: Masker,
}

impl FollowedFile {
    /// Follows a file from its present end.
    pub(crate) fn from_end(path: PathBuf, roots: &[PathBuf]) -> Self {
        let seen = path.metadata().ok();
        Self {
            path,
            roots: roots.iter().flat_map(|root| root.canonicalize()).collect(),
            position: seen.as_ref().map_or(0, Metadata::len),
            seen,
            has_changed: false,
            masker: Masker::default(),
        }
    }

    /// Returns what is new, with secrets masked, or `None` if nothing is.
    pub(crate) fn read(&mut self) -> Option<Vec<u8>> {
        let real = self.path.canonicalize().ok()?;
        if !self.roots.iter().any(|root| real.starts_with(root)) {
            return None;
        }
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let file = File::options().read(true).custom_flags(flags).open(real);
        let mut file = file.ok()?;
        let metadata = file.metadata().ok().filter(Metadata::is_file)?;
        self.rewind_if_restarted(&metadata);

        let unread = metadata.len().saturating_sub(self.position);
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(self.position)).ok()?;
        let mut chunk = file.take(unread.min(CHUNK_LIMIT));
        self.position += chunk.read_to_end(&mut bytes).ok()? as u64;
        (!bytes.is_empty()).then(|| self.masker.feed(&bytes).into_owned())
    }

    /// Goes back to the start of the file if the program has replaced, emptied or rewritten it.
    fn rewind_if_restarted(&mut self, now: &Metadata) {
        let stamp = |it: &Metadata| (it.ino(), it.mtime(), it.mtime_nsec());
        let before = self.seen.replace(now.clone());
        let is_changed = before.as_ref().map(stamp) != Some(stamp(now));
        let is_replaced = before.is_some_and(|before| before.ino() != now.ino());
        // A first change that adds nothing is a rewrite. A later one could be a write half done.
        let is_rewritten = is_changed && !self.has_changed && now.len() == self.position;
        self.has_changed |= is_changed;
        if is_replaced || is_rewritten || now.len() < self.position {
            self.position = 0;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_new_is_read_until_the_file_is_started_anew() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("log");
        std::fs::write(&path, "old\n").unwrap();
        let mut log = FollowedFile::from_end(path.clone(), &[directory.path().to_owned()]);
        assert_eq!(log.read(), None);
        std::fs::write(&path, "old\nnew\n").unwrap();
        assert_eq!(log.read().unwrap(), b"new\n");
        std::fs::write(&path, "anew\n").unwrap();
        assert_eq!(log.read().unwrap(), b"anew\n");
    }
}
