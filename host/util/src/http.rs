//! The settings of the host's HTTP clients.

use std::time::Duration;

use ureq::config::ConfigBuilder;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

/// The settings that every client starts from: it trusts the system's certificate authorities.
pub fn config() -> ConfigBuilder<AgentScope> {
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier);
    ureq::Agent::config_builder().tls_config(tls.build())
}

/// A client for one short request. It follows no redirect, which could carry a secret elsewhere.
pub fn client(time_limit: Duration) -> ureq::Agent {
    config()
        .timeout_global(Some(time_limit))
        .max_redirects(0)
        .build()
        .new_agent()
}

/// The settings for a plugin's requests, which may carry a key. No redirect is followed, every
/// status is a response, and no proxy is used for a server that `is_local`.
pub fn for_plugin(is_local: bool) -> ConfigBuilder<AgentScope> {
    config()
        .proxy(ureq::Proxy::try_from_env().filter(|_| !is_local))
        .http_status_as_error(false)
        .max_redirects(0)
}
