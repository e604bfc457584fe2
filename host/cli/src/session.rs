//! Wires the engine to the world for one run, new or resumed.

use std::sync::{Arc, Mutex};

use ralph_config::Flags;
use ralph_engine::{FileJournal, Ports, Run, RunDir, Start};
use ralph_model::ports::Observer;
use ralph_model::{Problem, Workflow};
use ralph_process::ShellChecks;
use ralph_runtime::PluginAgents;
use ralph_workspace::{ConfinedFiles, Repository, WorkTreeLock, Workspace};

use crate::args::Format;
use crate::commands::receipt;
use crate::display::{self, JsonLines, Transcript};
use crate::exit::Status;
use crate::machine::Machine;

/// A run that has passed every check that can be made beforehand, and holds its work tree.
pub(crate) struct Session {
    machine: Machine,
    workflow: Workflow,
    flags: Flags,
    repository: Repository,
    _lock: WorkTreeLock,
}

impl Session {
    /// Changes nothing on disk.
    pub(crate) fn prepare(
        machine: Machine,
        workflow: Workflow,
        flags: Flags,
    ) -> Result<Self, Problem> {
        let repository = machine.repository(&workflow.sandbox)?;
        machine.check_home(&repository)?;
        let _lock = repository.lock()?.ok_or_else(|| {
            let holder = machine.runs().latest(|_, root| root == repository.root);
            let holder =
                holder.map_or_else(|| "another run".to_owned(), |run| format!("run {}", run.id));
            let message = format!("{holder} is working in `{}`", repository.root.display());
            Problem::new(
                message,
                "Wait for it to end, or use another checkout (`git worktree add`).",
            )
        })?;
        repository.check_ready()?;
        Ok(Self { machine, workflow, flags, repository, _lock })
    }

    pub(crate) fn start(self, format: Format) -> Result<Status, Problem> {
        let dir = self.machine.runs().create().map_err(|error| {
            Problem::new(error.to_string(), "Set `RALPH_HOME` to a folder that you can write.")
        })?;
        let start = Start::New {
            project: self.repository.project.clone(),
            repository: self.repository.root.clone(),
        };
        self.run(&dir, dir.open_journal(0)?, start, format)
    }

    pub(crate) fn run(
        self,
        dir: &RunDir,
        journal: FileJournal,
        start: Start,
        format: Format,
    ) -> Result<Status, Problem> {
        let Self { machine, workflow, repository, .. } = &self;
        let (project, sandbox) = (&repository.project, repository.sandbox());
        let snapshot = match &start {
            Start::New { .. } => None,
            Start::Resume { state, .. } => state.snapshot.as_deref(),
        };
        let workspace =
            Workspace::open(repository.clone(), &dir.path, workflow.artifact_files(), snapshot)?;
        if let Some(names) = workspace.unsaved_files() {
            display::warning(&format!(
                "too large or not readable, so left out of snapshots: {names}"
            ));
        }
        display::warn_if_unconfined(sandbox.confinement());
        let observer: Arc<dyn Observer> = if format.json {
            Arc::new(JsonLines)
        } else {
            display::in_force(&dir.id, project, workflow, sandbox.confinement());
            Arc::new(Transcript::new(project, workflow))
        };
        let (runtime, logs) = (Arc::clone(&machine.runtime), dir.path.join("attempts"));
        let ports = Ports {
            plugins: runtime.clone(),
            agents: Arc::new(PluginAgents {
                runtime,
                sandbox: sandbox.clone(),
                project: project.clone(),
                logs,
            }),
            checks: Arc::new(ShellChecks {
                sandbox: sandbox.clone(),
                project: project.clone(),
                logs: dir.path.join("checks"),
            }),
            tree: Mutex::new(Box::new(workspace)),
            files: Arc::new(ConfinedFiles::open(project)?),
            clock: Arc::new(machine.interrupt.clone()),
            journal: Arc::new(journal),
            observer,
        };
        machine.interrupt.listen(|| {
            display::note("Stopping after the current step. Press Ctrl-C again to stop at once.")
        })?;
        let flags = serde_json::to_value(&self.flags).unwrap_or_default();
        let run = Run::begin(dir.id.clone(), workflow.clone(), &flags, ports, start)?;

        let shown = run.run().map_err(Problem::from).and_then(|ending| {
            if !format.json {
                display::blank_line();
                display::receipt(&receipt::read(dir)?);
            }
            display::ending(&ending);
            Ok(ending.result.into())
        });
        Ok(shown.unwrap_or_else(|problem| {
            display::problem(&problem);
            Status::Failed
        }))
    }
}
