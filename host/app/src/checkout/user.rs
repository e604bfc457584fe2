//! The checkout in which the user started a command: finding it, vetting it and locking it.

use std::collections::BTreeSet;
use std::path::PathBuf;

use fs_err as fs;
use ralph_config::{Flags, Mode, Project};
use ralph_engine::State;
use ralph_journal::RunDir;
use ralph_model::{Committer, Diagnostic, Identity, Workflow};
use ralph_process::{Protected, Sandbox};
use ralph_util::dir;
use ralph_util::env::path_variable;
use ralph_workspace::{KnownDirs, Repository, WorkTreeLock, Workspace};

use super::held_out::require_hidden;
use crate::app::App;
use crate::stored_run::runner_of;

/// The user's checkout, with the sandbox for commands that run in it.
#[derive(Clone)]
pub struct UserCheckout {
    /// The git repository, or `None` outside git.
    pub repository: Option<Repository>,
    /// The top of the work tree.
    pub root: PathBuf,
    /// The project's directory, with its links resolved. It may lie below the top.
    pub project: PathBuf,
    /// The sandbox that may write this checkout.
    pub sandbox: Sandbox,
    /// The same sandbox before it was allowed the checkout, from which a copy's is made.
    pub(super) base_sandbox: Sandbox,
    /// The author of commits, as far as git's own configuration does not say.
    pub(super) identity: Identity,
    /// A warning that git knows no author, so that commits will be in ralph's name.
    pub(crate) identity_warning: Option<Diagnostic>,
    /// The git directories that were there before a command ran, whose hooks are the user's.
    known_git_dirs: KnownDirs,
}

impl UserCheckout {
    /// Finds the checkout around the project, in which commands may not change `config_files`.
    fn find(
        app: &App,
        base_sandbox: Sandbox,
        config_files: &[PathBuf],
        needs_git: bool,
    ) -> Result<Self, Diagnostic> {
        let project = &app.project.root;
        let files = BTreeSet::from_iter(config_files.iter().map(|it| project.join(it)));
        let sandbox = base_sandbox.protecting(files.into_iter().map(Protected::new).collect());
        let repository = if needs_git {
            Some(Repository::require(project, &sandbox)?)
        } else {
            Repository::discover(project, &sandbox)?
        };
        let (root, sandbox) = match &repository {
            Some(repository) => (repository.root.clone(), repository.sandbox.clone()),
            None => (project.clone(), sandbox.working_in(project)),
        };
        app.check_sandbox(&sandbox)?;
        Ok(Self {
            repository,
            root,
            project: fs::canonicalize(project)?,
            sandbox,
            base_sandbox,
            identity: Identity::default(),
            identity_warning: None,
            known_git_dirs: KnownDirs::default(),
        })
    }

    /// Finds the checkout, in or outside git, for a command that runs nothing of an agent's.
    pub fn discover(app: &App, sandbox: Sandbox) -> Result<Self, Diagnostic> {
        Self::find(app, sandbox, &[], /* needs_git */ false)
    }

    /// Finds the checkout, which must be in git.
    pub(crate) fn require_git(app: &App, sandbox: Sandbox) -> Result<Self, Diagnostic> {
        Self::find(app, sandbox, &[], /* needs_git */ true)
    }

    /// Finds the checkout for commands that run as an agent's would, outside any run.
    pub fn for_commands(app: &App, sandbox: Sandbox) -> Result<Self, Diagnostic> {
        let mut checkout = Self::find(app, sandbox, &app.project.config_files(), false)?;
        if let Some(repository) = &mut checkout.repository {
            checkout.known_git_dirs = repository.protect()?;
            checkout.sandbox = repository.sandbox.clone();
        }
        Ok(checkout)
    }

    /// Finds the checkout for a run, and refuses a run that could not be made safely from it.
    pub(crate) fn for_run(
        app: &App,
        workflow: &Workflow,
        flags: &Flags,
    ) -> Result<Self, Diagnostic> {
        let commits = workflow.committer == Committer::Ralph;
        let has_workers = workflow.backlog().is_some_and(|it| it.has_workers());
        let repeats_on_a_branch = flags.worktree().is_some() && workflow.repeat.is_some();
        if !commits && (has_workers || repeats_on_a_branch) {
            return Err(Diagnostic::new(
                "with `--jobs`, `--attempts` or `--worktree`, work reaches you only as commits, \
                 and this run would make none",
                "Use a git repository and leave out `--no-commit`, or leave out those flags.",
            ));
        }
        let needs_git = commits || matches!(flags.mode, Mode::Pipeline | Mode::Message { .. });
        let sandbox = app.sandbox(&workflow.sandbox)?;
        let mut checkout = Self::find(app, sandbox, &workflow.config_files, needs_git)?;
        checkout.check_sources(&app.project, workflow, flags)?;
        for path in workflow.checks.iter().flat_map(|check| &check.held_out) {
            require_hidden(path, &checkout.root, &checkout.sandbox)?;
        }
        checkout.identity = workflow.identity.clone();
        if let Some(repository) = &mut checkout.repository {
            if commits {
                checkout.identity_warning = repository.complete_identity(&mut checkout.identity)?;
            }
            repository.commit_as(&checkout.identity);
        }
        Ok(checkout)
    }

    /// Refuses a task, template or configuration file that agents could not read themselves. In a
    /// cloned repository any of them could be a link to a secret, which a prompt would then leak.
    fn check_sources(
        &self,
        project: &Project,
        workflow: &Workflow,
        flags: &Flags,
    ) -> Result<(), Diagnostic> {
        let mut sources = workflow.config_files.clone();
        sources.retain(|it| Some(it) != flags.config.as_ref());
        if flags.task.is_none() && flags.mode == Mode::Pipeline {
            sources.push(flags.task_file().to_owned());
        }
        let sources = sources.iter().map(|it| project.root.join(it));

        // The user has named these, so they may lie in the home directory that agents cannot read.
        let named = [
            flags.task_file.clone(),
            path_variable("PROMPT_BUILD"),
            project.user_templates(),
        ];
        let named = named.into_iter().flatten().chain(project.config_files());
        let outside = named
            .map(|it| project.root.join(it))
            .filter(|it| !it.starts_with(&self.root));
        let allowed = outside.flat_map(|path| dir::entries(&path).chain([path]));
        let sandbox = self.sandbox.allowlisting(allowed);
        Ok(sandbox.check_sources(sources.chain(project.template_files()))?)
    }

    /// Disables the hooks of any repository that a command has made, even of the project itself.
    pub fn disable_new_hooks(&self) -> Result<(), Diagnostic> {
        let made_here = || {
            let found = Repository::discover(&self.root, &self.sandbox).ok()?;
            found.filter(|it| it.root == self.root)
        };
        if let Some(repository) = self.repository.clone().or_else(made_here) {
            repository.disable_hooks_except(&self.known_git_dirs)?;
        }
        Ok(())
    }

    /// Locks what a run delivers to: this checkout or, with `--worktree`, the run's branch.
    pub(crate) fn lock_destination(
        &self,
        app: &App,
        flags: &Flags,
    ) -> Result<WorkTreeLock, Diagnostic> {
        let Some((path, delivery)) = flags.worktree().zip(flags.delivery.as_ref()) else {
            return self.lock(app, &flags.mode);
        };
        let directory = app
            .home
            .join("turns")
            .join(path.file_name().unwrap_or_default());
        fs::create_dir_all(&directory)?;
        WorkTreeLock::exclusive(&directory)?.ok_or(Diagnostic::new(
            format!("another run is working on the branch `{}`", delivery.branch),
            "Wait for it, or name another with `--branch`.",
        ))
    }

    /// Locks this checkout. Loops share the lock, and any other kind of run needs it alone.
    pub(crate) fn lock(&self, app: &App, mode: &Mode) -> Result<WorkTreeLock, Diagnostic> {
        let lock = match mode {
            Mode::Loop(_) => WorkTreeLock::shared(&self.root)?,
            _ => WorkTreeLock::exclusive(&self.root)?,
        };
        lock.ok_or_else(|| {
            let describe =
                |run: RunDir| Some(format!("run {} (process {})", run.id, runner_of(&run)?));
            let mut runs = app.runs().matching(|_, root| root == self.root);
            let holder = runs.find_map(describe).unwrap_or("another run".to_owned());
            Diagnostic::new(
                format!("{holder} is working in `{}`", self.root.display()),
                "Wait for it to end, end it with `ralph stop`, or give this one `--worktree`.",
            )
        })
    }

    /// Locks this checkout, and refuses it if git is in the middle of something, such as a merge.
    pub(crate) fn lock_if_ready(&self, app: &App, mode: &Mode) -> Result<WorkTreeLock, Diagnostic> {
        let lock = self.lock(app, mode)?;
        if let Some(repository) = &self.repository {
            repository.check_ready()?;
        }
        Ok(lock)
    }

    /// The repository that a run uses. One that began outside git goes on without it.
    pub(super) fn repository_of(&self, run: &RunDir) -> Option<Repository> {
        self.repository
            .clone()
            .filter(|_| !Repository::has_stand_in(&run.path))
    }

    /// Opens this checkout for a run that works in place. A resumed run gives its `state`.
    pub(crate) fn open_in_place(
        &self,
        run: &RunDir,
        workflow: &Workflow,
        state: Option<&State>,
    ) -> Result<Workspace, Diagnostic> {
        let repository = match self.repository_of(run) {
            Some(mut repository) => {
                // An agent that removed the mark would have the next run begin with a new budget.
                let mark = Protected::new(self.root.join(".git").join(MARK_FILE));
                repository.protect_group(vec![mark.frozen(true)]);
                repository
            }
            None => Repository::stand_in(&self.project, &run.path, self.sandbox.clone())?,
        };
        let snapshot = state.and_then(State::snapshot);
        let was_at_rest = state.is_none_or(State::was_at_rest);
        let opened =
            Workspace::open_in_place(repository, &run.path, workflow, snapshot, was_at_rest);
        Ok(opened?)
    }
}

/// The file in git's directory that names the checkout's latest run.
pub(super) const MARK_FILE: &str = "ralph-run.json";
