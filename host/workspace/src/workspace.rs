//! One run's view of a work tree.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use ralph_model::ports::{Proposal, WorkTree};
use ralph_model::text::list;
use ralph_model::{ChangedFile, Commit, Halt, Problem, Shelf, Since, TreeReport, digest};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::ledger::Ledger;
use crate::path::RepoPath;
use crate::scan::{Files, Scan};
use crate::sign::Signer;
use crate::store::{Content, Store};
use crate::{ConfinedFiles, Repository, Result};

pub struct Workspace {
    pub(crate) repository: Repository,
    pub(crate) run: String,
    pub(crate) prefix: RepoPath,
    /// Artifacts and handoffs, which are nobody's change.
    pub(crate) own_files: BTreeSet<RepoPath>,
    /// From the top of the work tree.
    pub(crate) files: ConfinedFiles,
    pub(crate) git_files: ConfinedFiles,
    /// For private indexes. Of all processes only git can write it.
    pub(crate) scratch: TempDir,
    pub(crate) scratch_files: ConfinedFiles,
    pub(crate) store: Store,
    pub(crate) shelves: PathBuf,
    pub(crate) signer: Option<Signer>,
    pub(crate) ledger: Ledger,
    pub(crate) scan: Scan,
    /// A HEAD, and the paths in which it differs from the run's base. Submodules have a content.
    pub(crate) committed: (Option<String>, BTreeMap<RepoPath, Option<Content>>),
}

/// The work tree at one moment, and all that the run then knew about it.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    pub head: Option<String>,
    pub branch: Option<String>,
    pub index: Content,
    pub files: Files,
    /// The paths that had an uncommitted change of the run's.
    pub run_paths: BTreeSet<RepoPath>,
    pub ledger: Ledger,
}

impl Workspace {
    /// Opens the work tree for the run whose folder is `run_dir`: at its last snapshot or, for
    /// a new run, with all that is uncommitted taken for the user's.
    pub fn open<'a>(
        repository: Repository,
        run_dir: &Path,
        own_files: impl IntoIterator<Item = &'a str>,
        snapshot: Option<&str>,
    ) -> Result<Self, Problem> {
        let store = Store::open(&run_dir.join("snapshots"))?;
        let ledger = match snapshot {
            Some(id) => store.get_json::<Snapshot>(id)?.ledger,
            None => {
                let head = repository.git.head()?;
                Ledger { base: head.clone(), accepted: head, ..Ledger::default() }
            }
        };
        let prefix = repository.prefix();
        let scratch = tempfile::Builder::new().prefix("ralph-git-").tempdir()?;
        let mut workspace = Self {
            run: run_dir.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            own_files: own_files.into_iter().map(|path| prefix.join(path)).collect(),
            prefix,
            files: ConfinedFiles::open(&repository.root)?,
            git_files: ConfinedFiles::open(&repository.git_dir)?,
            scratch_files: ConfinedFiles::open(scratch.path())?,
            scratch,
            store,
            shelves: run_dir.join("shelves"),
            signer: Signer::configured(&repository, &run_dir.join("signing"))?,
            committed: (ledger.base.clone(), BTreeMap::new()),
            ledger,
            scan: Scan::default(),
            repository,
        };
        workspace.exclude_own_files()?;
        workspace.rescan()?;
        if snapshot.is_none() {
            workspace.note_ignored()?;
            workspace
                .give_to_user(workspace.scan.dirty.keys().cloned().collect(), &Files::new())?;
        }
        Ok(workspace)
    }

    /// Says which of the user's uncommitted files are too large for a snapshot, if any.
    pub fn unsaved_files(&self) -> Option<String> {
        let unsaved = self
            .ledger
            .user_edits
            .iter()
            .filter(|(_, edit)| matches!(edit.with, Content::Unsaved { .. }));
        let names = list(unsaved.map(|(path, _)| self.shown(path)));
        (!names.is_empty()).then_some(names)
    }

    pub(crate) fn is_own_file(&self, path: &RepoPath) -> bool {
        self.own_files.contains(path)
    }

    pub(crate) fn shown(&self, path: &RepoPath) -> String {
        path.seen_from(&self.prefix)
    }

    fn shown_all<'a>(&self, paths: impl IntoIterator<Item = &'a RepoPath>) -> Vec<String> {
        paths.into_iter().map(|path| self.shown(path)).collect()
    }

    fn load(&self, snapshot: &str) -> Result<Snapshot> {
        self.store.get_json(snapshot)
    }
}

impl WorkTree for Workspace {
    fn snapshot(&mut self) -> Result<String, Halt> {
        self.rescan()?;
        let is_runs = |path: &&RepoPath| match self.ledger.user_edits.get(path) {
            Some(edit) => edit.without.is_some() || edit.with != self.scan.files[path],
            None => !self.is_by_product(path),
        };
        let run_paths = self.scan.dirty.keys().filter(is_runs).cloned().collect();
        let snapshot = Snapshot {
            head: self.scan.head.clone(),
            branch: self.scan.branch.clone(),
            index: self.store.capture(&self.git_files, &RepoPath::new(b"./index"))?,
            files: self.scan.files.clone(),
            run_paths,
            ledger: self.ledger.clone(),
        };
        Ok(self.store.put_json(&snapshot)?)
    }

    fn fingerprint(&mut self) -> Result<String, Halt> {
        self.rescan()?;
        let files: Vec<_> =
            self.scan.files.iter().filter(|(path, _)| !self.is_by_product(path)).collect();
        Ok(digest(serde_json::to_vec(&files)?))
    }

    fn ignored_files_changed(&mut self, time: Timestamp) -> Result<bool, Halt> {
        Ok(self.has_newer_ignored_file(time)?)
    }

    fn base_commit(&self) -> Option<String> {
        self.ledger.base.clone()
    }

    fn changes(&mut self, since: Since) -> Result<Vec<ChangedFile>, Halt> {
        self.rescan()?;
        Ok(self.list_changes(since)?)
    }

    fn begin_cycle(&mut self) -> Result<(), Halt> {
        self.rescan()?;
        self.ledger.cycle_start = Some(self.run_tree()?);
        Ok(())
    }

    fn settle(&mut self, label: &str, before: &str) -> Result<Vec<String>, Halt> {
        Ok(self.settle_attempt(label, &self.load(before)?)?)
    }

    fn revert(&mut self, label: &str, snapshot: &str) -> Result<Option<Shelf>, Halt> {
        Ok(self.revert_to(label, &self.load(snapshot)?)?)
    }

    fn disown_by_products(&mut self, before: &str) -> Result<(), Halt> {
        self.rescan()?;
        self.note_by_products(&self.load(before)?.files);
        Ok(())
    }

    fn disown_changes(&mut self, before: &str) -> Result<(), Halt> {
        self.rescan()?;
        self.note_ignored()?;
        let mut before = self.load(before)?;
        let mut paths = self.changed_since(&before.files);
        paths.extend(self.ledger.user_edits.keys().cloned());
        before.files.retain(|path, _| before.run_paths.contains(path));
        if before.head != self.scan.head {
            self.ledger.accepted.clone_from(&self.scan.head);
            for difference in self
                .repository
                .git
                .differences(before.head.as_deref(), self.scan.head.as_deref())?
            {
                before.files.remove(&difference.path);
                paths.insert(difference.path);
            }
        }
        Ok(self.give_to_user(paths, &before.files)?)
    }

    fn propose_commit(&mut self, label: &str, message: &str) -> Result<Proposal, Halt> {
        Ok(self.propose(label, message)?)
    }

    fn accept_commits(&mut self) -> Result<Vec<Commit>, Halt> {
        Ok(self.accept()?)
    }

    fn withdraw_commits(&mut self, label: &str) -> Result<Option<String>, Halt> {
        self.rescan()?;
        Ok(self.move_back(label, self.ledger.accepted.clone().as_deref())?)
    }

    fn shelve(&mut self, label: &str, paths: &[String]) -> Result<Option<Shelf>, Halt> {
        Ok(self.shelve_named(label, paths)?)
    }

    fn unshelve(&mut self, shelf: &str) -> Result<bool, Halt> {
        Ok(self.put_back(shelf)?)
    }

    fn ignore(
        &mut self,
        pattern: &str,
        shared: bool,
        keep: &[String],
    ) -> Result<Result<(), String>, Halt> {
        Ok(self.add_ignore_pattern(pattern, shared, keep)?)
    }

    fn report(&mut self) -> Result<TreeReport, Halt> {
        let uncommitted =
            self.changes(Since::LastCommit)?.into_iter().map(|file| file.path).collect();
        let (ledger, head) = (&self.ledger, self.scan.head.as_deref());
        Ok(TreeReport {
            changed: self.list_changes(Since::Run)?,
            uncommitted,
            stranded: self.shown_all(&self.run_changes()?.stranded),
            user_files: self
                .shown_all(ledger.user_edits.keys().filter(|it| self.scan.dirty.contains_key(it))),
            by_products: self
                .shown_all(ledger.by_products.keys().filter(|it| self.is_by_product(it))),
            unchecked_commits: self.repository.git.commits(ledger.accepted.as_deref(), head)?,
        })
    }
}
