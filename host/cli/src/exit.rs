//! The program's exit statuses, on which scripts depend.

use std::process::ExitCode;

use ralph_model::{Diagnostic, RunResult};

/// What a command returns. An error means [`Status::BadInput`].
pub(crate) type CommandResult = Result<Status, Diagnostic>;

/// How the program ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Status {
    Done,
    Failed,
    /// Bad usage, configuration or input, or the work tree is in use. No agent has run.
    BadInput,
    /// A cap, or the need for a person, has stopped the work.
    WorkLeft,
    Interrupted,
    /// The status of the command that `ralph sandbox` ran.
    PassedOn(u8),
}

impl Status {
    /// `Done` if `succeeded`, and otherwise `Failed`.
    pub(crate) fn done_if(succeeded: bool) -> Self {
        if succeeded { Self::Done } else { Self::Failed }
    }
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
