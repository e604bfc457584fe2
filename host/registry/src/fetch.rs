//! Reads files from a directory, a web server or a git repository.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ralph_model::Host;
use ralph_process::{Command, Sandbox};
use tempfile::TempDir;
use tracing::debug;
use ureq::Body;
use url::Url;

use crate::error::{Error, FetchError, Result};
use crate::logins::{Logins, login_in, refuse_login_in};

const CONNECT_LIMIT: Duration = Duration::from_secs(30);
const TIME_LIMIT: Duration = Duration::from_mins(10);
const REDIRECT_LIMIT: usize = 10;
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
            let hide = |text: &str| text.replace(login_in(url).unwrap_or_default(), "");
            let stderr = hide(String::from_utf8_lossy(&output.stderr).trim());
            return Err(FetchError::Clone(hide(url), stderr).into());
        }
        Ok(Self::Clone(directory))
    }

    /// Reads the file `name`, of at most `limit` bytes, or returns `None` if there is none.
    pub(crate) fn get(&self, name: &str, limit: u64, logins: &Logins) -> Result<Option<Vec<u8>>> {
        match self {
            Self::Directory(directory) => file(&directory.join(name), limit),
            Self::Clone(directory) => file(&directory.path().join(name), limit),
            Self::Web(url) => download(&format!("{url}/{name}"), limit, logins),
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

/// Whether a secret may be sent to a URL, and what comes from it be believed.
fn is_secure(url: &Url) -> bool {
    url.scheme() == "https" || url.scheme() == "http" && is_loopback(url)
}

/// Whether a server at `from` may send the client on to `to`. HTTPS never leads to plain HTTP.
pub(crate) fn may_lead_to(from: &Url, to: &Url) -> bool {
    is_secure(to) && (to.scheme() == "https" || from.scheme() == "http")
}

/// Downloads a file of at most `limit` bytes, or returns `None` if the server has none.
pub(crate) fn download(address: &str, limit: u64, logins: &Logins) -> Result<Option<Vec<u8>>> {
    refuse_login_in(address)?;
    let url = Url::parse(address).ok().filter(is_secure);
    let url = url.ok_or_else(|| FetchError::NotHttps(address.to_owned()))?;
    let Some(body) = request(&url, logins.header(&url)?.as_deref())? else {
        return Ok(None);
    };
    if body.content_length() > Some(limit) {
        return Err(FetchError::TooLarge(address.to_owned(), limit).into());
    }
    let mut bytes = Vec::new();
    if let Err(error) = body.into_reader().take(limit + 1).read_to_end(&mut bytes) {
        let extent = format!("after {} bytes ({error})", bytes.len());
        return Err(FetchError::CutShort(address.to_owned(), extent).into());
    }
    if bytes.len() as u64 > limit {
        return Err(FetchError::TooLarge(address.to_owned(), limit).into());
    }
    Ok(Some(bytes))
}

/// Asks for a file, and follows redirects. `login` goes only to the scheme, host and port of
/// `first`; the client's own rule for redirects would ignore the port.
fn request(first: &Url, login: Option<&str>) -> Result<Option<Body>, FetchError> {
    let client = client();
    let failed = |error: ureq::Error| FetchError::Request(first.to_string(), error.into());
    let mut url = first.clone();
    let mut has_left = false;
    for _ in 0..=REDIRECT_LIMIT {
        has_left |= url.origin() != first.origin();
        let mut request = client.get(url.as_str());
        if let Some(login) = login.filter(|_| !has_left) {
            request = request.header("authorization", login);
        }
        debug!(host = url.host_str(), "downloading");
        let response = request.call().map_err(failed)?;
        // Many servers answer a stranger with a redirect to their login page.
        let is_login_page = url != *first && response.body().mime_type() == Some("text/html");
        match response.status().as_u16() {
            200..=299 if !is_login_page => return Ok(Some(response.into_body())),
            200..=299 | 401 if login.is_some() => {
                return Err(FetchError::LoginRefused(first.to_string()));
            }
            200..=299 | 401 => return Err(FetchError::NeedsLogin(first.to_string())),
            // Object stores answer with 403 for what they do not have.
            403 | 404 | 410 => return Ok(None),
            300..=399 => {}
            status => return Err(failed(ureq::Error::StatusCode(status))),
        }
        let location = response.headers().get("location");
        match location.and_then(|it| url.join(it.to_str().ok()?).ok()) {
            Some(next) if may_lead_to(&url, &next) => url = next,
            _ => break,
        }
    }
    Err(FetchError::BadRedirect(first.to_string()))
}

/// Returns an HTTP client, which honours `HTTPS_PROXY`. It follows no redirect, and takes no status
/// for an error.
pub(crate) fn client() -> ureq::Agent {
    ralph_util::http::config()
        .max_redirects(0)
        .http_status_as_error(false)
        .timeout_connect(Some(CONNECT_LIMIT))
        .timeout_global(Some(TIME_LIMIT))
        .build()
        .new_agent()
}
