//! What the service tells of its work. With `--json` each is a line of output.

use ralph_fleet::{Ending, PieceId, TaskKind};
use ralph_model::forge::Topic;
use ralph_model::{Diagnostic, RunId};
use serde::Serialize;

use crate::budget::Spend;
use crate::status::TopicStatus;

/// Something that has happened. Its `repository` is a host and a name.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
#[expect(missing_docs, reason = "docs/json.md describes the fields")]
pub enum Event {
    /// A pass over a repository has succeeded, with so many steps.
    PassEnded { repository: String, steps: usize },
    /// An issue or a request stands otherwise than before.
    Standing {
        repository: String,
        #[serde(flatten)]
        status: TopicStatus,
    },
    /// A piece has been started or resumed.
    PieceStarted {
        repository: String,
        topic: Topic,
        piece: PieceId,
        task: TaskKind,
        max_cost: Option<f64>,
    },
    /// A piece's job has ended, and this cost has been charged for it.
    PieceEnded {
        repository: String,
        topic: Topic,
        piece: PieceId,
        result: PieceResult,
        cost: f64,
        run: Option<RunId>,
    },
    /// Work is waiting, nothing is running, and the day's budget has no room.
    BudgetSpent(Spend),
    /// Another process of this home serves the repository, until it ends.
    StandingBy { repository: String },
    /// Something has failed, and will be tried again.
    Problem {
        repository: Option<String>,
        topic: Option<Topic>,
        #[serde(flatten)]
        error: Diagnostic,
    },
}

/// How a piece's job has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(into = "&str")]
pub enum PieceResult {
    /// It has made a commit.
    Committed,
    /// It has found nothing to change.
    Unchanged,
    /// Its agent has a question.
    Asked,
    /// It has failed, or could not start.
    Failed,
    /// It has reached its own limit on spend, or its share of the budget.
    OverBudget,
    /// The service has stopped it, since it is no longer wanted.
    Cancelled,
    /// It was stopped with the service, and resumes at the next start.
    Interrupted,
}

impl From<PieceResult> for &'static str {
    fn from(result: PieceResult) -> Self {
        match result {
            PieceResult::Committed => "committed",
            PieceResult::Unchanged => "unchanged",
            PieceResult::Asked => "asked",
            PieceResult::Failed => "failed",
            PieceResult::OverBudget => "over-budget",
            PieceResult::Cancelled => "cancelled",
            PieceResult::Interrupted => "interrupted",
        }
    }
}

impl From<&Ending> for PieceResult {
    fn from(ending: &Ending) -> Self {
        match ending {
            Ending::Committed { .. } => Self::Committed,
            Ending::Unchanged => Self::Unchanged,
            Ending::Asked { .. } => Self::Asked,
            Ending::Failed { .. } | Ending::Unfinished { .. } => Self::Failed,
            Ending::OverBudget => Self::OverBudget,
        }
    }
}
