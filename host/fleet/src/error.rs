//! Why a step has no result.

use std::io;

use ralph_model::forge::ForgeError;
use ralph_model::{Diagnostic, Halt};

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a step has no result. Whatever it is, the step can be tried again.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// A call to the forge has failed.
    #[error(transparent)]
    Forge(ForgeError),
    /// A fetch or a push has failed. Git does not tell an outage from a refusal.
    #[error(transparent)]
    Git(Diagnostic),
    /// Something on this machine has failed, or the user has interrupted the step.
    #[error(transparent)]
    Other(#[from] Halt),
}

impl Error {
    /// Whether the trouble may pass with no one's help.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Forge(error) => error.is_transient(),
            Self::Git(_) => true,
            Self::Other(_) => false,
        }
    }
}

impl From<ForgeError> for Error {
    fn from(error: ForgeError) -> Self {
        match error {
            ForgeError::Halt(halt) => Self::Other(halt),
            other => Self::Forge(other),
        }
    }
}

impl From<ralph_workspace::Error> for Error {
    fn from(error: ralph_workspace::Error) -> Self {
        match Halt::from(error) {
            Halt::Failed(diagnostic) => Self::Git(diagnostic),
            other => Self::Other(other),
        }
    }
}

impl From<Diagnostic> for Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::Other(diagnostic.into())
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Other(error.into())
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        match error {
            Error::Forge(error) => error.into(),
            Error::Git(diagnostic) => diagnostic.into(),
            Error::Other(halt) => halt,
        }
    }
}

impl From<Error> for Diagnostic {
    fn from(error: Error) -> Self {
        Halt::from(error).into()
    }
}
