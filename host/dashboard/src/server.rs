//! HTTP: the page's own files, the socket, and the way to the routes.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;

use axum::extract::{FromRequestParts, Request, State, WebSocketUpgrade};
use axum::http::{HeaderName, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use ralph_model::Diagnostic;
use ralph_process::secrets;
use serde_json::{Value, json};

use crate::gate::Gate;
use crate::routes::{Call, Refusal, missing};
use crate::{Dashboard, live};

const BODY_LIMIT: usize = 1 << 20;
const PAGE: [(&str, &str, &[u8]); 4] = [
    (
        "index.html",
        "text/html; charset=utf-8",
        include_bytes!("../page/index.html"),
    ),
    (
        "app.js",
        "text/javascript; charset=utf-8",
        include_bytes!("../page/app.js"),
    ),
    (
        "app.css",
        "text/css; charset=utf-8",
        include_bytes!("../page/app.css"),
    ),
    (
        "licenses.txt",
        "text/plain; charset=utf-8",
        include_bytes!("../page/licenses.txt"),
    ),
];
const HEADERS: [(HeaderName, &str); 5] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
    (
        HeaderName::from_static("cross-origin-resource-policy"),
        "same-origin",
    ),
];

pub struct Server {
    listener: TcpListener,
    /// With no path.
    address: String,
    shared: Arc<Shared>,
}

struct Shared {
    dashboard: Arc<Dashboard>,
    gate: Gate,
}

impl Server {
    pub fn bind(dashboard: Dashboard, host: &str, port: u16) -> Result<Self, Diagnostic> {
        let name = host.trim_matches(['[', ']']);
        let unknown = || {
            Diagnostic::new(
                format!("`{host}` is no address"),
                "Give `--host` such as `localhost` or `0.0.0.0`.",
            )
        };
        let wanted = (name, port)
            .to_socket_addrs()
            .ok()
            .and_then(|it| it.min_by_key(SocketAddr::is_ipv6))
            .ok_or_else(unknown)?;
        let listener = TcpListener::bind(wanted).map_err(|error| {
            Diagnostic::new(
                format!("the dashboard cannot listen on {wanted}: {error}"),
                "Give another `--port` or `--host`. With `--port 0` it finds a free one.",
            )
        })?;
        let port = listener.local_addr()?.port();
        let address = match name {
            _ if wanted.ip().is_unspecified() => format!("http://localhost:{port}"),
            _ if name.contains(':') => format!("http://[{name}]:{port}"),
            _ if wanted.ip().is_loopback() && name != "localhost" => {
                format!("http://{}:{port}", wanted.ip())
            }
            _ => format!("http://{name}:{port}"),
        };
        Ok(Self {
            listener,
            address,
            shared: Arc::new(Shared {
                dashboard: Arc::new(dashboard),
                gate: Gate::new(wanted.ip().is_loopback())?,
            }),
        })
    }

    pub fn is_local(&self) -> bool {
        self.shared.gate.is_local
    }

    /// With the token.
    pub fn url(&self) -> String {
        format!("{}/?token={}", self.address, self.shared.gate.token)
    }

    /// For a browser's arguments, which other processes can read.
    pub fn url_for_one_use(&self) -> Result<String, Diagnostic> {
        Ok(format!(
            "{}/?ticket={}",
            self.address,
            self.shared.gate.issue_ticket()?
        ))
    }

    /// For as long as the process lasts.
    pub fn serve(self) -> Result<(), Diagnostic> {
        self.listener.set_nonblocking(true)?;
        let routes = axum::Router::new().fallback(answer).with_state(self.shared);
        let runtime = tokio::runtime::Builder::new_current_thread()
            .max_blocking_threads(8)
            .enable_all()
            .build()?;
        Ok(runtime.block_on(async {
            axum::serve(tokio::net::TcpListener::from_std(self.listener)?, routes).await
        })?)
    }
}

async fn answer(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let mut response = shared
        .answer(request)
        .await
        .unwrap_or_else(|Refusal(status, problem)| in_json(status, &json!(problem)));
    response
        .headers_mut()
        .extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

fn in_json(status: StatusCode, value: &Value) -> Response {
    (
        status,
        [(header::CONTENT_TYPE, "application/json")],
        secrets::mask(&value.to_string()).into_owned(),
    )
        .into_response()
}

impl Shared {
    async fn answer(&self, request: Request) -> Result<Response, Refusal> {
        let ((mut head, body), gate) = (request.into_parts(), &self.gate);
        gate.check_site(&head.headers)?;
        let query = BTreeMap::from_iter(
            url::form_urlencoded::parse(head.uri.query().unwrap_or_default().as_bytes())
                .into_owned(),
        );
        if query.get("ticket").is_some_and(|it| gate.redeem(it)) {
            return Ok(Redirect::to(&format!("/?token={}", gate.token)).into_response());
        }
        let has_token = query.get("token").is_some_and(|it| gate.is_token(it));
        let access = gate.access(&head.headers, has_token)?;
        let (path, dashboard) = (head.uri.path().to_owned(), Arc::clone(&self.dashboard));
        match path.strip_prefix("/api/") {
            Some("live") => {
                let upgrade = WebSocketUpgrade::from_request_parts(&mut head, &())
                    .await
                    .map_err(|it| Diagnostic::new(it.body_text(), "Open it as a WebSocket."))?;
                // Before the page hears that it is connected, so that no change falls between.
                let known = live::stamps(&dashboard).await;
                Ok(upgrade
                    .max_message_size(1024)
                    .on_upgrade(|socket| live::follow(dashboard, known, socket)))
            }
            Some(route) => {
                let too_large = |_| {
                    Refusal(
                        StatusCode::PAYLOAD_TOO_LARGE,
                        Diagnostic::new(
                            "the request is over the limit of 1 MiB",
                            "Send less text.",
                        ),
                    )
                };
                let body = axum::body::to_bytes(body, BODY_LIMIT)
                    .await
                    .map_err(too_large)?;
                let call = Call {
                    method: head.method,
                    route: route.to_owned(),
                    query,
                    body: serde_json::from_slice(&body).unwrap_or_default(),
                    access,
                };
                let answered = tokio::task::spawn_blocking(move || call.answer(&dashboard)).await;
                Ok(in_json(
                    StatusCode::OK,
                    &answered.map_err(|it| {
                        Refusal(
                            StatusCode::INTERNAL_SERVER_ERROR,
                            Diagnostic::from_error(&it),
                        )
                    })??,
                ))
            }
            None => {
                let name = if path == "/" {
                    PAGE[0].0
                } else {
                    path.trim_start_matches('/')
                };
                let (name, kind, bytes) = PAGE
                    .into_iter()
                    .find(|it| it.0 == name && [Method::GET, Method::HEAD].contains(&head.method))
                    .ok_or_else(|| missing("page"))?;
                let cookie = has_token.then(|| [(header::SET_COOKIE, gate.cookie())]);
                Ok((
                    cookie,
                    [(header::CONTENT_TYPE, kind)],
                    being_edited(name).map_or(Cow::Borrowed(bytes), Cow::Owned),
                )
                    .into_response())
            }
        }
    }
}

/// Lets a debug build serve the page as it is on disk.
fn being_edited(name: &str) -> Option<Vec<u8>> {
    let directory = std::env::var_os("RALPH_DASHBOARD_PAGE").filter(|_| cfg!(debug_assertions))?;
    fs_err::read(std::path::Path::new(&directory).join(name)).ok()
}
