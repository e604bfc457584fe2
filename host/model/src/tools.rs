//! The content of `mcp.toml`: the user's own MCP servers, and the settings of the web and media
//! tools.
//!
//! It can hold keys, so it is no part of a [`crate::Workflow`] and never reaches a journal.

#![expect(missing_docs, reason = "doc comments here become the JSON schema")]

use std::collections::BTreeMap;
use std::num::NonZeroU64;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::Host;

/// Tools for agents: other MCP servers, web search, web pages and media.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct ToolSettings {
    /// MCP servers of your own. Every agent gets every one.
    pub mcp_servers: BTreeMap<String, McpServer>,
    /// The tool `web_search`.
    pub web_search: WebSearch,
    /// The tools `visit_url` and `download_url`.
    pub web_visit: WebVisit,
    /// The tools `read_media` and `read_image`.
    pub media: MediaSettings,
}

// One of the user's own MCP servers.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct McpServer {
    /// Required. `stdio` starts a program, and `http` is streamable HTTP.
    pub transport: Option<Transport>,
    /// Required for `http`: its address. No redirect is followed.
    pub url: Option<String>,
    /// For `http`: sent with each request.
    pub headers: BTreeMap<String, String>,
    /// Required for `stdio`: a program, which runs in the sandbox.
    pub command: Option<String>,
    /// For `stdio`: its arguments.
    pub args: Vec<String>,
    /// For `stdio`: variables to set.
    pub env: BTreeMap<String, String>,
    /// The time for one call. A server that hangs during a call is restarted after that. Default:
    /// `300`.
    pub timeout_seconds: Option<std::num::NonZeroU32>,
    /// Restarts in one run; after those it stays stopped. Default: `1000`.
    pub max_restarts: Option<u32>,
}

// How the host talks to an MCP server.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    Stdio,
    Http,
}

// The settings of the tool `web_search`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default)]
pub struct WebSearch {
    /// Whether the tool is offered.
    pub enabled: bool,
    /// `ddgs`, which needs no entry, or the name of one in `backends`.
    pub backend: String,
    /// Those to try next, in order, if one fails. Finding nothing is no failure.
    pub fallback: Vec<String>,
    /// The time for each backend, at most 3600.
    pub web_search_default_timeout_seconds: f64,
    /// Search services, under any names.
    pub backends: BTreeMap<String, SearchBackend>,
}

impl WebSearch {
    /// The default backend, which needs no entry in `backends`.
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

// A search service, with the user's key for it.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct SearchBackend {
    /// Required. The service.
    pub backend: Option<SearchService>,
    /// Required for `searxng`; for another, it replaces the service's endpoint. It may be a private
    /// address.
    pub url: Option<String>,
    /// The key. `tavily`, `brave` and `exa` need either this or `api_key_env`.
    pub api_key: Option<String>,
    /// The variable that has the key.
    pub api_key_env: Option<String>,
    /// This backend's own time.
    pub timeout_seconds: Option<f64>,
}

// The search services that the host can use.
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
    /// Whether the service can be used only with an API key.
    pub fn needs_key(self) -> bool {
        !matches!(self, Self::Ddgs | Self::Searxng)
    }
}

// The settings of the tools `visit_url` and `download_url`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default)]
pub struct WebVisit {
    /// Whether the two tools are offered.
    pub enabled: bool,
    /// The time for one address, with up to 10 redirects. Default: `15000`.
    pub timeout_ms: Option<NonZeroU64>,
    /// A larger page is cut, and a larger download refused. Default: `2097152`.
    pub max_bytes: Option<NonZeroU64>,
    /// It is sent with searches too. Default: `ralph/VERSION`.
    pub user_agent: Option<String>,
    /// Allows every private host.
    pub allow_private_networks: bool,
    /// Private hosts that may be visited, such as `localhost:3000`, written as in
    /// `sandbox.network`.
    pub private_hosts: Vec<Host>,
    /// The default of `with_links`, which adds up to 200 of a page's links.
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

// The settings of the tools `read_media` and `read_image`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default)]
pub struct MediaSettings {
    /// Whether the two tools are offered.
    pub enabled: bool,
    /// A larger image is given as a reference.
    pub max_inline_bytes: u64,
}

impl Default for MediaSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            max_inline_bytes: 5 << 20,
        }
    }
}
