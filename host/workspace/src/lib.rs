//! Checkouts: copies of the user's, their snapshots, commits and shelves, and delivery to the user.
//!
//! The user's repository is handled by the `git` program, confined, since only it honours every
//! filter, hook and format. `git2` serves Ralph's own store and three-way merges.

mod activity;
mod branch;
mod changes;
mod commit;
mod copy;
mod damage;
mod destination;
mod files;
mod git;
mod git_dirs;
mod history;
mod hooks;
mod ignore;
mod ignored_writes;
mod json;
mod ledger;
mod lock;
mod merge;
mod parts;
mod patch;
mod path;
mod ports;
mod protection;
mod reconcile;
mod repository;
mod revert;
mod scan;
mod shelf;
mod sign;
mod stage;
mod stand_in;
mod store;
mod taken_back;
mod trial;
mod undo;
mod workspace;

pub use branch::Remote;
pub use copy::{Copies, CopySettings, LeftOut, Notes, Slot, WorkerCopies};
pub use damage::repair_snapshots;
pub use destination::UserBranch;
pub use files::ConfinedFiles;
pub use git_dirs::KnownDirs;
pub use json::save_json;
pub use lock::{Turn, WorkTreeLock};
pub use repository::Repository;
pub use revert::{Deliveries, Revert, RevertRequest};
pub use undo::{Restored, UndoPlan};
pub use workspace::Workspace;

use ralph_model::{Diagnostic, Halt};
use ralph_process::ProcessError;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("`git {command}` failed: {output}")]
    Git { command: String, output: String },
    #[error("failed to use the snapshot store")]
    Store(#[from] git2::Error),
    #[error("a snapshot or shelf is damaged")]
    Json(#[from] serde_json::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Process(#[from] ProcessError),
    #[error(transparent)]
    Diagnostic(#[from] Diagnostic),
    #[error(transparent)]
    Halt(Halt),
}

type Result<T, E = Error> = std::result::Result<T, E>;

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        match error {
            Error::Process(error) => error.into(),
            Error::Diagnostic(problem) => problem.into(),
            Error::Halt(halt) => halt,
            other => Diagnostic::from_error(&other).into(),
        }
    }
}

impl From<Error> for Diagnostic {
    fn from(error: Error) -> Self {
        Halt::from(error).into()
    }
}
