//! What a project asks the user to allow, and the file in which `ralph trust` keeps the answers.
//!
//! A project's files may have come with a clone. They can tighten the sandbox freely, but need the
//! user's trust to loosen anything, or to have a program of their choice run with the user's keys.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::path::{Path, PathBuf};

use ralph_model::text::list;
use serde::{Deserialize, Serialize};

use crate::files::{ReadError, read_text};

/// The keys of an agent that give its adapter a host to talk to, and a secret to send there.
pub(crate) const ENDPOINT_KEYS: [&str; 2] = ["base_url", "api_key_env"];
/// The version of the trust file's format.
const FORMAT: u32 = 1;

/// One setting in a project's files that needs the user's trust.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TrustRequest {
    /// The setting's dotted key, or the name of its variable.
    pub key: String,
    /// The value that the project gives it. A list makes one request for each item.
    pub value: String,
}

impl TrustRequest {
    /// Makes a request to set `key` to `value`.
    pub fn new(key: impl Into<String>, value: impl Into<String>) -> Self {
        Self {
            key: key.into(),
            value: value.into(),
        }
    }

    /// Whether the request loosens a setting. Permissions are trusted only as a whole set, and any
    /// other request by itself.
    pub(crate) fn is_permission(&self) -> bool {
        match self.key.split('.').collect::<Vec<_>>()[..] {
            ["agents", .., last] => ENDPOINT_KEYS.contains(&last),
            ["sandbox" | "observers", _, ..] | ["notify"] | ["general", "in_place"] => true,
            _ => false,
        }
    }

    /// Returns the words that complete "It asks to ...". The key and the value are quoted and
    /// escaped, so that they cannot pass for other lines.
    pub fn in_words(&self) -> String {
        let Self { key, value } = self;
        if let Some(server) = key.strip_prefix("mcp_servers.") {
            return format!("give agents the MCP server {server:?}: {value:?}");
        }
        let action = match key.as_str() {
            "general.in_place" => {
                return "let agents work in your checkout, and not in a copy".to_owned();
            }
            "general.tracker" => "take its stories, with your keys, from the plugin",
            "sandbox.mode" => "weaken the sandbox to the mode",
            "sandbox.write" => "let agents write",
            "sandbox.read" => "let agents read the secrets in",
            "sandbox.env" => "give agents the secret variables named",
            "sandbox.sockets" => {
                "let agents use, and so perhaps leave the sandbox through, the socket"
            }
            "sandbox.network" => "let agents reach",
            _ if key.starts_with("observers.") => {
                &format!("set which plugin is told of each run, and how: {key:?} =")
            }
            _ if key.starts_with("trackers.") => {
                &format!("set up a plugin that makes requests with your keys: {key:?} =")
            }
            _ if key.starts_with("web_") => {
                &format!("let the web tools reach private addresses: {key:?} =")
            }
            _ if !self.is_permission() => {
                &format!("choose what runs as an agent, with your keys: {key:?} =")
            }
            _ if key.starts_with("agents.") => {
                &format!("set where an agent's requests go, or with which key: {key:?} =")
            }
            // Only `notify` is left.
            _ if value.starts_with("http://") || value.starts_with("https://") => {
                "send news of each run to"
            }
            _ => "run, outside the sandbox and in your home folder, the command",
        };
        format!("{action} {value:?}")
    }
}

/// Returns the warning that `file` has requests that the user has not allowed.
pub(crate) fn untrusted_warning(file: impl Display, requests: &[TrustRequest]) -> String {
    let keys = list(BTreeSet::from_iter(requests.iter().map(|it| &it.key)));
    format!(
        "`{file}` asks for more than you have allowed ({keys}), \
         which has no effect until you have used `ralph trust`"
    )
}

/// The reason why the trust file could not be read.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
pub enum TrustError {
    /// The file at this path has a format that this version does not know.
    #[error("`{0}` was written by a newer ralph")]
    #[diagnostic(help("Upgrade ralph."))]
    Newer(PathBuf),
    /// The file at this path is not the JSON that it should be.
    #[error("`{0}` cannot be read")]
    #[diagnostic(help("Remove it, and use `ralph trust` again."))]
    Invalid(PathBuf, #[source] serde_json::Error),
    /// The file's text could not be read.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Read(#[from] ReadError),
}

ralph_model::into_diagnostic!(TrustError);

/// The contents of the trust file: the requests that the user has allowed, by project.
#[derive(Debug, Serialize, Deserialize)]
pub struct Trust {
    format: u32,
    projects: BTreeMap<PathBuf, Vec<TrustRequest>>,
}

impl Trust {
    /// Reads the trust file. A missing one allows nothing.
    pub fn read(path: &Path) -> Result<Self, TrustError> {
        let Some(text) = read_text(path)? else {
            return Ok(Self {
                format: FORMAT,
                projects: BTreeMap::new(),
            });
        };
        match serde_json::from_str::<Self>(&text) {
            Ok(trust) if trust.format <= FORMAT => Ok(trust),
            Ok(_) => Err(TrustError::Newer(path.to_owned())),
            Err(error) => Err(TrustError::Invalid(path.to_owned(), error)),
        }
    }

    /// Returns the requests that the user has allowed a project.
    pub(crate) fn into_allowed(mut self, project: &Path) -> Vec<TrustRequest> {
        self.projects.remove(project).unwrap_or_default()
    }

    /// Allows a project one more request, in place of any with the same key.
    pub fn add(&mut self, project: &Path, request: TrustRequest) {
        let allowed = self.projects.entry(project.to_owned()).or_default();
        allowed.retain(|other| other.key != request.key);
        allowed.push(request);
    }

    /// Allows a project exactly these requests. With none, the project is forgotten.
    pub fn set(&mut self, project: &Path, requests: &[TrustRequest]) {
        self.projects.insert(project.to_owned(), requests.into());
        self.projects.retain(|_, requests| !requests.is_empty());
    }
}
