//! Changes to files, applied by three-way merges: all of them, or none.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::path::RepoPath;
use crate::store::{Content, Store};
use crate::{ConfinedFiles, Result};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Change {
    pub before: Content,
    pub after: Content,
}

/// A patch that has been delivered is kept in the snapshot store, for `ralph undo`.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Patch {
    pub changes: BTreeMap<RepoPath, Change>,
}

impl Patch {
    pub(crate) fn reversed(self) -> Self {
        let reverse = |(path, Change { before, after })| {
            (
                path,
                Change {
                    before: after,
                    after: before,
                },
            )
        };
        Self {
            changes: self.changes.into_iter().map(reverse).collect(),
        }
    }

    /// The same changes, merged with what the files hold now, or else the paths in conflict.
    pub(crate) fn fit(
        &self,
        store: &mut Store,
        files: &ConfinedFiles,
    ) -> Result<Result<Self, Vec<RepoPath>>> {
        let mut fitted = Self::default();
        let mut conflicts = Vec::new();
        for (path, Change { before, after }) in &self.changes {
            let now = store.capture(files, path)?;
            let is_blocked = *after != Content::Absent && self.is_blocked(files, path.as_path());
            match store.merge(before, &now, after)?.filter(|_| !is_blocked) {
                // After a crash a file may have its change already, which still has to be recorded.
                Some(after) => {
                    let before = if now == after { before.clone() } else { now };
                    fitted
                        .changes
                        .insert(path.clone(), Change { before, after });
                }
                None => conflicts.push(path.clone()),
            }
        }
        Ok(if conflicts.is_empty() {
            Ok(fitted)
        } else {
            Err(conflicts)
        })
    }

    /// Gives each file its new content. One that is too large for the store comes from `source`.
    pub(crate) fn write(
        &self,
        store: &Store,
        files: &ConfinedFiles,
        source: Option<&ConfinedFiles>,
    ) -> Result<()> {
        let (removals, others): (Vec<_>, Vec<_>) = self
            .changes
            .iter()
            .partition(|(_, change)| change.after == Content::Absent);
        for (path, Change { after, .. }) in removals.into_iter().chain(others) {
            let is_dir = files
                .dir
                .symlink_metadata(path.as_path())
                .is_ok_and(|it| it.is_dir());
            match source {
                _ if is_dir && *after == Content::Absent => {}
                Some(source) => store.restore_or_copy(files, path, after, source)?,
                None => _ = store.restore(files, path, after)?,
            }
        }
        Ok(())
    }

    /// Whether something that the patch does not remove is in the way of a file: a directory with
    /// files at its path, or a file or a link in place of one of its directories.
    fn is_blocked(&self, files: &ConfinedFiles, path: &Path) -> bool {
        let kind = |path: &Path| files.dir.symlink_metadata(path).ok().map(|it| it.is_dir());
        let stays = |path: &Path| {
            let change = self.changes.get(&RepoPath::default().join(path));
            change.is_none_or(|change| change.after != Content::Absent)
        };
        let mut below = Vec::from_iter((kind(path) == Some(true)).then(|| path.to_owned()));
        while let Some(directory) = below.pop() {
            for entry in files
                .dir
                .read_dir(&directory)
                .into_iter()
                .flatten()
                .flatten()
            {
                let inner = directory.join(entry.file_name());
                match kind(&inner) {
                    Some(true) => below.push(inner),
                    _ if stays(&inner) => return true,
                    _ => {}
                }
            }
        }
        path.ancestors()
            .skip(1)
            .any(|directory| kind(directory) == Some(false) && stays(directory))
    }
}
