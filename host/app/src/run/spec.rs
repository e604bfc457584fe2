//! Reads a run's configuration, once, and makes its workflow.

use ralph_artifact::templates::template_warnings;
use ralph_config::{Configuration, Flags, Mode, StoryFlags, read_task};
use ralph_journal::RunDir;
use ralph_model::{Agent, Committer, Diagnostic, Review, SandboxSettings, Workflow};
use ralph_process::find_program;
use ralph_util::env::{switch_variable, text_variable};
use ralph_workspace::Repository;

use crate::app::App;
use crate::prd::{Prd, PrdFinder};
use crate::shell_word;
use crate::stored_run::StoredRun;

/// What a run is to do. Making one changes nothing on disk.
pub struct RunSpec {
    /// The command line's settings, which the run stores.
    pub flags: Flags,
    /// The phases, agents, checks and limits.
    pub workflow: Workflow,
    /// The configuration files. Nothing reads them again, since an agent could have changed them.
    pub configuration: Configuration,
    /// The run to carry on, unless this is a new one.
    pub(super) resumes: Option<Resumption>,
}

/// The run that a [`RunSpec`] carries on.
pub(super) struct Resumption {
    pub dir: RunDir,
    /// Whether the workflow was made anew from the files, in place of the stored one.
    pub reloaded: bool,
}

impl RunSpec {
    /// Reads the files for a new run, and sends the front end any warnings about them.
    pub fn load(app: &App, flags: Flags) -> Result<Self, Diagnostic> {
        let mut spec = Self::load_quietly(app, flags)?;
        spec.send_warnings(app);
        Ok(spec)
    }

    /// Reads the files for a new run. Warnings stay in the configuration, unless there is an error
    /// that they may explain.
    pub fn load_quietly(app: &App, flags: Flags) -> Result<Self, Diagnostic> {
        Self::from_files(app, flags, None)
    }

    /// Carries on `run` with `flags`. It keeps its stored workflow unless `reload` is set.
    pub(crate) fn resume(
        app: &App,
        run: StoredRun,
        flags: Flags,
        reload: bool,
    ) -> Result<Self, Diagnostic> {
        let stored = run.workflow()?;
        let mut spec = if reload {
            let mut spec = Self::from_files(app, flags, run.read_prd(app)?)?;
            spec.send_warnings(app);
            // Only an agent that works in place can have changed the files that were just read.
            if run.has_unvetted_changes() {
                keep_checks_and_guards(&mut spec.workflow, stored);
            }
            spec
        } else {
            let mut configuration = app.configuration(&flags)?;
            configuration.warnings.clear();
            Self {
                flags,
                workflow: stored,
                configuration,
                resumes: None,
            }
        };
        spec.flags.limits.apply(&mut spec.workflow);
        // A story's review phase may be missing: the engine skips it if it has been turned off.
        if let Some(phase) = run.state.phase()
            && phase != Review::PHASE
            && !spec.workflow.phases.contains_key(phase)
        {
            let message =
                format!("the run is at phase `{phase}`, which the pipeline no longer has");
            let hint = "Resume without `--reload`, or start a new run.";
            return Err(Diagnostic::new(message, hint));
        }
        spec.resumes = Some(Resumption {
            dir: run.dir,
            reloaded: reload,
        });
        Ok(spec)
    }

    /// The agent that is to sum up agents' messages that are too long to show, if the user has
    /// asked for that: the one that they have named, or else the run's first.
    pub(super) fn summary_agent(&mut self, app: &App) -> Result<Option<Agent>, Diagnostic> {
        const VARIABLE: &str = "RALPH_LONG_CONTENT_AI_SUMMARY";
        if switch_variable(VARIABLE) != Some(true) {
            return Ok(None);
        }
        let value = text_variable(VARIABLE).unwrap_or_default();
        let is_only_a_switch = ["1", "true", "yes", "on"].contains(&&*value.to_lowercase());
        let first = self.workflow.agents().next();
        if is_only_a_switch || first.is_some_and(|it| it.id() == value) {
            return Ok(first.cloned());
        }
        let (agent, _obstacle) = self.configuration.agent(&value, app)?;
        Ok(Some(agent))
    }

    /// Sends the front end the warnings about the configuration that it has not had yet.
    pub(crate) fn send_warnings(&mut self, app: &App) {
        app.warn_of_each(self.configuration.warnings.drain(..));
    }

    /// Reads the task and the configuration. `prd` is the backlog of a run that is carried on.
    ///
    /// The order of the steps is the order in which a person would supply what is missing.
    fn from_files(app: &App, flags: Flags, prd: Option<Prd>) -> Result<Self, Diagnostic> {
        let task = match flags.mode {
            Mode::Stories(_) | Mode::Message { .. } => String::new(),
            _ => read_task(&app.project, &flags)?,
        };
        let mut configuration = match flags.mode {
            Mode::Pipeline => Configuration::read_deferring_errors(&app.project, &flags)?,
            _ => app.configuration(&flags)?,
        };
        let workflow = match &flags.mode {
            Mode::Pipeline => configuration.pipeline_workflow(task, app).map_err(|error| {
                // If the repository is missing too, report that instead: it is to be fixed first.
                let repository = app.repository(&SandboxSettings::default());
                repository.err().unwrap_or(error)
            }),
            Mode::Loop(flags) => configuration.loop_workflow(task, flags, app),
            Mode::Stories(flags) => story_workflow(app, &mut configuration, flags, prd),
            Mode::Message { commits } => configuration.message_workflow(*commits, app),
            Mode::Spec => configuration.task_workflow(task, app),
            Mode::Prd(out) => {
                app.story_settings()?
                    .prd_workflow(&mut configuration, task, out, app)
            }
        };
        let workflow = workflow.inspect_err(|_| app.warn_of_each(&configuration.warnings))?;
        configuration.warnings.extend(template_warnings(&workflow));
        Ok(Self {
            flags,
            workflow,
            configuration,
            resumes: None,
        })
    }
}

/// Puts back the checks and guards of `stored`, in case an agent has removed them from the files.
fn keep_checks_and_guards(workflow: &mut Workflow, stored: Workflow) {
    let mut removed = stored.checks;
    for check in &workflow.checks {
        removed.retain(|old| old.command != check.command && old.name != check.name);
    }
    workflow.checks.extend(removed);
    workflow.guards = stored.guards;
}

fn story_workflow(
    app: &App,
    configuration: &mut Configuration,
    flags: &StoryFlags,
    prd: Option<Prd>,
) -> Result<Workflow, Diagnostic> {
    let mut settings = app.story_settings()?;
    configuration.warnings.append(&mut settings.warnings);
    let prd = match prd {
        Some(prd) => prd,
        None => {
            let finder = PrdFinder::new(app, configuration.flags(), flags.tracker.as_deref())?;
            finder.read(finder.locate(flags.prd.as_deref())?.as_deref())?
        }
    };
    let prd = (prd.origin, &prd.backlog);

    // Prompts tell agents to call `ralph log`.
    let program = app.own_program()?;
    let ralph = if find_program("ralph", &app.project.root).as_ref() == Some(&program) {
        "ralph".to_owned()
    } else {
        shell_word(&program.to_string_lossy())
    };
    let mut workflow = settings.story_workflow(configuration, flags, prd, &ralph, app)?;
    if workflow.committer == Committer::Ralph
        && Repository::discover(&app.project.root, &app.sandbox(&workflow.sandbox)?)?.is_none()
    {
        let warning = "this is not a git repository, so nothing will be committed";
        configuration.warnings.push(warning.to_owned());
        workflow.committer = Committer::Nobody;
    }
    Ok(workflow)
}
