//! Wires the engine to the world for one run, new or resumed.

use std::sync::{Arc, Mutex};

use ralph_config::{Flags, Mode};
use ralph_engine::{Ports, Run, RunDir, Start};
use ralph_model::ports::Turns;
use ralph_model::{Ending, Halt, Problem, RunResult, Workflow};
use ralph_process::ShellChecks;
use ralph_runtime::PluginAgents;
use ralph_workspace::{ConfinedFiles, Repository, Turn, WorkTreeLock, Workspace};

use crate::args::Format;
use crate::commands::receipt;
use crate::display;
use crate::earlier::Earlier;
use crate::machine::Machine;
use crate::site::Site;
use crate::views::Views;

/// A run that has passed every check that can be made beforehand, and holds its work tree.
pub(crate) struct Session<'a> {
    machine: &'a Machine,
    workflow: Workflow,
    flags: Flags,
    site: Site,
    _lock: WorkTreeLock,
    /// How many iterations this process is to do, if not all.
    pub iterations: Option<u32>,
}

impl<'a> Session<'a> {
    /// Changes nothing on disk.
    pub(crate) fn prepare(
        machine: &'a Machine,
        workflow: Workflow,
        flags: Flags,
    ) -> Result<Self, Problem> {
        let site = Site::survey(machine, &workflow, &flags)?;
        Ok(Self {
            _lock: site.lock(machine, &flags)?,
            machine,
            workflow,
            flags,
            site,
            iterations: None,
        })
    }

    pub(crate) fn start(self, format: Format) -> Result<RunResult, Problem> {
        self.run(None, false, format)
    }

    pub(crate) fn resume(
        self,
        dir: RunDir,
        reloaded: bool,
        format: Format,
    ) -> Result<RunResult, Problem> {
        self.run(Some(dir), reloaded, format)
    }

    fn run(
        &self,
        resumed: Option<RunDir>,
        reloaded: bool,
        format: Format,
    ) -> Result<RunResult, Problem> {
        self.machine.interrupt.listen(|| {
            display::note("Stopping after the current step. Press Ctrl-C again to stop at once.")
        })?;
        let turns = match self.take_turn() {
            Err(Halt::Interrupted) => return Ok(RunResult::Interrupted),
            turns => turns?,
        };
        let project = fs_err::canonicalize(&self.machine.project.root)?;
        // Only now, under the lock, is it certain that nobody is adding to the journal.
        let (dir, start, length, iteration) = match resumed.map(Earlier::read).transpose()? {
            Some(it) => (
                it.dir,
                Start::Resume { state: Box::new(it.state), reloaded },
                it.length,
                it.iteration,
            ),
            None => (
                self.create_run_dir()?,
                Start::New { project: project.clone(), repository: self.site.root.clone() },
                0,
                None,
            ),
        };
        let workspace = self.open_workspace(&dir, &start)?;
        let views = Views::open(
            &project,
            &dir.id,
            &self.workflow,
            &self.flags,
            iteration.as_ref(),
            format,
        )?;
        display::warn_if_unconfined(self.site.sandbox.confinement());
        if !format.json {
            display::in_force(&dir.id, &project, &self.workflow, self.site.sandbox.confinement());
        }
        let (runtime, sandbox) = (self.machine.runtime.clone(), self.site.sandbox.clone());
        let notes = self
            .workflow
            .notes
            .values()
            .map(|note| &note.path)
            .filter(|it| !it.starts_with(&self.site.root));
        let ports = Ports {
            plugins: runtime.clone(),
            agents: Arc::new(PluginAgents {
                runtime,
                sandbox: sandbox.allowing(notes),
                project: project.clone(),
                logs: dir.path.join("attempts"),
            }),
            files: Arc::new(ConfinedFiles::open(&project)?),
            checks: Arc::new(ShellChecks { sandbox, project, logs: dir.path.join("checks") }),
            tree: Mutex::new(Box::new(workspace)),
            clock: Arc::new(self.machine.interrupt.clone()),
            journal: Arc::new(dir.open_journal(length)?),
            observer: Arc::new(views),
            turns,
        };
        let flags = serde_json::to_value(&self.flags).unwrap_or_default();
        let run = Run::begin(dir.id.clone(), self.workflow.clone(), &flags, ports, start)?;
        let shown = run
            .run(self.iterations)
            .map_err(Problem::from)
            .and_then(|it| self.conclude(&dir, &it, format));
        Ok(shown.unwrap_or_else(|problem| {
            display::problem(&problem);
            RunResult::Failure
        }))
    }

    fn take_turn(&self) -> Result<Option<Arc<dyn Turns>>, Halt> {
        let Mode::Loop(_) = self.flags.mode else { return Ok(None) };
        let on_wait =
            || display::note("Another loop is working in this folder, so they will take turns.");
        let clock = Arc::new(self.machine.interrupt.clone());
        Ok(Some(Arc::new(Turn::take(
            &self.machine.home.join("turns"),
            &self.site.root,
            clock,
            on_wait,
        )?)))
    }

    fn create_run_dir(&self) -> Result<RunDir, Problem> {
        let remedy = "Set `RALPH_HOME` to a folder that you can write.";
        self.machine.runs().create().map_err(|error| Problem::new(error.to_string(), remedy))
    }

    fn open_workspace(&self, dir: &RunDir, start: &Start) -> Result<Workspace, Problem> {
        let repository =
            match self.site.repository.clone().filter(|_| !Repository::has_stand_in(&dir.path)) {
                Some(repository) => repository,
                None => Repository::stand_in(
                    &self.machine.project.root,
                    &dir.path,
                    self.site.sandbox.clone(),
                )?,
            };
        let snapshot = match start {
            Start::New { .. } => None,
            Start::Resume { state, .. } => state.snapshot.as_deref(),
        };
        let workspace = Workspace::open(repository, &dir.path, &self.workflow, snapshot)?;
        if let Some(names) = workspace.unsaved_files() {
            display::warning(&format!(
                "too large or not readable, so left out of snapshots: {names}"
            ));
        }
        Ok(workspace)
    }

    fn conclude(
        &self,
        dir: &RunDir,
        ending: &Ending,
        format: Format,
    ) -> Result<RunResult, Problem> {
        // A tick's receipt would repeat all earlier ticks, and a PRD speaks for itself.
        let is_routine = match self.flags.mode {
            Mode::Prd(_) => true,
            _ => self.iterations.is_some() && ending.result != RunResult::Success,
        };
        if !format.json && !is_routine {
            display::blank_line();
            display::receipt(&receipt::read(dir)?);
        }
        display::ending(
            ending,
            &match &self.flags.mode {
                Mode::Loop(_) if self.iterations.is_some() => {
                    "The loop goes on with its next tick, if it has one.".to_owned()
                }
                Mode::Loop(flags) => format!(
                    "`ralph resume {}` carries on; `--max-iter N` raises its cap.",
                    flags.id
                ),
                Mode::Stories(_) => "`ralph build` carries on from here.".to_owned(),
                _ => "`ralph resume` carries on from here.".to_owned(),
            },
        );
        Ok(ending.result)
    }
}
