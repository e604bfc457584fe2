//! For the few requests that the user asks `ralph` itself to make.

use std::time::Duration;

/// It follows no redirect.
pub(crate) fn client(time_limit: Duration) -> ureq::Agent {
    ralph_tools::http_config()
        .timeout_global(Some(time_limit))
        .max_redirects(0)
        .build()
        .new_agent()
}
