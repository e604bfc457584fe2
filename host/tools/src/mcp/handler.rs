//! Answers MCP's requests from a toolbox, over any transport.

use std::sync::Arc;
use std::time::Duration;

use ralph_model::{Channel, Halt};
use ralph_process::{Load, Next, Watcher};
use rmcp::model::*;
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::reply::Fault;
use crate::{Reply, Toolbox, media};

/// How soon a call ends once nobody waits for it.
const PATIENCE: Duration = Duration::from_millis(200);

type Context = RequestContext<RoleServer>;
type Page = Option<PaginatedRequestParams>;

pub(super) struct Handler(pub Arc<Toolbox>);

/// On an HTTP request, from a client that said so when it began.
#[derive(Clone)]
pub(super) struct SeesMedia;

pub(super) fn declares_media(capabilities: &Value) -> bool {
    let has_key = |it: &Value| {
        ["image", "media", "multimodal"]
            .iter()
            .any(|key| it.get(key).is_some_and(|it| *it != false))
    };
    has_key(capabilities) || has_key(&capabilities["experimental"])
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder()
            .enable_prompts()
            .enable_resources()
            .enable_tools()
            .build();
        ServerConfig::new(capabilities)
            .with_server_info(Implementation::new("ralph-mcp", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(&self, _: Page, context: Context) -> Result<ListToolsResult, ErrorData> {
        let said_so = context
            .extensions
            .get::<axum::http::request::Parts>()
            .is_some_and(|it| it.extensions.get::<SeesMedia>().is_some());
        let sees_media = said_so || declares_media(&json!(context.client_capabilities()));
        Ok(ListToolsResult::with_all_items(typed(
            self.0.definitions(sees_media).into(),
        )?))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> Result<CallToolResponse, ErrorData> {
        let reply = self.blocking(move |toolbox| {
            let mut caller =
                Caller(|| context.ct.is_cancelled() || toolbox.state.activity.is_closed());
            match toolbox.call(
                &request.name,
                request.arguments.unwrap_or_default(),
                &mut caller,
            ) {
                Ok(reply) => reply.ok_or_else(|| {
                    ErrorData::invalid_params(toolbox.no_such_tool(&request.name), None)
                }),
                Err(halt) => Err(ErrorData::internal_error(halt.to_string(), None)),
            }
        });
        let Reply {
            blocks,
            structured,
            is_error,
        } = reply.await?;
        let mut result = CallToolResult::success(typed(blocks.into())?);
        (result.is_error, result.structured_content) = (Some(is_error), structured);
        Ok(result.into())
    }

    async fn list_resources(&self, _: Page, _: Context) -> Result<ListResourcesResult, ErrorData> {
        Ok(ListResourcesResult::with_all_items(typed(
            self.0.resources().into(),
        )?))
    }

    async fn list_resource_templates(
        &self,
        _: Page,
        _: Context,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        Ok(ListResourceTemplatesResult::with_all_items(typed(
            json!([{"uriTemplate": format!("{}{{id}}", media::SCHEME), "name": "media"}]),
        )?))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: Context,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let content = self.blocking(move |toolbox| {
            toolbox.resource(&request.uri).map_err(|fault| match fault {
                Fault::Told(fault) => ErrorData::resource_not_found(fault, None),
                Fault::Halt(halt) => ErrorData::internal_error(halt.to_string(), None),
            })
        });
        Ok(ReadResourceResult::new(vec![typed(content.await?)?]).into())
    }
}

impl Handler {
    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Toolbox) -> Result<T, ErrorData> + Send + 'static,
    ) -> Result<T, ErrorData> {
        let toolbox = Arc::clone(&self.0);
        tokio::task::spawn_blocking(move || work(&toolbox))
            .await
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))?
    }
}

fn typed<T: DeserializeOwned>(value: Value) -> Result<T, ErrorData> {
    serde_json::from_value(value)
        .map_err(|error| ErrorData::internal_error(error.to_string(), None))
}

/// Says whether the client has gone.
struct Caller<F>(F);

impl<F: Fn() -> bool> Watcher for Caller<F> {
    fn output(&mut self, _: Channel, _: &[u8]) -> Result<(), Halt> {
        Ok(())
    }

    fn tick(&mut self, _: &dyn Fn() -> Load) -> Result<Next, Halt> {
        Ok(if self.0() {
            Next::End
        } else {
            Next::After(PATIENCE)
        })
    }
}
