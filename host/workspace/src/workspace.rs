//! A checkout in which a worker's agents run: a copy of the user's or, in place, the user's own.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use ralph_model::checkout::Activity;
use ralph_model::text::list;
use ralph_model::{Diagnostic, SnapshotId, Workflow, digest};
use ralph_process::Sandbox;
use serde::{Deserialize, Serialize};

use crate::activity::TreeActivity;
use crate::copy::{Notes, Origin, Report};
use crate::files::DRAFT_ENDING;
use crate::ledger::Ledger;
use crate::path::RepoPath;
use crate::scan::{Files, Scan};
use crate::sign::Signer;
use crate::store::{Content, Store};
use crate::{ConfinedFiles, Repository, Result, trial};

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
    pub(crate) scratch: ralph_process::Scratch,
    pub(crate) scratch_files: ConfinedFiles,
    pub(crate) store: Store,
    pub(crate) shelves: PathBuf,
    /// Has what a trial has taken out of the checkout.
    pub(crate) trial_dir: PathBuf,
    /// The shell lines of the workflow's checks.
    pub(crate) check_commands: Vec<String>,
    pub(crate) signer: Option<Signer>,
    pub(crate) ledger: Ledger,
    pub(crate) scan: Scan,
    /// `None` in place.
    pub(crate) origin: Option<Origin>,
    pub(crate) report: Arc<Mutex<Report>>,
    /// The files of the latest snapshot.
    saved: Option<Files>,
    /// A HEAD, and the paths in which it differs from the anchor. Submodules have a content.
    pub(crate) committed: (Option<Option<String>>, BTreeMap<RepoPath, Option<Content>>),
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
    /// Opens the user's own checkout for the run whose directory is `run_dir`: at its last snapshot
    /// or, for a new run, with all that is uncommitted taken for the user's. `was_at_rest` says that
    /// no agent has been at work unseen.
    pub fn open_in_place(
        repository: Repository,
        run_dir: &Path,
        workflow: &Workflow,
        snapshot: Option<&SnapshotId>,
        was_at_rest: bool,
    ) -> Result<Self, Diagnostic> {
        let load = |id: &SnapshotId| Store::open(run_dir)?.get_json::<Snapshot>(id.as_str());
        let ledger = snapshot
            .map(load)
            .transpose()?
            .map(|snapshot| snapshot.ledger);
        if ledger.is_none() {
            repository.refuse_to_overwrite(workflow)?;
        }
        let workspace = Self::open(repository, run_dir, workflow, ledger, was_at_rest, None)?;
        if snapshot.is_none() {
            workspace.pin_start()?;
        }
        Ok(workspace)
    }

    /// Opens a copy. Without a ledger, all that is uncommitted in it is the user's.
    pub(crate) fn open_copy(
        repository: Repository,
        run_dir: &Path,
        workflow: &Workflow,
        ledger: Option<Ledger>,
        origin: Origin,
    ) -> Result<Self> {
        // A worktree of format 1 knew other git directories than the copy that has taken its place.
        let is_adopted = |ledger: &Ledger| !ledger.git_dirs.has_own() && !repository.is_stand_in;
        let was_at_rest = !origin.has_slept || ledger.as_ref().is_none_or(is_adopted);
        Self::open(
            repository,
            run_dir,
            workflow,
            ledger,
            was_at_rest,
            Some(origin),
        )
    }

    fn open(
        mut repository: Repository,
        run_dir: &Path,
        workflow: &Workflow,
        ledger: Option<Ledger>,
        was_at_rest: bool,
        origin: Option<Origin>,
    ) -> Result<Self> {
        let is_new = ledger.is_none();
        let git_dirs = repository.protect()?;
        let mut ledger = match ledger {
            Some(ledger) => ledger,
            None => {
                let head = repository.git.head()?;
                Ledger {
                    base: head.clone(),
                    accepted: head,
                    ..Ledger::default()
                }
            }
        };
        if was_at_rest {
            ledger.git_dirs = git_dirs;
        } else {
            repository.disable_hooks_except(&ledger.git_dirs)?;
        }
        let locate = |path: &Path| repository.locate(path);
        let hidden: Vec<_> = workflow.hidden_files().filter_map(locate).collect();
        let artifacts = workflow.artifact_files().map(Path::new).filter_map(locate);
        repository.exclude_paths(&hidden)?;
        let protected = repository.sandbox.protected_paths();
        let scratch = repository.sandbox.scratch()?;
        let mut workspace = Self {
            run: run_dir
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
            own_files: artifacts.chain(hidden).collect(),
            backlog: workflow.backlog().and_then(|it| locate(&it.path)),
            protected: protected.iter().filter_map(|it| locate(it)).collect(),
            prefix: repository.prefix(),
            files: ConfinedFiles::open(&repository.root)?,
            git_files: ConfinedFiles::open(&repository.git_dir)?,
            scratch_files: ConfinedFiles::open(scratch.path())?,
            scratch,
            store: Store::open(run_dir)?,
            shelves: run_dir.join("shelves"),
            trial_dir: match &origin {
                Some(origin) => origin.trial_dir(),
                None => trial::dir_in_place(run_dir, &repository.root)?,
            },
            check_commands: workflow
                .checks
                .iter()
                .map(|check| check.command.clone())
                .collect(),
            signer: Signer::configured(&repository, &run_dir.join("signing"))?,
            committed: Default::default(),
            ledger,
            scan: Scan::default(),
            origin,
            report: Arc::default(),
            saved: None,
            repository,
        };
        trial::end(&mut workspace)?;
        workspace.rescan()?;
        if is_new {
            workspace.note_surroundings()?;
            workspace.ledger.commits_backlog = workspace.is_backlog_committed()?;
            let users = workspace
                .scan
                .dirty
                .keys()
                .filter(|_| !workflow.adopts_changes);
            workspace.give_to_user(users.cloned().collect(), &Files::new())?;
        }
        Ok(workspace)
    }

    /// Has a new run's snapshots share the files that an earlier run has stored.
    pub fn share_snapshots(run_dir: &Path, earlier_run_dir: &Path) -> Result<(), Diagnostic> {
        Ok(Store::share(run_dir, earlier_run_dir)?)
    }

    /// The project's directory in this checkout.
    pub fn project(&self) -> &Path {
        &self.repository.project
    }

    /// The project's files. In a copy they still go by the paths that the user knows.
    pub fn project_files(&self) -> std::io::Result<ConfinedFiles> {
        let files = ConfinedFiles::open(self.project())?;
        Ok(files.seen_through(self.origin.as_ref().map(Origin::view)))
    }

    pub fn activity(&self) -> Arc<dyn Activity> {
        Arc::new(TreeActivity {
            repository: self.repository.clone(),
            own_files: self.own_files.clone(),
        })
    }

    /// `None` in place, where agents write the user's own notes.
    pub fn notes(&self) -> Result<Option<Notes>, Diagnostic> {
        Ok(self.origin.as_ref().map(Origin::notes).transpose()?)
    }

    /// Whether the backlog is tracked, and was unchanged when the run began.
    pub fn commits_backlog(&self) -> bool {
        self.ledger.commits_backlog
    }

    /// The sandbox that it was opened with, now protecting the repository.
    pub fn sandbox(&self) -> &Sandbox {
        &self.repository.sandbox
    }

    /// For after anything that an agent could have written has run.
    pub(crate) fn disable_hooks_of_new_repositories(&self) -> Result<()> {
        Ok(self
            .repository
            .disable_hooks_except(&self.ledger.git_dirs)?)
    }

    fn is_backlog_committed(&self) -> Result<bool> {
        let Some(path) = self
            .backlog
            .as_ref()
            .filter(|it| !self.scan.dirty.contains_key(it))
        else {
            return Ok(false);
        };
        let in_head = format!("HEAD:{}", path.as_path().display());
        Ok(self
            .repository
            .git
            .ask(&["cat-file", "-e", &in_head])?
            .is_some())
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

    pub(crate) fn holds_own_files(&self, directory: &RepoPath) -> bool {
        self.own_files
            .iter()
            .any(|it| it.as_path().starts_with(directory.as_path()))
    }

    pub(crate) fn is_own_file(&self, path: &RepoPath) -> bool {
        path.as_path()
            .extension()
            .is_some_and(|it| it == DRAFT_ENDING)
            || self
                .own_files
                .iter()
                .any(|own| path.as_path().starts_with(own.as_path()))
    }

    pub(crate) fn is_protected(&self, path: &RepoPath) -> bool {
        self.protected
            .iter()
            .any(|it| path.as_path().starts_with(it.as_path()))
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

    pub(crate) fn origin(&self) -> Result<&Origin> {
        let in_place = || {
            Diagnostic::new(
                "this needs a checkout of the run's own",
                "Leave out `--in-place`.",
            )
        };
        Ok(self.origin.as_ref().ok_or_else(in_place)?)
    }

    /// Makes a copy's `.git` usable again. Returns whether it had to be made anew.
    pub(crate) fn repair_git(&mut self, accepted: Option<String>) -> Result<bool> {
        let is_new = self
            .origin()?
            .repair_git(&self.repository, accepted.as_deref())?;
        self.git_files = ConfinedFiles::open(&self.repository.git_dir)?;
        Ok(is_new)
    }

    pub(crate) fn load(&self, snapshot: &SnapshotId) -> Result<Snapshot> {
        self.store.get_json(snapshot.as_str())
    }

    pub(crate) fn capture_state(&mut self) -> Result<Snapshot> {
        let is_runs = |path: &&RepoPath| match self.ledger.user_edits.get(path) {
            Some(edit) => edit.without.is_some() || edit.with != self.scan.files[path],
            None => !self.is_build_artifact(path),
        };
        let run_paths = self.scan.dirty.keys().filter(is_runs).cloned().collect();
        // Only the user's own index is ever put back.
        let index = match self.origin {
            Some(_) => Content::Absent,
            None => self
                .store
                .capture(&self.git_files, &RepoPath::new(b"./index"))?,
        };
        Ok(Snapshot {
            head: self.scan.head.clone(),
            branch: self.scan.branch.clone(),
            index,
            files: self.scan.files.clone(),
            run_paths,
            ledger: self.ledger.clone(),
        })
    }

    pub(crate) fn save_state(&mut self) -> Result<SnapshotId> {
        self.refresh()?;
        let snapshot = self.capture_state()?;
        let id = self.store.put_json(&snapshot)?;
        self.saved = Some(snapshot.files);
        self.report
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .ledger = snapshot.ledger;
        Ok(SnapshotId::new(id))
    }

    /// Committing the files does not change it, and nor does moving the anchor.
    pub(crate) fn digest_of_files(&self) -> Result<String> {
        let files = self.scan.files.iter();
        let files: Vec<_> = files
            .filter(|it| !self.is_build_artifact(it.0) && !self.is_backlog(it.0))
            .collect();
        let anchor = self.ledger.anchor.as_deref().unwrap_or_default();
        let found = digest([anchor.as_bytes(), &serde_json::to_vec(&files)?].concat());
        let alias = self
            .ledger
            .digest_alias
            .as_ref()
            .filter(|alias| alias.found == found);
        Ok(alias.map_or(found, |alias| alias.earlier.clone()))
    }

    /// Compares the files with the accepted commit from here on. Otherwise each scan would cover
    /// all that the run has ever committed.
    pub(crate) fn set_anchor(&mut self) -> Result<()> {
        self.ledger.anchor.clone_from(&self.ledger.accepted);
        self.ledger.digest_alias = None;
        self.committed = Default::default();
        self.rescan()
    }
}

impl Drop for Workspace {
    /// Frees a copy's slot for others, if the latest snapshot has all of its work.
    fn drop(&mut self) {
        let Some(origin) = self.origin.take() else {
            return;
        };
        let is_saved = !self.trial_dir.exists()
            && self.refresh().is_ok()
            && self.scan.head == self.ledger.accepted
            && self
                .saved
                .as_ref()
                .is_none_or(|saved| self.changed_since(saved).is_empty())
            && (self.saved.is_some() || !origin.has_slept);
        if is_saved && origin.slot.set_free().is_ok() {
            let mut report = self.report.lock().unwrap_or_else(PoisonError::into_inner);
            report.origin = origin.worker.number().map(|_| origin);
        }
    }
}
