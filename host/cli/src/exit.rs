//! Exit codes. Scripts depend on them.

use ralph_model::RunResult;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Status {
    Done = 0,
    Failed = 1,
    /// Bad usage, configuration or input, or the work tree is in use. No agent ran.
    BadInput = 2,
    WorkLeft = 3,
    Interrupted = 130,
}

impl From<RunResult> for Status {
    fn from(result: RunResult) -> Self {
        match result {
            RunResult::Success | RunResult::Paused => Self::Done,
            RunResult::Failure | RunResult::Unfinished => Self::Failed,
            RunResult::Unstartable => Self::BadInput,
            RunResult::Stopped => Self::WorkLeft,
            RunResult::Interrupted => Self::Interrupted,
        }
    }
}
