//! For the few requests that the user asks `ralph` itself to make.

use std::time::Duration;

use ureq::tls::{RootCerts, TlsConfig};

/// It follows no redirect.
pub(crate) fn client(time_limit: Duration) -> ureq::Agent {
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    ureq::Agent::config_builder()
        .timeout_global(Some(time_limit))
        .max_redirects(0)
        .tls_config(tls)
        .build()
        .new_agent()
}
