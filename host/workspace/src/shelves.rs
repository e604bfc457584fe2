//! The directory of a run's shelves.
//!
//! A shelf `NAME` is a directory of plain copies, so that getting a file back takes only `cp`.
//! Beside it, `NAME.json` lists each path with its content, including the files that were deleted.

use std::path::PathBuf;

use fs_err as fs;
use ralph_model::Shelf;

use crate::content::{Files, removals_first};
use crate::error::Result;
use crate::files::ConfinedFiles;
use crate::path::RepoPath;
use crate::store::Store;

/// One run's shelves.
pub(crate) struct ShelfDir {
    pub directory: PathBuf,
    /// Where the project lies in the work tree. Paths are shown from there.
    pub prefix: RepoPath,
}

impl ShelfDir {
    /// Writes files to a shelf, taking from `source` those that were too large for the store.
    ///
    /// What a shelf of this name already holds stays: it is from before a crash cut the shelving
    /// short. Returns `None` if the shelf would be empty.
    pub(crate) fn save(
        &self,
        name: &str,
        contents: &Files,
        store: &Store,
        source: &ConfinedFiles,
    ) -> Result<Option<Shelf>> {
        let mut saved = self.read_list(name)?.unwrap_or_default();
        if saved.is_empty() && contents.is_empty() {
            return Ok(None);
        }
        tracing::debug!(shelf = name, files = contents.len(), "shelving");
        let directory = self.directory.join(name);
        fs::create_dir_all(&directory)?;
        let shelf_files = ConfinedFiles::open(&directory)?;
        for (path, content) in contents {
            if !saved.contains_key(path) && !content.is_absent() {
                store.restore_or_copy(&shelf_files, path, content, source)?;
            }
            saved.entry(path.clone()).or_insert_with(|| content.clone());
        }
        ralph_util::atomic::write(&self.list_file(name), &serde_json::to_vec(&saved)?)?;
        let paths = saved.keys().map(|path| path.seen_from(&self.prefix));
        Ok(self.describe(name, paths.collect()))
    }

    /// Writes a shelf's files into `target`. Returns false if there is no such shelf.
    pub(crate) fn restore(
        &self,
        name: &str,
        store: &Store,
        target: &ConfinedFiles,
    ) -> Result<bool> {
        let Some(saved) = self.read_list(name)? else {
            return Ok(false);
        };
        let shelf_files = ConfinedFiles::open(&self.directory.join(name))?;
        for (path, content) in removals_first(&saved) {
            store.restore_or_copy(target, path, content, &shelf_files)?;
        }
        Ok(true)
    }

    /// Describes the shelf that holds `paths`, or returns `None` if there are none.
    pub(crate) fn describe(&self, name: &str, paths: Vec<String>) -> Option<Shelf> {
        (!paths.is_empty()).then(|| Shelf {
            name: name.to_owned(),
            directory: self.directory.join(name),
            paths,
        })
    }

    fn list_file(&self, name: &str) -> PathBuf {
        self.directory.join(format!("{name}.json"))
    }

    fn read_list(&self, name: &str) -> Result<Option<Files>> {
        let path = self.list_file(name);
        if name.contains('/') || !path.is_file() {
            return Ok(None);
        }
        Ok(Some(serde_json::from_slice(&fs::read(path)?)?))
    }
}
