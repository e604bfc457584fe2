//! What the user allows inside the sandbox, and the network hosts that such rules name.

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A path may begin with `~` or `$VARIABLE`, or be relative to the project.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default)]
pub struct SandboxSettings {
    /// `auto` takes the strongest tier that works, gaps and all. `strict` refuses to run if that
    /// has a gap, `landlock` takes that tier or refuses, and `off` confines nothing.
    pub mode: SandboxMode,
    /// Further paths to write. Each must exist, but a folder with a trailing `/` is made.
    pub write: Vec<PathBuf>,
    /// Hidden paths that may be read after all.
    pub read: Vec<PathBuf>,
    /// Further paths to hide.
    pub hide: Vec<PathBuf>,
    /// More variables to treat as secrets, beside those in agents' `grants`. A `*` matches any text.
    pub secrets: Vec<String>,
    /// Secret variables to pass on. A name may have one `*`.
    pub env: Vec<String>,
    /// Unix sockets that may be used.
    pub sockets: Vec<PathBuf>,
    /// The only hosts that may be reached, each a name, `*.name` or an address, perhaps with a
    /// port. Default: open.
    pub network: Option<Vec<Host>>,
    /// The variables that hold the keys of work sources and observers. A process gets one only if
    /// it is allowed by its exact name, even with the sandbox off.
    #[schemars(skip)]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<String>,
}

impl SandboxSettings {
    /// Returns every path that the settings name.
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.write, &self.read, &self.hide, &self.sockets]
            .into_iter()
            .flatten()
    }
}

// Which tier of the sandbox to use, if any.
#[expect(missing_docs, reason = "doc comments here become the JSON schema")]
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum SandboxMode {
    /// The strongest that works on this machine.
    #[default]
    Auto,
    /// The same, but only if every guarantee holds, and with caches of Ralph's own.
    Strict,
    Landlock,
    Off,
}

/// Whether a variable's name fits a pattern, which may have one `*`.
pub fn name_matches(pattern: &str, name: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => name
            .strip_prefix(start)
            .is_some_and(|rest| rest.ends_with(end)),
        None => name == pattern,
    }
}

/// A name, `*.name` or an address, perhaps with a port. It can be read from a URL too.
#[derive(
    Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(try_from = "String", into = "String")]
pub struct Host {
    /// The name or address, in lower case and without brackets.
    pub name: String,
    /// The port. `None` stands for any.
    pub port: Option<u16>,
}

impl Host {
    /// Whether this host, as an entry in a list of allowed ones, allows `other`.
    pub fn covers(&self, other: &Self) -> bool {
        name_matches(&self.name, &other.name) && self.port.is_none_or(|it| other.port == Some(it))
    }

    /// Returns the address, if the host is given as one.
    pub fn address(&self) -> Option<IpAddr> {
        self.name.parse().ok()
    }

    /// Whether the host is this machine.
    pub fn is_loopback(&self) -> bool {
        self.name == "localhost" || self.address().is_some_and(|it| it.is_loopback())
    }
}

/// A text that should name a [`Host`] does not.
#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a host, such as `pypi.org`, `*.npmjs.org` or `localhost:5432`")]
pub struct InvalidHost(String);

impl FromStr for Host {
    type Err = InvalidHost;

    fn from_str(text: &str) -> Result<Self, InvalidHost> {
        let invalid = || InvalidHost(crate::text::headline(text, 80));
        let uri: http::Uri = text.trim().parse().map_err(|_| invalid())?;
        let authority = uri.authority().ok_or_else(invalid)?;
        let name = authority
            .host()
            .trim_matches(['[', ']'])
            .trim_end_matches('.')
            .to_ascii_lowercase();
        let plain = name.strip_prefix("*.").unwrap_or(&name);
        let is_name_byte = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
        let is_name = !plain.is_empty() && plain.bytes().all(is_name_byte);
        let has_bad_port =
            authority.port().is_none() && !authority.as_str().ends_with(authority.host());
        if has_bad_port || !(is_name || name.parse::<IpAddr>().is_ok()) {
            return Err(invalid());
        }
        let usual_port = uri
            .scheme_str()
            .map(|scheme| if scheme == "http" { 80 } else { 443 });
        Ok(Self {
            name,
            port: authority.port_u16().or(usual_port),
        })
    }
}

impl TryFrom<String> for Host {
    type Error = InvalidHost;

    fn try_from(text: String) -> Result<Self, InvalidHost> {
        text.parse()
    }
}

impl From<Host> for String {
    fn from(host: Host) -> Self {
        host.to_string()
    }
}

impl fmt::Display for Host {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let port = self.port.map(|port| format!(":{port}")).unwrap_or_default();
        if self.name.contains(':') {
            write!(formatter, "[{}]{port}", self.name)
        } else {
            write!(formatter, "{}{port}", self.name)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covers(entry: &str, target: &str) -> bool {
        entry
            .parse::<Host>()
            .unwrap()
            .covers(&target.parse().unwrap())
    }

    #[test]
    fn an_entry_covers_its_own_name_and_no_look_alike() {
        for entry in [
            "a.example.org",
            "*.example.org",
            " A.Example.org.",
            "a.example.org:443",
            "https://me@a.example.org/v1",
        ] {
            assert!(covers(entry, "a.example.org:443"), "{entry}");
            for other in [
                "example.org:443",
                "aexample.org:443",
                "a.example.org.evil.net:443",
                "a.example.org@evil.net:443",
            ] {
                assert!(!covers(entry, other), "{entry} {other}");
            }
        }
        assert!(covers("[::1]", "[::1]:80") && !covers("localhost:80", "localhost:81"));
    }

    #[test]
    fn what_is_no_host_is_refused() {
        for text in [
            "",
            "*",
            "*org",
            "a.*.org",
            "a b",
            "a.org:http",
            "a.org:99999",
            "a.org/path",
            "/a",
            "::1",
        ] {
            assert!(text.parse::<Host>().is_err(), "{text}");
        }
    }
}
