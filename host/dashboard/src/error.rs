//! The errors of setting the dashboard up, and the reasons for which it refuses a request.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use axum::http::StatusCode;
use ralph_model::Diagnostic;

const NAME_A_PROJECT: &str = "Name a git repository, or a folder in which ralph has run.";

/// Why the dashboard cannot start, or cannot change its list of projects.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum Error {
    /// The path to add is not a directory.
    #[error("`{0}` is no folder")]
    #[diagnostic(help("{NAME_A_PROJECT}"))]
    NotADirectory(PathBuf),
    /// The directory to add is neither a project nor a git repository.
    #[error("`{0}` is no project")]
    #[diagnostic(help("{NAME_A_PROJECT}"))]
    NotAProject(PathBuf),
    /// The list of projects does not parse.
    #[error("`{0}` cannot be read")]
    #[diagnostic(help("Correct it, or delete it and add your projects again."))]
    MalformedList(PathBuf, #[source] serde_json::Error),
    /// The list of projects has a higher `version` than this program knows.
    #[error("`{0}` was written by a newer ralph")]
    #[diagnostic(help("Upgrade ralph."))]
    NewerList(PathBuf),
    /// The host to listen on does not resolve.
    #[error("`{0}` is no address")]
    #[diagnostic(help("Give `--host` such as `localhost` or `0.0.0.0`."))]
    UnknownHost(String),
    /// The address is in use, or is not this machine's.
    #[error("the dashboard cannot listen on {0}")]
    #[diagnostic(help("Give another `--port` or `--host`. With `--port 0` it finds a free one."))]
    Listen(SocketAddr, #[source] io::Error),
    /// The system or another crate failed, with this message and hint.
    #[error("{0}")]
    Other(String, #[help] Option<String>),
}

ralph_model::into_diagnostic!(Error);

impl From<Diagnostic> for Error {
    fn from(error: Diagnostic) -> Self {
        Self::Other(error.message, error.hint)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Diagnostic::from(error).into()
    }
}

/// Why a request is refused. The response has the message and the hint as JSON.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub(crate) enum Refusal {
    #[error("{0}")]
    #[diagnostic(help("Use the address that `ralph dashboard` has printed."))]
    CrossSite(&'static str),
    #[error("that needs the dashboard's token")]
    #[diagnostic(help("Open the whole address that `ralph dashboard` has printed."))]
    NoToken,
    #[error("there is no such {0}")]
    #[diagnostic(help("It may have been removed, or pruned."))]
    NotFound(&'static str),
    #[error("the request is over the limit of 1 MiB")]
    #[diagnostic(help("Send less text."))]
    TooLarge,
    #[error("`{0}` is no number")]
    #[diagnostic(help("Give a whole number, from 0."))]
    NotANumber(&'static str),
    #[error("there is no {0}")]
    #[diagnostic(help("Send a JSON object with `{0}`."))]
    MissingField(&'static str),
    #[error("{0}")]
    #[diagnostic(help("Open it as a WebSocket."))]
    NotAWebSocket(String),
    #[error(transparent)]
    #[diagnostic(help("Choose another folder."))]
    UnreadableDirectory(io::Error),
    #[error("the project has no backlog")]
    #[diagnostic(help("Reload the page."))]
    NoBacklog,
    #[error("a build has not ended, and would mark that story done again")]
    #[diagnostic(help("Stop it first or, if it was killed, resume it."))]
    BuildUnfinished,
    #[error(transparent)]
    Panicked(tokio::task::JoinError),
    /// The backend, the system or another crate failed, with this message and hint.
    #[error("{0}")]
    Other(String, #[help] Option<String>),
}

impl Refusal {
    pub(crate) fn status(&self) -> StatusCode {
        match self {
            Self::CrossSite(_) => StatusCode::FORBIDDEN,
            Self::NoToken => StatusCode::UNAUTHORIZED,
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::Panicked(_) => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::BAD_REQUEST,
        }
    }
}

impl<T: Into<Diagnostic>> From<T> for Refusal {
    fn from(error: T) -> Self {
        let Diagnostic { message, hint } = error.into();
        Self::Other(message, hint)
    }
}
