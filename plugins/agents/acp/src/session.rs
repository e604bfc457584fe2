//! The steps of one attempt: the handshake, a session, its model and its prompt.

use ralph_plugin_sdk::{Attempt, Failure, FailureKind};
use serde_json::{Value, json};

use super::connection::{Connection, Stop};
use super::failure;
use super::message::{
    AUTHENTICATE, INITIALIZE, NEW_SESSION, PROMPT, PROTOCOL_VERSION, continuing_method,
};

/// An open ACP session.
pub(super) struct Session {
    id: Value,
}

impl Session {
    /// Begins a session, or continues the attempt's. `model` is one that no flag has chosen yet.
    pub(super) fn open(
        connection: &mut Connection,
        attempt: &Attempt,
        tools_url: Option<String>,
        model: Option<String>,
    ) -> Result<Self, Stop> {
        let capabilities = initialize(connection)?;
        if let Some(method) = attempt.setting::<String>("auth_method") {
            connection.call(AUTHENTICATE, json!({"methodId": method}))?;
        }
        let mut servers = Vec::new();
        if capabilities["mcpCapabilities"]["http"] == true
            && let Some(url) = tools_url
            && let Some(token) = attempt.tools_token()
        {
            servers.push(tool_server(&url, &token));
        }
        let mut params = json!({"cwd": attempt.folder(), "mcpServers": servers});
        let method = match attempt.session() {
            Some(id) => {
                params["sessionId"] = id.into();
                let unable =
                    || Failure::new(FailureKind::BadSession, "it cannot continue a session");
                continuing_method(&capabilities).ok_or_else(|| Stop::Failed(unable()))?
            }
            None => NEW_SESSION,
        };
        let opened = connection.call(method, params)?;
        let id = attempt
            .session()
            .map_or_else(|| opened["sessionId"].clone(), Value::from);
        if !id.is_string() {
            return Err(misconfigured(
                "its answer to `session/new` names no session".to_owned(),
            ));
        }
        let session = Self { id };
        if let Some(model) = model {
            session.choose_model(connection, &opened, &model)?;
        }
        Ok(session)
    }

    /// Sends the prompt, and returns when the agent has finished with it.
    pub(super) fn prompt(&self, connection: &mut Connection, text: &str) -> Result<(), Stop> {
        let params = json!({"sessionId": self.id, "prompt": [{"type": "text", "text": text}]});
        connection.call(PROMPT, params).map(drop)
    }

    /// Sets the session's model. `opened` is the response that opened the session.
    fn choose_model(
        &self,
        connection: &mut Connection,
        opened: &Value,
        model: &str,
    ) -> Result<(), Stop> {
        let mut options = opened["configOptions"].as_array().into_iter().flatten();
        let response = match options.find(|it| it["category"] == "model") {
            Some(option) => {
                let params =
                    json!({"sessionId": self.id, "configId": option["id"], "value": model});
                connection.request("session/set_config_option", params)?
            }
            // This method is not in the protocol, but many agents have no other.
            None => connection.request(
                "session/set_model",
                json!({"sessionId": self.id, "modelId": model}),
            )?,
        };
        let Some(error) = response.error else {
            return Ok(());
        };
        let message = format!(
            "it cannot use the model `{model}`: {}",
            failure::words(&error)
        );
        Err(misconfigured(message))
    }
}

/// Agrees on the protocol's version, and returns the agent's capabilities.
fn initialize(connection: &mut Connection) -> Result<Value, Stop> {
    let params = json!({
        "protocolVersion": PROTOCOL_VERSION,
        "clientCapabilities": {
            "fs": {"readTextFile": false, "writeTextFile": false},
            "terminal": false,
        },
        "clientInfo": {"name": "ralph", "version": env!("CARGO_PKG_VERSION")},
    });
    let agent = connection.call(INITIALIZE, params)?;
    let version = &agent["protocolVersion"];
    if *version != PROTOCOL_VERSION {
        let message = format!(
            "it speaks version {version} of ACP, and ralph only version {PROTOCOL_VERSION}"
        );
        return Err(misconfigured(message));
    }
    Ok(agent["agentCapabilities"].clone())
}

/// Describes the MCP server of Ralph's tools.
fn tool_server(url: &str, token: &str) -> Value {
    let header = json!({"name": "Authorization", "value": format!("Bearer {token}")});
    json!({"type": "http", "name": "ralph", "url": url, "headers": [header]})
}

fn misconfigured(message: String) -> Stop {
    Stop::Failed(Failure::new(FailureKind::Misconfigured, message))
}
