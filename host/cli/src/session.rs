//! Wires the engine to the world for one run, new or resumed.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex};

use ralph_config::{Configuration, Flags, Mode};
use ralph_engine::{Ports, Run, RunDir, Start};
use ralph_model::ports::{Observer, Turns};
use ralph_model::{Agent, Ending, Halt, Measure, Problem, RunResult, ToolSettings, Workflow};
use ralph_process::{ShellChecks, StayAwake, secrets};
use ralph_runtime::PluginAgents;
use ralph_workspace::{ConfinedFiles, Turn, WorkTreeLock, Workspace};

use crate::args::Format;
use crate::commands::receipt;
use crate::display::{JsonLines, Transcript};
use crate::earlier::Earlier;
use crate::inbox::FileInbox;
use crate::machine::{Machine, runner_lock};
use crate::pull_request::Forge;
use crate::site::Site;
use crate::views::Views;
use crate::{branch, display, pid_lock, prune, services};

/// A run that has passed every check that can be made beforehand, and holds its work tree.
pub(crate) struct Session<'a> {
    machine: &'a Machine,
    workflow: Workflow,
    flags: Flags,
    site: Site,
    tools: ToolSettings,
    _lock: WorkTreeLock,
    /// How many iterations this process is to do, if not all.
    pub iterations: Option<u32>,
    pub renews_budget: bool,
    /// In place of the transcript or the JSON.
    pub display: Option<Arc<dyn Observer>>,
}

impl<'a> Session<'a> {
    /// Changes nothing on disk.
    pub(crate) fn prepare(
        machine: &'a Machine,
        workflow: Workflow,
        flags: Flags,
    ) -> Result<Self, Problem> {
        let site = Site::survey(machine, &workflow, &flags)?;
        site.repository
            .iter()
            .zip(&flags.delivery)
            .try_for_each(|(it, delivery)| branch::check(it, delivery))?;
        Ok(Self {
            tools: services::settings(machine, &flags)?,
            _lock: site.claim(machine, &flags.mode)?,
            machine,
            workflow,
            flags,
            site,
            iterations: None,
            renews_budget: false,
            display: None,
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
        let is_new = resumed.is_none();
        let (dir, start, length, iteration) = match resumed.map(Earlier::read).transpose()? {
            Some(it) => (
                it.dir,
                Start::Resume {
                    state: Box::new(it.state),
                    reloaded,
                    renews_budget: self.renews_budget,
                },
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
        let busy = || Problem::new(format!("run {} is going on", dir.id), "`ralph stop` stops it.");
        let (_running, _awake) = (
            pid_lock::take(&runner_lock(&dir))?.ok_or_else(busy)?,
            StayAwake::begin(&self.site.root),
        );
        let workspace = self.open_workspace(&dir, &start)?;
        let services = services::start(self.tools.clone(), workspace.sandbox(), &project)
            .inspect_err(|_| {
                if is_new {
                    let _ = fs_err::remove_dir_all(&dir.path);
                }
            })?;
        let views = Views::open(
            self.site.sandbox.lifted(),
            &project,
            &dir.id,
            &self.workflow,
            &self.flags,
            iteration.as_ref(),
            self.display.clone().unwrap_or_else(|| self.usual_display(&project, format)),
        )?;
        // A prompt can point to a shelf.
        let sandbox = workspace.sandbox().showing([dir.path.join("shelves")]);
        display::warn_of_gaps(&sandbox, format);
        self.warn_of_blind_budgets();
        if !format.json {
            display::in_force(&dir.id, &project, &self.workflow, &sandbox);
            workspace.ignored_files().iter().for_each(|names| {
                display::field("Unsaved", &format!("what git ignores is in no snapshot: {names}"))
            });
        }
        let runtime = self.machine.runtime.clone();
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
                services: Arc::clone(&services),
                sandbox: sandbox.allowing(notes),
                project: project.clone(),
                logs: dir.path.join("attempts"),
            }),
            files: Arc::new(ConfinedFiles::open(&project)?),
            incidents: Arc::new(sandbox.clone()),
            checks: Arc::new(ShellChecks { sandbox, project, logs: dir.path.join("checks") }),
            tree: Mutex::new(Box::new(workspace)),
            clock: Arc::new(self.machine.interrupt.clone()),
            journal: Arc::new(dir.open_journal(length)?),
            observer: Arc::new(views),
            inbox: Arc::new(FileInbox::of(&dir)),
            mask: |text| secrets::mask(text).into_owned(),
            turns,
        };
        let flags = serde_json::to_value(&self.flags).unwrap_or_default();
        let run = Run::begin(dir.id.clone(), self.workflow.clone(), &flags, ports, start)?;
        let ended = run.run(self.iterations);
        services.upstreams.end();
        let shown = ended
            .map_err(Problem::from)
            .and_then(|it| self.conclude(&dir, &it, format))
            .and_then(|result| self.deliver(&dir, result).map(|()| result));
        Ok(shown.unwrap_or_else(|problem| {
            display::problem(&problem);
            RunResult::Failure
        }))
    }

    /// Whoever stops a run does not expect it to reach out.
    fn deliver(&self, dir: &RunDir, result: RunResult) -> Result<(), Problem> {
        let wanted = self
            .flags
            .delivery
            .as_ref()
            .filter(|it| it.opens_request && result != RunResult::Interrupted);
        let Some((delivery, repository)) = wanted.zip(self.site.repository.as_ref()) else {
            return Ok(());
        };
        let receipt = receipt::read(dir)?;
        if receipt.commits.is_empty() {
            display::warning("the run has made no commit, so nothing is pushed");
            return Ok(());
        }
        let url = Forge::find(repository, &delivery.branch)?.publish(
            delivery,
            &self.workflow.task,
            &receipt,
        )?;
        display::note(&format!("The pull request: {url}"));
        Ok(())
    }

    fn usual_display(&self, project: &Path, format: Format) -> Arc<dyn Observer> {
        if format.json {
            return Arc::new(JsonLines);
        }
        let done_before =
            if let Mode::Loop(flags) = &self.flags.mode { flags.done_before } else { 0 };
        Arc::new(Transcript::new(project, &self.workflow, done_before))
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
        prune::old_runs(
            self.machine,
            Configuration::read(&self.machine.project, &self.flags)?.keep_days(),
        );
        let remedy = "Set `RALPH_HOME` to a folder that you can write.";
        self.machine.runs().create().map_err(|error| Problem::new(error.to_string(), remedy))
    }

    fn open_workspace(&self, dir: &RunDir, start: &Start) -> Result<Workspace, Problem> {
        let state = match start {
            Start::New { .. } => None,
            Start::Resume { state, .. } => {
                if state.result.is_none() {
                    ralph_process::end_marked(&dir.id);
                }
                Some(&**state)
            }
        };
        let workspace = self.site.workspace(self.machine, dir, &self.workflow, state)?;
        if let Some(names) = workspace.unsaved_files() {
            display::warning(&format!(
                "too large or not readable, so left out of snapshots: {names}"
            ));
        }
        Ok(workspace)
    }

    fn warn_of_blind_budgets(&self) {
        let reports = |agent: &Agent, measure| {
            self.machine
                .runtime
                .catalog()
                .get(&agent.adapter)
                .is_some_and(|it| it.manifest.reports.contains(&measure))
        };
        let (budget, mut warnings) = (self.workflow.budget, BTreeSet::new());
        for agent in self.workflow.agents() {
            let (id, has_tokens) = (agent.id(), reports(agent, Measure::Tokens));
            if budget.tokens.is_some() && !has_tokens {
                warnings.insert(format!(
                    "`{id}` reports no tokens, so `--max-tokens` cannot limit it; `--max-time` can"
                ));
            }
            if budget.cost_usd.is_some()
                && !reports(agent, Measure::Cost)
                && !(has_tokens && agent.price.is_some())
            {
                let remedy = if has_tokens {
                    "give its prices under `[prices]`, or use `--max-tokens`"
                } else {
                    "`--max-time` can"
                };
                warnings.insert(format!(
                    "the cost of `{id}` is unknown, so `--max-cost` cannot limit it; {remedy}"
                ));
            }
        }
        warnings.iter().for_each(|warning| display::warning(warning));
    }

    fn conclude(
        &self,
        dir: &RunDir,
        ending: &Ending,
        format: Format,
    ) -> Result<RunResult, Problem> {
        // A tick's receipt would repeat all earlier ticks, and a PRD speaks for itself.
        let is_routine = match self.flags.mode {
            Mode::Prd(_) | Mode::Message { .. } | Mode::Spec => true,
            _ if ending.result == RunResult::Unstartable => true,
            _ => self.iterations.is_some() && ending.result != RunResult::Success,
        };
        if !format.json && !is_routine {
            display::blank_line();
            display::receipt(&receipt::read(dir)?);
        }
        display::ending(
            ending,
            &match &self.flags.mode {
                _ if ending.result == RunResult::Unstartable => String::new(),
                Mode::Loop(_)
                    if self.iterations.is_some() && ending.result != RunResult::Stopped =>
                {
                    "The loop goes on with its next tick, if it has one.".to_owned()
                }
                Mode::Loop(flags) => format!("`ralph resume {}` carries on.", flags.id),
                Mode::Stories(_) => "`ralph build` carries on from here.".to_owned(),
                Mode::Message { .. } | Mode::Spec => String::new(),
                _ => "`ralph resume` carries on from here.".to_owned(),
            },
        );
        Ok(ending.result)
    }
}
