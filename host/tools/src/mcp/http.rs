//! The server over streamable HTTP. It keeps no sessions.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use axum::body::{Body, HttpBody};
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use ralph_model::{DOCUMENT_LIMIT, Host, digest};
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;
use tokio::sync::{Semaphore, oneshot};

use super::handler::{Handler, SeesMedia, declares_media};
use super::message::{Refusal, TOO_LARGE, vet};
use crate::Toolbox;

const BODY_LIMIT: u32 = DOCUMENT_LIMIT as u32;
/// The most bytes of all the bodies that are worked on at once. Other requests wait.
const ALL_BODIES: u32 = 3 * BODY_LIMIT;
const BODY_TIME_LIMIT: Duration = Duration::from_secs(30);
const SESSION: &str = "mcp-session-id";
/// All that a session's id says is whether the client sees media.
const MEDIA_MARK: &str = "media-";

/// It serves until it is dropped. By then its last call has ended.
pub struct Endpoint {
    pub address: SocketAddr,
    pub toolbox: Arc<Toolbox>,
    _stop: oneshot::Sender<()>,
}

struct Server {
    service: StreamableHttpService<Handler, NeverSessionManager>,
    toolbox: Arc<Toolbox>,
    token: Option<String>,
    is_local: bool,
    bodies: Semaphore,
    /// For a client that does not send its session's id back.
    last_sees_media: AtomicBool,
}

pub fn random_token() -> io::Result<String> {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(hex::encode(bytes))
}

impl Endpoint {
    pub fn open(
        listener: TcpListener,
        token: Option<String>,
        toolbox: Toolbox,
    ) -> io::Result<Self> {
        let (address, toolbox, runtime) =
            (listener.local_addr()?, Arc::new(toolbox), super::runtime()?);
        let config = StreamableHttpServerConfig::default()
            .with_legacy_session_mode(false)
            .with_json_response(true)
            .with_max_request_body_bytes(BODY_LIMIT as usize)
            // `admit` checks that, for every path.
            .disable_allowed_hosts();
        let served = Arc::clone(&toolbox);
        let server = Server {
            service: StreamableHttpService::new(
                move || Ok(Handler(Arc::clone(&served))),
                Arc::default(),
                config,
            ),
            toolbox: Arc::clone(&toolbox),
            token,
            is_local: address.ip().is_loopback(),
            bodies: Semaphore::new(ALL_BODIES as usize),
            last_sees_media: AtomicBool::new(false),
        };
        listener.set_nonblocking(true)?;
        let (listener, (stop, stopped)) = (
            runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?,
            oneshot::channel(),
        );
        let routes = axum::Router::new()
            .fallback(answer)
            .with_state(Arc::new(server));
        runtime.spawn(
            axum::serve(listener, routes)
                .with_graceful_shutdown(async { _ = stopped.await })
                .into_future(),
        );
        Ok(Self {
            address,
            toolbox,
            _stop: stop,
        })
    }

    pub fn url(&self) -> String {
        format!("http://{}/mcp", self.address)
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.toolbox.state.activity.close();
    }
}

async fn answer(State(server): State<Arc<Server>>, request: Request) -> Result<Response, Refusal> {
    server.admit(request.headers())?;
    match request.uri().path().trim_end_matches('/') {
        "/health" => Ok(server.health().await),
        "/mcp" if !server.is_authorized(request.headers()) => Err(Refusal(
            StatusCode::UNAUTHORIZED,
            -32001,
            "Send the token, as `Authorization: Bearer TOKEN`.",
        )),
        "/mcp" if request.method() == Method::POST => server.post(request).await,
        "/mcp" => Ok((StatusCode::METHOD_NOT_ALLOWED, [(header::ALLOW, "POST")]).into_response()),
        _ => Err(Refusal(
            StatusCode::NOT_FOUND,
            -32601,
            "The paths are /mcp and /health.",
        )),
    }
}

impl Server {
    /// Keeps out a web page, even one whose name has been pointed at this machine.
    fn admit(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let host_in = |name| {
            headers
                .get(name)
                .map(|it: &HeaderValue| it.to_str().ok()?.parse::<Host>().ok())
        };
        let host = host_in(header::HOST)
            .flatten()
            .filter(|it| it.is_loopback() || !self.is_local);
        let host = host.ok_or(Refusal(
            StatusCode::FORBIDDEN,
            -32001,
            "`Host` does not name this machine.",
        ))?;
        let is_own = |origin: Host| {
            if self.is_local {
                origin.is_loopback()
            } else {
                host.covers(&origin)
            }
        };
        match host_in(header::ORIGIN) {
            Some(origin) if !origin.clone().is_some_and(is_own) => Err(Refusal(
                StatusCode::FORBIDDEN,
                -32001,
                "`Origin` is another site.",
            )),
            _ => Ok(()),
        }
    }

    fn is_authorized(&self, headers: &HeaderMap) -> bool {
        let given = headers
            .get(header::AUTHORIZATION)
            .and_then(|it| it.to_str().ok()?.split_once(' '));
        let given = given
            .filter(|it| it.0.eq_ignore_ascii_case("bearer"))
            .map_or("", |it| it.1.trim());
        // Digests have one length, so not even the token's length shows in the time taken.
        let is_right = |token: &String| {
            digest(token)
                .as_bytes()
                .ct_eq(digest(given).as_bytes())
                .into()
        };
        self.token.as_ref().is_none_or(is_right) && !self.toolbox.state.activity.is_closed()
    }

    async fn health(&self) -> Response {
        let (started, toolbox) = (Instant::now(), Arc::clone(&self.toolbox));
        let looked = tokio::time::timeout(
            Duration::from_secs(5),
            tokio::task::spawn_blocking(move || toolbox.project.is_dir()),
        )
        .await;
        let unhealthy = |reason: &str| {
            in_json(
                StatusCode::SERVICE_UNAVAILABLE,
                &json!({"status": "unhealthy", "reason": reason}),
            )
        };
        match looked {
            Ok(Ok(true)) => in_json(
                StatusCode::OK,
                &json!({"status": "healthy", "latency_ms": started.elapsed().as_millis()}),
            ),
            Ok(_) => unhealthy("the workspace is gone"),
            Err(_) => unhealthy("it is too busy to take a call"),
        }
    }

    async fn post(&self, request: Request) -> Result<Response, Refusal> {
        let (mut head, body) = request.into_parts();

        let size = body
            .size_hint()
            .exact()
            .map_or(Ok(BODY_LIMIT), u32::try_from)
            .ok()
            .filter(|it| *it <= BODY_LIMIT)
            .ok_or(TOO_LARGE)?;
        let mut room = self.bodies.acquire_many(size).await;
        let bytes = tokio::time::timeout(
            BODY_TIME_LIMIT,
            axum::body::to_bytes(body, BODY_LIMIT as usize),
        )
        .await;
        let bytes = bytes
            .map_err(|_| {
                Refusal(
                    StatusCode::REQUEST_TIMEOUT,
                    -32600,
                    "The request did not arrive in time.",
                )
            })?
            .map_err(|_| TOO_LARGE)?;
        room.iter_mut()
            .for_each(|it| drop(it.split((size as usize).saturating_sub(bytes.len()))));

        let began = Some(vet(&bytes)?)
            .filter(|it| it["method"] == "initialize")
            .map(|it| declares_media(&it["params"]["capabilities"]));
        began
            .into_iter()
            .for_each(|it| self.last_sees_media.store(it, Ordering::Relaxed));
        let sees_media = match head.headers.remove(SESSION) {
            Some(id) => id.as_bytes().starts_with(MEDIA_MARK.as_bytes()),
            None => {
                !head.headers.contains_key("mcp-method")
                    && self.last_sees_media.load(Ordering::Relaxed)
            }
        };
        if sees_media {
            head.extensions.insert(SeesMedia);
        }
        // Scripts leave these out, and only one answer is ever given.
        head.headers.insert(
            header::ACCEPT,
            HeaderValue::from_static("application/json, text/event-stream"),
        );
        head.headers
            .entry(header::CONTENT_TYPE)
            .or_insert(HeaderValue::from_static("application/json"));
        let mut response = self
            .service
            .handle(Request::from_parts(head, Body::from(bytes)))
            .await
            .map(Body::new);
        let id = began.and_then(|it| {
            format!(
                "{}{}",
                if it { MEDIA_MARK } else { "" },
                random_token().ok()?
            )
            .parse()
            .ok()
        });
        response
            .headers_mut()
            .extend(id.map(|it| (header::HeaderName::from_static(SESSION), it)));
        Ok(response)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = in_json(self.0, &self.as_json());
        if self.0 == StatusCode::UNAUTHORIZED {
            response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

fn in_json(status: StatusCode, body: &Value) -> Response {
    (
        status,
        [(header::CONTENT_TYPE, "application/json")],
        body.to_string(),
    )
        .into_response()
}
