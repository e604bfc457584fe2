//! Equips each of a run's workers with agents, checks and files in a sandbox of its own.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use ralph_agents::PluginAgents;
use ralph_engine::UntrackedTree;
use ralph_journal::RunDir;
use ralph_model::checkout::{
    CheckoutStart, FileActivity, PluginFiles, WorkTree, WorkerEnv, WorkerFactory,
};
use ralph_model::ports::{Agents, AttemptObserver, AttemptRequest};
use ralph_model::text::{duration, headline};
use ralph_model::{Diagnostic, Halt, WatchdogSettings, WorkerId, Workflow};
use ralph_process::{Sandbox, ShellChecks, real_path};
use ralph_tools::Services;
use ralph_workspace::{ConfinedFiles, NoteSync, WorkerCopies, Workspace};

use crate::app::App;

/// Makes the environment of the lead, and is the engine's factory for the numbered workers.
pub(super) struct Workers {
    pub app: App,
    pub dir: RunDir,
    pub workflow: Workflow,
    pub services: Arc<Services>,
    /// The lead's checkout, which the workers of a plan's units share.
    pub lead: WorkArea,
    /// Makes checkouts for the workers of stories, if the run has any.
    pub copies: Option<WorkerCopies>,
}

/// A checkout as agents and checks use it.
#[derive(Clone)]
pub(super) struct WorkArea {
    project: PathBuf,
    sandbox: Sandbox,
    files: Arc<ConfinedFiles>,
    plugin_files: Arc<dyn PluginFiles>,
    activity: Arc<dyn FileActivity>,
    /// Copies the agents' notes between this checkout and the user's, if those differ.
    notes: Option<Arc<NoteSync>>,
    /// The only directories that tools may write. If it is empty, they may write the whole project.
    directories: Vec<PathBuf>,
}

impl WorkArea {
    pub(super) fn of(workspace: &Workspace) -> Result<Self, Diagnostic> {
        Ok(Self {
            project: workspace.project().to_owned(),
            sandbox: workspace.sandbox().clone(),
            files: Arc::new(workspace.project_files()?),
            plugin_files: workspace.plugin_files()?,
            activity: workspace.activity(),
            notes: workspace.notes()?.map(Arc::new),
            directories: Vec::new(),
        })
    }

    /// Makes a work unit's directory, since the sandbox can allow only what exists. It refuses a
    /// path with a link in it, which the sandbox would follow to anywhere.
    fn make_dir(&self, name: &str) -> Result<PathBuf, Diagnostic> {
        let parts = Path::new(name).components();
        let relative: PathBuf = parts.filter(|it| *it != Component::CurDir).collect();
        let path = self.project.join(&relative);
        let is_plain =
            |part| matches!(part, Component::Normal(it) if !it.eq_ignore_ascii_case(".git"));
        if !relative.components().all(is_plain) || path == self.project || real_path(&path) != path
        {
            return Err(Diagnostic::new(
                format!("a worker cannot be given `{}`", headline(name, 200)),
                "Name a folder inside the project, with no link on the way to it, in the plan or \
                 in `build_directories`.",
            ));
        }
        if !path.exists() {
            self.files.dir().create_dir_all(&relative)?;
        }
        Ok(path)
    }
}

impl Workers {
    /// The environment of the worker with this number, or of the lead.
    pub(super) fn env(
        &self,
        worker: Option<u32>,
        area: WorkArea,
        tree: Box<dyn WorkTree>,
    ) -> Result<WorkerEnv, Diagnostic> {
        // A prompt can point to a shelf.
        let sandbox = area.sandbox.showing([self.dir.path.join("shelves")]);
        let backlog = self
            .workflow
            .backlog_file()
            .map(|it| self.app.project.root.join(&it.path));
        let agents = PluginAgents {
            runtime: self.app.runtime.clone(),
            services: Arc::clone(&self.services),
            sandbox: sandbox
                .allowing(self.unwritable_notes(&sandbox))
                .allowlisting(backlog),
            project: area.project.clone(),
            logs: self.dir.path.join("attempts"),
            directories: area.directories,
        };
        let checks = ShellChecks {
            // What an agent has left in `/tmp` is no part of its commit.
            sandbox: sandbox.with_own_temp()?,
            project: area.project,
            logs: WorkerId::from(worker).check_logs(&self.dir.path),
        };
        Ok(WorkerEnv {
            agents: Arc::new(RunAgents {
                agents,
                notes: area.notes,
            }),
            checks: Arc::new(checks),
            incidents: Arc::new(sandbox),
            files: area.files,
            plugin_files: area.plugin_files,
            activity: area.activity,
            tree,
        })
    }

    /// The paths to allow so that agents can write their notes, such as a loop's memory.
    fn unwritable_notes(&self, sandbox: &Sandbox) -> Vec<PathBuf> {
        let project = sandbox.host_path(&real_path(&self.app.project.root));
        let notes_dir = project.join(".ralph");
        let mut paths = Vec::new();
        for note in self.workflow.notes.values() {
            let mut path = sandbox.host_path(&note.path);
            if sandbox.writable().iter().any(|it| path.starts_with(it)) {
                continue;
            }
            // Some notes in there are replaced by renaming, which needs their directory.
            if path.starts_with(&notes_dir) {
                path.clone_from(&notes_dir);
            }
            // A link in the project could lead anywhere.
            if !path.starts_with(&project) || real_path(&path) == path {
                paths.push(path);
            }
        }
        paths
    }
}

impl WorkerFactory for Workers {
    fn open_checkout(&self, worker: u32, start: &CheckoutStart) -> Result<WorkerEnv, Halt> {
        let no_copies = Diagnostic::new("this run can have no workers", "Leave out `--jobs`.");
        let workspace = self.copies.as_ref().ok_or(no_copies)?.open(worker, start)?;
        Ok(self.env(Some(worker), WorkArea::of(&workspace)?, Box::new(workspace))?)
    }

    fn release_checkout(&self, worker: u32) -> Result<(), Halt> {
        if let Some(copies) = &self.copies {
            copies.release(worker);
        }
        Ok(())
    }

    fn open_dirs(&self, worker: u32, names: &[String]) -> Result<WorkerEnv, Halt> {
        let mut area = self.lead.clone();
        for name in names {
            area.directories.push(self.lead.make_dir(name)?);
        }
        let sandbox = area
            .sandbox
            .for_worker(&format!("{}-{worker}", self.dir.id))?;
        area.sandbox = sandbox.only_reading_project().allowing(&area.directories);
        Ok(self.env(Some(worker), area, UntrackedTree::open())?)
    }
}

/// Runs a worker's agents. It tells them of their limits, and syncs their notes with the user's.
struct RunAgents {
    agents: PluginAgents,
    notes: Option<Arc<NoteSync>>,
}

impl Agents for RunAgents {
    fn attempt(
        &self,
        mut request: AttemptRequest,
        observer: Arc<dyn AttemptObserver>,
    ) -> Result<(), Halt> {
        let mut agents = self.agents.clone();
        // Work units share a checkout, so one's edits cannot be shelved and have to be prevented.
        // An agent that hands in an artifact needs its directories for that.
        if !agents.directories.is_empty() && !request.may_edit && request.artifact.is_none() {
            agents.sandbox = agents.sandbox.only_reading_project();
        }
        if request.session.is_none() {
            request.prompt += &briefing(&agents.sandbox, request.watchdog);
        }
        let Some(notes) = &self.notes else {
            return agents.attempt(request, observer);
        };
        notes.sync()?;
        let attempted = agents.attempt(request, observer);
        attempted.and(notes.sync().map_err(Halt::from))
    }
}

/// The section that ends the first prompt of a session, about the sandbox and the time limits.
fn briefing(sandbox: &Sandbox, limits: WatchdogSettings) -> String {
    let confinement = sandbox.briefing().map(|it| it + "\n\n").unwrap_or_default();
    format!(
        "\n# Your surroundings\n\n{confinement}This session is ended after {}, or after {} with no \
         sign of work. What you start in the background ends with it.\n",
        duration(limits.session_ceiling),
        duration(limits.idle)
    )
}
