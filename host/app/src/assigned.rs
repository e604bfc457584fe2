//! Builds one story that another part of ralph assigns, such as an issue.
//!
//! It is a build like any other, on a branch of its own, with a backlog of that one story in
//! ralph's home. It writes nothing into the user's checkout, not even its notes.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use fs_err as fs;
use ralph_config::{BranchFlags, Flags, Mode, StoryFlags, json_tracker};
use ralph_engine::NOTHING_CHANGED;
use ralph_journal::{Receipt, RunDir, Runs};
use ralph_model::ports::Observer;
use ralph_model::{
    AgentReport, CommitId, Diagnostic, Halt, IterationResult, Review, RunResult, Step, Verdict,
    digest,
};
use ralph_util::atomic;
use ralph_workspace::Repository;
use serde_json::json;

use crate::app::App;
use crate::checkout::linked_worktrees;
use crate::receipt;
use crate::run::{PreparedRun, RunDisplay, RunEnd, RunSpec, RunStart};
use crate::stored_run::StoredRun;

/// The files of an assignment: its backlog, and the id of its run.
const BACKLOG_FILE: &str = "story.json";
const RUN_FILE: &str = "run";

/// What is to be built.
pub struct AssignedStory {
    /// The story's id, which its commit has as a trailer.
    pub id: String,
    /// One line.
    pub title: String,
    /// The work, as the prompt is to have it.
    pub description: String,
    /// What the reviewer has to find evidence for.
    pub criteria: Vec<String>,
}

/// Where an assigned story is built.
pub struct Assignment {
    /// An existing directory of its own, under ralph's home.
    pub directory: PathBuf,
    /// A branch of its own.
    pub branch: String,
    /// The most US dollars for its run, unless the flags or the settings allow fewer.
    pub max_cost: Option<f64>,
}

/// The run of an assigned story, once that has stopped.
pub struct AssignedRun {
    /// What became of the story.
    pub end: AssignedEnd,
    /// The run's receipt.
    pub receipt: Receipt,
    /// The builder's last message of each attempt, in the story's last iteration.
    pub messages: Vec<String>,
}

/// What became of an assigned story.
pub enum AssignedEnd {
    /// It is done, and this is the tip of its branch.
    Committed(CommitId),
    /// The agent says that it is done, and has changed nothing.
    Unchanged {
        /// Whether a reviewer agrees.
        is_reviewed: bool,
    },
    /// An agent has this question.
    Asked(String),
    /// It has been given up, for this reason.
    Blocked(String),
    /// The run has stopped before the story's end, and can be resumed.
    Stopped,
}

impl Assignment {
    /// Writes the story, and puts the branch at `start`. An earlier run is left behind.
    pub fn begin(
        &self,
        repository: &Repository,
        story: &AssignedStory,
        start: &CommitId,
    ) -> Result<(), Diagnostic> {
        let backlog = json!({
            "project": story.title,
            "stories": [{
                "id": story.id,
                "title": story.title,
                "status": "open",
                "description": story.description,
                "acceptanceCriteria": story.criteria,
            }],
        });
        let text = format!("{backlog:#}\n");
        atomic::write(&self.directory.join(BACKLOG_FILE), text.as_bytes())?;
        atomic::write(&self.directory.join(RUN_FILE), b"")?;
        Ok(repository.set_own_branch(&self.branch, Some(start))?)
    }

    /// Whether it has begun in this project, and neither its branch nor its run has been lost
    /// since.
    pub fn can_resume(&self, app: &App, repository: &Repository) -> Result<bool, Diagnostic> {
        let is_ours =
            |run: StoredRun| !run.is_undone() && run.state.project() == repository.project;
        let has_run = self
            .stored_run(app)
            .is_ok_and(|run| run.is_none_or(is_ours));
        Ok(has_run && repository.branch_tip(&self.branch)?.is_some())
    }

    /// Builds the story, or resumes its run. An error means that no agent could start, or that the
    /// user has interrupted the run.
    pub fn run(
        &self,
        app: &App,
        flags: Flags,
        display: &dyn RunDisplay,
    ) -> Result<AssignedRun, Halt> {
        let flags = self.flags(app, flags)?;
        let mut spec = match self.stored_run(app)? {
            Some(run) if run.state.result() == Some(RunResult::Success) => {
                return read_end(run);
            }
            Some(run) => {
                let reload = flags.needs_reload(&run.flags) || run.state.result().is_some();
                RunSpec::resume(app, run, flags, reload)?
            }
            None => RunSpec::load(app, flags)?,
        };
        let budget = &mut spec.workflow.budget.cost_usd;
        *budget = budget.iter().copied().chain(self.max_cost).reduce(f64::min);
        let display = Recording {
            display,
            run_file: self.directory.join(RUN_FILE),
        };
        let finished = PreparedRun::new(app, spec)?.run(&display)?;
        let dir = finished.dir.ok_or(Halt::Interrupted)?;
        read_end(StoredRun::read(dir)?)
    }

    fn flags(&self, app: &App, mut flags: Flags) -> Result<Flags, Diagnostic> {
        flags.mode = Mode::Stories(StoryFlags {
            prd: Some(fs::canonicalize(&self.directory)?.join(BACKLOG_FILE)),
            tracker: Some(json_tracker().to_owned()),
            is_assigned: true,
            ..StoryFlags::default()
        });
        flags.limits.jobs = Some(1);
        let name = digest(self.directory.as_os_str().as_encoded_bytes());
        flags.delivery = Some(BranchFlags {
            branch: self.branch.clone(),
            base: None,
            opens_request: false,
            forge: None,
            worktree: Some(linked_worktrees::path(&app.home, &name[..12])),
        });
        Ok(flags)
    }

    /// Returns the assignment's run, if it has one.
    fn stored_run(&self, app: &App) -> Result<Option<StoredRun>, Diagnostic> {
        let id = fs::read_to_string(self.directory.join(RUN_FILE))?;
        let read = |id| StoredRun::read(app.find_run(Some(id))?);
        Some(&*id).filter(|id| !id.is_empty()).map(read).transpose()
    }
}

/// Returns the US dollars that the assignment in `directory` has cost, unless that cannot be read.
pub fn cost_in(home: &Path, directory: &Path) -> Option<f64> {
    let id = fs::read_to_string(directory.join(RUN_FILE)).unwrap_or_default();
    if id.is_empty() {
        return Some(0.0);
    }
    let receipt = receipt::read(&Runs::new(home).find(&id)?).ok()?;
    Some(receipt.total().usage.unwrap_or_default().dollars())
}

fn read_end(run: StoredRun) -> Result<AssignedRun, Halt> {
    let receipt = receipt::read(&run.dir)?;
    let story = receipt.stories.last();
    let reason = story.map(|it| it.reason.clone()).unwrap_or_default();
    let end = match (receipt.result, story.and_then(|it| it.result)) {
        (RunResult::Interrupted, _) => return Err(Halt::Interrupted),
        (RunResult::Unstartable, _) => {
            let message = receipt.reason;
            let hint = receipt.hint;
            return Err(Diagnostic { message, hint }.into());
        }
        (RunResult::Success, _) if receipt.waiting.is_none() => match receipt.commits.last() {
            Some(commit) => AssignedEnd::Committed(commit.id.clone()),
            None => AssignedEnd::Unchanged { is_reviewed: true },
        },
        (_, Some(IterationResult::Blocked)) if reason == NOTHING_CHANGED => {
            AssignedEnd::Unchanged { is_reviewed: false }
        }
        (_, Some(IterationResult::Blocked)) => AssignedEnd::Blocked(reason),
        (_, Some(IterationResult::Parked)) => {
            let question = run.state.history().questions().last();
            AssignedEnd::Asked(question.map_or(reason, |it| it.text.clone()))
        }
        _ => AssignedEnd::Stopped,
    };
    Ok(AssignedRun {
        end,
        receipt,
        messages: builders_messages(&run.dir)?,
    })
}

fn builders_messages(run: &RunDir) -> Result<Vec<String>, Diagnostic> {
    let mut answers = Vec::new();
    let mut is_reviewing = false;
    run.read(|record| match record.step {
        Step::IterationStarted { .. } => answers.clear(),
        Step::PhaseEntered { phase, .. } => is_reviewing = phase == Review::PHASE,
        Step::AttemptEnded {
            verdict: Verdict::Answered(answer),
            ..
        } if !is_reviewing => answers.push(answer),
        _ => {}
    })?;
    let load = |answer| Ok(run.load::<AgentReport>(answer)?.final_text);
    answers.iter().map(load).collect()
}

/// A display that also saves the run's id, before the run's first record.
struct Recording<'a> {
    display: &'a dyn RunDisplay,
    run_file: PathBuf,
}

impl RunDisplay for Recording<'_> {
    fn start(&self, run: &RunStart<'_>) -> Arc<dyn Observer> {
        if let Err(error) = atomic::write(&self.run_file, run.id.as_bytes()) {
            run.app.warn(format!("this run cannot be resumed: {error}"));
        }
        self.display.start(run)
    }

    fn end(&self, run: &RunEnd<'_>) -> Result<(), Diagnostic> {
        self.display.end(run)
    }
}
