//! Reads what a program adds to a file while it runs.

use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

use ralph_process::secrets::Masker;

const CHUNK: u64 = 1 << 20;

pub(crate) struct FollowedFile {
    path: PathBuf,
    /// The program could make the file a link to a secret, so it has to lie under one of these.
    roots: Vec<PathBuf>,
    position: u64,
    /// Its number and time of change, as last seen.
    seen: Option<(u64, i64, i64)>,
    has_changed: bool,
    masker: Masker,
}

impl FollowedFile {
    pub(crate) fn from_its_end(path: PathBuf, roots: &[PathBuf]) -> Self {
        let (metadata, roots) = (
            path.metadata().ok(),
            roots.iter().flat_map(|it| it.canonicalize()).collect(),
        );
        Self {
            position: metadata.as_ref().map_or(0, |it| it.len()),
            seen: metadata.as_ref().map(stamp),
            path,
            roots,
            has_changed: false,
            masker: Masker::default(),
        }
    }

    /// `None` if there is nothing new.
    pub(crate) fn read(&mut self) -> Option<Vec<u8>> {
        let is_inside = |real: &PathBuf| self.roots.iter().any(|it| real.starts_with(it));
        let flags = (rustix::fs::OFlags::NOFOLLOW | rustix::fs::OFlags::NONBLOCK)
            .bits()
            .cast_signed();
        let mut file = std::fs::File::options()
            .read(true)
            .custom_flags(flags)
            .open(self.path.canonicalize().ok().filter(is_inside)?)
            .ok()?;
        let metadata = file.metadata().ok().filter(|it| it.is_file())?;
        let (now, before) = (stamp(&metadata), self.seen.replace(stamp(&metadata)));
        // Changed without growing, it has been started anew. Later, that could be a write half done.
        let is_first_change =
            before != Some(now) && !std::mem::replace(&mut self.has_changed, true);
        if before.is_some_and(|it| it.0 != now.0)
            || metadata.len() < self.position
            || (is_first_change && metadata.len() == self.position)
        {
            self.position = 0;
        }
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(self.position)).ok()?;
        self.position += file
            .take(CHUNK.min(metadata.len().saturating_sub(self.position)))
            .read_to_end(&mut bytes)
            .ok()? as u64;
        (!bytes.is_empty()).then(|| self.masker.feed(&bytes).into_owned())
    }
}

fn stamp(metadata: &std::fs::Metadata) -> (u64, i64, i64) {
    (metadata.ino(), metadata.mtime(), metadata.mtime_nsec())
}
