//! The project's files and repository: snapshots, whose change is whose, commits and shelves.
//!
//! The user's repository is handled by the `git` program, confined, since only it honours every
//! filter, hook and format. `git2` serves Ralph's own store and three-way merges.

mod branch;
mod changes;
mod commit;
mod files;
mod git;
mod git_folders;
mod history;
mod ignore;
mod ledger;
mod lock;
mod merge;
mod path;
mod protection;
mod repository;
mod scan;
mod settle;
mod shelf;
mod sign;
mod stage;
mod stand_in;
mod store;
mod undo;
mod workspace;
mod worktree;

pub use branch::Remote;
pub use files::ConfinedFiles;
pub use git_folders::KnownFolders;
pub use lock::{Turn, WorkTreeLock};
pub use repository::Repository;
pub use undo::{Restored, UndoPlan};
pub use workspace::Workspace;
pub use worktree::WORKTREE_PREFIX;

use ralph_model::{Halt, Problem};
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
    Problem(#[from] Problem),
}

type Result<T, E = Error> = std::result::Result<T, E>;

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        match error {
            Error::Process(error) => error.into(),
            Error::Problem(problem) => problem.into(),
            other => Problem::from_error(&other).into(),
        }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        Halt::from(error).into()
    }
}
