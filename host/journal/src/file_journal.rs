//! Writes a run's journal: a line of JSON for each record, and a file for each blob.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use fs_err as fs;
use ralph_model::ports::Journal;
use ralph_model::{Record, digest};
use ralph_util::lock;

/// A run's journal, open for appending.
pub struct FileJournal {
    /// The file, and the length in bytes of its whole lines.
    file: Mutex<(fs::File, u64)>,
    /// The directory of the blobs.
    blobs: PathBuf,
}

impl FileJournal {
    /// Opens or creates the file, and cuts off whatever follows its first `length` bytes.
    pub(crate) fn open(path: &Path, length: u64, blobs: PathBuf) -> io::Result<Self> {
        let file = fs::OpenOptions::new()
            .create(true)
            .append(true)
            .open(path)?;
        file.set_len(length)?;
        let file = Mutex::new((file, length));
        Ok(Self { file, blobs })
    }
}

impl Journal for FileJournal {
    fn append(&self, record: &Record) -> io::Result<()> {
        let mut line = serde_json::to_vec(record)?;
        line.push(b'\n');
        let (file, length) = &mut *lock(&self.file);
        if let Err(error) = file.write_all(&line) {
            // A full disk may have taken part of the line, and no line may follow a partial one.
            file.set_len(*length)?;
            return Err(error);
        }
        *length += line.len() as u64;
        #[cfg(debug_assertions)]
        crash_if_asked(record.seq);
        if record.step.must_be_synced() {
            file.sync_data()?;
        }
        Ok(())
    }

    fn put_blob(&self, bytes: &[u8]) -> io::Result<String> {
        let name = digest(bytes);
        let path = self.blobs.join(&name);
        if !path.exists() {
            ralph_util::atomic::write(&path, bytes)?;
        }
        Ok(name)
    }

    fn blob(&self, digest: &str) -> io::Result<Vec<u8>> {
        fs::read(self.blobs.join(digest))
    }
}

/// Lets tests end a debug build, as abruptly as a kill, after any one record.
#[cfg(debug_assertions)]
fn crash_if_asked(seq: u64) {
    if std::env::var("RALPH_TEST_CRASH_AT").is_ok_and(|at| at.parse() == Ok(seq)) {
        std::process::exit(137);
    }
}
