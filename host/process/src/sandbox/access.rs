//! What an agent's manifest adds to the sandbox.

use std::collections::BTreeMap;
use std::path::PathBuf;

use ralph_model::Host;

use super::protect::protected::Protected;

/// What one agent may use beyond any other process. See [`crate::Sandbox::for_agent`].
#[derive(Debug, Default)]
pub struct Access {
    /// The files and directories that the agent keeps its login and sessions in, and may write.
    pub state: Vec<PathBuf>,
    /// Patterns for the secret variables that the agent gets.
    pub variables: Vec<String>,
    /// Hosts to add to the list of allowed ones, if there is such a list.
    pub hosts: Vec<Host>,
    /// Files that the agent changes for one run only.
    pub transient: Vec<Protected>,
    /// Hidden files that the agent may read, such as a cloud's credentials.
    pub readable: Vec<PathBuf>,
    /// Files that the agent sees with this content in place of their own.
    pub copies: BTreeMap<PathBuf, String>,
    /// The agent's settings, of which it may change only a copy.
    pub settings: Vec<Protected>,
    /// Variables to set to the agent's temporary directory.
    pub temp_variables: Vec<String>,
    /// Variables that hold a login, with their values.
    pub env: Vec<(String, String)>,
}
