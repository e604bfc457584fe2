//! Whose change is it?

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::git::GitEntry;
use crate::path::RepoPath;
use crate::scan::Files;
use crate::store::Content;
use crate::{Result, Workspace};

/// What a run knows about the repository and cannot read from it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Ledger {
    /// The commit on which the run began.
    pub base: Option<String>,
    /// The last commit that is the user's or has passed the checks.
    pub accepted: Option<String>,
    /// The run's tree when the present cycle began. `None` in the first.
    pub cycle_start: Option<String>,
    /// Paths in the run's accepted commits.
    pub committed: BTreeSet<RepoPath>,
    pub user_edits: BTreeMap<RepoPath, UserEdit>,
    /// Files as a check left them. While they stay so, they are nobody's change.
    pub by_products: Files,
    /// The files and folders that git ignored at `ignored_at`, when they were last the user's alone.
    pub ignored: BTreeSet<RepoPath>,
    pub ignored_at: Timestamp,
}

/// An uncommitted change of the user's.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct UserEdit {
    /// What the user started from. `None` for what HEAD has.
    pub without: Option<Content>,
    pub with: Content,
    /// The user's index entry, where that differs from HEAD.
    pub staged: Option<GitEntry>,
}

/// The run's uncommitted changes.
#[derive(Debug, Default)]
pub(crate) struct RunChanges {
    /// Paths that only the run has changed.
    pub whole: Vec<RepoPath>,
    /// Paths that the user has changed too, with what they would hold without the user's part.
    pub merged: Files,
    /// Paths whose change cannot be told from the user's, or that lie in another repository.
    pub stranded: Vec<RepoPath>,
}

impl Workspace {
    pub(crate) fn run_changes(&self) -> Result<RunChanges> {
        let mut changes = RunChanges::default();
        for (path, dirty) in self.scan.dirty.iter().filter(|(path, _)| !self.is_by_product(path)) {
            let now = &self.scan.files[path];
            match self.ledger.user_edits.get(path) {
                Some(edit) if edit.without.is_none() && edit.with == *now => {}
                _ if dirty.is_nested => changes.stranded.push(path.clone()),
                None => changes.whole.push(path.clone()),
                Some(edit) => match self.without_edit(path, edit, now)? {
                    Some(content) => drop(changes.merged.insert(path.clone(), content)),
                    None => changes.stranded.push(path.clone()),
                },
            }
        }
        Ok(changes)
    }

    pub(crate) fn is_by_product(&self, path: &RepoPath) -> bool {
        self.ledger.by_products.get(path).is_some_and(|it| Some(it) == self.scan.files.get(path))
    }

    /// What `content` would be without the user's edit. `None` if the two cannot be told apart.
    fn without_edit(
        &self,
        path: &RepoPath,
        edit: &UserEdit,
        content: &Content,
    ) -> Result<Option<Content>> {
        let without = match &edit.without {
            Some(without) => without.clone(),
            None => self.head_content(path)?,
        };
        self.store.merge(&edit.with, &without, content)
    }

    /// A dirty path as a checkout of HEAD would write it.
    fn head_content(&self, path: &RepoPath) -> Result<Content> {
        let in_head = self.scan.dirty.get(path).and_then(|dirty| dirty.in_head.as_ref());
        let Some(GitEntry { mode, id }) = in_head else { return Ok(Content::Absent) };
        let git = &self.repository.git;
        Ok(match mode.as_str() {
            "160000" => Content::Repository { head: Some(id.clone()) },
            "120000" => {
                Content::Link { blob: self.store.put(&git.run(&["cat-file", "blob", id])?)? }
            }
            _ => {
                let option = [b"--path=", path.bytes()].concat();
                let args = [b"cat-file", &b"--filters"[..], &option, id.as_bytes()];
                let blob = self.store.put(&git.run(&args.map(OsStr::from_bytes))?)?;
                Content::File { blob, executable: mode == "100755" }
            }
        })
    }

    /// Takes the present state of `paths` for the user's. `runs` has what they held before,
    /// where that included a change of the run's.
    pub(crate) fn give_to_user(&mut self, paths: BTreeSet<RepoPath>, runs: &Files) -> Result<()> {
        for path in paths {
            self.ledger.by_products.remove(&path);
            let earlier = self.ledger.user_edits.remove(&path);
            let Some(dirty) = self.scan.dirty.get(&path) else { continue };
            let without = match (runs.get(&path), &earlier) {
                (None, _) => None,
                (Some(content), None) => Some(content.clone()),
                (Some(content), Some(edit)) => self.without_edit(&path, edit, content)?,
            };
            let (with, staged) = (self.scan.files[&path].clone(), dirty.staged.clone());
            self.ledger.user_edits.insert(path, UserEdit { without, with, staged });
        }
        Ok(())
    }

    /// Accounts for what the checks have done to the tree since `before`. A new file is a
    /// by-product. A change to a tracked one, such as a lock file, belongs with the run's work.
    pub(crate) fn note_by_products(&mut self, before: &Files) {
        for path in self.changed_since(before) {
            let Some(dirty) = self.scan.dirty.get(&path) else { continue };
            let now = self.scan.files[&path].clone();
            let is_new = !before.contains_key(&path) && dirty.in_head.is_none();
            if is_new || self.ledger.by_products.contains_key(&path) {
                self.ledger.by_products.insert(path, now);
            } else if let Some(edit) = self.ledger.user_edits.get_mut(&path)
                && before.get(&path) == Some(&edit.with)
            {
                edit.with = now;
            }
        }
    }
}
