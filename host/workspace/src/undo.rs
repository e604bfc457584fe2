//! Undoes a run in place: brings back the branch, the index and the files of a snapshot.

use std::collections::BTreeSet;

use ralph_model::ports::ProjectFiles;
use ralph_model::{Diagnostic, Shelf, SnapshotId};

use crate::path::RepoPath;
use crate::store::Content;
use crate::workspace::Snapshot;
use crate::{Result, Workspace};

/// What would change.
pub struct UndoPlan {
    pub branch: Option<String>,
    pub head: Option<String>,
    pub moves_head: bool,
    pub paths: Vec<String>,
}

pub struct Restored {
    /// Holds the commits that have left the branch.
    pub reference: Option<String>,
    /// Holds the files that were replaced or removed.
    pub shelf: Option<Shelf>,
    /// Too large for a snapshot, or part of a repository inside this one.
    pub not_restored: Vec<String>,
}

impl Workspace {
    pub fn plan_undo(&mut self, snapshot: &SnapshotId) -> Result<UndoPlan, Diagnostic> {
        let target = self.load(snapshot)?;
        if let Some(head) = &target.head
            && self
                .repository
                .git
                .ask(&["cat-file", "-e", head])?
                .is_none()
        {
            let message = format!("the repository no longer has the commit {head}");
            return Err(Diagnostic::new(
                message,
                "Fetch it from a remote or a backup, and try again.",
            ));
        }
        self.rescan()?;
        let mut paths = self.differing(&target);
        paths.extend(self.committed_since(&target)?);
        let moves_head = (&target.head, &target.branch) != (&self.scan.head, &self.scan.branch);
        Ok(UndoPlan {
            paths: self.shown_all(&paths),
            branch: target.branch,
            head: target.head,
            moves_head,
        })
    }

    /// Files that git ignores are left as they are.
    pub fn restore(&mut self, label: &str, snapshot: &SnapshotId) -> Result<Restored, Diagnostic> {
        let target = self.load(snapshot)?;
        self.quit_operation()?;
        let reference = self.restore_head(label, &target)?;
        self.restore_index(&target)?;
        self.ledger = target.ledger.clone();
        self.committed = Default::default();
        self.rescan()?;
        self.claim_unignored(&target.files);
        let shelf = self.shelve_paths(label, self.differing(&target), &target.files)?;
        self.restore_index(&target)?;
        self.refresh_index()?;
        self.rescan()?;
        if !matches!(target.index, Content::File { .. }) {
            self.restore_staging()?;
        }
        let mut missed = self.differing(&target);
        missed.retain(|path| {
            target.files.contains_key(path)
                || self
                    .scan
                    .dirty
                    .get(path)
                    .is_some_and(|it| it.is_nested || it.in_head.is_some())
        });
        let mut not_restored = Vec::new();
        for path in missed {
            if target.files.get(&path) != Some(&self.store.capture(&self.files, &path)?) {
                not_restored.push(self.shown(&path));
            }
        }
        Ok(Restored {
            reference,
            shelf,
            not_restored,
        })
    }

    /// A file of the user's that has only come into git's view since is no difference.
    fn differing(&self, target: &Snapshot) -> BTreeSet<RepoPath> {
        let mut paths = self.changed_since(&target.files);
        paths.retain(|path| {
            target.files.contains_key(path) || !self.ledger.user_edits.contains_key(path)
        });
        paths.extend(
            self.backlog
                .clone()
                .filter(|it| target.files.get(it) != self.scan.files.get(it)),
        );
        paths
    }

    fn restore_head(&self, label: &str, target: &Snapshot) -> Result<Option<String>> {
        let git = &self.repository.git;
        let left = self
            .scan
            .head
            .as_ref()
            .filter(|it| Some(*it) != target.head.as_ref());
        let reference = left.map(|tip| self.keep_commit(label, tip)).transpose()?;
        let name = target
            .branch
            .as_ref()
            .map_or_else(|| "HEAD".to_owned(), |it| format!("refs/heads/{it}"));
        let tip = git.ask(&["rev-parse", "--quiet", "--verify", &name])?;
        if let Some(tip) =
            tip.filter(|it| ![&target.head, &self.scan.head].contains(&&Some(it.clone())))
        {
            self.keep_commit(&format!("{label}-branch"), &tip)?;
        }
        match &target.head {
            Some(head) => {
                git.run(&["update-ref", "--no-deref", "-m", "ralph: undo", &name, head])?
            }
            None => git.run(&["update-ref", "-d", &name])?,
        };
        if target.branch.is_some() {
            git.run(&["symbolic-ref", "HEAD", &name])?;
        }
        Ok(reference)
    }

    fn restore_index(&self, target: &Snapshot) -> Result<()> {
        let Content::File { blob, .. } = &target.index else {
            let git = &self.repository.git;
            return git
                .run(&[
                    "read-tree",
                    "--reset",
                    "-i",
                    &git.tree_ish(target.head.as_deref())?,
                ])
                .map(drop);
        };
        Ok(self
            .git_files
            .write("index".as_ref(), &self.store.get(blob)?)?)
    }
}
