//! A run as its journal has it, for a command that resumes, undoes or reports on it.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use fs_err as fs;
use jiff::Timestamp;
use ralph_config::{Flags, Mode};
use ralph_engine::{Question, State};
use ralph_journal::RunDir;
use ralph_model::ports::{Inbox, Journal};
use ralph_model::{
    BacklogOrigin, BacklogSpec, Diagnostic, Message, Record, RunResult, SandboxSettings, Setup,
    SnapshotId, Step, Workflow,
};
use ralph_util::pid_lock;
use serde_json::Value;

use crate::app::App;
use crate::checkout::Target;
use crate::inbox::FileInbox;
use crate::prd::Prd;

/// The file that marks a run of which pruning has left only the journal.
pub(crate) const PRUNED_MARK: &str = "pruned";

/// A run that has been read from its directory.
pub struct StoredRun {
    /// The run's directory.
    pub dir: RunDir,
    /// The state after its last record.
    pub state: State,
    /// The flags that it last ran with.
    pub flags: Flags,
    /// The length in bytes of the journal's whole lines. A crash may have left part of another.
    pub(crate) journal_length: u64,
    /// The records that began the iterations which have not ended, by worker.
    pub(crate) open_iterations: BTreeMap<Option<u32>, Record>,
}

impl StoredRun {
    /// Reads the whole journal.
    pub fn read(dir: RunDir) -> Result<Self, Diagnostic> {
        if is_pruned(&dir) {
            return Err(Diagnostic::new(
                format!("run {} is old, and only its journal is left", dir.id),
                "`ralph receipt` still works. `keep_days` in your `ralph-workflow.toml` keeps runs \
                 for longer.",
            ));
        }
        let mut state = State::default();
        let mut open_iterations = BTreeMap::new();
        let journal_length = dir.read(|record| {
            state.apply(&record);
            match record.step {
                Step::IterationStarted { .. } => open_iterations.insert(record.worker, record),
                Step::IterationEnded { .. } => open_iterations.remove(&record.worker),
                _ => None,
            };
        })?;
        let flags = dir.load(&state.setup().ok_or_else(|| never_began(&dir))?.flags)?;
        Ok(Self {
            dir,
            state,
            flags,
            journal_length,
            open_iterations,
        })
    }

    /// What the run last worked with.
    pub(crate) fn setup(&self) -> Result<&Setup, Diagnostic> {
        self.state.setup().ok_or_else(|| never_began(&self.dir))
    }

    /// The workflow that the run last worked with.
    pub(crate) fn workflow(&self) -> Result<Workflow, Diagnostic> {
        let mut workflow: Workflow = self.dir.load(&self.setup()?.workflow)?;
        workflow.migrate();
        Ok(workflow)
    }

    /// Adds a record of something that happened to the run while no engine was running it. The
    /// caller holds a lock that keeps an engine from starting.
    pub(crate) fn append(
        &mut self,
        step: Step,
        snapshot: Option<SnapshotId>,
    ) -> io::Result<Record> {
        let record = Record {
            seq: self.state.seq() + 1,
            at: Timestamp::now(),
            worker: None,
            step,
            snapshot,
        };
        self.dir
            .open_journal(self.journal_length)?
            .append(&record)?;
        self.journal_length = fs::metadata(self.dir.journal_path())?.len();
        self.state.apply(&record);
        Ok(record)
    }

    /// The application, turned to the run's project.
    pub(crate) fn app(&self, app: &App) -> Result<App, Diagnostic> {
        let project = self.state.project();
        if !project.is_dir() {
            let message = format!("the run's project `{}` is gone", project.display());
            return Err(Diagnostic::new(
                message,
                "If it has moved, run this command there.",
            ));
        }
        app.for_project(project)
    }

    /// The path of the backlog's file or folder, if the run is a build of one.
    pub fn prd(&self) -> Option<&Path> {
        match &self.flags.mode {
            Mode::Stories(flags) => flags.prd.as_deref(),
            _ => None,
        }
    }

    /// The backlog that the run works from, if it is a build.
    pub(crate) fn origin(&self) -> Result<Option<BacklogOrigin>, Diagnostic> {
        Ok(self.workflow()?.backlog().map(|spec| spec.origin.clone()))
    }

    /// Reads the backlog as the run does, if it is a build: with the same plugin, settings and
    /// companions, and as it last vetted it if the file itself cannot be trusted.
    pub(crate) fn read_prd(&self, app: &App) -> Result<Option<Prd>, Diagnostic> {
        let is_unvetted = self.has_unvetted_changes() && runner_of(&self.dir).is_none();
        let digest = self.state.backlog().filter(|_| is_unvetted);
        let workflow = self.workflow()?;
        if let (Some(digest), Some(file)) = (digest, workflow.backlog_file()) {
            return Prd::parse(app, file, &self.dir.blob(digest)?).map(Some);
        }
        let read = |spec: &BacklogSpec| Prd::read(app, spec.origin.clone(), &workflow.sandbox);
        workflow.backlog().map(read).transpose()
    }

    /// The last artifact of one kind that the run accepted.
    pub fn artifact(&self, kind: &str) -> io::Result<Option<Value>> {
        self.state
            .artifact(kind)
            .map(|it| self.dir.load(it))
            .transpose()
    }

    /// Whether `ralph undo` has taken the run's work back.
    pub(crate) fn is_undone(&self) -> bool {
        self.state.undone_from().is_some()
    }

    /// Whether the run has work left that resuming it would do.
    pub(crate) fn is_unfinished(&self) -> bool {
        let result = self.state.result();
        !self.is_undone() && !matches!(result, Some(RunResult::Success | RunResult::Unstartable))
    }

    /// Whether the run was killed while an agent was working in the user's own checkout. That
    /// agent's changes to the configuration and the PRD have not been vetted or undone yet.
    pub(crate) fn has_unvetted_changes(&self) -> bool {
        self.state.has_open_attempt() && !Target::is_saved_in(&self.dir)
    }

    /// Whether a new run would miss something that this one knows or has been told.
    pub(crate) fn has_loose_ends(&self) -> bool {
        let history = self.state.history();
        self.state.result() != Some(RunResult::Success)
            && (history.has_loose_ends()
                || history.has_open_iteration()
                || self.state.owes_source()
                || self.state.has_unheard_steering()
                || !self.unread_messages().is_empty())
    }

    /// Whether the branch on which the run's undelivered commits wait is still there.
    pub(crate) fn has_waiting_branch(&self, app: &App) -> bool {
        let repository = app.repository(&SandboxSettings::default()).ok();
        let found = repository.zip(self.state.waiting_branch());
        found.is_some_and(|(repository, name)| repository.has_branch(name).unwrap_or(false))
    }

    /// The agents' questions that have no answer, either in the journal or in the inbox.
    pub fn open_questions(&self) -> Vec<&Question> {
        let unread = self.unread_messages();
        let is_open = |question: &&Question| {
            let answers = |message: &Message| match message {
                Message::Answer { story, .. } => story.as_deref() == question.story_id(),
                Message::Steer { .. } => false,
            };
            question.answer.is_none() && !unread.iter().any(answers)
        };
        self.state
            .history()
            .questions()
            .iter()
            .filter(is_open)
            .collect()
    }

    fn unread_messages(&self) -> Vec<Message> {
        let sent = FileInbox::of(&self.dir).messages().into_iter();
        let unread = sent.filter(|(id, _)| !self.state.has_seen_message(id));
        unread.map(|(_, message)| message).collect()
    }
}

/// Whether pruning has left only the run's journal.
pub(crate) fn is_pruned(run: &RunDir) -> bool {
    run.path.join(PRUNED_MARK).exists()
}

/// The lock file that the process which is running the run holds.
pub(crate) fn runner_lock(run: &RunDir) -> PathBuf {
    run.path.join("runner.lock")
}

/// The id of the process that is running the run, if one is.
pub fn runner_of(run: &RunDir) -> Option<i32> {
    pid_lock::holder(&runner_lock(run))
}

/// The error for a run whose journal has no first record.
pub(crate) fn never_began(run: &RunDir) -> Diagnostic {
    let message = format!("run {} ended before it had begun", run.id);
    Diagnostic::new(message, "Start a new run.")
}
