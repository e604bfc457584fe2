//! The HTTP server. It checks each request's credentials, and then serves one of the page's own
//! files, opens the WebSocket or calls a route.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::sync::Arc;

use axum::extract::{FromRequestParts, Request, State, WebSocketUpgrade};
use axum::http::request::Parts;
use axum::http::{HeaderName, HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use ralph_model::Diagnostic;
use ralph_process::secrets;
use serde_json::{Value, json};
use tracing::debug;

use crate::auth::Auth;
use crate::dashboard::Dashboard;
use crate::error::{Error, Refusal};
use crate::live;
use crate::routes::ApiRequest;

const BODY_LIMIT: usize = 1 << 20;
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'";
/// The headers of every response.
const HEADERS: [(&str, &str); 5] = [
    ("content-security-policy", CONTENT_POLICY),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
    ("cross-origin-resource-policy", "same-origin"),
];

/// The dashboard's web server, bound to its port.
pub struct Server {
    listener: TcpListener,
    /// The scheme, host and port at which a browser reaches the server.
    origin: String,
    shared: Arc<Shared>,
}

/// What every request's handler is given.
struct Shared {
    dashboard: Arc<Dashboard>,
    auth: Auth,
}

impl Server {
    /// Listens on `host`, preferring its IPv4 address, and makes a new token. Port 0 is any free
    /// one.
    pub fn bind(dashboard: Dashboard, host: &str, port: u16) -> Result<Self, Error> {
        let name = host.trim_matches(['[', ']']);
        let addresses = (name, port).to_socket_addrs().into_iter().flatten();
        let address = addresses.min_by_key(SocketAddr::is_ipv6);
        let address = address.ok_or_else(|| Error::UnknownHost(host.to_owned()))?;
        let listener = TcpListener::bind(address).map_err(|error| Error::Listen(address, error))?;
        let port = listener.local_addr()?.port();
        let origin = match address.ip() {
            ip if ip.is_unspecified() => format!("http://localhost:{port}"),
            _ if name.contains(':') => format!("http://[{name}]:{port}"),
            // A local server accepts no other name in `Host`.
            ip if ip.is_loopback() && name != "localhost" => format!("http://{ip}:{port}"),
            _ => format!("http://{name}:{port}"),
        };
        debug!(origin, "the dashboard is listening");
        let shared = Arc::new(Shared {
            dashboard: Arc::new(dashboard),
            auth: Auth::new(address.ip().is_loopback())?,
        });
        Ok(Self {
            listener,
            origin,
            shared,
        })
    }

    /// Whether only this machine can reach the server.
    pub fn is_local(&self) -> bool {
        self.shared.auth.is_local
    }

    /// Returns the address to give the user, with the token.
    pub fn url(&self) -> String {
        format!("{}/?token={}", self.origin, self.shared.auth.token)
    }

    /// Returns an address that works once, for a browser's arguments: other processes can read
    /// them.
    pub fn url_for_one_use(&self) -> io::Result<String> {
        let ticket = self.shared.auth.issue_ticket()?;
        Ok(format!("{}/?ticket={ticket}", self.origin))
    }

    /// Serves requests for as long as the process lasts.
    pub fn serve(self) -> io::Result<()> {
        self.listener.set_nonblocking(true)?;
        let routes = axum::Router::new().fallback(handle).with_state(self.shared);
        let runtime = tokio::runtime::Builder::new_current_thread()
            .max_blocking_threads(8)
            .enable_all()
            .build()?;
        runtime.block_on(async {
            axum::serve(tokio::net::TcpListener::from_std(self.listener)?, routes).await
        })
    }
}

async fn handle(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let mut response = respond(&shared, request).await.unwrap_or_else(|refusal| {
        debug!(%refusal, "refused a request");
        json_response(refusal.status(), &json!(Diagnostic::from_typed(&refusal)))
    });
    for (name, value) in HEADERS {
        let headers = response.headers_mut();
        headers.insert(
            HeaderName::from_static(name),
            HeaderValue::from_static(value),
        );
    }
    response
}

async fn respond(
    Shared { dashboard, auth }: &Shared,
    request: Request,
) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    auth.check_site(&head.headers)?;
    let query = head.uri.query().unwrap_or_default().as_bytes();
    let query = BTreeMap::from_iter(url::form_urlencoded::parse(query).into_owned());
    if query.get("ticket").is_some_and(|it| auth.redeem(it)) {
        return Ok(Redirect::to(&format!("/?token={}", auth.token)).into_response());
    }
    let has_token = query.get("token").is_some_and(|it| auth.is_token(it));
    let access = auth.access(&head.headers, has_token)?;
    let dashboard = Arc::clone(dashboard);
    match head.uri.path().strip_prefix("/api/") {
        Some("live") => open_socket(dashboard, head).await,
        Some(route) => {
            let body = axum::body::to_bytes(body, BODY_LIMIT).await;
            let body = body.map_err(|_| Refusal::TooLarge)?;
            let request = ApiRequest {
                method: head.method,
                route: route.to_owned(),
                query,
                body: serde_json::from_slice(&body).unwrap_or_default(),
                access,
            };
            let task = tokio::task::spawn_blocking(move || request.answer(&dashboard));
            let answer = task.await.map_err(Refusal::Panicked)?;
            Ok(json_response(StatusCode::OK, &answer?))
        }
        None => {
            let file = page_file(&head).ok_or(Refusal::NotFound("page"))?;
            let cookie = has_token.then(|| [(header::SET_COOKIE, auth.set_cookie())]);
            Ok((cookie, file).into_response())
        }
    }
}

async fn open_socket(dashboard: Arc<Dashboard>, mut head: Parts) -> Result<Response, Refusal> {
    let upgrade = WebSocketUpgrade::from_request_parts(&mut head, &()).await;
    let upgrade = upgrade.map_err(|rejection| Refusal::NotAWebSocket(rejection.body_text()))?;
    // Poll before the page hears that it is connected, so that no change falls in between.
    let known = live::poll(&dashboard).await;
    let follow = |socket| live::follow(dashboard, known, socket);
    Ok(upgrade.max_message_size(1024).on_upgrade(follow))
}

/// Makes a response of JSON, with the known secrets masked.
fn json_response(status: StatusCode, value: &Value) -> Response {
    let body = secrets::mask(&value.to_string()).into_owned();
    (status, [(header::CONTENT_TYPE, "application/json")], body).into_response()
}

/// Returns the one of the page's embedded files that a request asks for.
fn page_file(head: &Parts) -> Option<Response> {
    let name = match head.uri.path() {
        _ if ![Method::GET, Method::HEAD].contains(&head.method) => return None,
        "/" => "index.html",
        path => path.trim_start_matches('/'),
    };
    let (subtype, embedded): (_, &'static [u8]) = match name {
        "index.html" => ("html", include_bytes!("../page/index.html")),
        "app.js" => ("javascript", include_bytes!("../page/app.js")),
        "app.css" => ("css", include_bytes!("../page/app.css")),
        "licenses.txt" => ("plain", include_bytes!("../page/licenses.txt")),
        _ => return None,
    };
    let content_type = format!("text/{subtype}; charset=utf-8");
    let body = being_edited(name).map_or(Cow::Borrowed(embedded), Cow::Owned);
    Some(([(header::CONTENT_TYPE, content_type)], body).into_response())
}

/// Reads one of the page's files from `RALPH_DASHBOARD_PAGE`, so that whoever works on the page
/// need not rebuild the program. Only a debug build does so.
fn being_edited(name: &str) -> Option<Vec<u8>> {
    let directory = std::env::var_os("RALPH_DASHBOARD_PAGE").filter(|_| cfg!(debug_assertions))?;
    fs_err::read(std::path::Path::new(&directory).join(name)).ok()
}
