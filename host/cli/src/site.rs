//! Where a run would work, and whether it can. Nothing here changes anything on disk.

use std::path::PathBuf;

use ralph_config::{Flags, Mode};
use ralph_model::{Committer, Problem, Workflow};
use ralph_process::Sandbox;
use ralph_workspace::{Repository, WorkTreeLock};

use crate::machine::Machine;

pub(crate) struct Site {
    /// `None` outside git.
    pub repository: Option<Repository>,
    /// The top of the work tree.
    pub root: PathBuf,
    pub sandbox: Sandbox,
}

impl Site {
    pub(crate) fn survey(
        machine: &Machine,
        workflow: &Workflow,
        flags: &Flags,
    ) -> Result<Self, Problem> {
        let (project, sandbox) = (&machine.project.root, machine.sandbox(&workflow.sandbox)?);
        let commits = workflow.committer == Committer::Ralph;
        let repository = match commits || flags.mode == Mode::Pipeline {
            true => Some(Repository::require(project, &sandbox)?),
            false => Repository::discover(project, &sandbox)?,
        };
        let (root, sandbox) = match &repository {
            Some(repository) => (repository.root.clone(), repository.sandbox.clone()),
            None => (project.clone(), sandbox.allowing([project])),
        };
        machine.check_home(&sandbox)?;
        repository.iter().filter(|_| commits).try_for_each(Repository::check_identity)?;
        Ok(Self { repository, root, sandbox })
    }

    /// Loops can share a work tree. Any other run needs it for itself.
    pub(crate) fn lock(&self, machine: &Machine, flags: &Flags) -> Result<WorkTreeLock, Problem> {
        let lock = match flags.mode {
            Mode::Loop(_) => WorkTreeLock::shared(&self.root)?,
            _ => WorkTreeLock::exclusive(&self.root)?,
        };
        let lock = lock.ok_or_else(|| {
            let holder = machine.runs().latest(|_, repository| repository == self.root);
            let holder =
                holder.map_or_else(|| "another run".to_owned(), |run| format!("run {}", run.id));
            let message = format!("{holder} is working in `{}`", self.root.display());
            Problem::new(
                message,
                "Wait for it to end, or use another checkout (`git worktree add`).",
            )
        })?;
        self.repository.iter().try_for_each(Repository::check_ready).map(|()| lock)
    }
}
