//! Where a request may go.

use std::io;
use std::net::IpAddr;
use std::time::Duration;

use ralph_model::Host;
use ralph_util::address::{Scope, scope};
use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{DefaultConnector, NextTimeout};
use url::Url;

use crate::Toolbox;

const USER_AGENT: &str = concat!("ralph/", env!("CARGO_PKG_VERSION"));

pub(super) struct Refusal {
    pub kind: &'static str,
    pub message: String,
}

#[derive(Debug)]
struct PrivateAddress;

impl Toolbox {
    /// For one request to `url`. It follows no redirect.
    pub(super) fn client(
        &self,
        url: &Url,
        limit: Duration,
        may_be_private: impl Fn(&Host) -> bool,
    ) -> Result<ureq::Agent, Refusal> {
        let invalid = || {
            Refusal::new(
                "invalid_url",
                "Give an address that starts with `https://` or `http://`.".to_owned(),
            )
        };
        let uri: Uri = url
            .as_str()
            .parse()
            .ok()
            .filter(|_| ["http", "https"].contains(&url.scheme()))
            .ok_or_else(invalid)?;
        let host: Host = url.as_str().parse().map_err(|_| invalid())?;
        if !self.sandbox.may_reach(&host) {
            return Err(Refusal::new(
                "blocked_by_policy",
                format!("`{host}` is not in `sandbox.network`."),
            ));
        }
        let proxy =
            ureq::Proxy::try_from_env().filter(|it| !it.is_no_proxy(&uri) && !host.is_loopback());
        let (is_guarded, is_proxied) = (!may_be_private(&host), proxy.is_some());
        let config = ralph_util::http::config()
            .timeout_global(Some(limit))
            .max_redirects(0)
            .http_status_as_error(false)
            .proxy(proxy)
            .user_agent(
                self.services
                    .settings
                    .web_visit
                    .user_agent
                    .as_deref()
                    .unwrap_or(USER_AGENT),
            )
            .build();
        if is_guarded && !is_proxied {
            return Ok(ureq::Agent::with_parts(
                config,
                DefaultConnector::default(),
                PublicOnly,
            ));
        }
        // A proxy looks the name up itself. What this machine makes of it is all that can be checked.
        if is_guarded
            && url
                .socket_addrs(|| None)
                .is_ok_and(|found| found.iter().any(|it| is_private(it.ip())))
        {
            return Err(ureq::Error::Other(Box::new(PrivateAddress)).into());
        }
        Ok(config.new_agent())
    }
}

/// The addresses that are checked are those that are then used, so a name cannot change its answer between.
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
        if found.iter().any(|it| is_private(it.ip())) {
            Err(ureq::Error::Other(Box::new(PrivateAddress)))
        } else {
            Ok(found)
        }
    }
}

fn is_private(address: IpAddr) -> bool {
    scope(address) != Scope::Public
}

impl Refusal {
    pub(super) fn new(kind: &'static str, message: String) -> Self {
        Self { kind, message }
    }
}

impl std::fmt::Display for PrivateAddress {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("That is a private address. The user can allow it with `web_visit.private_hosts`, in `mcp.toml`.")
    }
}

impl std::error::Error for PrivateAddress {}

impl From<ureq::Error> for Refusal {
    fn from(error: ureq::Error) -> Self {
        match error {
            ureq::Error::Other(error) if error.is::<PrivateAddress>() => {
                Self::new("blocked_by_policy", error.to_string())
            }
            ureq::Error::Timeout(_) => Self::new(
                "timeout",
                "It did not answer within the time limit.".to_owned(),
            ),

            ureq::Error::Io(error) if error.kind() == io::ErrorKind::TimedOut => {
                Self::new("timeout", format!("{error}."))
            }
            other => Self::new("unreachable", format!("It failed: {other}.")),
        }
    }
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Self {
        ureq::Error::from(error).into()
    }
}

impl From<url::ParseError> for Refusal {
    fn from(error: url::ParseError) -> Self {
        Self::new("invalid_url", format!("That is no whole address: {error}."))
    }
}
