//! The JSON of one run: its row in a list, its page and its commits.

use std::sync::Arc;

use jiff::Timestamp;
use ralph_config::Mode;
use ralph_journal::{CheckTally, RunDir};
use ralph_model::text::headline;
use ralph_model::{Budget, ChangedFile, Commit, RunResult};
use serde::Serialize;
use serde_json::{Value, json};

use crate::backend::Backend;
use crate::error::Refusal;
use crate::graph;
use crate::run_index::ListedRun;
use crate::spend::{SpendByView, SpendView};
use crate::summary::{Activity, Summary};

/// The most bytes of a commit's diff that are shown.
const DIFF_LIMIT: usize = 1 << 20;

/// A run with a journal, as it was when a request read it.
pub(crate) struct Run {
    pub dir: RunDir,
    pub summary: Arc<Summary>,
    pub is_running: bool,
}

/// What a list shows of a run.
#[derive(Default, Serialize)]
pub(crate) struct Row {
    pub id: String,
    pub kind: &'static str,
    pub task: String,
    /// The run's result, or else `running`, `waiting`, `killed` or `undone`.
    pub status: Value,
    pub reason: String,
    pub verified: bool,
    pub started_at: Timestamp,
    /// The time of the last record.
    pub last_at: Timestamp,
    pub duration_ms: u64,
    pub commits: usize,
    pub spend: SpendView,
}

/// What a run's own page shows. Most of it comes from the receipt.
#[derive(Default, Serialize)]
pub(crate) struct View<'a> {
    #[serde(flatten)]
    pub row: Row,
    #[serde(rename = "remedy")]
    pub hint: Option<String>,
    pub can_stop: bool,
    pub can_steer: bool,
    pub budget: Budget,
    /// What each worker is doing.
    pub now: Vec<&'a Activity>,
    pub outcome: &'a [String],
    pub review: &'a [String],
    pub doubts: Vec<String>,
    pub checks: &'a [CheckTally],
    pub commit_list: &'a [Commit],
    pub changed_files: &'a [ChangedFile],
    pub graph: Option<Value>,
    pub spend_by: SpendByView,
}

impl Row {
    /// Makes the row of a run whose journal cannot be read.
    pub(crate) fn damaged(run: &ListedRun, reason: String) -> Self {
        let modified = run.modified.try_into().unwrap_or_default();
        Self {
            id: run.dir.id.to_string(),
            kind: "other",
            status: "failure".into(),
            reason,
            started_at: modified,
            last_at: modified,
            ..Self::default()
        }
    }
}

impl Run {
    /// Whether the run's process ended without recording an end.
    fn is_killed(&self) -> bool {
        self.summary.receipt.result == RunResult::Unfinished && !self.is_running
    }

    /// Whether the run has succeeded or been undone, so that nobody would resume it.
    pub(crate) fn is_over(&self) -> bool {
        self.summary.receipt.result == RunResult::Success || self.summary.details.is_undone
    }

    /// Whether the run would undo the reopening of a story that is done. A build that is running,
    /// or was killed, takes such a change for an agent's mistake.
    pub(crate) fn guards_done_stories(&self) -> bool {
        self.summary.receipt.result == RunResult::Unfinished && !self.is_over()
    }

    pub(crate) fn row(&self) -> Row {
        let Summary { receipt, details } = &*self.summary;
        let status = match receipt.result {
            _ if details.is_undone => json!("undone"),
            _ if self.is_killed() => json!("killed"),
            RunResult::Unfinished if receipt.waiting_until.is_some() => json!("waiting"),
            RunResult::Unfinished => json!("running"),
            RunResult::Unstartable => json!("failure"),
            result => json!(result),
        };
        let kind = match (details.iterates_stories, &details.flags.mode) {
            (Some(true), _) | (None, Mode::Stories(_)) => "stories",
            (Some(false), _) | (None, Mode::Loop(_)) => "loop",
            (None, Mode::Pipeline) => "pipeline",
            (None, _) => "other",
        };
        let task = if details.workflow.phases.is_empty() {
            "A run that has been pruned"
        } else {
            details.workflow.task.trim_start_matches(['#', ' ', '\n'])
        };
        let reason = if self.is_killed() {
            "it was killed, so what its last attempt did is not known"
        } else {
            &receipt.reason
        };
        Row {
            id: receipt.run.to_string(),
            kind,
            task: headline(task, 200),
            status,
            reason: reason.to_owned(),
            verified: receipt.verified,
            started_at: receipt.started_at,
            last_at: details.last_at,
            duration_ms: receipt.duration_ms,
            commits: receipt.commits.len(),
            spend: SpendView::of(&self.summary.spend()),
        }
    }

    pub(crate) fn view(&self, backend: &dyn Backend) -> View<'_> {
        let Summary { receipt, details } = &*self.summary;
        // While there are numbered workers, the lead only waits for them, and is not shown.
        let has_numbered = details.workers.keys().any(Option::is_some);
        let workers = details.workers.iter();
        let busy =
            workers.filter(|(number, _)| self.is_running && number.is_some() == has_numbered);
        View {
            row: self.row(),
            hint: self.hint(backend),
            can_stop: self.is_running,
            can_steer: !self.is_over(),
            budget: details.workflow.budget,
            now: busy.map(|(_, worker)| &worker.activity).collect(),
            outcome: &receipt.outcome,
            review: &receipt.review,
            doubts: receipt.doubts.iter().map(ToString::to_string).collect(),
            checks: &receipt.checks,
            commit_list: &receipt.commits,
            changed_files: &receipt.changed_files,
            graph: graph::view(details, self.is_running),
            spend_by: details.spend_by.view(),
        }
    }

    /// Says what the user should do next. The receipt's hint is out of date if the run was killed,
    /// or if its question has been answered since it stopped.
    fn hint(&self, backend: &dyn Backend) -> Option<String> {
        let Summary { receipt, details } = &*self.summary;
        let resume = format!("`ralph resume {}`", receipt.run);
        let stopped_to_ask = details.awaits_answer && receipt.result == RunResult::Stopped;
        let is_answered = || {
            backend
                .open_questions(&self.dir)
                .is_ok_and(|it| it.is_empty())
        };
        if self.is_killed() {
            Some(format!("{resume} finds out and carries on."))
        } else if stopped_to_ask && is_answered() {
            Some(format!("You have answered. {resume} carries on with that."))
        } else {
            receipt.hint.clone()
        }
    }

    /// Returns one of this run's commits, with its diff and the evidence for it.
    pub(crate) fn commit(&self, id: &str, backend: &dyn Backend) -> Result<Value, Refusal> {
        let Summary { receipt, details } = &*self.summary;
        let commit = receipt.commits.iter().find(|it| it.id.as_str() == id);
        let (Some(commit), Some(evidence)) = (commit, details.evidence.get(id)) else {
            return Err(Refusal::NotFound("commit"));
        };
        let diff = backend.diff(&receipt.project, id, DIFF_LIMIT)?;
        Ok(json!({
            "id": id,
            "subject": commit.subject,
            "diff": diff.as_deref().map(String::from_utf8_lossy),
            "is_cut": diff.as_ref().is_some_and(|it| it.len() >= DIFF_LIMIT),
            "checks": Vec::from_iter(evidence.checks.values()),
            "findings": evidence.findings,
        }))
    }
}
