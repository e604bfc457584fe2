//! The files of the user's checkout or of a worker's, by path.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ralph_model::WorkerId;
use ralph_model::ports::ProjectFiles;

use crate::machine::Machine;
use crate::repository::Files;

/// The path at which every checkout appears.
pub(crate) const PROJECT: &str = "/project";

/// One checkout's files.
pub(crate) struct DirFiles {
    pub machine: Arc<Machine>,
    /// `None` for the user's checkout.
    pub worker: Option<WorkerId>,
}

impl DirFiles {
    fn with<T>(&self, act: impl FnOnce(&mut Files) -> T) -> io::Result<T> {
        let mut state = self.machine.live()?;
        Ok(match self.worker {
            Some(worker) => act(&mut state.checkout(worker).files),
            None => act(&mut state.user.files),
        })
    }
}

/// The path from the project.
pub(crate) fn relative(path: &Path) -> String {
    path.strip_prefix(PROJECT)
        .unwrap_or(path)
        .display()
        .to_string()
}

impl ProjectFiles for DirFiles {
    fn absolute(&self, path: &Path) -> PathBuf {
        Path::new(PROJECT).join(path)
    }

    fn read(&self, path: &Path, _: u64) -> io::Result<Option<Vec<u8>>> {
        self.with(|files| files.get(&relative(path)).cloned().map(String::into_bytes))
    }

    fn excerpt(&self, path: &Path, _: u64) -> io::Result<String> {
        self.with(|files| files.get(&relative(path)).cloned().unwrap_or_default())
    }

    fn list(&self, directory: &Path) -> Vec<String> {
        let prefix = relative(directory) + "/";
        let name = |path: &String| path.strip_prefix(&prefix).map(String::from);
        self.with(|files| files.keys().filter_map(name).collect())
            .unwrap_or_default()
    }

    fn write(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        let text = String::from_utf8(content.to_owned()).map_err(io::Error::other)?;
        self.with(|files| drop(files.insert(relative(path), text)))
    }

    fn clear(&self, path: &Path) -> io::Result<()> {
        self.with(|files| drop(files.remove(&relative(path))))
    }
}
