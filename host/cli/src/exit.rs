//! Exit codes. Scripts depend on them.

use std::process::ExitCode;

use ralph_model::RunResult;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Status {
    Done,
    Failed,
    /// Bad usage, configuration or input, or the work tree is in use. No agent ran.
    BadInput,
    WorkLeft,
    Interrupted,
    /// That of the command which `ralph sandbox` ran.
    PassedOn(u8),
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> Self {
        Self::from(match status {
            Status::Done => 0,
            Status::Failed => 1,
            Status::BadInput => 2,
            Status::WorkLeft => 3,
            Status::Interrupted => 130,
            Status::PassedOn(code) => code,
        })
    }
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
