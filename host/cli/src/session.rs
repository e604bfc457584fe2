//! Wires the engine to the world for one run, new or resumed.

use std::collections::BTreeMap;
use std::sync::Arc;

use ralph_config::{Configuration, Flags, Mode};
use ralph_engine::{Ports, Run, Start};
use ralph_journal::RunDir;
use ralph_model::ports::{Observer, Turns};
use ralph_model::{
    Agent, Budget, Diagnostic, Ending, Halt, RunResult, Summary, ToolSettings, Usage, Workflow,
};
use ralph_process::{StayAwake, secrets};
use ralph_workspace::{ConfinedFiles, Repository, Turn, WorkTreeLock};

use crate::args::Format;
use crate::checkouts::{CheckoutRequest, Checkouts};
use crate::commands::receipt;
use crate::display::{JsonLines, Standing, Summariser, Transcript};
use crate::earlier::StoredRun;
use crate::errand::OneShotPrompts;
use crate::inbox::FileInbox;
use crate::machine::{AppContext, runner_lock};
use crate::prd::Prd;
use crate::pull_request::Forge;
use crate::site::RunCheckout;
use crate::target::Target;
use crate::views::Views;
use crate::workers::{Place, Workers};
use crate::{branch, display, moved, pid_lock, prune, services};

const SUMMARY_LIMIT_MS: u64 = 60_000;

/// A run that has passed every check that can be made beforehand, and holds its work tree.
pub(crate) struct Session<'a> {
    machine: &'a AppContext,
    workflow: Workflow,
    flags: Flags,
    /// The user's checkout.
    site: RunCheckout,
    tools: ToolSettings,
    /// Why its budget cannot be enforced. That keeps a new run from starting.
    blind_budget: Option<Diagnostic>,
    _lock: WorkTreeLock,
    /// How many iterations this process is to do, if not all.
    pub iterations: Option<u32>,
    pub renews_budget: bool,
    /// In place of the transcript or the JSON.
    pub display: Option<Arc<dyn Observer>>,
}

impl<'a> Session<'a> {
    /// Changes nothing in the project.
    pub(crate) fn prepare(
        machine: &'a AppContext,
        mut workflow: Workflow,
        flags: Flags,
    ) -> Result<Self, Diagnostic> {
        let wanted = workflow.budget;
        machine.apply_rules(&mut workflow)?;
        // The rules have their own test for the budgets that they set.
        let own = Budget {
            cost_usd: wanted
                .cost_usd
                .filter(|_| wanted.cost_usd == workflow.budget.cost_usd),
            tokens: wanted
                .tokens
                .filter(|_| wanted.tokens == workflow.budget.tokens),
            ..wanted
        };
        let blind_budget = machine.blind_budget(&workflow, own);
        let site = RunCheckout::survey(machine, &workflow, &flags)?;
        Ok(Self {
            blind_budget,
            tools: services::settings(machine, &flags)?,
            _lock: site.lock_for(machine, &flags)?,
            machine,
            workflow,
            flags,
            site,
            iterations: None,
            renews_budget: false,
            display: None,
        })
    }

    pub(crate) fn start(self, format: Format) -> Result<RunResult, Diagnostic> {
        self.run(None, false, format)
    }

    pub(crate) fn resume(
        self,
        dir: RunDir,
        reloaded: bool,
        format: Format,
    ) -> Result<RunResult, Diagnostic> {
        self.run(Some(dir), reloaded, format)
    }

    fn run(
        self,
        resumed: Option<RunDir>,
        reloaded: bool,
        format: Format,
    ) -> Result<RunResult, Diagnostic> {
        self.machine.interrupt.listen(|| {
            display::note("Stopping after the current step. Press Ctrl-C again to stop at once.")
        })?;
        let turns = match self.take_turn() {
            Err(Halt::Interrupted) => return Ok(RunResult::Interrupted),
            turns => turns?,
        };
        let project = self.site.project.clone();
        let is_new = resumed.is_none();
        let target = self.target(resumed.as_ref())?;
        // Only now, under the lock, is it certain that nobody is adding to the journal.
        let (dir, start, length, iterations) = match resumed.map(StoredRun::read).transpose()? {
            Some(it) => (
                it.dir,
                Start::Resume {
                    state: Box::new(it.state),
                    reloaded,
                    renews_budget: self.renews_budget,
                },
                it.length,
                it.iterations,
            ),
            None => (
                self.create_run_dir()?,
                Start::New {
                    project: project.clone(),
                    repository: self.site.root.clone(),
                },
                0,
                BTreeMap::new(),
            ),
        };
        let busy = || {
            Diagnostic::new(
                format!("run {} is going on", dir.id),
                "`ralph stop` stops it.",
            )
        };
        let (_running, _awake) = (
            pid_lock::take(&runner_lock(&dir))?.ok_or_else(busy)?,
            StayAwake::begin(&self.site.root),
        );
        let opened =
            self.open_checkouts(&dir, target.as_ref(), &start)
                .and_then(|(checkouts, made)| {
                    let lead = &checkouts.lead;
                    let services =
                        services::start(self.tools.clone(), lead.sandbox(), lead.project())?;
                    Ok((checkouts, made, services))
                });
        if opened.is_err() && is_new {
            let _ = fs_err::remove_dir_all(&dir.path);
        }
        let (checkouts, new_branch, services) = match opened {
            Err(Halt::Interrupted) => return Ok(RunResult::Interrupted),
            opened => opened?,
        };
        let Checkouts {
            lead,
            destination,
            workers,
            left_out,
        } = checkouts;
        let views = Views::open(
            self.site.sandbox.unconfined(),
            &project,
            &dir,
            &self.workflow,
            &self.flags,
            &iterations,
            self.display
                .clone()
                .unwrap_or_else(|| self.usual_display(&start, format)),
        )?;
        let sandbox = lead.sandbox().clone();
        display::warn_of_gaps(&sandbox, format);
        self.blind_budget
            .iter()
            .for_each(|it| display::warning(&it.in_sentences()));
        self.machine
            .login_obstacles(&self.workflow, &sandbox)
            .iter()
            .for_each(|it| display::warning(&it.in_sentences()));
        self.site
            .missing_identity
            .iter()
            .for_each(|it| display::warning(&it.in_sentences()));
        if !format.json {
            display::in_force(&dir.id, &self.site.project, &self.workflow, &sandbox);
            display::plugins_in_force(self.machine, &self.workflow);
        }
        display::checkout(&lead, &left_out, &self.workflow, format);
        let place = Place::of(&lead)?;
        let workers = Workers {
            machine: self.machine.clone(),
            dir: dir.clone(),
            workflow: self.workflow.clone(),
            services: Arc::clone(&services),
            lead: place.clone(),
            copies: workers,
        };
        let ports = Ports {
            plugins: self.machine.runtime.clone(),
            clock: Arc::new(self.machine.interrupt.clone()),
            journal: Arc::new(dir.open_journal(length)?),
            observer: Arc::new(views),
            inbox: Arc::new(FileInbox::of(&dir)),
            mask: |text| secrets::mask(text).into_owned(),
            turns,
            project_files: Arc::new(ConfinedFiles::open(&project)?),
            destination: Box::new(destination),
            commits_backlog: lead.commits_backlog(),
            lead: workers.env(None, place, Box::new(lead))?,
            factory: Some(Arc::new(workers)),
        };
        let flags = serde_json::to_value(&self.flags).unwrap_or_default();
        let run = Run::begin(dir.id.clone(), self.workflow.clone(), &flags, ports, start)?;
        let ended = run.run(self.iterations);
        services.upstreams.end();
        let shown = ended
            .map_err(Diagnostic::from)
            .and_then(|it| self.conclude(&dir, &it, format))
            .and_then(|result| self.deliver(&dir, result).map(|()| result));
        self.leave_branch(new_branch, shown.as_ref().ok());
        Ok(shown.unwrap_or_else(|problem| {
            display::problem(&problem);
            RunResult::Failure
        }))
    }

    /// Where the run works. It refuses a checkout that is not ready for it.
    fn target(&self, resumed: Option<&RunDir>) -> Result<Option<Target>, Diagnostic> {
        let repository = self.site.repository.as_ref();
        let target = match resumed {
            Some(dir) => Target::of(dir, &self.flags)?,
            None => Target::for_new_run(repository, &self.workflow, &self.flags)?,
        };
        // A run that has its own checkout already does not depend on the state of the user's.
        if target.is_some() && resumed.is_some() {
            if self.workflow.in_place && self.flags.worktree().is_none() {
                display::warning("this run began in a checkout of its own, and goes on there");
            }
        } else if let Some(repository) = repository.filter(|_| self.flags.worktree().is_none()) {
            repository.check_ready()?;
            self.flags
                .delivery
                .iter()
                .try_for_each(|it| branch::check(repository, it))?;
        }
        Ok(target)
    }

    /// Also returns the branch that it has made for `--worktree`, if any.
    fn open_checkouts(
        &self,
        dir: &RunDir,
        target: Option<&Target>,
        start: &Start,
    ) -> Result<(Checkouts, Option<&str>), Halt> {
        let Self {
            machine,
            site,
            workflow,
            flags,
            ..
        } = self;
        let state = match start {
            Start::New { .. } => None,
            Start::Resume { state, .. } => Some(&**state),
        };
        match state {
            Some(state) if state.result().is_none() => ralph_process::end_marked(&dir.id),
            Some(_) => {}
            None => target.iter().try_for_each(|target| target.save(dir))?,
        }
        let mut new_branch = None;
        match flags
            .delivery
            .as_ref()
            .filter(|it| it.worktree.is_some())
            .zip(site.repository.as_ref())
        {
            Some((it, repository)) => {
                new_branch = repository.create_branch(&it.branch)?.then_some(&*it.branch)
            }
            None if matches!(flags.mode, Mode::Pipeline | Mode::Stories(_)) => {
                moved::mark(&site.root, dir)?
            }
            None => {}
        }
        let opened = CheckoutRequest {
            machine,
            site,
            dir,
            workflow,
            flags,
            target,
            state,
        }
        .open();
        if opened.is_err() {
            self.leave_branch(new_branch, Some(&RunResult::Unstartable));
        }
        Ok((opened?, new_branch))
    }

    /// Says where a `--worktree` run's work is, or removes the branch if the run could not start.
    fn leave_branch(&self, new_branch: Option<&str>, result: Option<&RunResult>) {
        let delivery = self
            .flags
            .delivery
            .as_ref()
            .filter(|it| it.worktree.is_some());
        if result == Some(&RunResult::Unstartable) {
            let remove = |(it, name): (&Repository, &str)| _ = it.delete_merged_branch(name);
            self.site.repository.iter().zip(new_branch).for_each(remove);
        } else if let Some(delivery) = delivery {
            display::note(&format!("The work is on the branch `{}`.", delivery.branch));
        }
    }

    /// Whoever stops a run does not expect it to reach out.
    fn deliver(&self, dir: &RunDir, result: RunResult) -> Result<(), Diagnostic> {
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

    fn usual_display(&self, start: &Start, format: Format) -> Arc<dyn Observer> {
        if format.json {
            return Arc::new(JsonLines);
        }
        let done_before = if let Mode::Loop(flags) = &self.flags.mode {
            flags.done_before
        } else {
            0
        };
        let backlog = self
            .workflow
            .backlog()
            .and_then(|it| Prd::read(self.machine, self.site.project.join(&it.path)).ok());
        let stories = backlog.map(|Prd { backlog, .. }| {
            (
                backlog.stories.len() - backlog.unfinished().count(),
                backlog.stories.len(),
            )
        });
        let spent = match start {
            Start::Resume {
                state,
                renews_budget: false,
                ..
            } => state.used(),
            _ => Usage::default(),
        };
        let summariser = self.summariser().unwrap_or_else(|problem| {
            display::warning(&format!("there will be no AI summaries: {problem}"));
            None
        });
        let transcript = Transcript::new(
            &self.site.project,
            &self.workflow,
            done_before,
            Standing { stories, spent },
            summariser,
        );
        if let Start::Resume { state, .. } = start {
            transcript.take_up(state.counters(), state.assignments());
        }
        Arc::new(transcript)
    }

    fn summariser(&self) -> Result<Option<Summariser>, Diagnostic> {
        let usual = self.workflow.agents().next();
        let Some(id) = Summariser::wanted_agent(|| usual.map(Agent::id)) else {
            return Ok(None);
        };
        let mut configuration = Configuration::read(&self.machine.project, &self.flags)?;
        let agent = usual
            .filter(|it| it.id() == id)
            .cloned()
            .map_or_else(|| configuration.agent(&id, self.machine).map(|it| it.0), Ok)?;
        let mut errands = OneShotPrompts::new(self.machine, &configuration)?;
        errands.watchdog.session_ceiling = SUMMARY_LIMIT_MS;
        Ok(Some(Summariser::start(move |prompt| {
            let reply = errands
                .ask(agent.clone(), prompt)
                .map_err(|it| it.message)?;
            let summary = Summary {
                agent: agent.name.clone(),
                model: agent.model.clone(),
                usage: reply.usage,
            };
            Ok((reply.text, summary))
        })))
    }

    fn take_turn(&self) -> Result<Option<Arc<dyn Turns>>, Halt> {
        let Mode::Loop(_) = self.flags.mode else {
            return Ok(None);
        };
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

    fn create_run_dir(&self) -> Result<RunDir, Diagnostic> {
        prune::old_runs(
            self.machine,
            Configuration::read(&self.machine.project, &self.flags)?.keep_days(),
        );
        let hint = "Set `RALPH_HOME` to a folder that you can write.";
        self.blind_budget.clone().map_or(Ok(()), Err)?;
        self.machine
            .runs()
            .create()
            .map_err(|error| Diagnostic::new(error.to_string(), hint))
    }

    fn conclude(
        &self,
        dir: &RunDir,
        ending: &Ending,
        format: Format,
    ) -> Result<RunResult, Diagnostic> {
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
                _ if self.flags.worktree().is_some() => {
                    format!("`ralph resume {}` carries on from here.", dir.id)
                }
                Mode::Stories(_) => "`ralph build` carries on from here.".to_owned(),
                Mode::Message { .. } | Mode::Spec => String::new(),
                _ => "`ralph resume` carries on from here.".to_owned(),
            },
        );
        Ok(ending.result)
    }
}
