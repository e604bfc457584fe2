//! The MCP server on streamable HTTP. It keeps no sessions.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use axum::body::{Body, HttpBody, to_bytes};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use ralph_model::{DOCUMENT_LIMIT, Host, digest};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::json;
use subtle::ConstantTimeEq;
use tokio::sync::{Semaphore, oneshot};
use tokio::time::timeout;

use super::handler::{Handler, SeesMedia, declares_media};
use super::message::{self, Refusal, json_response};
use crate::sync::runtime;
use crate::toolbox::Toolbox;

/// The most bytes of one request's body.
const BODY_LIMIT: usize = DOCUMENT_LIMIT as usize;
/// The most bytes of all the bodies that are worked on at once. Other requests wait.
const ALL_BODIES_LIMIT: usize = 3 * BODY_LIMIT;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
const HEALTH_TIMEOUT: Duration = Duration::from_secs(5);
const SESSION_HEADER: &str = "mcp-session-id";
/// The start of the session id of a client that sees media. That is all that an id says.
const MEDIA_MARK: &str = "media-";

/// A running HTTP server for one toolbox. Dropping it waits until its last call has ended.
pub struct Endpoint {
    address: SocketAddr,
    /// The tools that it serves.
    pub toolbox: Arc<Toolbox>,
    /// Stops the server when it is dropped.
    _stop: oneshot::Sender<()>,
}

/// Makes a bearer token that cannot be guessed.
pub fn random_token() -> io::Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(hex::encode(bytes))
}

impl Endpoint {
    /// Starts to serve `toolbox`. If there is a `token`, clients have to send it.
    pub fn open(
        listener: TcpListener,
        token: Option<String>,
        toolbox: Toolbox,
    ) -> io::Result<Self> {
        let address = listener.local_addr()?;
        let toolbox = Arc::new(toolbox);
        let config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .with_json_response(true)
            .with_max_request_body_bytes(BODY_LIMIT)
            // `check_site` does that, for every path.
            .disable_allowed_hosts();
        let served = Arc::clone(&toolbox);
        let make_handler = move || Ok(Handler(Arc::clone(&served)));
        let server = Arc::new(Server {
            service: StreamableHttpService::new(make_handler, Arc::default(), config),
            toolbox: Arc::clone(&toolbox),
            token,
            is_local: address.ip().is_loopback(),
            body_bytes: Semaphore::new(ALL_BODIES_LIMIT),
            latest_sees_media: AtomicBool::new(false),
        });
        let runtime = runtime()?;
        listener.set_nonblocking(true)?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
        let (stop, stopped) = oneshot::channel();
        let routes = axum::Router::new().fallback(route).with_state(server);
        let serving = axum::serve(listener, routes);
        let serving = serving.with_graceful_shutdown(async { _ = stopped.await });
        runtime.spawn(serving.into_future());
        tracing::debug!(%address, "serving tools");
        Ok(Self {
            address,
            toolbox,
            _stop: stop,
        })
    }

    /// Returns the URL for clients.
    pub fn url(&self) -> String {
        format!("http://{}/mcp", self.address)
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.toolbox.state.activity.close();
    }
}

/// What all the requests to one endpoint share.
struct Server {
    service: StreamableHttpService<Handler, NeverSessionManager>,
    toolbox: Arc<Toolbox>,
    token: Option<String>,
    /// Whether it listens on loopback only.
    is_local: bool,
    /// A permit for each byte of the bodies that may be in memory.
    body_bytes: Semaphore,
    /// Whether the latest client to begin sees media, for one that sends no session id back.
    latest_sees_media: AtomicBool,
}

async fn route(State(server): State<Arc<Server>>, request: Request) -> Result<Response, Refusal> {
    server.check_site(request.headers())?;
    match request.uri().path().trim_end_matches('/') {
        "/health" => Ok(server.health().await),
        "/mcp" if !server.is_authorized(request.headers()) => Err(Refusal::Unauthorized),
        "/mcp" if request.method() == Method::POST => server.post(request).await,
        "/mcp" => Ok((StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "POST")]).into_response()),
        _ => Err(Refusal::UnknownPath),
    }
}

impl Server {
    /// Refuses a request from a web page, even one whose name has been pointed at this machine.
    fn check_site(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let parse = |value: &HeaderValue| value.to_str().ok()?.parse::<Host>().ok();
        let host = match headers.get(header::HOST).and_then(parse) {
            Some(host) if host.is_loopback() || !self.is_local => host,
            _ => return Err(Refusal::ForeignHost),
        };
        match headers.get(header::ORIGIN).map(parse) {
            None => Ok(()),
            Some(Some(origin)) if self.is_local && origin.is_loopback() => Ok(()),
            Some(Some(origin)) if !self.is_local && host.covers(&origin) => Ok(()),
            Some(_) => Err(Refusal::ForeignOrigin),
        }
    }

    /// Whether the request has the token, if one is needed. A token ends with its toolbox.
    fn is_authorized(&self, headers: &HeaderMap) -> bool {
        let authorization = headers.get(header::AUTHORIZATION);
        let given = match authorization.and_then(|value| value.to_str().ok()?.split_once(' ')) {
            Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => token.trim(),
            _ => "",
        };
        // Digests have one length, so not even the token's length shows in the time taken.
        let given = digest(given);
        let is_right = |token: &String| digest(token).as_bytes().ct_eq(given.as_bytes()).into();
        self.token.as_ref().is_none_or(is_right) && !self.toolbox.state.activity.is_closed()
    }

    /// Answers `/health`, by looking at the project from one of the threads that run tools.
    async fn health(&self) -> Response {
        let started = Instant::now();
        let toolbox = Arc::clone(&self.toolbox);
        let probe = tokio::task::spawn_blocking(move || toolbox.project.is_dir());
        let is_there = async { probe.await.unwrap_or(false) };
        let reason = match timeout(HEALTH_TIMEOUT, is_there).await {
            Ok(true) => {
                let latency_ms = started.elapsed().as_millis();
                let body = json!({"status": "healthy", "latency_ms": latency_ms});
                return json_response(StatusCode::OK, &body);
            }
            Ok(false) => "the workspace is gone",
            Err(_) => "it is too busy to take a call",
        };
        let body = json!({"status": "unhealthy", "reason": reason});
        json_response(StatusCode::SERVICE_UNAVAILABLE, &body)
    }

    /// Reads and checks one MCP request, and has the library answer it.
    async fn post(&self, request: Request) -> Result<Response, Refusal> {
        let (mut head, body) = request.into_parts();
        // A body of unknown length reserves the most that it could need, until it has been read.
        let reserved = body.size_hint().exact().unwrap_or(DOCUMENT_LIMIT);
        if reserved > DOCUMENT_LIMIT {
            return Err(Refusal::TooLarge);
        }
        let mut permits = self.body_bytes.acquire_many(reserved as u32).await;
        let bytes = timeout(BODY_TIMEOUT, to_bytes(body, BODY_LIMIT)).await;
        let bytes = bytes.map_err(|_| Refusal::TooSlow)?;
        let bytes = bytes.map_err(|_| Refusal::TooLarge)?;
        if let Ok(permits) = &mut permits {
            drop(permits.split((reserved as usize).saturating_sub(bytes.len())));
        }

        let new_session = self.begin_session(message::parse(&bytes)?);
        if self.sees_media(&mut head.headers) {
            head.extensions.insert(SeesMedia);
        }
        // The library demands these two, which scripts leave out. Only JSON is ever returned.
        let accepted = HeaderValue::from_static("application/json, text/event-stream");
        head.headers.insert(header::ACCEPT, accepted);
        let json = HeaderValue::from_static("application/json");
        head.headers.entry(header::CONTENT_TYPE).or_insert(json);
        let request = Request::from_parts(head, Body::from(bytes));
        let mut response = self.service.handle(request).await.map(Body::new);
        if let Some(id) = new_session {
            response.headers_mut().append(SESSION_HEADER, id);
        }
        Ok(response)
    }

    /// If `message` begins a session, notes whether the client sees media, and returns an id.
    fn begin_session(&self, message: serde_json::Value) -> Option<HeaderValue> {
        if message["method"] != "initialize" {
            return None;
        }
        let sees_media = declares_media(&message["params"]["capabilities"]);
        self.latest_sees_media.store(sees_media, Ordering::Relaxed);
        let mark = if sees_media { MEDIA_MARK } else { "" };
        format!("{mark}{}", random_token().ok()?).parse().ok()
    }

    /// Whether a request's client has said that it sees media. This takes out the session id,
    /// which the library does not know.
    fn sees_media(&self, headers: &mut HeaderMap) -> bool {
        match headers.remove(SESSION_HEADER) {
            Some(id) => id.as_bytes().starts_with(MEDIA_MARK.as_bytes()),
            // The protocol that has this header has no sessions: each request has the capabilities.
            None if headers.contains_key("mcp-method") => false,
            None => self.latest_sees_media.load(Ordering::Relaxed),
        }
    }
}
