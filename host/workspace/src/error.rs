//! This crate's errors, and how they become what a person sees.

use std::path::PathBuf;

use ralph_model::text::list;
use ralph_model::{CommitId, Diagnostic, Exit, Halt};
use ralph_process::ProcessError;

/// The system's words for a full disk. Git and libgit2 pass on these, and no error number.
const FULL_DISK: [&str; 2] = ["No space left on device", "Disk quota exceeded"];

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Any failure of this crate's.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    /// A git command ended with a failure.
    #[error("`git {subcommand}` failed: {stderr}")]
    Git {
        /// The command's first word, such as `status`.
        subcommand: &'static str,
        /// How the process ended.
        exit: Exit,
        /// The end of its standard error.
        stderr: String,
    },
    /// The snapshot store could not be read or written.
    #[error("failed to use the snapshot store")]
    Store(#[from] git2::Error),
    /// Stored JSON could not be parsed.
    #[error("a snapshot or shelf is damaged")]
    Json(#[from] serde_json::Error),
    /// A file could not be read or written.
    #[error(transparent)]
    Io(#[from] std::io::Error),
    /// A process did not start, or did not run to its end.
    #[error(transparent)]
    Process(#[from] ProcessError),
    /// The sandbox could not be set up, or has stopped the run.
    #[error(transparent)]
    Sandbox(Halt),
    /// The user's repository cannot be used as it is.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Repository(#[from] RepositoryError),
    /// The run's work could not be committed.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Commit(#[from] CommitError),
    /// An undo was refused.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Undo(#[from] UndoError),
    /// An operation that needs a copy was asked of the user's own checkout.
    #[error("this needs a checkout of the run's own")]
    #[diagnostic(help("Leave out `--in-place`."))]
    InPlace,
    /// The command that prepares a copy failed.
    #[error("the set-up of the run's checkout, `{command}`, failed:\n{output}")]
    SetupFailed {
        /// The shell line.
        command: String,
        /// The end of its output.
        output: String,
        /// The hint, which depends on where the command came from.
        #[help]
        hint: String,
    },
    /// The sandbox refused something that the command which prepares a copy needed.
    #[error(transparent)]
    SetupRefused(Diagnostic),
}

/// Why the user's repository, or a branch of it, cannot be used.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum RepositoryError {
    /// Git is not installed.
    #[error("`git` is not on PATH")]
    #[diagnostic(help("Install git 2.34 or later."))]
    NoGit,
    /// This directory is in no repository.
    #[error("`{0}` is not in a git repository")]
    #[diagnostic(help("Run `git init` here, or change to your project's folder."))]
    NotFound(PathBuf),
    /// Git refuses to work in this directory, with these words.
    #[error("git cannot work in `{0}`: {1}")]
    #[diagnostic(help("Run `ralph` in a checkout where `git status` works."))]
    Unusable(PathBuf, String),
    /// An artifact's path is that of these files of the user's.
    #[error("an artifact would take the place of your {}", list(.0))]
    #[diagnostic(help(
        "Give it a path under `.agent/` in `artifacts.toml`, or move the file away."
    ))]
    ArtifactInTheWay(Vec<String>),
    /// A merge or the like is waiting for the user.
    #[error("a {operation} is in progress in `{root}`")]
    #[diagnostic(help("Finish it, or run `git {operation} --abort`."))]
    OperationInProgress {
        /// The git subcommand that began it.
        operation: &'static str,
        /// The top of the work tree.
        root: PathBuf,
    },
    /// This lock file has been there for too long to be a running command's.
    #[error("git's index is locked by `{0}`")]
    #[diagnostic(help("If no git command is running, remove that file."))]
    IndexLocked(PathBuf),
    /// The commit on which the run began is gone.
    #[error("the repository has lost the commit {commit}, on which the run began")]
    LostBase {
        /// The lost commit.
        commit: CommitId,
        /// The hint, which names the shelf with the user's edits if there are any.
        #[help]
        hint: String,
    },
    /// No branch can have this name.
    #[error("a branch cannot be named `{0}`")]
    #[diagnostic(help("Use a name such as `ralph/login`, as `--branch=NAME`."))]
    BadBranchName(String),
    /// Git refuses to create this branch, with these words.
    #[error("git cannot make the branch `{0}`: {1}")]
    #[diagnostic(help("It needs a commit to start from."))]
    CannotCreateBranch(String, String),
    /// Git refuses to check this branch out, with these words.
    #[error("git cannot change to the branch `{0}`: {1}")]
    #[diagnostic(help("Nothing was changed. Mend that, or name another."))]
    CannotSwitch(String, String),
    /// What was to be pushed is not a commit's hash.
    #[error("`{0}` is not a commit")]
    NoCommit(String),
    /// A push failed.
    #[error("failed to push `{branch}` to `{remote}`: {stderr}")]
    #[diagnostic(help("The work is on that branch. Mend the cause, and push it yourself."))]
    Push {
        /// The branch's name on the remote.
        branch: String,
        /// The remote's name.
        remote: String,
        /// The end of git's standard error.
        stderr: String,
    },
}

/// Why the run's work could not become an accepted commit.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum CommitError {
    /// A hook staged these files, in which the user has uncommitted edits.
    #[error("a git hook added your uncommitted work to the commit: {}", list(.0))]
    #[diagnostic(help("The commit was undone. Commit or stash those files yourself."))]
    HookAddedUserEdits(Vec<String>),
    /// Signing failed, with these words of git's.
    #[error("failed to sign the commit: {0}")]
    #[diagnostic(help("Unlock your signing key, so that `git commit -S` works without a prompt."))]
    Signing(String),
    /// A merge failed for another reason than a conflict, with these words of git's.
    #[error("git cannot merge a story with what has landed: {0}")]
    #[diagnostic(help("Run the build again with `--jobs 1`."))]
    Merge(String),
}

/// Why an undo was refused.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum UndoError {
    /// The commit to go back to is gone.
    #[error("the repository no longer has the commit {0}")]
    #[diagnostic(help("Fetch it from a remote or a backup, and try again."))]
    LostCommit(CommitId),
    /// Git refuses to move the user's checkout, for this reason.
    #[error("nothing was undone, since {0}")]
    #[diagnostic(help("Commit or stash your changes, and try again."))]
    Obstructed(String),
    /// This commit cannot be reverted on top of the user's later ones.
    #[error("nothing was undone, since your later commits conflict with undoing {0}")]
    #[diagnostic(help("Use `git revert` on the commits that `ralph receipt` lists."))]
    CommitConflict(CommitId),
    /// The user has edited the run's lines in these files.
    #[error("nothing was undone, since you have changed the run's lines in {}", list(.0))]
    #[diagnostic(help("Put those lines back as the run left them, or undo the changes by hand."))]
    FileConflict(Vec<String>),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        match error {
            Error::Io(error) => error.into(),
            Error::Process(error) => error.into(),
            Error::Sandbox(halt) => halt,
            Error::SetupRefused(diagnostic) => diagnostic.into(),
            other => {
                let mut diagnostic = Diagnostic::from_typed(&other);
                let is_disk_full = FULL_DISK.iter().any(|it| diagnostic.message.contains(it));
                if is_disk_full && diagnostic.hint.is_none() {
                    diagnostic.hint = Some("Make room on the disk.".to_owned());
                }
                diagnostic.into()
            }
        }
    }
}

impl From<Error> for Diagnostic {
    fn from(error: Error) -> Self {
        Halt::from(error).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_disk_gets_its_hint_whoever_reports_it() {
        let git = |stderr: &str| Error::Git {
            subcommand: "write-tree",
            exit: Exit::Code(128),
            stderr: stderr.to_owned(),
        };
        for error in [
            git("fatal: unable to write loose object file: No space left on device"),
            git2::Error::from_str("failed to write: Disk quota exceeded").into(),
            std::io::Error::from(std::io::ErrorKind::StorageFull).into(),
        ] {
            let hint = Diagnostic::from(error).hint;
            assert_eq!(hint.as_deref(), Some("Make room on the disk."));
        }
        let other = Diagnostic::from(git("fatal: bad object"));
        assert_eq!(other.message, "`git write-tree` failed: fatal: bad object");
        assert_eq!(other.hint, None);
    }
}
