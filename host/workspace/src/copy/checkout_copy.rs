//! One copy of the user's checkout: filling it, its sandbox, and fetching single files again.

use std::collections::BTreeSet;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use fs_err as fs;
use ralph_model::{CommitId, WorkerId};
use ralph_process::{Protected, View};

use super::export::export_head;
use super::git_dir::{GitDirBuilder, SourceState};
use super::notes::NoteSync;
use super::slot::{LAST_PASS, Slot};
use super::source::CopySource;
use crate::conventions::is_build_output;
use crate::disk::{self, changed_at, remove_all};
use crate::error::{Error, Result};
use crate::files::ConfinedFiles;
use crate::git::objects::Difference;
use crate::git::repository::Repository;
use crate::tree_sync::TreeSync;

/// The slot's file that is written just before the user's ignored files are read.
const IGNORED_READ: &str = "ignored-read";
/// The slot's directory for each note as it was at the last sync.
const NOTES: &str = "notes";
/// Variables that can put a build directory outside the project. If the user's checkout and a copy
/// shared one, each would take the other's output for its own.
const BUILD_VARIABLES: [&str; 2] = ["CARGO_TARGET_DIR", "UV_PROJECT_ENVIRONMENT"];
/// How many times the files are copied if a git command keeps changing them, and the pause in
/// between.
const TRIES: u32 = 5;
const PAUSE: Duration = Duration::from_millis(100);
/// How many of the entries beside the user's checkout get a link beside a copy.
const MOST_SIBLINGS: usize = 1000;

/// One worker's copy of the user's checkout.
pub(crate) struct CheckoutCopy {
    pub source: Arc<CopySource>,
    pub slot: Slot,
    pub worker: WorkerId,
    /// Whether the copy is from before a stop, and has not taken in the user's changes since.
    pub is_resumed: bool,
    /// Whether the copy has only just been made, so that the user cannot have changed much.
    pub is_new: bool,
}

impl CheckoutCopy {
    /// Takes a slot for a worker: the one that has its files, if there is one.
    pub(crate) fn claim(source: &Arc<CopySource>, worker: WorkerId) -> Result<Self> {
        Ok(Self {
            source: Arc::clone(source),
            slot: Slot::claim(&source.slots, &holder(source, worker))?,
            worker,
            is_resumed: false,
            is_new: true,
        })
    }

    /// Marks the slot as having this worker's files, so that no other takes it after a kill.
    pub(crate) fn reserve(&self) -> Result<()> {
        Ok(self
            .slot
            .set_holder(Some(&holder(&self.source, self.worker)))?)
    }

    /// Whether the slot still has this worker's files.
    pub(crate) fn is_intact(&self) -> bool {
        self.slot.is_held_by(&holder(&self.source, self.worker)) && self.root().is_dir()
    }

    /// Returns the top of the copy.
    fn root(&self) -> PathBuf {
        self.slot.tree(&self.source.root)
    }

    /// Returns the branch that the copy has checked out.
    pub(crate) fn branch(&self) -> Option<&str> {
        self.source.branch.as_deref()
    }

    /// Returns the directory in which a trial keeps what it has taken out of the copy.
    pub(crate) fn trial_dir(&self) -> PathBuf {
        self.slot.file("trial")
    }

    /// Returns the mapping between the user's paths and the copy's.
    pub(crate) fn view(&self) -> View {
        View {
            original: self.source.root.clone(),
            copy: self.root(),
            shared: self.source.left_out.shared.clone(),
        }
    }

    /// Whether uncommitted changes pass between this copy and the user's files.
    pub(crate) fn exchanges_files(&self) -> bool {
        self.worker == WorkerId::Lead && !self.source.is_apart
    }

    /// Whether the copy takes in the user's uncommitted changes now. A run that commits does so
    /// only after a stop, since what the user is typing is no part of what it has to check.
    pub(crate) fn follows_files(&self) -> bool {
        let commits = self.source.workflow.ralph_commits();
        self.exchanges_files() && (self.is_resumed || !commits)
    }

    /// Returns the builder of the copy's `.git`, or `None` outside git.
    pub(crate) fn git_dir(&self) -> Option<GitDirBuilder<'_>> {
        Some(GitDirBuilder {
            user: self.source.user.as_ref()?,
            pool: self.source.pool.as_ref()?,
            slot: &self.slot,
            root: self.root(),
        })
    }

    /// Returns the copy as a repository, in a sandbox that shows it instead of the user's checkout.
    pub(crate) fn repository(&self) -> Result<Repository> {
        let source = &self.source;
        let root = self.root();
        let view = self.view();
        let mut sandbox = source.sandbox.viewing(view.clone());
        if let Some(number) = self.worker.number() {
            let name = format!("{}-{number}", disk::file_name(&source.run_dir));
            sandbox = sandbox
                .for_worker(&name)
                .map_err(|it| Error::Sandbox(it.into()))?;
        }
        for variable in self.build_variables() {
            sandbox = sandbox.redirecting(variable, self.slot.file(&variable.to_lowercase()));
        }
        sandbox = sandbox.showing(source.pool.as_ref().map(|pool| &pool.directory));
        if !sandbox.mounts_copies() {
            // The links to the user's sibling directories are there.
            sandbox = sandbox.showing(root.parent());
        }
        let project = view.in_copy(&source.project);
        let config_files = source.workflow.config_files.iter();
        let in_copy = BTreeSet::from_iter(config_files.map(|it| view.in_copy(&project.join(it))));
        sandbox = sandbox.protecting(in_copy.into_iter().map(Protected::new).collect());
        fs::create_dir_all(&project)?;
        let mut repository = if source.user.is_some() {
            let mut repository = Repository::at(&root, project, sandbox);
            // Nobody else is using the copy's index, so `git status` may keep it up to date.
            repository.git = repository.git.with_env("GIT_OPTIONAL_LOCKS", "1");
            repository
        } else {
            Repository::stand_in_without(&project, &source.run_dir, sandbox, &source.excluded)?
        };
        repository.commit_as(&source.identity);
        Ok(repository)
    }

    /// Makes the copy like `original`, which is the user's checkout or the lead's, and returns it.
    /// Outside git there is no `original`, and the user's directory is copied.
    pub(crate) fn fill(&self, original: Option<&Repository>) -> Result<Repository> {
        let source = &self.source;
        let root = self.root();
        tracing::debug!(copy = %root.display(), "filling a copy");
        self.slot.set_holder(None)?;
        remove_all(&self.slot.file(NOTES))?;
        remove_all(&self.trial_dir())?;
        self.slot.touch(IGNORED_READ)?;
        let mut skipped = source.left_out.all();
        skipped.extend(original.map(|_| ".git".into()));
        let from = original.map_or(&source.root, |it| &it.root);
        // A copy that is mounted at the user's path needs no path in it replaced.
        let is_mounted = source.sandbox.mounts_copies();
        let relocated = match original {
            _ if is_mounted => Vec::new(),
            Some(original) if *from != source.root => original.untracked(&[])?,
            _ => source.untracked.clone(),
        };
        let (sender, work_dirs) = std::sync::mpsc::channel();
        let sync = TreeSync {
            repositories: Some(&sender),
            skipped: &skipped,
            relocated: &relocated,
            should_touch: !source.left_out.rebuilt.is_empty()
                || self.build_variables().next().is_some(),
            ..TreeSync::new(from, &root)
        };
        let state = self.copy_files(sync, original)?;
        for path in &source.left_out.shared {
            self.share(path)?;
        }
        if !is_mounted {
            link_siblings(&source.root, &root)?;
        }
        let git_dir = self.git_dir();
        if let (Some(git_dir), Some(state)) = (&git_dir, &state) {
            git_dir.build(state.repository, self.branch(), state.head.as_ref())?;
        }
        let mut repository = self.repository()?;
        repository.work_dirs = Some(work_dirs.try_iter().collect());
        repository.git.has_filters = source.user.as_ref().is_some_and(|it| it.git.has_filters);
        repository.exclude_paths(&source.excluded)?;
        if let (Some(git_dir), Some(state)) = (&git_dir, &state) {
            git_dir.copy_index(state, &repository.git)?;
        }
        Ok(repository)
    }

    /// Copies the files, and meanwhile reads the HEAD and the index that go with them. It tries
    /// again if a git command was at work in `original`.
    fn copy_files<'a>(
        &self,
        mut sync: TreeSync<'_>,
        original: Option<&'a Repository>,
    ) -> Result<Option<SourceState<'a>>> {
        let mut state = None;
        for _ in 0..TRIES {
            let before = original.map(git_activity);
            sync.last_pass = self.slot.time_of(LAST_PASS);
            state = std::thread::scope(|scope| {
                let copying = scope.spawn(|| sync.copy_all());
                // Git is started here, since a process ends with the thread that started it.
                let state = original.map(SourceState::read).transpose();
                copying
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
                state
            })?;
            self.slot.touch(LAST_PASS)?;
            let was_locked = matches!(before, Some([Some(_), ..]));
            if !was_locked && before == original.map(git_activity) {
                break;
            }
            tracing::debug!("git was at work in the checkout while it was copied");
            std::thread::sleep(PAUSE);
        }
        Ok(state)
    }

    /// Makes the copy's `.git` usable: without stale locks, or else anew at the accepted commit.
    /// Returns whether it had to be made anew.
    pub(crate) fn repair_git(
        &self,
        repository: &Repository,
        accepted: Option<&CommitId>,
    ) -> Result<bool> {
        let Some(git_dir) = self.git_dir() else {
            return Ok(false);
        };
        let is_sound = git_dir.is_sound();
        if is_sound {
            git_dir.unlock()?;
        } else {
            tracing::debug!("making a copy's repository anew");
            git_dir.build(git_dir.user, self.branch(), accepted)?;
            repository.exclude_paths(&self.source.excluded)?;
        }
        if !repository.git_dir.join("index").exists() && accepted.is_some() {
            git_dir.restore_index()?;
            repository.git.run("reset --quiet --mixed", &[])?;
        }
        Ok(!is_sound)
    }

    /// Whether the user's checkout has something at this path that the copy would get.
    pub(crate) fn has_original(&self, path: &Path) -> bool {
        let is_left_out = self
            .source
            .left_out
            .all()
            .iter()
            .any(|it| path.starts_with(it));
        !is_left_out && disk::exists(&self.source.root.join(path))
    }

    /// Copies one of the user's ignored files or directories again. Returns whether there is any.
    pub(crate) fn copy_again(&self, path: &Path) -> Result<bool> {
        if self.source.left_out.shared.iter().any(|it| it == path) {
            return self.share(path).map(|()| true);
        }
        let skipped = self.source.left_out.all();
        Ok(self.has_original(path) && self.sync_from_user(&self.root(), &skipped).copy(path)?)
    }

    /// Copies the ignored files that the user has changed since they were last read. Returns
    /// whether there were any.
    pub(crate) fn update_ignored(&self) -> Result<bool> {
        let (Some(user), Some(since)) = (&self.source.user, self.slot.time_of(IGNORED_READ)) else {
            return Ok(false);
        };
        self.slot.touch(IGNORED_READ)?;
        let skipped = Vec::from_iter(self.source.excluded.iter().map(|it| it.to_path_buf()));
        let root = self.root();
        let mut sync = self.sync_from_user(&root, &skipped);
        sync.changed_since = Some(since);
        let mut has_copied = false;
        for path in user.untracked(&["--ignored", "--exclude-standard"])? {
            let is_skipped =
                is_build_output(&path) || skipped.iter().any(|it| path.starts_with(it));
            if !is_skipped && disk::has_no_links(&disk::parent_in(&root, &path)) {
                has_copied |= sync.copy(&path)?;
            }
        }
        Ok(has_copied)
    }

    /// Prepares to copy single paths of the user's checkout into the copy at `root`.
    fn sync_from_user<'a>(&'a self, root: &'a Path, skipped: &'a [PathBuf]) -> TreeSync<'a> {
        let mut sync = TreeSync::new(&self.source.root, root);
        sync.skipped = skipped;
        if !self.source.sandbox.mounts_copies() {
            sync.relocated = &self.source.untracked;
        }
        sync
    }

    /// Stores the copy's HEAD in the user's repository as `reference`, with the submodules' commits
    /// that `differences` refer to.
    pub(crate) fn export(
        &self,
        repository: &Repository,
        reference: &str,
        differences: &[Difference],
    ) -> Result<()> {
        match &self.source.user {
            Some(user) => export_head(repository, user, reference, differences),
            None => Ok(()),
        }
    }

    pub(crate) fn notes(&self) -> Result<NoteSync> {
        let source = &self.source;
        let notes = source.workflow.notes.values();
        let paths = notes.map(|note| source.project.join(&note.path));
        let from_top = |path: PathBuf| Some(path.strip_prefix(&source.root).ok()?.to_owned());
        Ok(NoteSync {
            users: ConfinedFiles::open(&source.root)?,
            copy: ConfinedFiles::open(&self.root())?,
            paths: paths.filter_map(from_top).collect(),
            bases: self.slot.file(NOTES),
        })
    }

    /// Puts a mount point, or else a link, where the copy lacks data that agents may read.
    fn share(&self, path: &Path) -> Result<()> {
        let original = self.source.root.join(path);
        let place = self.root().join(path);
        remove_all(&place)?;
        if !self.source.sandbox.mounts_copies() {
            fs::os::unix::fs::symlink(original, place)?;
        } else if original.is_dir() {
            fs::create_dir(place)?;
        } else {
            fs::write(place, "")?;
        }
        Ok(())
    }

    /// Yields those of [`BUILD_VARIABLES`] that name a directory outside the user's checkout.
    fn build_variables(&self) -> impl Iterator<Item = &'static str> {
        BUILD_VARIABLES.into_iter().filter(|name| {
            let directory = PathBuf::from(std::env::var_os(name).unwrap_or_default());
            directory.is_absolute() && !directory.starts_with(&self.source.root)
        })
    }
}

/// Returns the name by which a slot knows a worker: `RUN/NUMBER`.
fn holder(source: &CopySource, worker: WorkerId) -> String {
    let run = disk::file_name(&source.run_dir);
    format!("{run}/{}", worker.number().unwrap_or(0))
}

/// Returns the times of `index.lock`, `index` and `HEAD`, which change whenever a git command
/// changes the checkout's files.
fn git_activity(repository: &Repository) -> [Option<SystemTime>; 3] {
    let time = |name| Some(changed_at(&repository.git_dir.join(name).metadata().ok()?));
    ["index.lock", "index", "HEAD"].map(time)
}

/// Gives a copy's parent directory links to what lies beside the original, so that a path such as
/// `../library` leads to the same place from both.
fn link_siblings(original: &Path, copy: &Path) -> std::io::Result<()> {
    let (Some(from), Some(to)) = (original.parent(), copy.parent()) else {
        return Ok(());
    };
    let names = disk::entries(from).map(|entry| entry.file_name());
    let names = names.filter(|name| !name.as_bytes().starts_with(b".git"));
    for name in names.take(MOST_SIBLINGS) {
        if !disk::exists(&to.join(&name)) {
            fs::os::unix::fs::symlink(from.join(&name), to.join(&name))?;
        }
    }
    Ok(())
}
