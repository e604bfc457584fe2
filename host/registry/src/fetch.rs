//! Reads files from a directory, a web server or a git repository.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ralph_model::Host;
use ralph_process::{Command, Sandbox};
use tempfile::TempDir;
use tracing::debug;
use url::Url;

use crate::error::{Error, FetchError, Result};

const CONNECT_LIMIT: Duration = Duration::from_secs(30);
const TIME_LIMIT: Duration = Duration::from_mins(10);
/// Git's arguments for a clone that runs no hook, makes no link and changes no signed byte.
const GIT_CLONE: &str = "-c core.hooksPath=/dev/null -c core.symlinks=false \
                         -c core.autocrlf=false clone --quiet --depth=1 --";

/// Where a registry's files are read from.
pub(crate) enum Location {
    Directory(PathBuf),
    /// A base URL, with no `/` at its end.
    Web(String),
    /// A fresh clone of a git repository.
    Clone(TempDir),
}

impl Location {
    /// Opens a registry's address, and clones it if it is a git repository. `sandbox` must be
    /// unconfined, since git needs the user's credentials.
    pub(crate) fn open(address: &str, sandbox: &Sandbox) -> Result<Self> {
        match address.split_once("://") {
            None => Ok(Self::Directory(address.into())),
            Some(("file", path)) => Ok(Self::Directory(path.into())),
            Some(("git+https" | "git+ssh" | "git+file", _)) => {
                Self::git_clone(&address["git+".len()..], sandbox)
            }
            Some(_) => Ok(Self::Web(address.trim_end_matches('/').to_owned())),
        }
    }

    fn git_clone(url: &str, sandbox: &Sandbox) -> Result<Self> {
        let directory = tempfile::tempdir()?;
        let command = Command::new("git", directory.path())
            .args(GIT_CLONE.split(' ').chain([url, "."]))
            .env("GIT_TERMINAL_PROMPT", "0")
            .time_limit(TIME_LIMIT);
        let output = sandbox.output(&command).map_err(Error::other)?;
        if !output.succeeded() {
            let stderr = String::from_utf8_lossy(&output.stderr).trim().to_owned();
            return Err(FetchError::Clone(url.to_owned(), stderr).into());
        }
        Ok(Self::Clone(directory))
    }

    /// Reads the file `name`, of at most `limit` bytes, or returns `None` if there is none.
    pub(crate) fn get(&self, name: &str, limit: u64) -> Result<Option<Vec<u8>>> {
        match self {
            Self::Directory(directory) => file(&directory.join(name), limit),
            Self::Clone(directory) => file(&directory.path().join(name), limit),
            Self::Web(url) => Ok(download(&format!("{url}/{name}"), limit)?),
        }
    }
}

/// Reads a local file of at most `limit` bytes, or returns `None` if there is none.
pub(crate) fn file(path: &Path, limit: u64) -> Result<Option<Vec<u8>>> {
    match path.metadata().ok().filter(|it| it.is_file()) {
        Some(metadata) if metadata.len() > limit => {
            Err(FetchError::TooLarge(path.display().to_string(), limit).into())
        }
        Some(_) => Ok(Some(fs_err::read(path)?)),
        None => Ok(None),
    }
}

/// Whether a URL names this machine, the only one that may be reached without TLS.
pub(crate) fn is_loopback(url: &Url) -> bool {
    let name = url.host_str().unwrap_or_default();
    let name = name.trim_matches(['[', ']']).to_owned();
    Host { name, port: None }.is_loopback()
}

/// Downloads a file of at most `limit` bytes, or returns `None` if the server has none.
pub(crate) fn download(address: &str, limit: u64) -> Result<Option<Vec<u8>>, FetchError> {
    let is_safe = |url: &Url| url.scheme() == "https" || url.scheme() == "http" && is_loopback(url);
    let url = Url::parse(address).ok().filter(is_safe);
    let url = url.ok_or_else(|| FetchError::NotHttps(address.to_owned()))?;
    if url.password().is_some() {
        return Err(FetchError::PasswordInAddress);
    }
    debug!(host = url.host_str(), "downloading");
    let body = match client(url.scheme() == "https").get(url.as_str()).call() {
        // Object stores answer with 403 for what they do not have.
        Err(ureq::Error::StatusCode(403 | 404 | 410)) => return Ok(None),
        Err(error) => return Err(FetchError::Request(url.into(), error.into())),
        Ok(response) => response.into_body(),
    };
    if body.content_length() > Some(limit) {
        return Err(FetchError::TooLarge(address.to_owned(), limit));
    }
    let mut bytes = Vec::new();
    if let Err(error) = body.into_reader().take(limit + 1).read_to_end(&mut bytes) {
        let extent = format!("after {} bytes ({error})", bytes.len());
        return Err(FetchError::CutShort(address.to_owned(), extent));
    }
    if bytes.len() as u64 > limit {
        return Err(FetchError::TooLarge(address.to_owned(), limit));
    }
    Ok(Some(bytes))
}

/// Returns an HTTP client, which honours `HTTPS_PROXY`. One that `is_https` follows no redirect to
/// plain HTTP.
pub(crate) fn client(is_https: bool) -> ureq::Agent {
    ralph_util::http::config()
        .https_only(is_https)
        .timeout_connect(Some(CONNECT_LIMIT))
        .timeout_global(Some(TIME_LIMIT))
        .build()
        .new_agent()
}
