//! The address of a git remote, in any of git's spellings.

use percent_encoding::percent_decode_str;
use ralph_model::{Diagnostic, Host};
use url::Url;

/// A server and a path on it. It keeps no user and no password.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Address {
    /// `http` or `https`. Any other protocol says nothing of where the forge's pages are.
    pub scheme: Option<String>,
    /// The host, in lower case.
    pub host: String,
    /// The port of the pages, if it is not the usual one.
    pub port: Option<u16>,
    /// The path's segments, without a final `.git`.
    pub path: Vec<String>,
}

impl Address {
    /// Parses a URL, or git's short form for SSH.
    pub(super) fn parse(text: &str) -> Result<Self, Diagnostic> {
        let text = text.trim();
        // A colon before any slash marks the short form.
        let host_end = text.find("]:").map(|it| it + 1).or(text.find(':'));
        let url = match host_end.map(|end| text.split_at(end)) {
            _ if text.contains("://") => Self::of_url(text),
            Some((host, path)) if !host.contains('/') => {
                Self::of_url(&format!("ssh://{host}/{}", &path[1..]))
            }
            _ => None,
        };
        url.ok_or(Diagnostic::new(
            "the remote's address is not that of a repository on a forge",
            "Set it to one such as `https://HOST/OWNER/NAME.git` or `git@HOST:OWNER/NAME.git`.",
        ))
    }

    /// Parses a server's address, which is for HTTPS unless it says otherwise.
    pub(super) fn of_server(text: &str) -> Option<Self> {
        let scheme = if text.contains("://") { "" } else { "https://" };
        Self::of_url(&format!("{scheme}{text}")).filter(|it| it.scheme.is_some())
    }

    fn of_url(text: &str) -> Option<Self> {
        let url = Url::parse(text).ok().filter(|it| it.scheme() != "file")?;
        let host = url.host_str()?.trim_end_matches('.').to_ascii_lowercase();
        let is_plain = host.parse::<Host>().is_ok() && !host.starts_with(['-', '*']);
        let is_web = ["http", "https"].contains(&url.scheme());
        let path = percent_decode_str(url.path()).decode_utf8().ok()?;
        let path = path.trim_end_matches('/');
        let segments = path.strip_suffix(".git").unwrap_or(path).split('/');
        let path = Vec::from_iter(segments.filter(|it| !it.is_empty()).map(String::from));
        let is_odd = |it: &String| it == "." || it == ".." || it.contains(char::is_control);
        (is_plain && !path.iter().any(is_odd)).then(|| Self {
            scheme: is_web.then(|| url.scheme().to_owned()),
            host,
            port: url.port().filter(|_| is_web),
            path,
        })
    }

    /// Returns the host, with the port if there is one.
    pub(super) fn authority(&self) -> String {
        match self.port {
            Some(port) => format!("{}:{port}", self.host),
            None => self.host.clone(),
        }
    }

    /// Returns the scheme, the host and the port of the forge's pages.
    pub(super) fn origin(&self) -> String {
        let scheme = self.scheme.as_deref().unwrap_or("https");
        format!("{scheme}://{}", self.authority())
    }

    /// Whether this is on `server`. An address for SSH is on any server of its host.
    pub(super) fn is_on(&self, server: &Self) -> bool {
        self.host == server.host && (self.scheme.is_none() || self.port == server.port)
    }

    /// Whether the host is this machine.
    pub(super) fn is_loopback(&self) -> bool {
        self.host.parse::<Host>().is_ok_and(|it| it.is_loopback())
    }

    /// Whether a token may go there: nobody between can read it.
    pub(super) fn is_secure(&self) -> bool {
        self.scheme.as_deref() == Some("https") || self.is_loopback()
    }

    /// Whether the path ends with a repository's name, in any case.
    pub(super) fn ends_with(&self, name: &str) -> bool {
        let path = format!("/{}", self.path.join("/")).to_lowercase();
        path.ends_with(&format!("/{}", name.to_lowercase()))
    }
}
