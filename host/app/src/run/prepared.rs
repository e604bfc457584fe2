//! Wires the engine to the world, and runs it.

use std::sync::Arc;

use fs_err as fs;
use ralph_config::Mode;
use ralph_engine::{Ports, Run, Start, State};
use ralph_journal::RunDir;
use ralph_model::ports::Turns;
use ralph_model::{Agent, Diagnostic, Ending, Halt, RunResult, ToolSettings};
use ralph_process::{StayAwake, secrets};
use ralph_tools::Services;
use ralph_util::pid_lock;
use ralph_workspace::{ConfinedFiles, TurnLock, WorkTreeLock};

use crate::app::App;
use crate::checkout::{CheckoutRequest, RunCheckouts, Target, UserCheckout};
use crate::forge::Forges;
use crate::frontend::Notice;
use crate::inbox::FileInbox;
use crate::logging::RunLog;
use crate::prd::open_source;
use crate::run::display::{RunDisplay, RunEnd, RunStart};
use crate::run::spec::RunSpec;
use crate::run::workers::{WorkArea, Workers};
use crate::stored_run::{StoredRun, runner_lock};
use crate::views::ObserverPlugins;
use crate::{branch, checkout, prune, publish, rules, tools, views};

/// A run that has passed every check that can be made beforehand, and has locked its checkout.
pub struct PreparedRun<'a> {
    app: &'a App,
    spec: RunSpec,
    checkout: UserCheckout,
    tools: ToolSettings,
    /// Why the budget cannot be enforced. That refuses a new run; a resumed one only warns.
    budget_error: Option<Diagnostic>,
    summary_agent: Result<Option<Agent>, Diagnostic>,
    _lock: WorkTreeLock,
    /// This comes after the lock, which is then released before the wait for the last events.
    observers: ObserverPlugins,
    /// Whether to stop after one iteration, as a tick of a scheduled loop does.
    pub(crate) is_tick: bool,
    /// Whether what a resumed run has used so far no longer counts against its budget.
    pub(crate) renews_budget: bool,
}

/// A run that has stopped.
pub struct FinishedRun {
    /// How it ended.
    pub result: RunResult,
    /// Its directory, unless it was interrupted before it had one.
    pub dir: Option<RunDir>,
}

impl<'a> PreparedRun<'a> {
    /// Checks that the run can be made. It changes nothing in the project.
    pub fn new(app: &'a App, mut spec: RunSpec) -> Result<Self, Diagnostic> {
        let mut budget = spec.workflow.budget;
        rules::apply(app, &mut spec.workflow)?;
        // The rules have a test of their own for a budget that they have lowered.
        let allowed = spec.workflow.budget;
        budget
            .cost_usd
            .take_if(|cost| Some(*cost) != allowed.cost_usd);
        budget
            .tokens
            .take_if(|tokens| Some(*tokens) != allowed.tokens);
        let check_budget = |agent| rules::check_budget(app, agent, budget).err();
        let budget_error = spec.workflow.agents().find_map(check_budget);

        let checkout = UserCheckout::for_run(app, &spec.workflow, &spec.flags)?;
        Ok(Self {
            tools: tools::settings(app, &mut spec.configuration)?,
            _lock: checkout.lock_destination(app, &spec.flags)?,
            summary_agent: spec.summary_agent(app),
            observers: ObserverPlugins::new(app),
            app,
            spec,
            checkout,
            budget_error,
            is_tick: false,
            renews_budget: false,
        })
    }

    /// Runs until the run stops. An error means that no agent has run.
    pub fn run(mut self, display: &dyn RunDisplay) -> Result<FinishedRun, Diagnostic> {
        let frontend = Arc::clone(&self.app.frontend);
        self.app.interrupt.listen(move || {
            let text = "Stopping after the current step. Press Ctrl-C again to stop at once.";
            frontend.notify(Notice::Note(text));
        })?;
        for observer in self.spec.configuration.observers() {
            self.observers.start(self.app, &observer);
        }
        match self.open_and_run(display) {
            Err(Halt::Interrupted) => Ok(FinishedRun {
                result: RunResult::Interrupted,
                dir: None,
            }),
            finished => Ok(finished?),
        }
    }

    fn open_and_run(&self, display: &dyn RunDisplay) -> Result<FinishedRun, Halt> {
        let turns = self.take_turn()?;
        let target = self.target()?;
        // Only now, under the lock, is it certain that nobody is adding to the journal.
        let resumed = self.spec.resumes.as_ref().map(|it| it.dir.clone());
        let stored = resumed.map(StoredRun::read).transpose()?;
        let dir = match &stored {
            Some(stored) => stored.dir.clone(),
            None => self.create_run_dir()?,
        };
        let Some(_running) = pid_lock::take(&runner_lock(&dir))? else {
            let message = format!("run {} is going on", dir.id);
            return Err(Diagnostic::new(message, "`ralph stop` stops it.").into());
        };
        let _log = RunLog::open(&dir);
        let _awake = StayAwake::begin(&self.checkout.root);

        let state = stored.as_ref().map(|it| &it.state);
        let mut new_branch = None;
        let opened = self.open_checkouts(&dir, target.as_ref(), state, &mut new_branch);
        let (checkouts, services) = opened.inspect_err(|_| {
            self.delete_branch(new_branch);
            if stored.is_none() {
                let _ = fs::remove_dir_all(&dir.path);
            }
        })?;
        let run = self.begin(&dir, stored, checkouts, &services, turns, display)?;
        let ended = run.run(self.is_tick.then_some(1));
        services.upstreams.end();

        let concluded = ended.and_then(|ending| Ok(self.conclude(&dir, &ending, display)?));
        if concluded == Ok(RunResult::Unstartable) {
            self.delete_branch(new_branch);
        } else if let Some(branch) = self.worktree_branch()
            && !self.spec.flags.is_assigned()
        {
            self.app
                .note(format!("The work is on the branch `{branch}`."));
        }
        let result = concluded.unwrap_or_else(|error| {
            self.app.frontend.notify(Notice::Error(&error.into()));
            RunResult::Failure
        });
        Ok(FinishedRun {
            result,
            dir: Some(dir),
        })
    }

    /// Waits until no other loop is working in the checkout. Other runs have it to themselves.
    fn take_turn(&self) -> Result<Option<Arc<dyn Turns>>, Halt> {
        let Mode::Loop(_) = self.spec.flags.mode else {
            return Ok(None);
        };
        let app = self.app;
        let on_wait =
            || app.note("Another loop is working in this folder, so they will take turns.");
        let clock = Arc::new(app.interrupt.clone());
        let turn = TurnLock::take(&app.home.join("turns"), &self.checkout.root, clock, on_wait)?;
        Ok(Some(Arc::new(turn)))
    }

    /// Decides where the run works, and refuses a user's checkout that is not ready for it.
    fn target(&self) -> Result<Option<Target>, Diagnostic> {
        let RunSpec {
            flags,
            workflow,
            resumes,
            ..
        } = &self.spec;
        let repository = self.checkout.repository.as_ref();
        let target = match resumes {
            Some(resumed) => Target::read(&resumed.dir, flags)?,
            None => Target::for_new_run(repository, workflow, flags)?,
        };
        if flags.worktree().is_some() {
            return Ok(target);
        }
        // A run that already has its own checkout does not depend on the state of the user's.
        if target.is_some() && resumes.is_some() {
            if workflow.in_place {
                self.app
                    .warn("this run began in a checkout of its own, and goes on there");
            }
        } else if let Some(repository) = repository {
            repository.check_ready()?;
            branch::require_checked_out(repository, flags)?;
        }
        Ok(target)
    }

    fn create_run_dir(&self) -> Result<RunDir, Diagnostic> {
        prune::old_runs(&self.app.home, self.spec.configuration.keep_days());
        if let Some(error) = &self.budget_error {
            return Err(error.clone());
        }
        let hint = "Set `RALPH_HOME` to a folder that you can write.";
        self.app
            .runs()
            .create()
            .map_err(|error| Diagnostic::new(error.to_string(), hint))
    }

    /// Opens the run's checkouts, and starts the user's MCP servers in the lead's. If it makes a
    /// branch for `--worktree`, it puts the name in `new_branch`, even if it then fails.
    fn open_checkouts<'s>(
        &'s self,
        dir: &RunDir,
        target: Option<&Target>,
        state: Option<&State>,
        new_branch: &mut Option<&'s str>,
    ) -> Result<(RunCheckouts, Arc<Services>), Halt> {
        match (state, target) {
            // The run was killed, so some of its processes may be left.
            (Some(state), _) if state.result().is_none() => {
                ralph_process::kill_run_processes(&dir.id)
            }
            (None, Some(target)) => target.save(dir)?,
            _ => {}
        }
        if let Some(branch) = self.worktree_branch()
            && let Some(repository) = &self.checkout.repository
        {
            *new_branch = repository.create_branch(branch)?.then_some(branch);
        } else if matches!(self.spec.flags.mode, Mode::Pipeline | Mode::Stories(_)) {
            checkout::mark_latest_run(&self.checkout.root, dir)?;
        }
        let request = CheckoutRequest {
            app: self.app,
            user: &self.checkout,
            dir,
            workflow: &self.spec.workflow,
            flags: &self.spec.flags,
            target,
            state,
        };
        let checkouts = request.open()?;
        let lead = &checkouts.lead;
        let services = tools::start(self.app, self.tools.clone(), lead.sandbox(), lead.project())?;
        Ok((checkouts, services))
    }

    /// Announces the run, gives the engine its ports, and has it record the start.
    fn begin(
        &self,
        dir: &RunDir,
        stored: Option<StoredRun>,
        checkouts: RunCheckouts,
        services: &Arc<Services>,
        turns: Option<Arc<dyn Turns>>,
        display: &dyn RunDisplay,
    ) -> Result<Run, Halt> {
        let Self {
            app,
            spec,
            checkout,
            ..
        } = self;
        let lead = checkouts.lead;
        let mut views = views::open(app, spec, checkout, dir, stored.as_ref(), &self.observers)?;
        let logins = rules::login_obstacles(app, &spec.workflow, lead.sandbox());
        let warnings = self
            .budget_error
            .iter()
            .chain(&logins)
            .chain(&checkout.identity_warning);
        app.warn_of_each(warnings.map(Diagnostic::in_sentences));
        let state = stored.as_ref().map(|it| &it.state);
        views.show_on(
            display.start(&RunStart {
                app,
                id: &dir.id,
                spec,
                project: &checkout.project,
                workspace: &lead,
                left_out: &checkouts.left_out,
                state,
                summary_agent: &self.summary_agent,
                used: state
                    .filter(|_| !self.renews_budget)
                    .map(State::used)
                    .unwrap_or_default(),
            }),
        );

        let workers = Workers {
            app: App::clone(app),
            dir: dir.clone(),
            workflow: spec.workflow.clone(),
            services: Arc::clone(services),
            lead: WorkArea::of(&lead)?,
            copies: checkouts.workers,
        };
        let workflow = &spec.workflow;
        let open_source = |source| open_source(app, source, &workflow.sandbox);
        let ports = Ports {
            plugins: app.runtime.clone(),
            clock: Arc::new(app.interrupt.clone()),
            journal: Arc::new(dir.open_journal(stored.as_ref().map_or(0, |it| it.journal_length))?),
            observer: Arc::new(views),
            inbox: Arc::new(FileInbox::of(dir)),
            mask: |text| secrets::mask(text).into_owned(),
            turns,
            project_files: Arc::new(ConfinedFiles::open(&checkout.project)?),
            destination: Box::new(checkouts.destination),
            commits_backlog: lead.commits_backlog(),
            source: workflow.work_source().map(open_source).transpose()?,
            lead: workers.env(None, workers.lead.clone(), Box::new(lead))?,
            factory: Some(Arc::new(workers)),
        };
        let start = match stored.zip(spec.resumes.as_ref()) {
            Some((stored, resumption)) => Start::Resume {
                state: Box::new(stored.state),
                reloaded: resumption.reloaded,
                renews_budget: self.renews_budget,
            },
            None => Start::New {
                project: checkout.project.clone(),
                repository: checkout.root.clone(),
            },
        };
        let flags = serde_json::to_value(&spec.flags)?;
        Run::begin(dir.id.clone(), spec.workflow.clone(), &flags, ports, start)
    }

    /// Shows the ending and, for `--pr`, publishes the work. That is skipped if the user has
    /// interrupted the run, since they do not expect it to push anything then.
    fn conclude(
        &self,
        dir: &RunDir,
        ending: &Ending,
        display: &dyn RunDisplay,
    ) -> Result<RunResult, Diagnostic> {
        let flags = &self.spec.flags;
        display.end(&RunEnd {
            dir,
            flags,
            ending,
            is_tick: self.is_tick,
        })?;
        if let Some(delivery) = &flags.delivery
            && delivery.opens_request
            && ending.result != RunResult::Interrupted
            && let Some(repository) = &self.checkout.repository
        {
            let forge = delivery.forge.as_deref();
            publish::pull_request(
                self.app,
                &Forges::new(self.app, &self.spec.configuration, forge),
                repository,
                delivery,
                &self.spec.workflow.task,
                dir,
            )?;
        }
        Ok(ending.result)
    }

    /// The branch that gets the work, if the run has `--worktree`.
    fn worktree_branch(&self) -> Option<&str> {
        let delivery = self.spec.flags.delivery.as_ref()?;
        delivery.worktree.as_ref().map(|_| &*delivery.branch)
    }

    /// Deletes the branch that was made for a run which could not start.
    fn delete_branch(&self, new_branch: Option<&str>) {
        if let Some((repository, name)) = self.checkout.repository.as_ref().zip(new_branch) {
            let _ = repository.delete_merged_branch(name);
        }
    }
}
