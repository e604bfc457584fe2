//! Gives the lead, and each numbered worker, agents, checks and files of its own.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use ralph_agents::PluginAgents;
use ralph_engine::UntrackedTree;
use ralph_journal::RunDir;
use ralph_model::checkout::{Activity, CheckoutStart, WorkTree, WorkerEnv, WorkerFactory};
use ralph_model::ports::{Agents, AttemptObserver, AttemptRequest};
use ralph_model::text::{duration, headline};
use ralph_model::{Diagnostic, Halt, WatchdogSettings, WorkerId, Workflow};
use ralph_process::{Sandbox, ShellChecks, real_path};
use ralph_tools::Services;
use ralph_workspace::{ConfinedFiles, Notes, WorkerCopies, Workspace};

use crate::machine::AppContext;

/// Equips a run's workers, and is the engine's factory for the numbered ones.
pub(crate) struct Workers {
    pub machine: AppContext,
    pub dir: RunDir,
    pub workflow: Workflow,
    pub services: Arc<Services>,
    /// The lead's checkout, which work units share.
    pub lead: Place,
    pub copies: Option<WorkerCopies>,
}

/// A checkout, as agents and checks use it.
#[derive(Clone)]
pub(crate) struct Place {
    project: PathBuf,
    sandbox: Sandbox,
    files: Arc<ConfinedFiles>,
    activity: Arc<dyn Activity>,
    notes: Option<Arc<Notes>>,
    /// The directories that tools may write. If there is none, they may write anywhere in the project.
    directories: Vec<PathBuf>,
}

impl Place {
    pub(crate) fn of(workspace: &Workspace) -> Result<Self, Diagnostic> {
        Ok(Self {
            project: workspace.project().to_owned(),
            sandbox: workspace.sandbox().clone(),
            files: Arc::new(workspace.project_files()?),
            activity: workspace.activity(),
            notes: workspace.notes()?.map(Arc::new),
            directories: Vec::new(),
        })
    }

    /// The sandbox can allow only what exists, and would follow a link to anywhere.
    fn make_dir(&self, name: &str) -> Result<PathBuf, Diagnostic> {
        let inside = PathBuf::from_iter(
            Path::new(name)
                .components()
                .filter(|it| *it != Component::CurDir),
        );
        let place = self.project.join(&inside);
        let is_plain = inside
            .components()
            .all(|it| matches!(it, Component::Normal(part) if !part.eq_ignore_ascii_case(".git")));
        if !is_plain || place == self.project || real_path(&place) != place {
            return Err(Diagnostic::new(
                format!("a worker cannot be given `{}`", headline(name, 200)),
                "Name a folder inside the project, with no link on the way to it, in the plan or in `build_directories`.",
            ));
        }
        if !place.exists() {
            self.files.dir().create_dir_all(&inside)?;
        }
        Ok(place)
    }
}

/// A run's agents. They are told of their limits, and their notes are kept in step with the user's.
struct RunAgents {
    agents: PluginAgents,
    notes: Option<Arc<Notes>>,
}

impl Agents for RunAgents {
    fn attempt(
        &self,
        mut request: AttemptRequest,
        observer: Arc<dyn AttemptObserver>,
    ) -> Result<(), Halt> {
        if request.session.is_none() {
            request.prompt += &briefing(&self.agents.sandbox, request.watchdog);
        }
        let sync = || self.notes.as_ref().map_or(Ok(()), |notes| notes.sync());
        sync()?;
        let attempted = self.agents.attempt(request, observer);
        attempted.and(sync().map_err(Halt::from))
    }
}

/// The last section of a prompt that begins a session.
fn briefing(sandbox: &Sandbox, limits: WatchdogSettings) -> String {
    let confinement = sandbox.briefing().map(|it| it + "\n\n").unwrap_or_default();
    format!(
        "\n# Your surroundings\n\n{confinement}This session is ended after {}, or after {} with no sign \
         of work. What you start in the background ends with it.\n",
        duration(limits.session_ceiling),
        duration(limits.idle)
    )
}

impl Workers {
    pub(crate) fn env(
        &self,
        worker: Option<u32>,
        place: Place,
        tree: Box<dyn WorkTree>,
    ) -> Result<WorkerEnv, Diagnostic> {
        let Place {
            project,
            files,
            activity,
            notes,
            directories,
            ..
        } = place;
        // A prompt can point to a shelf.
        let sandbox = place.sandbox.showing([self.dir.path.join("shelves")]);
        let backlog = self
            .workflow
            .backlog()
            .map(|it| self.machine.project.root.join(&it.path));
        let agents = PluginAgents {
            runtime: self.machine.runtime.clone(),
            services: Arc::clone(&self.services),
            sandbox: sandbox
                .allowing(self.notes_outside(&sandbox))
                .needing(backlog),
            project: project.clone(),
            logs: self.dir.path.join("attempts"),
            directories,
        };
        let logs = WorkerId::from(worker).check_logs(&self.dir.path);
        Ok(WorkerEnv {
            agents: Arc::new(RunAgents { agents, notes }),
            incidents: Arc::new(sandbox.clone()),
            // What an agent has left in `/tmp` is no part of its commit.
            checks: Arc::new(ShellChecks {
                sandbox: sandbox.with_own_temp()?,
                project,
                logs,
            }),
            files,
            activity,
            tree,
        })
    }

    /// The notes that lie outside what the sandbox can write. Those in the project's `.ralph` go by
    /// that directory, since some are replaced as a whole.
    fn notes_outside(&self, sandbox: &Sandbox) -> Vec<PathBuf> {
        let project = sandbox.host_path(&real_path(&self.machine.project.root));
        let usual = project.join(".ralph");
        let notes = self
            .workflow
            .notes
            .values()
            .map(|note| sandbox.host_path(&note.path));
        let notes = notes.filter(|note| !sandbox.writable().iter().any(|it| note.starts_with(it)));
        let places = notes.map(|note| {
            if note.starts_with(&usual) {
                usual.clone()
            } else {
                note
            }
        });
        places
            .filter(|it| !it.starts_with(&project) || real_path(it) == *it)
            .collect()
    }
}

impl WorkerFactory for Workers {
    fn open_checkout(&self, worker: u32, start: &CheckoutStart) -> Result<WorkerEnv, Halt> {
        let lack = || Diagnostic::new("this run can have no workers", "Leave out `--jobs`.");
        let workspace = self.copies.as_ref().ok_or_else(lack)?.open(worker, start)?;
        Ok(self.env(Some(worker), Place::of(&workspace)?, Box::new(workspace))?)
    }

    fn release_checkout(&self, worker: u32) -> Result<(), Halt> {
        self.copies.iter().for_each(|copies| copies.release(worker));
        Ok(())
    }

    fn open_dirs(&self, worker: u32, names: &[String]) -> Result<WorkerEnv, Halt> {
        let directories = names
            .iter()
            .map(|it| self.lead.make_dir(it))
            .collect::<Result<Vec<_>, _>>()?;
        let sandbox = self
            .lead
            .sandbox
            .for_worker(&format!("{}-{worker}", self.dir.id))?;
        let sandbox = sandbox.only_reading_project().allowing(&directories);
        let place = Place {
            sandbox,
            directories,
            ..self.lead.clone()
        };
        Ok(self.env(Some(worker), place, UntrackedTree::open())?)
    }
}
