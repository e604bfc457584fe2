//! The tool that searches the web, through each of the user's backends until one answers.

use std::io::Read;
use std::time::Duration;

use ralph_model::SearchService::{self, Brave, Ddgs, Exa, Searxng, Tavily};
use ralph_model::{SearchBackend, text};
use serde_json::{Value, json};
use ureq::http::Response;
use url::Url;

use super::client::{WebError, client, header};
use super::page;
use crate::arguments::Arguments;
use crate::reply::ToolResult;
use crate::toolbox::Toolbox;

/// The most bytes that are read of a service's response.
const RESPONSE_LIMIT: u64 = 4 << 20;
const SNIPPET_LIMIT: usize = 1000;
/// The most results that Tavily and Brave can be asked for.
const MAX_RESULTS: usize = 20;

/// One result: its title, URL and snippet.
type Hit = [String; 3];

/// `web_search`: returns the results from the first backend that answers.
pub(crate) fn search(toolbox: &Toolbox, arguments: &Arguments) -> ToolResult {
    let query = arguments.text("query")?.trim();
    let limit = arguments.count("limit")?.unwrap_or(10).clamp(1, 25);
    if query.is_empty() {
        return Err("`query` is empty.".into());
    }
    let settings = &toolbox.services.settings.web_search;
    let default_backend = SearchBackend::default();
    let mut errors = String::new();
    for name in [&settings.backend].into_iter().chain(&settings.fallback) {
        let backend = settings.backends.get(name).unwrap_or(&default_backend);
        match ask(toolbox, backend, query, limit) {
            Ok(hits) if hits.is_empty() => return Ok("Nothing was found.".to_owned().into()),
            Ok(hits) => {
                let blocks = Vec::from_iter(hits.into_iter().take(limit).map(format_hit));
                return Ok(blocks.join("\n\n").into());
            }
            Err(error) => errors += &format!("\n{name}: {}", error.message),
        }
    }
    Err(format!("No search backend answered.{errors}").into())
}

/// Searches with one backend.
fn ask(
    toolbox: &Toolbox,
    backend: &SearchBackend,
    query: &str,
    limit: usize,
) -> Result<Vec<Hit>, WebError> {
    let service = backend.backend.unwrap_or(Ddgs);
    let failed = |message: String| WebError::new("unreachable", message);
    let variable = backend.api_key_env.as_deref();
    let from_variable = || std::env::var(variable?).ok();
    let key = backend.api_key.clone().or_else(from_variable);
    let key = key.as_deref().unwrap_or_default().trim();
    if service.needs_key() && key.is_empty() {
        let name = variable.unwrap_or("api_key");
        return Err(failed(format!("`{name}` is not set.")));
    }
    let url = endpoint(service, backend.url.as_deref())?;
    let settings = &toolbox.services.settings.web_search;
    let default_seconds = settings.web_search_default_timeout_seconds;
    let time_limit = Duration::from_secs_f64(backend.timeout_seconds.unwrap_or(default_seconds));
    // The address may be private: the user has named it, and SearXNG is most often their own.
    let client = client(toolbox, &url, time_limit, |_| true)?;
    let mut response = send(&client, service, url.as_str(), key, query, limit)?;
    let status = response.status();
    if status != 200 {
        let advice = advice(service, status.as_u16());
        return Err(failed(format!("It answered {status}.{advice}")));
    }
    let mut bytes = Vec::new();
    let body = response.body_mut().as_reader();
    body.take(RESPONSE_LIMIT).read_to_end(&mut bytes)?;
    let body = page::decode(&bytes, header(&response, "content-type").unwrap_or(""));
    let hits = match service {
        Ddgs => hits_in_html(&body, &url),
        Searxng | Tavily => hits_in_json(&body, "/results", "content"),
        // When Brave finds nothing, it leaves the list out.
        Brave => hits_in_json(&body, "/web/results", "description")
            .or_else(|| body.contains("\"query\"").then(Vec::new)),
        Exa => hits_in_json(&body, "/results", "text"),
    };
    hits.ok_or_else(|| failed("Its answer is no list of results.".to_owned()))
}

/// Sends a query in the service's own way.
fn send(
    client: &ureq::Agent,
    service: SearchService,
    url: &str,
    key: &str,
    query: &str,
    limit: usize,
) -> Result<Response<ureq::Body>, ureq::Error> {
    let get = || client.get(url).header("accept", "application/json");
    let post = |key_header: &str, key: &str, body: Value| {
        let request = client.post(url).header(key_header, key);
        let request = request.content_type("application/json");
        request.send(body.to_string())
    };
    match service {
        Ddgs => client.post(url).send_form([("q", query)]),
        Searxng => get().query("q", query).query("format", "json").call(),
        Brave => get()
            .query("q", shorten_for_brave(query))
            .query("count", limit.min(MAX_RESULTS).to_string())
            .query("text_decorations", "false")
            .header("x-subscription-token", key)
            .call(),
        Tavily => {
            let body = json!({"query": query, "max_results": limit.min(MAX_RESULTS)});
            post("authorization", &format!("Bearer {key}"), body)
        }
        Exa => {
            let contents = json!({"text": {"maxCharacters": SNIPPET_LIMIT}});
            let body = json!({"query": query, "numResults": limit, "contents": contents});
            post("x-api-key", key, body)
        }
    }
}

/// Returns the start of a query. Brave refuses more than 50 words or 400 characters.
fn shorten_for_brave(query: &str) -> String {
    let words = Vec::from_iter(query.split_whitespace().take(50));
    words.join(" ").chars().take(400).collect()
}

/// Returns what a status means from this service and what to do about it, after a space.
fn advice(service: SearchService, status: u16) -> &'static str {
    match (service, status) {
        (Ddgs, 202 | 403 | 429) => {
            " DuckDuckGo turns programs away at times. Set `web_search.backend` or \
             `web_search.fallback` to another service."
        }
        (Searxng, 403) => {
            " SearXNG serves only HTML by default. Add `json` to `search.formats` in its \
             `settings.yml`."
        }
        (_, 401 | 403) if service.needs_key() => " Check its key.",
        _ => "",
    }
}

/// Returns the URL for queries: the user's, or else the service's own.
fn endpoint(service: SearchService, users_url: Option<&str>) -> Result<Url, url::ParseError> {
    let mut url = Url::parse(users_url.unwrap_or(match service {
        // SearXNG has no address of its own, so the configuration requires one.
        Ddgs | Searxng => "https://html.duckduckgo.com/html/",
        Tavily => "https://api.tavily.com/search",
        Brave => "https://api.search.brave.com/res/v1/web/search",
        Exa => "https://api.exa.ai/search",
    }))?;
    if service == Searxng {
        let base = url.path().trim_end_matches('/').trim_end_matches("/search");
        url.set_path(&format!("{base}/search"));
    }
    Ok(url)
}

/// Reads the results at the JSON pointer `list`, each with its snippet under the key `snippet`.
fn hits_in_json(body: &str, list: &str, snippet: &str) -> Option<Vec<Hit>> {
    let document: Value = serde_json::from_str(body).ok()?;
    let results = document.pointer(list)?.as_array()?;
    let hit = |result: &Value| {
        ["title", "url", snippet].map(|key| result[key].as_str().unwrap_or_default().to_owned())
    };
    Some(results.iter().map(hit).collect())
}

/// Reads the results in DuckDuckGo's page for browsers without scripts. It has no API for them.
fn hits_in_html(html: &str, base: &Url) -> Option<Vec<Hit>> {
    let (document, _) = page::parse(html);
    let hit = |result: dom_query::Selection| {
        let link = result.select_single("a.result__a");
        let url = base.join(&link.attr("href")?).ok()?;
        // A link goes through DuckDuckGo's redirector, which has the target in this parameter.
        let target = url.query_pairs().find(|(name, _)| name == "uddg");
        let target = target.map_or_else(|| url.to_string(), |(_, value)| value.into_owned());
        let snippet = result.select_single(".result__snippet").text();
        Some([link.text().to_string(), target, snippet.to_string()])
    };
    let results = document.select(".result:not(.result--ad)");
    let hits = Vec::from_iter(results.iter().filter_map(hit));
    (!hits.is_empty() || document.select(".no-results").exists()).then_some(hits)
}

fn format_hit(hit: Hit) -> String {
    let [title, url, snippet] = hit.map(|field| {
        let words = text::head(&field, SNIPPET_LIMIT).split_whitespace();
        Vec::from_iter(words).join(" ")
    });
    format!("Title: {title}\nURL: {url}\nSnippet: {snippet}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_query_is_cut_for_brave() {
        assert_eq!(shorten_for_brave(&"ab ".repeat(60)).split(' ').count(), 50);
        assert_eq!(shorten_for_brave(&"é".repeat(500)).chars().count(), 400);
    }
}
