//! Makes the HTTP client for one request, which goes only where the sandbox and the user allow.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use ralph_model::Host;
use ralph_util::address::{Scope, scope};
use ureq::config::Config;
use ureq::http::{Response, Uri};
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout};
use url::Url;

use crate::toolbox::Toolbox;

const USER_AGENT: &str = concat!("ralph/", env!("CARGO_PKG_VERSION"));

/// Why a request has no usable response. The message is for the model.
pub(super) struct WebError {
    /// The word for the result's `status`, such as `timeout`.
    pub status: &'static str,
    pub message: String,
}

/// The error for a host that has a private address, and is not allowed one.
#[derive(Debug, thiserror::Error)]
#[error(
    "That is a private address. The user can allow it with `web_visit.private_hosts`, in \
     `mcp.toml`."
)]
struct PrivateAddress;

/// Makes a client for one request to `url`. It follows no redirect, and connects to a private
/// address only if `may_be_private` says so of the host.
pub(super) fn client(
    toolbox: &Toolbox,
    url: &Url,
    time_limit: Duration,
    may_be_private: impl Fn(&Host) -> bool,
) -> Result<ureq::Agent, WebError> {
    let parsed = (url.scheme(), url.as_str().parse(), url.as_str().parse());
    let ("http" | "https", Ok::<Uri, _>(uri), Ok::<Host, _>(host)) = parsed else {
        let message = "Give an address that starts with `https://` or `http://`.";
        return Err(WebError::new("invalid_url", message));
    };
    if !toolbox.sandbox.may_reach(&host) {
        let message = format!("`{host}` is not in `sandbox.network`.");
        return Err(WebError::new("blocked_by_policy", message));
    }
    let applies = |proxy: &ureq::Proxy| !proxy.is_no_proxy(&uri) && !host.is_loopback();
    let user_agent = toolbox.services.settings.web_visit.user_agent.as_deref();
    let config = ralph_util::http::config()
        .timeout_global(Some(time_limit))
        .max_redirects(0)
        .http_status_as_error(false)
        .proxy(ureq::Proxy::try_from_env().filter(applies))
        .user_agent(user_agent.unwrap_or(USER_AGENT))
        .build();
    if may_be_private(&host) {
        return Ok(config.new_agent());
    }
    if config.proxy().is_none() {
        let connector = DefaultConnector::default();
        return Ok(ureq::Agent::with_parts(config, connector, PublicOnly));
    }
    // A proxy looks the name up itself, so only this machine's own answer can be checked.
    refuse_private(&url.socket_addrs(|| None).unwrap_or_default())?;
    Ok(config.new_agent())
}

/// Returns the value of one of a response's headers.
pub(super) fn header<'a>(response: &'a Response<ureq::Body>, name: &str) -> Option<&'a str> {
    str::from_utf8(response.headers().get(name)?.as_bytes()).ok()
}

/// A resolver that refuses private addresses. The addresses that it checks are those that are then
/// used, so a name cannot change its answer in between.
#[derive(Debug)]
struct PublicOnly;

impl Resolver for PublicOnly {
    fn resolve(
        &self,
        uri: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let found = DefaultResolver::default().resolve(uri, config, timeout)?;
        refuse_private(&found)?;
        Ok(found)
    }
}

fn refuse_private(addresses: &[SocketAddr]) -> Result<(), ureq::Error> {
    if addresses.iter().any(|it| scope(it.ip()) != Scope::Public) {
        return Err(ureq::Error::Other(Box::new(PrivateAddress)));
    }
    Ok(())
}

impl WebError {
    /// Makes an error with this word for its `status`.
    pub(super) fn new(status: &'static str, message: impl Into<String>) -> Self {
        let message = message.into();
        Self { status, message }
    }
}

impl From<ureq::Error> for WebError {
    fn from(error: ureq::Error) -> Self {
        match error {
            ureq::Error::Other(error) if error.is::<PrivateAddress>() => {
                Self::new("blocked_by_policy", error.to_string())
            }
            ureq::Error::Timeout(_) => {
                Self::new("timeout", "It did not answer within the time limit.")
            }
            ureq::Error::Io(error) if error.kind() == io::ErrorKind::TimedOut => {
                Self::new("timeout", format!("{error}."))
            }
            other => Self::new("unreachable", format!("It failed: {other}.")),
        }
    }
}

impl From<io::Error> for WebError {
    fn from(error: io::Error) -> Self {
        ureq::Error::from(error).into()
    }
}

impl From<url::ParseError> for WebError {
    fn from(error: url::ParseError) -> Self {
        Self::new("invalid_url", format!("That is no whole address: {error}."))
    }
}
