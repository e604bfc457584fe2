//! Where a run would work, and whether it can.

use std::collections::BTreeSet;
use std::path::PathBuf;

use ralph_config::{Flags, Mode};
use ralph_engine::State;
use ralph_journal::RunDir;
use ralph_model::{Committer, Diagnostic, Identity, Workflow};
use ralph_process::{Protected, Sandbox};
use ralph_workspace::{KnownDirs, Repository, WorkTreeLock, Workspace};

use crate::machine::{AppContext, runner_of, variable};

#[derive(Clone)]
pub(crate) struct RunCheckout {
    /// `None` outside git.
    pub repository: Option<Repository>,
    /// The top of the work tree.
    pub root: PathBuf,
    /// With its links followed.
    pub project: PathBuf,
    pub sandbox: Sandbox,
    /// The same, before it was allowed the work tree.
    pub outside: Sandbox,
    /// Who commits, as far as git's configuration does not say.
    pub identity: Identity,
    /// Says so, if that is Ralph.
    pub missing_identity: Option<Diagnostic>,
    /// Those that are the user's, once that has been looked at.
    git_dirs: KnownDirs,
}

impl RunCheckout {
    pub(crate) fn survey(
        machine: &AppContext,
        workflow: &Workflow,
        flags: &Flags,
    ) -> Result<Self, Diagnostic> {
        let commits = workflow.committer == Committer::Ralph;
        if !commits
            && (workflow.backlog().is_some_and(|it| it.has_workers())
                || flags.worktree().is_some() && workflow.repeat.is_some())
        {
            return Err(Diagnostic::new(
                "with `--jobs`, `--attempts` or `--worktree`, work reaches you only as commits, and this run would make none",
                "Use a git repository and leave out `--no-commit`, or leave out those flags.",
            ));
        }
        let needs_git = commits || matches!(flags.mode, Mode::Pipeline | Mode::Message { .. });
        let mut site = Self::within(
            machine,
            &machine.sandbox(&workflow.sandbox)?,
            &workflow.config_files,
            needs_git,
        )?;
        let project = &machine.project.root;
        // A cloned repository could have any of these be a link.
        let is_given = |path: &&PathBuf| Some(*path) != flags.config.as_ref();
        let sources = workflow
            .config_files
            .iter()
            .filter(is_given)
            .map(|it| project.join(it));
        let task = (flags.task.is_none() && flags.mode == Mode::Pipeline)
            .then(|| project.join(flags.task_file()));
        // The user has named these, so they may lie in the closed home directory.
        let own = [
            flags.task_file.clone(),
            variable("PROMPT_BUILD"),
            machine.project.user_templates(),
        ];
        let own = own
            .into_iter()
            .flatten()
            .chain(machine.project.config_files())
            .map(|it| project.join(it));
        let own = own.filter(|it| !it.starts_with(&site.root)).flat_map(|it| {
            let entries = it
                .read_dir()
                .into_iter()
                .flatten()
                .flatten()
                .map(|it| it.path());
            entries.chain([it]).collect::<Vec<_>>()
        });
        site.sandbox
            .needing(own)
            .check_sources(sources.chain(task).chain(machine.project.template_files()))?;
        crate::held_out::require_hidden(workflow, &site.root, &site.sandbox)?;
        site.identity = workflow.identity.clone();
        if let Some(repository) = &mut site.repository {
            if commits {
                site.missing_identity = repository.complete_identity(&mut site.identity)?;
            }
            repository.commit_as(&site.identity);
        }
        Ok(site)
    }

    pub(crate) fn within(
        machine: &AppContext,
        sandbox: &Sandbox,
        config_files: &[PathBuf],
        needs_git: bool,
    ) -> Result<Self, Diagnostic> {
        let project = &machine.project.root;
        let files = BTreeSet::from_iter(config_files.iter().map(|it| project.join(it)));
        let (outside, sandbox) = (
            sandbox.clone(),
            sandbox.protecting(files.into_iter().map(Protected::new).collect()),
        );
        let repository = match needs_git {
            true => Some(Repository::require(project, &sandbox)?),
            false => Repository::discover(project, &sandbox)?,
        };
        let (root, sandbox) = match &repository {
            Some(repository) => (repository.root.clone(), repository.sandbox.clone()),
            None => (project.clone(), sandbox.working_in(project)),
        };
        machine.check_sandbox(&sandbox)?;
        Ok(Self {
            repository,
            root,
            project: fs_err::canonicalize(project)?,
            sandbox,
            outside,
            git_dirs: KnownDirs::default(),
            identity: Identity::default(),
            missing_identity: None,
        })
    }

    /// For commands that run as an agent's would, outside any run.
    pub(crate) fn for_commands(
        machine: &AppContext,
        sandbox: &Sandbox,
    ) -> Result<Self, Diagnostic> {
        let mut site = Self::within(machine, sandbox, &machine.project.config_files(), false)?;
        if let Some(repository) = &mut site.repository {
            (site.git_dirs, site.sandbox) = (repository.protect()?, repository.sandbox.clone());
        }
        Ok(site)
    }

    /// For after such a command, which may have made a repository, even of the project itself.
    pub(crate) fn disable_hooks(&self) -> Result<(), Diagnostic> {
        let made = || {
            Repository::discover(&self.root, &self.sandbox)
                .ok()?
                .filter(|it| it.root == self.root)
        };
        self.repository
            .clone()
            .or_else(made)
            .map_or(Ok(()), |it| it.disable_hooks_except(&self.git_dirs))
    }

    /// Opens the user's own checkout for a run. With `state`, it is as the run left it.
    pub(crate) fn open_in_place(
        &self,
        dir: &RunDir,
        workflow: &Workflow,
        state: Option<&State>,
    ) -> Result<Workspace, Diagnostic> {
        let repository = match self
            .repository
            .clone()
            .filter(|_| !Repository::has_stand_in(&dir.path))
        {
            Some(mut repository) => {
                // Without it the next run would be a new one, with a new budget.
                repository.protect_group(vec![
                    Protected::new(crate::moved::mark_path(&self.root)).frozen(true),
                ]);
                repository
            }
            None => Repository::stand_in(&self.project, &dir.path, self.sandbox.clone())?,
        };
        let snapshot = state.and_then(State::snapshot);
        let was_at_rest = state.is_none_or(State::was_at_rest);
        Workspace::open_in_place(repository, &dir.path, workflow, snapshot, was_at_rest)
    }

    /// Locks what a run delivers to: the user's checkout or, with `--worktree`, its branch.
    pub(crate) fn lock_for(
        &self,
        machine: &AppContext,
        flags: &Flags,
    ) -> Result<WorkTreeLock, Diagnostic> {
        let Some((path, delivery)) = flags.worktree().zip(flags.delivery.as_ref()) else {
            return self.lock(machine, &flags.mode);
        };
        let directory = machine
            .home
            .join("turns")
            .join(path.file_name().unwrap_or_default());
        fs_err::create_dir_all(&directory)?;
        WorkTreeLock::exclusive(&directory)?.ok_or_else(|| {
            Diagnostic::new(
                format!("another run is working on the branch `{}`", delivery.branch),
                "Wait for it, or name another with `--branch`.",
            )
        })
    }

    /// Loops can share a work tree. Any other run needs it for itself.
    pub(crate) fn lock(
        &self,
        machine: &AppContext,
        mode: &Mode,
    ) -> Result<WorkTreeLock, Diagnostic> {
        let lock = match mode {
            Mode::Loop(_) => WorkTreeLock::shared(&self.root)?,
            _ => WorkTreeLock::exclusive(&self.root)?,
        };
        let lock = lock.ok_or_else(|| {
            let mut runs = machine
                .runs()
                .matching(|_, repository| repository == self.root);
            let holder =
                runs.find_map(|run| Some(format!("run {} (process {})", run.id, runner_of(&run)?)));
            let holder = holder.as_deref().unwrap_or("another run");
            Diagnostic::new(
                format!("{holder} is working in `{}`", self.root.display()),
                "Wait for it to end, end it with `ralph stop`, or give this one `--worktree`.",
            )
        })?;
        Ok(lock)
    }

    /// For a run, which needs more than a lock.
    pub(crate) fn claim(
        &self,
        machine: &AppContext,
        mode: &Mode,
    ) -> Result<WorkTreeLock, Diagnostic> {
        let lock = self.lock(machine, mode)?;
        self.repository
            .iter()
            .try_for_each(Repository::check_ready)
            .map(|()| lock)
    }
}
