//! The tools that fetch one URL: to read it, or to save it.

use std::io::{self, Read, Seek};
use std::time::{Duration, Instant};

use ralph_model::{Host, text};
use ralph_util::lock;
use serde_json::{Value, json};
use ureq::http::Response;
use url::Url;

use super::client::{WebError, client, header};
use super::page;
use crate::arguments::Arguments;
use crate::files::paths::ConfinedPath;
use crate::reply::{Reply, ToolResult};
use crate::toolbox::Toolbox;

const MAX_REDIRECTS: usize = 10;
const DEFAULT_MAX_BYTES: u64 = 2 << 20;
const DEFAULT_TIMEOUT_MS: u64 = 15_000;
const MAX_TIMEOUT: Duration = Duration::from_hours(24);

/// A successful response.
struct Fetched<'a> {
    /// The address that it came from, after any redirects.
    url: &'a Url,
    content_type: &'a str,
    /// The body, which is cut off one byte after `max_bytes`.
    body: &'a mut dyn Read,
    max_bytes: u64,
}

/// `visit_url`: returns a page's readable text.
pub(crate) fn visit(toolbox: &Toolbox, arguments: &Arguments) -> ToolResult {
    let settings = &toolbox.services.settings.web_visit;
    let with_links = arguments.flag("with_links", settings.extract_links)?;
    fetch(toolbox, arguments.text("url")?, |fetched| {
        let content_type = fetched.content_type;
        let mut bytes = Vec::new();
        let length = fetched.body.read_to_end(&mut bytes)? as u64;
        let Some(page) = page::read(&bytes, content_type, fetched.url) else {
            let message = format!("`{content_type}` is not text. `download_url` saves it.");
            return Err(WebError::new("unsupported_content", message));
        };
        let shown = text::head(&page.text, toolbox.result_limit);
        let mut result = json!({
            "status": "ok",
            "title": page.title,
            "effective_url": fetched.url.as_str(),
            "content_type": content_type,
            "text": shown,
            "truncated": page.is_cut || length > fetched.max_bytes || shown.len() < page.text.len(),
        });
        if with_links {
            result["links"] = page.links.into();
        }
        Ok(result)
    })
}

/// `download_url`: saves a file in the project. Nothing is written unless all of it has come.
pub(crate) fn download(toolbox: &Toolbox, arguments: &Arguments) -> ToolResult {
    let output_path = arguments.text("output_path")?;
    let ConfinedPath { files, path } = ConfinedPath::to_write(toolbox, output_path)?;
    fetch(toolbox, arguments.text("url")?, |fetched| {
        let mut saved = tempfile::tempfile()?;
        let length = io::copy(fetched.body, &mut saved)?;
        let max = fetched.max_bytes;
        if length > max {
            let why =
                format!("It has more than the {max} bytes that `web_visit.max_bytes` allows.");
            return Err(WebError::new("too_large", why));
        }
        saved.rewind()?;
        let _editing = lock(&toolbox.state.editing);
        files.write_with(&path, 0o666, |file| io::copy(&mut saved, file).map(drop))?;
        Ok(json!({
            "status": "ok",
            "effective_url": fetched.url.as_str(),
            "content_type": fetched.content_type,
            "output_path": output_path,
            "bytes_written": length,
        }))
    })
}

/// Fetches `url`, and replies with what `handle` makes of the response, or with what went wrong.
fn fetch(
    toolbox: &Toolbox,
    url: &str,
    handle: impl FnOnce(Fetched) -> Result<Value, WebError>,
) -> ToolResult {
    let mut last_url = url.trim().to_owned();
    let mut http_status = None;
    let result = get(toolbox, &mut last_url).and_then(|(url, mut response)| {
        let status = response.status();
        http_status = Some(status.as_u16());
        if !status.is_success() {
            let message = format!("The server answered {status}.");
            return Err(WebError::new("http_error", message));
        }
        let max_bytes = toolbox.services.settings.web_visit.max_bytes;
        let max_bytes = max_bytes.map_or(DEFAULT_MAX_BYTES, u64::from);
        let content_type = String::from(header(&response, "content-type").unwrap_or_default());
        let body = response.body_mut().as_reader();
        handle(Fetched {
            url: &url,
            content_type: &content_type,
            body: &mut body.take(max_bytes.saturating_add(1)),
            max_bytes,
        })
    });
    Ok(match result {
        Ok(result) => result.into(),
        Err(error) => Reply::from(json!({
            "status": error.status,
            "error": error.message,
            "effective_url": text::head(&last_url, 2000),
            "http_status": http_status,
        }))
        .failed(),
    })
}

/// Sends a GET to `last_url`, and follows redirects. Each new address is checked as the first is,
/// and is left in `last_url`.
fn get(toolbox: &Toolbox, last_url: &mut String) -> Result<(Url, Response<ureq::Body>), WebError> {
    let settings = &toolbox.services.settings.web_visit;
    let timeout_ms = settings.timeout_ms.map_or(DEFAULT_TIMEOUT_MS, u64::from);
    let deadline = Instant::now() + Duration::from_millis(timeout_ms).min(MAX_TIMEOUT);
    let may_be_private = |host: &Host| {
        settings.allow_private_networks || settings.private_hosts.iter().any(|it| it.covers(host))
    };
    let mut url = Url::parse(last_url)?;
    for _ in 0..=MAX_REDIRECTS {
        let time_left = deadline.saturating_duration_since(Instant::now());
        let client = client(toolbox, &url, time_left, may_be_private)?;
        let response = client.get(url.as_str()).call()?;
        match header(&response, "location") {
            Some(location) if response.status().is_redirection() => url = url.join(location)?,
            _ => return Ok((url, response)),
        }
        *last_url = url.to_string();
    }
    let message = format!("It redirects more than {MAX_REDIRECTS} times.");
    Err(WebError::new("unreachable", message))
}
