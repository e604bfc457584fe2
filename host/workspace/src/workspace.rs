//! One run's view of a work tree.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use ralph_model::ports::{Merger, Proposal, Settled, Unsettled, WorkTree};
use ralph_model::text::list;
use ralph_model::{
    ChangedFile, Commit, Halt, Patch, Problem, Shelf, Since, TreeReport, Workflow, digest,
};
use ralph_process::Sandbox;
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::files::DRAFT_ENDING;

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
    /// Artifacts, notes and logs, which are nobody's change.
    pub(crate) own_files: BTreeSet<RepoPath>,
    pub(crate) backlog: Option<RepoPath>,
    /// Ralph's configuration, and hooks that lie in the work tree.
    pub(crate) protected: BTreeSet<RepoPath>,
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
    /// The branch that it was on when it was opened, on which workers land.
    pub(crate) target: Option<String>,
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
    /// a new run, with all that is uncommitted taken for the user's. `was_at_rest` says that no
    /// agent has been at work unseen.
    pub fn open(
        mut repository: Repository,
        run_dir: &Path,
        workflow: &Workflow,
        snapshot: Option<&str>,
        was_at_rest: bool,
    ) -> Result<Self, Problem> {
        if snapshot.is_none() {
            refuse_to_overwrite(&repository, workflow)?;
        }
        let git_folders = repository.protect()?;
        let store = Store::open(&run_dir.join("snapshots"))?;
        let mut ledger = match snapshot {
            Some(id) => store.get_json::<Snapshot>(id)?.ledger,
            None => {
                let head = repository.git.head()?;
                Ledger { base: head.clone(), accepted: head, ..Ledger::default() }
            }
        };
        if was_at_rest {
            ledger.git_folders = git_folders;
        } else {
            repository.disarm_all_but(&ledger.git_folders)?;
        }
        let locate = |path: &Path| {
            let path = repository.project.join(path);
            path.strip_prefix(&repository.root).ok().map(|it| RepoPath::default().join(it))
        };
        let hidden: BTreeSet<_> = workflow.hidden_files().filter_map(locate).collect();
        let artifacts = workflow.artifact_files().map(Path::new).filter_map(locate);
        let scratch = tempfile::Builder::new().prefix("ralph-git-").tempdir()?;
        let mut workspace = Self {
            run: run_dir.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            own_files: artifacts.chain(hidden.clone()).collect(),
            backlog: workflow.backlog().and_then(|it| locate(&it.path)),
            protected: repository
                .sandbox
                .protected_paths()
                .iter()
                .filter_map(|it| locate(it))
                .collect(),
            prefix: repository.prefix(),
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
            target: None,
            repository,
        };
        workspace.exclude(hidden.iter())?;
        workspace.rescan()?;
        workspace.target.clone_from(&workspace.scan.branch);
        if snapshot.is_none() {
            workspace.note_surroundings()?;
            workspace.ledger.commits_backlog = workspace.is_backlog_committed()?;
            let users = workspace.scan.dirty.keys().filter(|_| !workflow.adopts_changes);
            workspace.give_to_user(users.cloned().collect(), &Files::new())?;
            if !workspace.repository.is_ralphs_worktree() {
                workspace.pin_start()?;
            }
        }
        Ok(workspace)
    }

    /// Whether the backlog is tracked, and was unchanged when the run began.
    pub fn commits_backlog(&self) -> bool {
        self.ledger.commits_backlog
    }

    /// The commit that a snapshot of the run in `run_dir` was at.
    pub fn head_at(run_dir: &Path, snapshot: &str) -> Result<Option<String>, Problem> {
        Ok(Store::open(&run_dir.join("snapshots"))?.get_json::<Snapshot>(snapshot)?.head)
    }

    /// The sandbox that it was opened with, now protecting the repository.
    pub fn sandbox(&self) -> &Sandbox {
        &self.repository.sandbox
    }

    /// For after anything that an agent could have written has run.
    pub(crate) fn disarm_new_repositories(&self) -> Result<()> {
        Ok(self.repository.disarm_all_but(&self.ledger.git_folders)?)
    }

    fn is_backlog_committed(&self) -> Result<bool> {
        let Some(path) = self.backlog.as_ref().filter(|it| !self.scan.dirty.contains_key(it))
        else {
            return Ok(false);
        };
        let in_head = format!("HEAD:{}", path.as_path().display());
        Ok(self.repository.git.ask(&["cat-file", "-e", &in_head])?.is_some())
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

    /// Names what git ignores, and so no snapshot has, if there is any such thing.
    pub fn ignored_files(&self) -> Option<String> {
        let names = list(
            self.ledger
                .ignored
                .iter()
                .filter(|it| !self.holds_own_files(it) && !self.scan.files.contains_key(it))
                .map(|it| self.shown(it)),
        );
        (!names.is_empty()).then_some(names)
    }

    pub(crate) fn holds_own_files(&self, folder: &RepoPath) -> bool {
        self.own_files.iter().any(|it| it.as_path().starts_with(folder.as_path()))
    }

    pub(crate) fn is_own_file(&self, path: &RepoPath) -> bool {
        path.as_path().extension().is_some_and(|it| it == DRAFT_ENDING)
            || self.own_files.iter().any(|own| path.as_path().starts_with(own.as_path()))
    }

    pub(crate) fn is_protected(&self, path: &RepoPath) -> bool {
        self.protected.iter().any(|it| path.as_path().starts_with(it.as_path()))
    }

    pub(crate) fn is_backlog(&self, path: &RepoPath) -> bool {
        self.backlog.as_ref() == Some(path)
    }

    pub(crate) fn shown(&self, path: &RepoPath) -> String {
        path.seen_from(&self.prefix)
    }

    pub(crate) fn shown_all<'a>(
        &self,
        paths: impl IntoIterator<Item = &'a RepoPath>,
    ) -> Vec<String> {
        paths.into_iter().map(|path| self.shown(path)).collect()
    }

    pub(crate) fn load(&self, snapshot: &str) -> Result<Snapshot> {
        self.store.get_json(snapshot)
    }
}

impl WorkTree for Workspace {
    fn snapshot(&mut self) -> Result<String, Halt> {
        self.refresh()?;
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
        self.refresh()?;
        let files: Vec<_> = self
            .scan
            .files
            .iter()
            .filter(|(path, _)| !self.is_by_product(path) && !self.is_backlog(path))
            .collect();
        Ok(digest(serde_json::to_vec(&files)?))
    }

    fn ignored_files_changed(&mut self, time: Timestamp) -> Result<bool, Halt> {
        Ok(self.has_newer_ignored_file(time)?)
    }

    fn last_change(&mut self) -> Result<Option<Timestamp>, Halt> {
        Ok(self.newest_change()?)
    }

    fn operation_in_progress(&self) -> Option<&'static str> {
        self.repository.operation_in_progress()
    }

    fn head(&self) -> Option<String> {
        self.scan.head.clone()
    }

    fn base_commit(&self) -> Option<String> {
        self.ledger.base.clone()
    }

    fn changes(&mut self, since: Since) -> Result<Vec<ChangedFile>, Halt> {
        self.refresh()?;
        Ok(self.list_changes(since)?)
    }

    fn patches(&mut self, since: Since) -> Result<Vec<Patch>, Halt> {
        self.refresh()?;
        Ok(self.list_patches(since)?)
    }

    fn pending_commits(&mut self) -> Result<Vec<Commit>, Halt> {
        Ok(self.unaccepted_commits()?)
    }

    fn pending_patches(&mut self) -> Result<Vec<Patch>, Halt> {
        Ok(self.list_pending_patches()?)
    }

    fn begin_cycle(&mut self) -> Result<(), Halt> {
        self.refresh()?;
        self.ledger.cycle_start = Some(self.run_tree()?);
        self.ledger.stranded_at_cycle_start = self.stranded_files()?;
        Ok(())
    }

    fn settle(&mut self, label: &str, attempt: &Unsettled) -> Result<Settled, Halt> {
        Ok(self.settle_attempt(label, &self.load(&attempt.snapshot_before)?, attempt)?)
    }

    fn shelve_since(&mut self, label: &str, snapshot: &str) -> Result<Option<Shelf>, Halt> {
        // A rebase has left the branch, and only going back brings the run onto it again.
        if self.repository.operation_in_progress() == Some("rebase") {
            self.repository.git.ask(&["rebase", "--abort"])?;
        }
        self.quit_operation()?;
        Ok(self.shelve_changes_since(label, &self.load(snapshot)?, |_| true)?)
    }

    fn disown_by_products(&mut self, before: &str) -> Result<(), Halt> {
        self.disarm_new_repositories()?;
        self.rescan()?;
        let before = self.load(before)?;
        // Checks make no commits, so a person has been at work.
        if before.head != self.scan.head {
            return Ok(self.give_changes_to_user(before).map(drop)?);
        }
        Ok(self.note_by_products(&before)?)
    }

    fn disown_changes(&mut self, before: &str) -> Result<Option<String>, Halt> {
        self.rescan()?;
        Ok(self.give_changes_to_user(self.load(before)?)?)
    }

    fn propose_commit(
        &mut self,
        label: &str,
        message: &str,
        backlog: Option<&[u8]>,
    ) -> Result<Proposal, Halt> {
        Ok(self.propose(label, message, backlog)?)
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

    fn merger(&mut self) -> Option<&mut dyn Merger> {
        if self.repository.is_stand_in { None } else { Some(self) }
    }

    fn report(&mut self) -> Result<TreeReport, Halt> {
        let uncommitted =
            self.changes(Since::LastCommit)?.into_iter().map(|file| file.path).collect();
        let ledger = &self.ledger;
        let is_present =
            |path: &&RepoPath| self.scan.dirty.contains_key(path) && !self.is_backlog(path);

        Ok(TreeReport {
            changed: self.list_changes(Since::Run)?,
            uncommitted,
            stranded: self.shown_all(&self.run_changes()?.stranded),
            user_files: self.shown_all(ledger.user_edits.keys().filter(is_present)),
            by_products: self
                .shown_all(ledger.by_products.keys().filter(|it| self.is_by_product(it))),
            new_ignored: self.shown_all(&self.newly_ignored()?),
            unchecked_commits: self.unaccepted_commits()?,
        })
    }
}

/// Git is told to ignore what Ralph writes, so a file that it still sees is the user's.
fn refuse_to_overwrite(repository: &Repository, workflow: &Workflow) -> Result<(), Problem> {
    let files = workflow.contracts().filter(|it| !it.is_deliverable).flat_map(|it| it.files());
    let outside = Vec::from_iter(files.map(PathBuf::from).filter(|it| !it.starts_with(".agent")));
    match &repository.listed("--cached", &outside)?[..] {
        [] => Ok(()),
        files => Err(Problem::new(
            format!("an artifact would take the place of your {}", ralph_model::text::list(files)),
            "Give it a path under `.agent/` in `artifacts.toml`, or move the file away.",
        )),
    }
}
