//! `mcp.toml`: the user's own MCP servers, and the settings of the web and media tools.
//!
//! It can hold keys, so it is no part of a [`crate::Workflow`] and never reaches a journal.

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::Host;

/// Tools for agents: other MCP servers, web search, web pages and media.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ToolSettings {
    pub mcp_servers: BTreeMap<String, McpServer>,
    pub web_search: WebSearch,
    pub web_visit: WebVisit,
    pub media: MediaSettings,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct McpServer {
    /// Required.
    pub transport: Option<Transport>,
    /// For `http`.
    pub url: Option<String>,
    /// For `http`: sent with each request.
    pub headers: BTreeMap<String, String>,
    /// For `stdio`: a program, which runs in the sandbox.
    pub command: Option<String>,
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// For one call. 300 by default.
    pub timeout_seconds: Option<std::num::NonZeroU32>,
    /// How often it is started again in one run. 1000 by default.
    pub max_restarts: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    Stdio,
    Http,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default)]
pub struct WebSearch {
    pub enabled: bool,
    /// `ddgs`, or one of `backends`.
    pub backend: String,
    /// Tried in order, when that fails.
    pub fallback: Vec<String>,
    pub web_search_default_timeout_seconds: f64,
    pub backends: BTreeMap<String, SearchBackend>,
}

impl WebSearch {
    /// It needs no entry.
    pub const USUAL_BACKEND: &str = "ddgs";
}

impl Default for WebSearch {
    fn default() -> Self {
        Self {
            enabled: true,
            backend: Self::USUAL_BACKEND.to_owned(),
            fallback: Vec::new(),
            web_search_default_timeout_seconds: 10.0,
            backends: BTreeMap::new(),
        }
    }
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SearchBackend {
    /// Required.
    pub backend: Option<SearchService>,
    /// Required for `searxng`. For another, it takes the place of the service's own endpoint.
    pub url: Option<String>,
    pub api_key: Option<String>,
    /// The variable that has the key.
    pub api_key_env: Option<String>,
    pub timeout_seconds: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SearchService {
    Ddgs,
    Searxng,
    Tavily,
    Brave,
    Exa,
}

impl SearchService {
    pub fn needs_key(self) -> bool {
        !matches!(self, Self::Ddgs | Self::Searxng)
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default)]
pub struct WebVisit {
    pub enabled: bool,
    /// For a page or a download, with all its redirects. 15000 by default.
    pub timeout_ms: Option<NonZeroU64>,
    /// 2097152 by default.
    pub max_bytes: Option<NonZeroU64>,
    pub user_agent: Option<String>,
    pub allow_private_networks: bool,
    /// Those on a private network that may be visited all the same, such as `localhost:3000`.
    pub private_hosts: Vec<Host>,
    /// Whether a page's links are given without being asked for.
    pub extract_links: bool,
}

impl Default for WebVisit {
    fn default() -> Self {
        Self {
            enabled: true,
            timeout_ms: None,
            max_bytes: None,
            user_agent: None,
            allow_private_networks: false,
            private_hosts: Vec::new(),
            extract_links: false,
        }
    }
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default)]
pub struct MediaSettings {
    pub enabled: bool,
    /// A larger image is given as a reference.
    pub max_inline_bytes: u64,
}

impl Default for MediaSettings {
    fn default() -> Self {
        Self { enabled: true, max_inline_bytes: 5 << 20 }
    }
}
