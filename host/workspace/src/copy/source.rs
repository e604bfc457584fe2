//! The user's checkout, as the source of one run's copies.

use std::path::{Path, PathBuf};

use ralph_model::{CommitId, Identity, Workflow};
use ralph_process::Sandbox;

use super::limit::LeftOut;
use super::pool::Pool;
use super::slot::{self, Slot};
use crate::disk;
use crate::error::Result;
use crate::files::ConfinedFiles;
use crate::git::command::Git;
use crate::git::repository::Repository;
use crate::path::RepoPath;

/// What copies are made from, and for.
pub struct CopySettings<'a> {
    /// Ralph's own directory.
    pub home: &'a Path,
    /// The run's directory, whose name is its id.
    pub run_dir: &'a Path,
    /// The run's workflow.
    pub workflow: &'a Workflow,
    /// The user's repository, after [`Repository::note_filters`]. It is `None` outside git.
    pub user: Option<Repository>,
    /// The user's project directory, with its links followed.
    pub project: &'a Path,
    /// A sandbox that allows no checkout yet.
    pub sandbox: &'a Sandbox,
    /// The name and address for the run's commits, where they are not git's own.
    pub identity: &'a Identity,
    /// The branch that gets the run's commits, or `None` for a detached HEAD.
    pub branch: Option<String>,
    /// Whether the run keeps clear of the user's files and uncommitted edits, as with `--worktree`.
    pub is_apart: bool,
}

/// What all the copies of one run share. The fields without a comment are [`CopySettings`]' own.
pub(crate) struct CopySource {
    pub run_dir: PathBuf,
    pub workflow: Workflow,
    pub user: Option<Repository>,
    pub project: PathBuf,
    pub sandbox: Sandbox,
    pub identity: Identity,
    pub branch: Option<String>,
    pub is_apart: bool,
    /// The top of the user's checkout.
    pub root: PathBuf,
    /// The files under `root`.
    pub files: ConfinedFiles,
    /// The directory of the project's slots.
    pub slots: PathBuf,
    /// The user's git objects, or `None` outside git.
    pub(super) pool: Option<Pool>,
    /// The outermost files and directories that git does not track.
    pub untracked: Vec<PathBuf>,
    pub left_out: LeftOut,
    /// The files of Ralph's that git is not to see.
    pub own_files: Vec<RepoPath>,
    /// What a copy's git has to ignore: `own_files`, and what is left out.
    pub excluded: Vec<RepoPath>,
}

impl CopySource {
    /// Chooses what to leave out of the copies, and brings the pool of objects up to date.
    pub(crate) fn new(settings: CopySettings<'_>) -> Result<Self> {
        let workflow = settings.workflow;
        let project = settings.project;
        let user = settings.user;
        let root = user.as_ref().map_or(project, |user| &user.root).to_owned();
        let slots = slot::project_dir(&fs_err::canonicalize(settings.home)?, &root);
        let untracked = match &user {
            Some(user) => user.untracked(&[])?,
            None => Vec::from_iter(disk::list(&root)?.into_iter().map(|(name, _)| name.into())),
        };
        let prefix = project.strip_prefix(&root).unwrap_or("".as_ref());
        let left_out = LeftOut::choose(&root, prefix, &untracked, &workflow.worktree);
        let locate = |path: &Path| RepoPath::inside(&root, &project.join(path));
        let own_files = Vec::from_iter(workflow.hidden_files().filter_map(locate));
        let mut excluded = own_files.clone();
        excluded.extend(left_out.all().iter().map(RepoPath::of));
        let may_shrink = !Slot::any_is_held(&slots);
        let open_pool =
            |user: &Repository| Pool::open(slots.join("pool"), &user.common_dir, may_shrink);
        Ok(Self {
            pool: user.as_ref().map(open_pool).transpose()?,
            run_dir: settings.run_dir.to_owned(),
            workflow: workflow.clone(),
            user,
            project: project.to_owned(),
            sandbox: settings.sandbox.clone(),
            identity: settings.identity.clone(),
            branch: settings.branch,
            is_apart: settings.is_apart,
            files: ConfinedFiles::open(&root)?,
            root,
            slots,
            untracked,
            left_out,
            own_files,
            excluded,
        })
    }

    /// Lets a copy's git read the objects that the user's repository has gained. Returns whether it
    /// can then read `commit`.
    pub(crate) fn provide(&self, copy: &Git, commit: &CommitId) -> Result<bool> {
        if let Some(pool) = &self.pool {
            pool.update()?;
        }
        copy.has_object(commit.as_str())
    }

    /// Returns the tip of the run's branch in the user's repository.
    pub(crate) fn users_tip(&self) -> Result<Option<CommitId>> {
        match &self.user {
            Some(user) => user.tip_of(self.branch.as_deref()),
            None => Ok(None),
        }
    }

    /// Returns why the user's files are not those of the run's branch at present, if they are not.
    pub(crate) fn why_not_on_branch(&self) -> Result<Option<String>> {
        match &self.user {
            Some(user) => user.why_not_on(self.branch.as_deref()),
            None => Ok(None),
        }
    }

    /// Returns a git that sees the user's files. Outside git, it uses the copy's stand-in.
    pub(crate) fn users_git(&self, copy: &Repository) -> Git {
        if let Some(user) = &self.user {
            return user.git.clone();
        }
        let mut git = copy.git.with_env("GIT_WORK_TREE", &self.root);
        git.directory.clone_from(&self.root);
        git
    }
}
