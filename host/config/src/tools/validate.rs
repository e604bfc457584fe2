//! Checks the servers and the search backends of `mcp.toml`.

use ralph_model::{
    Host, McpServer, SearchBackend, SearchService, ToolSettings, Transport, WebSearch,
};

use crate::document::{Key, Layer, Report, Reporter, key};

/// Checks the merged settings.
pub(super) fn check(settings: &ToolSettings, reporter: &mut Reporter) {
    for (name, server) in &settings.mcp_servers {
        check_server(name, server, reporter);
    }
    let search = &settings.web_search;
    let table = key!["web_search"];
    let mut known = Vec::from_iter(search.backends.keys().cloned());
    known.push(WebSearch::USUAL_BACKEND.to_owned());
    let fallbacks = search.fallback.iter().enumerate();
    let fallbacks = fallbacks.map(|(index, name)| (table.child("fallback").child(index), name));
    for (key, name) in fallbacks.chain([(table.child("backend"), &search.backend)]) {
        if !known.contains(name) {
            reporter.unknown(&key, "search backend", name, known.iter());
        }
    }
    let key = table.child("web_search_default_timeout_seconds");
    check_seconds(&key, search.web_search_default_timeout_seconds, reporter);
    for (name, backend) in &search.backends {
        check_backend(&table.child("backends").child(name), backend, reporter);
    }
}

/// Checks that a project's own file sends no secret of the user's to a service that it is not for.
pub(super) fn check_key_variables(search: &WebSearch, layer: &Layer, report: &mut Report) {
    for (name, backend) in &search.backends {
        let (Some(variable), Some(service)) = (&backend.api_key_env, backend.backend) else {
            continue;
        };
        let service = format!("{service:?}").to_uppercase();
        let names_service = variable.to_uppercase().split('_').any(|it| it == service);
        if backend.url.is_some() || !names_service {
            let key = key!["web_search", "backends", name, "api_key_env"];
            let message = "a project can name only a variable that has the service's name in it, \
                and then no address of its own";
            let hint = "Move the entry to `~/.config/ralph-workflow-mcp.toml`.";
            report.error(layer.name_at(&key), message, hint);
        }
    }
}

fn check_server(name: &str, server: &McpServer, reporter: &mut Reporter) {
    let table = &key!["mcp_servers", name];
    let is_plain = name.starts_with(|it: char| it.is_ascii_lowercase())
        && name
            .chars()
            .all(|it| matches!(it, 'a'..='z' | '0'..='9' | '_' | '-'));
    if !is_plain || name == "ralph" || name.contains("__") {
        let hint = "Use small letters, digits, `-` and single `_`, starting with a letter, \
            and not `ralph`.";
        reporter.key_error(table, format!("a server cannot be named `{name}`"), hint);
    }
    match server.transport {
        None => {
            let hint = "Give it `\"stdio\"` or `\"http\"`.";
            require(table, "transport", hint, reporter);
        }
        Some(Transport::Http) => {
            require(table, "url", "Give it the server's address.", reporter);
            forbid(table, &["command", "args"], "an `http` server", reporter);
            check_url(table, server.url.as_deref(), reporter);
            if !server.env.is_empty() {
                let why = ": `headers` are what an `http` server is sent";
                reporter.no_effect(&table.child("env"), why);
            }
        }
        Some(Transport::Stdio) => {
            require(table, "command", "Name the server's program.", reporter);
            forbid(table, &["url", "headers"], "a `stdio` server", reporter);
        }
    }
}

fn check_backend(table: &Key, backend: &SearchBackend, reporter: &mut Reporter) {
    match backend.backend {
        None => {
            let hint = "Give it `ddgs`, `searxng`, `tavily`, `brave` or `exa`.";
            require(table, "backend", hint, reporter);
        }
        Some(SearchService::Searxng) => {
            let hint = "Give it the address of your SearXNG.";
            require(table, "url", hint, reporter);
        }
        Some(_) if backend.api_key.is_some() => {
            let holder = "an entry with an `api_key`";
            forbid(table, &["api_key_env"], holder, reporter);
        }
        Some(service) if service.needs_key() => {
            let hint = "Name the variable that has the key.";
            require(table, "api_key_env", hint, reporter);
        }
        Some(_) => {}
    }
    check_url(table, backend.url.as_deref(), reporter);
    if let Some(seconds) = backend.timeout_seconds {
        check_seconds(&table.child("timeout_seconds"), seconds, reporter);
    }
}

/// Reports an error unless `table` has the key `name`.
fn require(table: &Key, name: &str, hint: &str, reporter: &mut Reporter) {
    if reporter.document.get(&table.child(name)).is_none() && !reporter.report.has_dropped(table) {
        reporter.key_error(table, format!("`{table}` has no `{name}`"), hint);
    }
}

/// Reports each of the keys `names` that `table` has, unless it is an empty list. `holder`
/// describes the table.
fn forbid(table: &Key, names: &[&str], holder: &str, reporter: &mut Reporter) {
    for name in names {
        let key = table.child(name);
        let Some(value) = reporter.document.get(&key) else {
            continue;
        };
        if value.as_array().is_none_or(|items| !items.is_empty()) {
            let message = format!("{holder} cannot have `{name}`");
            reporter.key_error(&key, message, "Take it out.");
        }
    }
}

fn check_url(table: &Key, url: Option<&str>, reporter: &mut Reporter) {
    if url.is_some_and(|url| !is_web_address(url)) {
        let hint = "Write it as `https://HOST/PATH`.";
        reporter.error(&table.child("url"), "this is no address", hint);
    }
}

fn check_seconds(key: &Key, seconds: f64, reporter: &mut Reporter) {
    if !(0.001..=3600.0).contains(&seconds) {
        let hint = "Use more than 0 seconds, and at most 3600.";
        reporter.error(key, "this is no time limit", hint);
    }
}

/// Whether `text` is an HTTP or HTTPS URL with a valid host.
pub(crate) fn is_web_address(text: &str) -> bool {
    (text.starts_with("http://") || text.starts_with("https://")) && text.parse::<Host>().is_ok()
}
