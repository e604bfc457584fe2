//! Answers MCP's requests from a toolbox, over any transport.

use std::sync::Arc;
use std::time::Duration;

use axum::http::request::Parts;
use ralph_model::{Channel, Halt};
use ralph_process::{Load, Next, Watcher};
use ralph_util::lock;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation,
    ListResourceTemplatesResult, ListResourcesResult, ListToolsResult, PaginatedRequestParams,
    ReadResourceRequestParams, ReadResourceResponse, ReadResourceResult, ServerCapabilities,
    ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::media::references::URI_PREFIX;
use crate::media::tools::read_resource;
use crate::reply::ToolError;
use crate::toolbox::Toolbox;

/// How soon a call ends once nobody waits for it.
const POLL_PERIOD: Duration = Duration::from_millis(200);

type Context = RequestContext<RoleServer>;
type Page = Option<PaginatedRequestParams>;
type McpResult<T> = Result<T, ErrorData>;

/// The MCP library's view of a toolbox.
pub(super) struct Handler(pub Arc<Toolbox>);

/// The mark on an HTTP request whose client said, when it began its session, that it sees media.
#[derive(Clone)]
pub(super) struct SeesMedia;

/// Whether a client's capabilities say that it sees media. MCP has no standard key for that.
pub(super) fn declares_media(capabilities: &Value) -> bool {
    let is_on = |place: &Value, key| place.get(key).is_some_and(|value| *value != false);
    let is_declared = |key| is_on(capabilities, key) || is_on(&capabilities["experimental"], key);
    ["image", "media", "multimodal"]
        .into_iter()
        .any(is_declared)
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

    async fn list_tools(&self, _: Page, context: Context) -> McpResult<ListToolsResult> {
        let http = context.extensions.get::<Parts>();
        let is_marked = http.is_some_and(|head| head.extensions.get::<SeesMedia>().is_some());
        let sees_media = is_marked || declares_media(&json!(context.client_capabilities()));
        let tools = self.0.definitions(sees_media);
        Ok(ListToolsResult::with_all_items(from_json(tools.into())?))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: Context,
    ) -> McpResult<CallToolResponse> {
        let call = self.on_thread(move |toolbox| {
            let is_cancelled = || context.ct.is_cancelled() || toolbox.state.activity.is_closed();
            let arguments = request.arguments.unwrap_or_default();
            let reply = toolbox.call(&request.name, arguments, &mut Cancellation(is_cancelled));
            let unknown = || ErrorData::invalid_params(toolbox.no_such_tool(&request.name), None);
            reply.map_err(internal_error)?.ok_or_else(unknown)
        });
        let reply = call.await?;
        let mut result = CallToolResult::success(from_json(reply.blocks.into())?);
        result.is_error = Some(reply.is_error);
        result.structured_content = reply.structured;
        Ok(result.into())
    }

    async fn list_resources(&self, _: Page, _: Context) -> McpResult<ListResourcesResult> {
        let resources = lock(&self.0.state.media).list();
        Ok(ListResourcesResult::with_all_items(from_json(resources)?))
    }

    async fn list_resource_templates(
        &self,
        _: Page,
        _: Context,
    ) -> McpResult<ListResourceTemplatesResult> {
        let templates = json!([{"uriTemplate": format!("{URI_PREFIX}{{id}}"), "name": "media"}]);
        from_json(templates).map(ListResourceTemplatesResult::with_all_items)
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: Context,
    ) -> McpResult<ReadResourceResponse> {
        let content = self.on_thread(move |toolbox| {
            read_resource(toolbox, &request.uri).map_err(|error| match error {
                ToolError::Message(message) => ErrorData::resource_not_found(message, None),
                ToolError::Halt(halt) => internal_error(halt),
            })
        });
        Ok(ReadResourceResult::new(vec![from_json(content.await?)?]).into())
    }
}

impl Handler {
    /// Does blocking work on another thread, so that the server can go on answering.
    async fn on_thread<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Toolbox) -> McpResult<T> + Send + 'static,
    ) -> McpResult<T> {
        let toolbox = Arc::clone(&self.0);
        let task = tokio::task::spawn_blocking(move || work(&toolbox));
        task.await.map_err(internal_error)?
    }
}

/// Converts the toolbox's JSON into one of the library's types.
fn from_json<T: DeserializeOwned>(value: Value) -> McpResult<T> {
    serde_json::from_value(value).map_err(internal_error)
}

fn internal_error(error: impl ToString) -> ErrorData {
    ErrorData::internal_error(error.to_string(), None)
}

/// A watcher that ends a call once its function says that nobody waits for the result.
struct Cancellation<F>(F);

impl<F: Fn() -> bool> Watcher for Cancellation<F> {
    fn output(&mut self, _: Channel, _: &[u8]) -> Result<(), Halt> {
        Ok(())
    }

    fn tick(&mut self, _: &dyn Fn() -> Load) -> Result<Next, Halt> {
        if self.0() {
            return Ok(Next::End);
        }
        Ok(Next::After(POLL_PERIOD))
    }
}
