//! Access by path to the files of the user's checkout or of a worker's.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use ralph_model::checkout::{FileActivity, FileReading, PluginFiles, ReadRequest};
use ralph_model::ports::ProjectFiles;
use ralph_model::{Halt, WorkerId};

use crate::machine::Machine;
use crate::paths::{PROJECT, file_key};
use crate::repository::Files;

/// The files of one checkout. No limit on the size of a read is enforced.
pub(crate) struct CheckoutFiles {
    pub machine: Arc<Machine>,
    /// The worker that owns the checkout, or `None` for the user.
    pub worker: Option<WorkerId>,
}

impl CheckoutFiles {
    /// Calls `act` with the files among which `path` lies, and with its key.
    fn access<T>(&self, path: &Path, act: impl FnOnce(&mut Files, String) -> T) -> io::Result<T> {
        let mut state = self.machine.live()?;
        let files = match self.worker {
            Some(worker) => state.files_for(worker, path),
            None => &mut state.user.files,
        };
        Ok(act(files, file_key(path)))
    }

    fn text(&self, path: &Path) -> io::Result<Option<String>> {
        self.access(path, |files, key| files.get(&key).cloned())
    }
}

impl ProjectFiles for CheckoutFiles {
    fn absolute(&self, path: &Path) -> PathBuf {
        Path::new(PROJECT).join(path)
    }

    fn read(&self, path: &Path, _: u64) -> io::Result<Option<Vec<u8>>> {
        Ok(self.text(path)?.map(String::into_bytes))
    }

    fn excerpt(&self, path: &Path, _: u64) -> io::Result<String> {
        Ok(self.text(path)?.unwrap_or_default())
    }

    fn list(&self, directory: &Path) -> Vec<String> {
        let names = self.access(directory, |files, key| {
            let prefix = key + "/";
            let inside = files.keys().filter_map(|path| path.strip_prefix(&prefix));
            inside.map(String::from).collect()
        });
        names.unwrap_or_default()
    }

    fn write(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        let text = String::from_utf8(content.to_owned()).map_err(io::Error::other)?;
        self.access(path, |files, key| files.insert(key, text))?;
        Ok(())
    }

    fn clear(&self, path: &Path) -> io::Result<()> {
        self.access(path, |files, key| files.remove(&key))?;
        Ok(())
    }
}

impl PluginFiles for CheckoutFiles {
    fn read_text(&self, request: ReadRequest<'_>) -> Result<FileReading, Halt> {
        let text = self.text(request.path.as_ref())?;
        Ok(text.map_or(FileReading::Missing, FileReading::Text))
    }
}

impl FileActivity for CheckoutFiles {
    fn last_change(&self) -> Option<Timestamp> {
        let state = self.machine.state();
        state.checkouts.get(&self.worker?)?.last_write
    }
}
