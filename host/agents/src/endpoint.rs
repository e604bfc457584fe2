//! The MCP endpoint through which an agent's program calls the host's tools during one attempt.

use std::io;
use std::net::{Ipv4Addr, TcpListener};

use ralph_tools::ModelInfo;
use ralph_tools::mcp::{Endpoint, random_token};

use crate::context::AttemptContext;

/// The variable in which programs get the endpoint's URL.
pub(crate) const URL_VARIABLE: &str = "RALPH_MCP_ENDPOINT";
/// The variable in which programs get the endpoint's bearer token.
pub(crate) const TOKEN_VARIABLE: &str = "RALPH_MCP_TOKEN";

/// An endpoint on a free loopback port, with a token of its own. It serves until it is dropped.
pub(crate) struct ToolServer {
    pub endpoint: Endpoint,
    pub token: String,
}

impl ToolServer {
    /// Starts to serve the tools that a program lacks. `provider` is the model's, if it is known.
    pub(crate) fn start(context: &AttemptContext, provider: Option<String>) -> io::Result<Self> {
        let mut toolbox = context.toolbox()?;
        toolbox.access = toolbox.access.without_files_and_shell();
        // Some agents name a model as `PROVIDER/MODEL`.
        let model = context.request.agent.model.as_deref();
        let model = model.and_then(|name| name.rsplit('/').next());
        toolbox.model_info = ModelInfo {
            provider: Some(provider.unwrap_or_default()),
            model: model.map(String::from),
        };
        let token = random_token()?;
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let endpoint = Endpoint::open(listener, Some(token.clone()), toolbox)?;
        Ok(Self { endpoint, token })
    }
}
