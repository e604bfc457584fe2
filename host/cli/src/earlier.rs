//! A run that is to be taken up again.

use std::collections::BTreeMap;
use std::path::Path;

use ralph_config::{Flags, Mode};
use ralph_engine::{Question, State};
use ralph_journal::RunDir;
use ralph_model::ports::Inbox;
use ralph_model::{Check, Diagnostic, Message, Record, Review, RunResult, Step, Workflow};

use crate::commands::receipt;
use crate::inbox::FileInbox;
use crate::machine::AppContext;
use crate::target::Target;

/// A run as its journal has it.
pub(crate) struct StoredRun {
    pub dir: RunDir,
    pub state: State,
    pub flags: Flags,
    /// Of the journal's whole lines.
    pub length: u64,
    /// The starts of the iterations that it and its workers are in, by worker.
    pub iterations: BTreeMap<Option<u32>, Record>,
}

impl StoredRun {
    pub(crate) fn read(dir: RunDir) -> Result<Self, Diagnostic> {
        crate::prune::check_whole(&dir)?;
        let (mut state, mut iterations) = (State::default(), BTreeMap::new());
        let length = dir.read(|record| {
            state.apply(&record);
            match record.step {
                Step::IterationStarted { .. } => iterations.insert(record.worker, record),
                Step::IterationEnded { .. } => iterations.remove(&record.worker),
                _ => None,
            };
        })?;
        let flags = dir.load(
            &state
                .setup()
                .ok_or_else(|| receipt::never_began(&dir))?
                .flags,
        )?;
        Ok(Self {
            iterations,
            dir,
            state,
            flags,
            length,
        })
    }

    /// The project's latest story run, unless it has been undone.
    pub(crate) fn of_stories(machine: &AppContext) -> Option<Self> {
        Self::of_stories_with(machine, |_| true).ok().flatten()
    }

    /// A journal that cannot be read is an error, or an older run would be taken for the latest.
    pub(crate) fn of_stories_with(
        machine: &AppContext,
        is_wanted: impl Fn(&Flags) -> bool,
    ) -> Result<Option<Self>, Diagnostic> {
        for dir in machine
            .project_runs()
            .filter(|dir| crate::prune::check_whole(dir).is_ok())
        {
            let directory = dir.path.clone();
            let run = Self::read(dir).map_err(|problem| {
                let hint = format!(
                    "To go on without that run, move `{}` away.",
                    directory.display()
                );
                Diagnostic::new(problem.message, hint)
            })?;
            if run.prd().is_some() && is_wanted(&run.flags) {
                return Ok(Some(run).filter(|it| it.state.undone_from().is_none()));
            }
        }
        Ok(None)
    }

    pub(crate) fn prd(&self) -> Option<&Path> {
        match &self.flags.mode {
            Mode::Stories(flags) => flags.prd.as_deref(),
            _ => None,
        }
    }

    pub(crate) fn is_unfinished(&self) -> bool {
        self.state.undone_from().is_none()
            && !matches!(
                self.state.result(),
                Some(RunResult::Success | RunResult::Unstartable)
            )
    }

    /// Whether a new run would miss something that this one knows or has been told.
    pub(crate) fn has_loose_ends(&self) -> bool {
        let has_mail = FileInbox::of(&self.dir)
            .messages()
            .iter()
            .any(|(id, _)| !self.state.has_seen_message(id));
        let is_over = self.state.result() == Some(RunResult::Success);
        !is_over
            && (self.state.history().has_loose_ends()
                || self.state.history().has_open_iteration()
                || has_mail
                || self.state.has_unheard_steering())
    }

    /// Those that have no answer, in the journal or on its way there.
    pub(crate) fn open_questions(&self) -> Vec<&Question> {
        let sent = FileInbox::of(&self.dir).messages();
        let is_answered = |question: &Question| {
            let mut unread = sent
                .iter()
                .filter(|(id, _)| !self.state.has_seen_message(id));
            question.answer.is_some() || unread.any(|(_, it)| matches!(it, Message::Answer { story, .. } if story.as_deref() == question.story_id()))
        };
        self.state
            .history()
            .questions()
            .iter()
            .filter(|it| !is_answered(it))
            .collect()
    }

    /// Makes its project the machine's.
    pub(crate) fn enter(&self, machine: &mut AppContext) -> Result<(), Diagnostic> {
        let message = format!(
            "the run's project `{}` is gone",
            self.state.project().display()
        );
        if self.state.project().is_dir() {
            machine.enter(self.state.project().to_owned())
        } else {
            Err(Diagnostic::new(
                message,
                "If it has moved, run this command there.",
            ))
        }
    }

    /// The workflow to go on with: its own, or with `reloaded` that of the files as they are.
    pub(crate) fn workflow(
        &self,
        machine: &AppContext,
        flags: &Flags,
        reloaded: bool,
    ) -> Result<Workflow, Diagnostic> {
        let own = self
            .state
            .setup()
            .ok_or_else(|| receipt::never_began(&self.dir))?;
        let mut workflow: Workflow = self.dir.load(&own.workflow)?;
        workflow.migrate();
        if reloaded {
            let Workflow {
                mut checks, guards, ..
            } = workflow;
            workflow = crate::workflow::load(machine, flags, self.trusted_prd()?)?;
            // After a crash in place, what the agent has done to the configuration is yet to be undone.
            if self.state.has_open_attempt() && !Target::is_saved_in(&self.dir) {
                let is_kept = |old: &Check| {
                    workflow
                        .checks
                        .iter()
                        .any(|new| new.command == old.command || new.name == old.name)
                };
                checks.retain(|old| !is_kept(old));
                workflow.checks.extend(checks);
                workflow.guards = guards;
            }
        }
        flags.limits.apply(&mut workflow);
        // The engine passes over a review that has been turned off.
        let is_gone =
            |phase: &&str| !workflow.phases.contains_key(*phase) && *phase != Review::PHASE;
        if let Some(phase) = self.state.phase().filter(is_gone) {
            let message =
                format!("the run is at phase `{phase}`, which the pipeline no longer has");
            return Err(Diagnostic::new(
                message,
                "Resume without `--reload`, or start a new run.",
            ));
        }
        Ok(workflow)
    }

    pub(crate) fn artifact(&self, kind: &str) -> Result<Option<serde_json::Value>, Diagnostic> {
        self.state
            .artifact(kind)
            .map(|it| Ok(self.dir.load(it)?))
            .transpose()
    }

    pub(crate) fn trusted_prd(&self) -> std::io::Result<Option<Vec<u8>>> {
        let is_exposed = self.state.has_open_attempt() && !Target::is_saved_in(&self.dir);
        self.state
            .backlog()
            .filter(|_| is_exposed)
            .map(|digest| self.dir.blob(digest))
            .transpose()
    }
}
