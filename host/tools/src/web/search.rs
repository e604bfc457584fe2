//! Searching the web, through each backend in turn until one answers.

use std::io::Read;
use std::time::Duration;

use ralph_model::{SearchBackend, SearchService, text};
use serde_json::{Value, json};
use url::Url;

use super::client::Refusal;
use super::page;
use crate::Toolbox;
use crate::arguments::Arguments;
use crate::reply::Answer;

const MOST_BYTES: u64 = 4 << 20;
const SNIPPET_LIMIT: usize = 1000;
/// Of Tavily and of Brave.
const MOST_RESULTS: usize = 20;

/// Title, address and snippet.
type Hit = [String; 3];

impl Toolbox {
    pub(crate) fn search_web(&self, arguments: &Arguments) -> Answer {
        let (query, limit) = (
            arguments.text("query")?.trim(),
            arguments.count("limit")?.unwrap_or(10).clamp(1, 25),
        );
        if query.is_empty() {
            return Err("`query` is empty.".into());
        }
        let (settings, usual, mut faults) = (
            &self.services.settings.web_search,
            SearchBackend::default(),
            String::new(),
        );
        for name in [&settings.backend].into_iter().chain(&settings.fallback) {
            match self.ask(settings.backends.get(name).unwrap_or(&usual), query, limit) {
                Ok(hits) if hits.is_empty() => return Ok("Nothing was found.".to_owned().into()),
                Ok(hits) => {
                    let block = |[title, url, snippet]: &Hit| {
                        format!(
                            "Title: {}\nURL: {}\nSnippet: {}",
                            one_line(title),
                            one_line(url),
                            one_line(snippet)
                        )
                    };
                    return Ok(Vec::from_iter(hits.iter().take(limit).map(block))
                        .join("\n\n")
                        .into());
                }
                Err(refusal) => faults += &format!("\n{name}: {}", refusal.message),
            }
        }
        Err(format!("No search backend answered.{faults}").into())
    }

    fn ask(&self, backend: &SearchBackend, query: &str, limit: usize) -> Result<Vec<Hit>, Refusal> {
        let (service, fault) = (
            backend.backend.unwrap_or(SearchService::Ddgs),
            |message: String| Refusal::new("unreachable", message),
        );
        let key = backend
            .api_key
            .clone()
            .or_else(|| std::env::var(backend.api_key_env.as_ref()?).ok())
            .unwrap_or_default();
        if service.needs_key() && key.trim().is_empty() {
            return Err(fault(format!(
                "`{}` is not set.",
                backend.api_key_env.as_deref().unwrap_or("api_key")
            )));
        }
        let (url, key) = (endpoint(service, backend.url.as_deref())?, key.trim());
        let seconds = backend.timeout_seconds.unwrap_or(
            self.services
                .settings
                .web_search
                .web_search_default_timeout_seconds,
        );
        // The user has named this address, which for SearXNG is most often their own.
        let client = self.client(&url, Duration::from_secs_f64(seconds), |_| true)?;
        let query = &*if service == SearchService::Brave {
            for_brave(query)
        } else {
            query.into()
        };
        let (get, post) = (
            || {
                client
                    .get(url.as_str())
                    .header("accept", "application/json")
                    .query("q", query)
            },
            || client.post(url.as_str()),
        );
        let send = |header: &str, value: &str, body: Value| {
            post()
                .header(header, value)
                .content_type("application/json")
                .send(body.to_string())
        };
        let mut response = match service {
            SearchService::Ddgs => post().send_form([("q", query)]),
            SearchService::Searxng => get().query("format", "json").call(),
            SearchService::Brave => get()
                .query("count", limit.min(MOST_RESULTS).to_string())
                .query("text_decorations", "false")
                .header("x-subscription-token", key)
                .call(),
            SearchService::Tavily => send(
                "authorization",
                &format!("Bearer {key}"),
                json!({"query": query, "max_results": limit.min(MOST_RESULTS)}),
            ),
            SearchService::Exa => send(
                "x-api-key",
                key,
                json!({"query": query, "numResults": limit, "contents": {"text": {"maxCharacters": SNIPPET_LIMIT}}}),
            ),
        }?;
        if response.status() != 200 {
            let status = response.status();
            return Err(fault(format!(
                "It answered {status}.{}",
                advice(service, status.as_u16())
            )));
        }
        let mut bytes = Vec::new();
        response
            .body_mut()
            .as_reader()
            .take(MOST_BYTES)
            .read_to_end(&mut bytes)?;
        let body = page::decode(
            &bytes,
            super::header(&response, "content-type").unwrap_or_default(),
        );
        let hits = match service {
            SearchService::Ddgs => from_page(&body, &url),
            SearchService::Searxng | SearchService::Tavily => {
                from_json(&body, "/results", "content")
            }
            SearchService::Brave => from_json(&body, "/web/results", "description")
                .or_else(|| body.contains("\"query\"").then(Vec::new)),
            SearchService::Exa => from_json(&body, "/results", "text"),
        };
        hits.ok_or_else(|| fault("Its answer is no list of results.".to_owned()))
    }
}

/// The start of a query. Brave refuses more than 50 words or 400 characters.
fn for_brave(query: &str) -> String {
    Vec::from_iter(query.split_whitespace().take(50))
        .join(" ")
        .chars()
        .take(400)
        .collect()
}

/// What a status means from this service, and what to do about it.
fn advice(service: SearchService, status: u16) -> &'static str {
    match (service, status) {
        (SearchService::Ddgs, 202 | 403 | 429) => {
            " DuckDuckGo turns programs away at times. Set `web_search.backend` or \
             `web_search.fallback` to another service."
        }
        (SearchService::Searxng, 403) => {
            " SearXNG serves only HTML by default. Add `json` to `search.formats` in its `settings.yml`."
        }
        (_, 401 | 403) if service.needs_key() => " Check its key.",
        _ => "",
    }
}

fn endpoint(service: SearchService, own: Option<&str>) -> Result<Url, url::ParseError> {
    let mut url = Url::parse(own.unwrap_or(match service {
        SearchService::Ddgs | SearchService::Searxng => "https://html.duckduckgo.com/html/",
        SearchService::Tavily => "https://api.tavily.com/search",
        SearchService::Brave => "https://api.search.brave.com/res/v1/web/search",
        SearchService::Exa => "https://api.exa.ai/search",
    }))?;
    if service == SearchService::Searxng {
        url.set_path(&format!(
            "{}/search",
            url.path().trim_end_matches('/').trim_end_matches("/search")
        ));
    }
    Ok(url)
}

fn from_json(body: &str, list: &str, snippet: &str) -> Option<Vec<Hit>> {
    let document: Value = serde_json::from_str(body).ok()?;
    let hit = |it: &Value| {
        ["title", "url", snippet].map(|key| it[key].as_str().unwrap_or_default().to_owned())
    };
    Some(
        document
            .pointer(list)?
            .as_array()?
            .iter()
            .map(hit)
            .collect(),
    )
}

/// DuckDuckGo has no API for results, only this page for browsers without scripts.
fn from_page(html: &str, base: &Url) -> Option<Vec<Hit>> {
    let document = page::parse(html).0;
    let hit = |result: dom_query::Selection| {
        let link = result.select_single("a.result__a");
        let url = base.join(&link.attr("href")?).ok()?;
        let target = url
            .query_pairs()
            .find(|it| it.0 == "uddg")
            .map_or_else(|| url.to_string(), |it| it.1.into_owned());
        Some([
            link.text().to_string(),
            target,
            result.select_single(".result__snippet").text().to_string(),
        ])
    };
    let hits = Vec::from_iter(
        document
            .select(".result:not(.result--ad)")
            .iter()
            .filter_map(hit),
    );
    (!hits.is_empty() || document.select(".no-results").exists()).then_some(hits)
}

fn one_line(text: &str) -> String {
    Vec::from_iter(text::head(text, SNIPPET_LIMIT).split_whitespace()).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_query_is_cut_for_brave() {
        assert_eq!(for_brave(&"ab ".repeat(60)).split(' ').count(), 50);
        assert_eq!(for_brave(&"é".repeat(500)).chars().count(), 400);
    }
}
