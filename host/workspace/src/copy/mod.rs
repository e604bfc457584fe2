//! A run's own checkouts: copies of the user's, which are reused from run to run.

pub(crate) mod exchange;
mod export;
mod git_dir;
pub(crate) mod limit;
pub(crate) mod mirror;
mod notes;
mod origin;
mod pool;
pub(crate) mod rebase;
mod renames;
pub(crate) mod repair;
pub(crate) mod setup;
mod slot;
mod workers;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ralph_model::{Diagnostic, Halt, Identity, SnapshotId, WorkerId, Workflow};
use ralph_process::Sandbox;

use self::git_dir::GitDir;
pub use self::limit::LeftOut;
pub use self::notes::Notes;
pub(crate) use self::origin::Origin;
use self::pool::Pool;
pub use self::slot::Slot;
pub(crate) use self::workers::Report;
pub use self::workers::WorkerCopies;
use crate::git::Git;
use crate::path::RepoPath;
use crate::store::Store;
use crate::workspace::Snapshot;
use crate::{ConfinedFiles, Repository, Result, Workspace};

/// In a slot: written when the copy was last made like its source.
const LAST_PASS: &str = "mirrored";

/// What copies are made from, and for.
pub struct CopySettings<'a> {
    /// Ralph's own directory.
    pub home: &'a Path,
    pub run_dir: &'a Path,
    pub workflow: &'a Workflow,
    /// The repository, with its filters noted. `None` outside git.
    pub user: Option<Repository>,
    /// The user's project directory, with its links followed.
    pub project: &'a Path,
    /// It allows no checkout yet.
    pub sandbox: &'a Sandbox,
    pub identity: &'a Identity,
    /// The branch that gets the run's commits. `None` for a detached HEAD.
    pub branch: Option<String>,
    /// Whether the run keeps clear of the user's files and uncommitted edits, as with `--worktree`.
    pub is_apart: bool,
}

/// Makes one run's copies of the user's checkout.
pub struct Copies {
    run: String,
    run_dir: PathBuf,
    workflow: Workflow,
    pub(crate) user: Option<Repository>,
    /// The top of the user's checkout, and its files.
    root: PathBuf,
    files: ConfinedFiles,
    project: PathBuf,
    sandbox: Sandbox,
    identity: Identity,
    branch: Option<String>,
    is_apart: bool,
    /// The directory of the project's slots.
    slots: PathBuf,
    pool: Option<Pool>,
    has_filters: bool,
    /// The outermost files and directories that git does not track.
    untracked: Vec<PathBuf>,
    left_out: LeftOut,
    /// What a copy's git has to ignore: Ralph's own files, and what is left out.
    excluded: Vec<RepoPath>,
}

impl Copies {
    /// Looks at the user's checkout, and copies nothing yet.
    pub fn new(settings: CopySettings<'_>) -> Result<Arc<Self>, Diagnostic> {
        let CopySettings {
            home,
            run_dir,
            workflow,
            user,
            project,
            ..
        } = settings;
        let root = user.as_ref().map_or(project, |user| &user.root).to_owned();
        let slots = slot::project_dir(&fs_err::canonicalize(home)?, &root);
        let untracked = match &user {
            Some(user) => user.untracked()?,
            None => mirror::list(&root)?
                .into_iter()
                .map(|(name, _)| name.into())
                .collect(),
        };
        let prefix = project.strip_prefix(&root).unwrap_or("".as_ref());
        let left_out = LeftOut::choose(&root, prefix, &untracked, &workflow.worktree);
        let own_files = workflow.hidden_files().map(|path| project.join(path));
        let own_files = own_files.filter_map(|it| Some(it.strip_prefix(&root).ok()?.to_owned()));
        let excluded = own_files
            .chain(left_out.all())
            .map(|it| RepoPath::default().join(it))
            .collect();
        let may_shrink = !Slot::any_is_held(&slots);
        let pool = user
            .as_ref()
            .map(|it| Pool::open(slots.join("pool"), &it.common_dir, may_shrink));
        let has_filters = user.as_ref().is_some_and(|it| it.git.has_filters);
        Ok(Arc::new(Self {
            run: run_dir
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned(),
            run_dir: run_dir.to_owned(),
            workflow: workflow.clone(),
            files: ConfinedFiles::open(&root)?,
            project: project.to_owned(),
            sandbox: settings.sandbox.clone(),
            identity: settings.identity.clone(),
            branch: settings.branch,
            is_apart: settings.is_apart,
            pool: pool.transpose()?,
            user,
            root,
            slots,
            has_filters,
            untracked,
            left_out,
            excluded,
        }))
    }

    pub fn left_out(&self) -> &LeftOut {
        &self.left_out
    }

    /// Opens the lead's copy: a new one like the user's checkout, or the one at `snapshot`.
    pub fn open_lead(self: &Arc<Self>, snapshot: Option<&SnapshotId>) -> Result<Workspace, Halt> {
        let origin = self.claim(WorkerId::Lead)?;
        if let Some(snapshot) = snapshot {
            return Ok(self.resume(origin, self.user.as_ref(), snapshot)?);
        }
        if let Some(user) = &self.user {
            user.refuse_to_overwrite(&self.workflow)?;
            user.exclude_paths(&self.excluded[..self.excluded.len() - self.left_out.all().len()])?;
        }
        let repository = origin.fill(self.user.as_ref())?;
        if let Some(tip) = self.users_tip()?.filter(|_| self.is_apart) {
            let git = &repository.git;
            git.run(&[
                "reset",
                "--quiet",
                "--hard",
                "--no-recurse-submodules",
                &tip,
                "--",
            ])?;
            let wanted = self
                .workflow
                .worktree
                .copy
                .iter()
                .flat_map(|pattern| ["-e", pattern]);
            git.run(&Vec::from_iter(
                ["clean", "--quiet", "-fd"].into_iter().chain(wanted),
            ))?;
            fs_err::create_dir_all(&repository.project)?;
        }
        Ok(self.begin(origin, repository)?)
    }

    /// Takes over a linked worktree in which a run of format 1 had this worker, with all that it holds.
    pub fn adopt_worktree(
        self: &Arc<Self>,
        worker: WorkerId,
        directory: &Path,
    ) -> Result<(), Diagnostic> {
        let Some(user) = &self.user else {
            return Ok(());
        };
        let found = Repository::discover(directory, &self.sandbox)
            .ok()
            .flatten();
        if let Some(worktree) =
            found.filter(|it| it.root == directory && it.common_dir == user.common_dir)
        {
            let origin = self.claim(worker)?;
            origin.fill(Some(&worktree))?;
            origin.slot.set_holder(Some(&self.holder(worker)))?;
            mirror::remove_all(directory)?;
        }
        user.forget_worktree(directory)
    }

    fn claim(self: &Arc<Self>, worker: WorkerId) -> Result<Origin> {
        let slot = Slot::claim(&self.slots, &self.holder(worker))?;
        Ok(Origin {
            copies: Arc::clone(self),
            slot,
            worker,
            has_slept: false,
            is_new: true,
        })
    }

    fn holder(&self, worker: WorkerId) -> String {
        format!("{}/{}", self.run, worker.number().unwrap_or(0))
    }

    /// Opens a copy that has just been filled. All that is uncommitted in it is the user's.
    fn begin(&self, origin: Origin, repository: Repository) -> Result<Workspace> {
        let mut copy =
            Workspace::open_copy(repository, &self.run_dir, &self.workflow, None, origin)?;
        // The first scan has noted what is on disk in the index, which the slot's next use can reuse.
        let origin = copy.origin()?;
        let git_dir = self
            .git_dir(&origin.slot, &copy.repository.root)
            .filter(|_| !self.is_apart);
        git_dir.iter().try_for_each(GitDir::save_index)?;
        let users = copy
            .scan
            .files
            .iter()
            .filter(|(path, _)| !copy.is_backlog(path));
        copy.ledger.synced = users
            .map(|(path, content)| (path.clone(), content.clone()))
            .collect();
        setup::run_configured(&mut copy)?;
        self.reserve(&copy).map(|()| copy)
    }

    /// Opens a copy as its worker left it or, if another has had its slot, makes it anew.
    fn resume(
        &self,
        mut origin: Origin,
        source: Option<&Repository>,
        id: &SnapshotId,
    ) -> Result<Workspace> {
        let snapshot: Snapshot = Store::open(&self.run_dir)?.get_json(id.as_str())?;
        let is_intact =
            origin.slot.is_held_by(&self.holder(origin.worker)) && origin.root().is_dir();
        if !is_intact {
            origin.fill(source)?;
        }
        origin.has_slept = true;
        origin.is_new = false;
        let repository = origin.repository()?;
        let mut ledger = snapshot.ledger.clone();
        origin.repair_git(&repository, ledger.accepted.as_deref())?;
        if !is_intact {
            // The first look at the new copy compares it with nothing.
            ledger.anchor = repository.git.head()?;
        }
        let mut copy = Workspace::open_copy(
            repository,
            &self.run_dir,
            &self.workflow,
            Some(ledger),
            origin,
        )?;
        copy.forget_lost_cycle_start()?;
        if !is_intact {
            let git_dirs = copy.ledger.git_dirs.clone();
            repair::roll_back(&mut copy, snapshot)?;
            copy.ledger.git_dirs = git_dirs;
            copy.note_ignored();
            if !setup::run_configured(&mut copy)? && copy.ledger.has_installed {
                setup::install_locked(&mut copy)?;
            }
        }
        self.reserve(&copy).map(|()| copy)
    }

    fn reserve(&self, copy: &Workspace) -> Result<()> {
        let origin = copy.origin()?;
        Ok(origin.slot.set_holder(Some(&self.holder(origin.worker)))?)
    }

    fn git_dir<'a>(&'a self, slot: &'a Slot, root: &'a Path) -> Option<GitDir<'a>> {
        Some(GitDir {
            user: self.user.as_ref()?,
            pool: self.pool.as_ref()?,
            slot,
            root,
        })
    }

    /// Sees that a copy can read a commit of the user's repository. Returns whether it can.
    fn provide(&self, copy: &Git, commit: &str) -> Result<bool> {
        self.pool.iter().try_for_each(Pool::update)?;
        copy.has_object(commit)
    }

    fn users_tip(&self) -> Result<Option<String>> {
        self.user
            .as_ref()
            .map_or(Ok(None), |user| user.tip_of(self.branch.as_deref()))
    }

    /// Why the user's files are not those of the run's branch at present.
    fn why_elsewhere(&self) -> Result<Option<String>> {
        self.user
            .as_ref()
            .map_or(Ok(None), |user| user.why_not_on(self.branch.as_deref()))
    }

    /// A git that sees the user's files. Outside git, that is the copy's stand-in.
    fn users_git(&self, copy: &Repository) -> Git {
        self.user.as_ref().map_or_else(
            || {
                let mut git = copy.git.with_env("GIT_WORK_TREE", &self.root);
                git.directory.clone_from(&self.root);
                git
            },
            |user| user.git.clone(),
        )
    }
}
