//! Changes to files, applied by three-way merges: all of them, or none.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::content::{Content, Files, removals_first};
use crate::error::Result;
use crate::files::ConfinedFiles;
use crate::path::RepoPath;
use crate::store::Store;

/// A change to one path.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Change {
    pub before: Content,
    pub after: Content,
}

/// A set of changes. One that has been delivered is kept in the snapshot store, for `ralph undo`.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Patch {
    pub changes: BTreeMap<RepoPath, Change>,
}

/// The result of merging a patch with what the files hold now.
pub(crate) enum Merged {
    /// The same changes, from the present content to the merged one.
    Clean(Patch),
    /// The paths in conflict.
    Conflicts(Vec<RepoPath>),
}

impl Patch {
    pub(crate) fn insert(&mut self, path: RepoPath, before: Content, after: Content) {
        self.changes.insert(path, Change { before, after });
    }

    /// Returns the patch that undoes this one.
    pub(crate) fn reversed(mut self) -> Self {
        for change in self.changes.values_mut() {
            std::mem::swap(&mut change.before, &mut change.after);
        }
        self
    }

    /// Returns each path's new content.
    pub(crate) fn into_results(self) -> Files {
        let changes = self.changes.into_iter();
        changes.map(|(path, change)| (path, change.after)).collect()
    }

    /// Merges the changes with what the files hold now. It writes nothing to them.
    pub(crate) fn merge(&self, store: &mut Store, files: &ConfinedFiles) -> Result<Merged> {
        let mut merged = Self::default();
        let mut conflicts = Vec::new();
        for (path, Change { before, after }) in &self.changes {
            let now = store.capture(files, path)?;
            let is_blocked = !after.is_absent() && self.is_blocked(files, path);
            match store.merge(before, &now, after)?.filter(|_| !is_blocked) {
                // After a crash a file may have its change already, which still has to be recorded.
                Some(after) if after == now => merged.insert(path.clone(), before.clone(), after),
                Some(after) => merged.insert(path.clone(), now, after),
                None => conflicts.push(path.clone()),
            }
        }
        if conflicts.is_empty() {
            return Ok(Merged::Clean(merged));
        }
        Ok(Merged::Conflicts(conflicts))
    }

    /// Writes each file's new content. One that is too large for the store comes from `source`.
    pub(crate) fn write(
        &self,
        store: &Store,
        files: &ConfinedFiles,
        source: Option<&ConfinedFiles>,
    ) -> Result<()> {
        let results = self.changes.iter().map(|(path, it)| (path, &it.after));
        for (path, after) in removals_first(results) {
            match source {
                _ if after.is_absent() && files.is_plain_dir(path) => {}
                Some(source) => store.restore_or_copy(files, path, after, source)?,
                None => _ = store.restore(files, path, after)?,
            }
        }
        Ok(())
    }

    /// Whether something that the patch does not remove is in the way of a file: a directory with
    /// files at its path, or a file or a link in place of one of its directories.
    fn is_blocked(&self, files: &ConfinedFiles, path: &RepoPath) -> bool {
        let stays = |path: &Path| {
            let change = self.changes.get(&RepoPath::of(path));
            change.is_none_or(|change| !change.after.is_absent())
        };
        let mut below = Vec::from_iter(files.is_plain_dir(path).then(|| path.to_path_buf()));
        while let Some(directory) = below.pop() {
            let entries = files.dir.read_dir(&directory).into_iter().flatten();
            for entry in entries.flatten() {
                let inner = directory.join(entry.file_name());
                if files.is_plain_dir(&inner) {
                    below.push(inner);
                } else if stays(&inner) {
                    return true;
                }
            }
        }
        path.parents()
            .any(|parent| files.is_non_directory(parent) && stays(parent))
    }
}
