//! The errors of running a process, and of setting up a sandbox.

use std::io;
use std::path::PathBuf;

use ralph_model::{Diagnostic, Halt};

/// Why a process did not run to its end.
#[derive(Debug, thiserror::Error)]
pub enum ProcessError {
    /// The program, or its sandbox, could not be started.
    #[error("failed to start `{program}`")]
    Start {
        /// The program as the command names it.
        program: String,
        /// The cause. One that a supervisor reports has only its text, and no kind.
        source: io::Error,
    },
    /// The program was ended at the command's time limit.
    #[error("`{program}` ran past its limit of {seconds} s")]
    TimedOut {
        /// The program as the command names it.
        program: String,
        /// The time limit.
        seconds: u64,
    },
    /// The user asked `ralph` to stop at once.
    #[error("interrupted")]
    Interrupted,
    /// The program's streams could not be opened or read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The watcher of the output returned an error, or this machine has no sandbox.
    #[error(transparent)]
    Halt(#[from] Halt),
}

impl From<ProcessError> for Halt {
    fn from(error: ProcessError) -> Self {
        match error {
            ProcessError::Interrupted => Self::Interrupted,
            ProcessError::Halt(halt) => halt,
            other => Diagnostic::from_error(&other).into(),
        }
    }
}

/// Why a sandbox cannot be set up as the settings ask.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum SandboxError {
    /// The settings demand the Landlock tier, which does not work here.
    #[error("this machine has no Landlock that works here")]
    #[diagnostic(help("{hint} `--sandbox auto` takes what there is."))]
    NoLandlock {
        /// How to get Landlock.
        hint: String,
    },
    /// No tier works on this machine.
    #[error("this machine has no sandbox, so agents could do whatever you can")]
    #[diagnostic(help(
        "{hint} In a container or a machine that you can lose, `--sandbox off` runs without one."
    ))]
    Unavailable {
        /// How to get a tier.
        hint: String,
    },
    /// The mode is `strict`, and some guarantee does not hold.
    #[error("the sandbox is strict, and not every guarantee holds with the tier `{tier}`:{gaps}")]
    #[diagnostic(help("{hint} `--sandbox auto` runs with what there is."))]
    GuaranteesNotMet {
        /// The name of the tier in use.
        tier: String,
        /// An indented line for each guarantee that does not hold.
        gaps: String,
        /// How to close the gaps.
        hint: String,
    },
    /// The processes' temporary directory could not be made.
    #[error("failed to make a temporary folder in `{parent}`")]
    #[diagnostic(help("Set `TMPDIR` to a folder that you can write."))]
    TempDir {
        /// The directory that was to hold it.
        parent: PathBuf,
        /// The system's error.
        source: io::Error,
    },
    /// A file that the host would read into a prompt leads to a hidden one.
    #[error("`{path}` would show agents `{target}`, which is hidden from them")]
    #[diagnostic(help("{hint}"))]
    HiddenSource {
        /// The file as the workflow names it.
        path: PathBuf,
        /// The hidden file.
        target: PathBuf,
        /// The setting that would allow it.
        hint: String,
    },
}

ralph_model::into_diagnostic!(SandboxError);
