//! Reads files from a directory, a web server or a git repository.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use fs_err as fs;
use ralph_model::Diagnostic;
use ralph_process::{Command, Sandbox};
use tempfile::TempDir;
use url::{Host, Url};

const CONNECT_LIMIT: Duration = Duration::from_secs(30);
const TIME_LIMIT: Duration = Duration::from_mins(10);

/// Where a registry's files are.
pub(crate) enum Place {
    Directory(PathBuf),
    Web(String),
    Clone(TempDir),
}

impl Place {
    /// `sandbox` confines nothing, since git needs the user's credentials.
    pub(crate) fn open(address: &str, sandbox: &Sandbox) -> Result<Self, Diagnostic> {
        match address.split_once("://") {
            None => Ok(Self::Directory(address.into())),
            Some(("file", path)) => Ok(Self::Directory(path.into())),
            Some(("git+https" | "git+ssh" | "git+file", _)) => {
                Self::git_clone(&address["git+".len()..], sandbox)
            }
            Some(_) => Ok(Self::Web(address.trim_end_matches('/').to_owned())),
        }
    }

    fn git_clone(url: &str, sandbox: &Sandbox) -> Result<Self, Diagnostic> {
        let directory = tempfile::tempdir()?;
        let settings = [
            "-c",
            "core.hooksPath=/dev/null",
            "-c",
            "core.symlinks=false",
            "-c",
            "core.autocrlf=false",
        ];
        let command = Command::new("git", directory.path()).args(settings).args([
            "clone",
            "--quiet",
            "--depth=1",
            "--",
            url,
            ".",
        ]);
        let output = sandbox
            .output(
                &command
                    .env("GIT_TERMINAL_PROMPT", "0")
                    .time_limit(TIME_LIMIT),
            )
            .map_err(|it| Diagnostic::from_error(&it))?;
        if !output.succeeded() {
            return Err(Diagnostic::new(
                format!(
                    "failed to clone `{url}`: {}",
                    String::from_utf8_lossy(&output.stderr).trim()
                ),
                "See that `git clone` works for it with no prompt.",
            ));
        }
        Ok(Self::Clone(directory))
    }

    /// `None` if there is no such file.
    pub(crate) fn get(&self, name: &str, limit: u64) -> Result<Option<Vec<u8>>, Diagnostic> {
        match self {
            Self::Directory(directory) => file(&directory.join(name), limit),
            Self::Clone(directory) => file(&directory.path().join(name), limit),
            Self::Web(url) => download(&format!("{url}/{name}"), limit),
        }
    }
}

pub(crate) fn file(path: &Path, limit: u64) -> Result<Option<Vec<u8>>, Diagnostic> {
    match path.metadata().ok().filter(|it| it.is_file()) {
        Some(metadata) if metadata.len() > limit => Err(too_large(&path.to_string_lossy(), limit)),
        Some(_) => Ok(Some(fs::read(path)?)),
        None => Ok(None),
    }
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// It goes through `HTTPS_PROXY`, and trusts the system's certificate authorities.
pub(crate) fn download(address: &str, limit: u64) -> Result<Option<Vec<u8>>, Diagnostic> {
    let url = Url::parse(address)
        .ok()
        .filter(|it| it.scheme() == "https" || (it.scheme() == "http" && is_loopback(it)));
    let url = url.ok_or_else(|| {
        Diagnostic::new(
            format!("`{address}` is no HTTPS address"),
            "Use `https://`. Plain `http://` is only for this machine.",
        )
    })?;
    if url.password().is_some() {
        return Err(Diagnostic::new(
            "the address has a password, which would go into the lock file",
            "Use an OCI registry or a git repository for what is private.",
        ));
    }
    let failed = |error: &dyn std::fmt::Display| {
        Diagnostic::new(
            format!("failed to download `{url}`: {error}"),
            "Check the address, and `HTTPS_PROXY`. For an authority of your own, add it to the system's, or set `SSL_CERT_FILE`.",
        )
    };
    let body = match agent(url.scheme() == "https").get(url.as_str()).call() {
        // Object stores answer with 403 for what they do not have.
        Err(ureq::Error::StatusCode(403 | 404 | 410)) => return Ok(None),
        response => response.map_err(|it| failed(&it))?.into_body(),
    };
    let (announced, mut bytes) = (body.content_length(), Vec::new());
    if announced.is_some_and(|it| it > limit) {
        return Err(too_large(address, limit));
    }
    if let Err(error) = body.into_reader().take(limit + 1).read_to_end(&mut bytes) {
        return Err(cut_short(
            address,
            &format!("after {} bytes ({error})", bytes.len()),
        ));
    }
    if bytes.len() as u64 > limit {
        Err(too_large(address, limit))
    } else {
        Ok(Some(bytes))
    }
}

/// An HTTP client. One that starts with HTTPS is never led to anything less.
pub(crate) fn agent(is_https: bool) -> ureq::Agent {
    ralph_util::http::config()
        .https_only(is_https)
        .timeout_connect(Some(CONNECT_LIMIT))
        .timeout_global(Some(TIME_LIMIT))
        .build()
        .new_agent()
}

pub(crate) fn cut_short(what: &str, how: &str) -> Diagnostic {
    Diagnostic::new(
        format!("the download of `{what}` was cut short {how}"),
        "Try again. Nothing was installed.",
    )
}

pub(crate) fn too_large(what: &str, limit: u64) -> Diagnostic {
    Diagnostic::new(
        format!("`{what}` is over the limit of {} MiB", limit >> 20),
        "See that it is the file that you mean.",
    )
}
