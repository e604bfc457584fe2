//! The HTTP server of `/healthz` and `/metrics`, which only reads.

use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use ralph_process::secrets::mask;

use crate::service::Service;

const METRICS_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// The reason why an address cannot be listened on.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("cannot listen on `{address}`")]
#[diagnostic(help("Give `--listen` a free address, such as `127.0.0.1:9465`, or `off`."))]
pub struct ListenError {
    address: String,
    source: io::Error,
}

ralph_model::into_diagnostic!(ListenError);

/// The server, bound to its port.
pub struct Endpoint {
    listener: TcpListener,
    /// Where it listens.
    pub address: SocketAddr,
}

impl Endpoint {
    /// Listens on a host and a port, or on a port of loopback. Port 0 is any free one.
    pub fn bind(address: &str) -> Result<Self, ListenError> {
        let bind = || {
            let listener = match address.parse::<u16>() {
                Ok(port) => TcpListener::bind(("127.0.0.1", port)),
                Err(_) => TcpListener::bind(address),
            }?;
            listener.set_nonblocking(true)?;
            let address = listener.local_addr()?;
            Ok(Self { listener, address })
        };
        bind().map_err(|source| ListenError {
            address: address.to_owned(),
            source,
        })
    }

    /// Answers on a thread, for as long as the process lasts.
    pub fn start(self, service: Arc<Service>) -> io::Result<()> {
        let mut routes = Router::new()
            .route("/healthz", get(health))
            .route("/metrics", get(metrics))
            .with_state(service);
        if self.address.ip().is_loopback() {
            routes = routes.layer(middleware::from_fn(refuse_other_names));
        }
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().build()?;
        let serve =
            async { axum::serve(tokio::net::TcpListener::from_std(self.listener)?, routes).await };
        let thread = std::thread::Builder::new().name("endpoint".into());
        thread.spawn(move || runtime.block_on(serve)).map(drop)
    }
}

async fn health(State(service): State<Arc<Service>>) -> (StatusCode, String) {
    let ailments = service.ailments();
    if ailments.is_empty() {
        return (StatusCode::OK, "ok\n".to_owned());
    }
    let text = format!("{}\n", mask(&ailments.join("\n")));
    (StatusCode::SERVICE_UNAVAILABLE, text)
}

async fn metrics(State(service): State<Arc<Service>>) -> impl IntoResponse {
    ([(header::CONTENT_TYPE, METRICS_TYPE)], service.metrics())
}

/// Keeps a web page from reading repositories' names, through a name that it points at loopback.
async fn refuse_other_names(request: Request, next: Next) -> Response {
    let is_local = |authority: Authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok()
    };
    let host = request.headers().get(header::HOST);
    if host.is_none_or(|host| Authority::try_from(host.as_bytes()).is_ok_and(is_local)) {
        return next.run(request).await;
    }
    (StatusCode::FORBIDDEN, "Ask for `localhost`.\n").into_response()
}
