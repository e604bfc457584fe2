//! A client for a forge's JSON API.

use ralph_plugin_sdk::forge::{ForgeError, Instant, Result};
use ralph_plugin_sdk::service::{self, HttpRequest, HttpResponse};
use serde_json::{Value, json};

use crate::error::{self, found, unanswered};
use crate::json::{items, text};

/// The most pages of one list.
const PAGE_LIMIT: usize = 400;
/// How long before a response's date a change may have been made that the response lacks.
const LAG_MS: Instant = 10_000;
/// The bytes at the end of a log that are returned.
const LOG_TAIL: usize = 1 << 20;

/// One forge's API, at the address in the plugin's settings.
pub struct Api {
    /// The query's parameter for the size of a page.
    pub size_parameter: &'static str,
    /// The most items that the forge puts on a page.
    pub page_size: usize,
    /// The headers of every request, besides the token's.
    pub headers: &'static [(&'static str, &'static str)],
}

/// How the end of a list is told.
#[derive(Clone, Copy, PartialEq)]
pub enum Paging {
    /// Each page but the last has a `Link` to the next.
    Linked,
    /// Nothing tells, so pages are read until one has nothing new.
    UntilEmpty,
}

/// All the pages of a list.
pub struct Pages<T> {
    /// The items.
    pub items: Vec<T>,
    /// The forge's time just before the first page, if there were several.
    pub as_of: Option<Instant>,
}

impl Api {
    /// Returns the API's address.
    pub fn base_url(&self) -> String {
        let settings: Value = service::settings().unwrap_or_default();
        text(&settings["base_url"])
    }

    /// Reads the JSON at a path of the API.
    pub fn get(&self, path: &str) -> Result<Value> {
        let response = send(&self.request("GET", path), false)?;
        parse(&response, false)
    }

    /// Reads the JSON at an address of the forge outside its API, with no token.
    pub fn get_public(&self, url: &str) -> Result<Value> {
        let response = send(&HttpRequest::new("GET", url), false)?;
        parse(&response, false)
    }

    /// Reads the end of a log, if it exists and is not too large for the host.
    pub fn get_log(&self, path: &str) -> Result<Option<String>> {
        let response = match send(&self.request("GET", path), false) {
            Err(ForgeError::Unavailable(why)) if why.contains("over the limit") => None,
            other => found(other)?,
        };
        Ok(response.map(|HttpResponse { body, .. }| {
            String::from_utf8_lossy(&body[body.len().saturating_sub(LOG_TAIL)..]).into_owned()
        }))
    }

    /// Sends a change, once. Returns the answer, which is null if it is empty.
    pub fn write(&self, method: &str, path: &str, body: &Value) -> Result<Value> {
        let response = send(&self.request(method, path).with_json(body), true)?;
        if response.body.is_empty() {
            return Ok(Value::Null);
        }
        parse(&response, true)
    }

    /// Sends a GraphQL query or mutation to `url`, and returns its data.
    pub fn graphql(&self, url: &str, query: &str, variables: &Value) -> Result<Value> {
        let is_write = query.starts_with("mutation");
        let mut request = self.request("POST", "");
        url.clone_into(&mut request.url);
        let body = json!({"query": query, "variables": variables});
        let response = send(&request.with_json(&body), is_write)?;
        let mut answer = parse(&response, is_write)?;
        let Some(first) = items(&answer["errors"]).first() else {
            return Ok(answer["data"].take());
        };
        let message = text(&first["message"]);
        Err(match first["type"].as_str() {
            Some("RATE_LIMITED" | "RATE_LIMIT") => error::rate_limited(&response),
            Some("FORBIDDEN" | "INSUFFICIENT_SCOPES") => ForgeError::NotAllowed(message),
            Some("NOT_FOUND") => ForgeError::NotFound(message),
            Some(_) => ForgeError::Refused(message),
            None => unanswered(is_write, message),
        })
    }

    /// Reads a whole list whose pages are linked arrays.
    pub fn list(&self, path: &str) -> Result<Vec<Value>> {
        self.list_at(path, "", Paging::Linked)
    }

    /// Reads a whole list. `pointer` is the place of the array in each page's JSON.
    pub fn list_at(&self, path: &str, pointer: &str, paging: Paging) -> Result<Vec<Value>> {
        let pages = self.pages(path, pointer, paging, |item| Some(item.clone()))?;
        Ok(pages.items)
    }

    /// Reads a whole list, and keeps what `read` makes of each item.
    pub fn pages<T>(
        &self,
        path: &str,
        pointer: &str,
        paging: Paging,
        read: impl Fn(&Value) -> Option<T>,
    ) -> Result<Pages<T>> {
        let joint = if path.contains('?') { '&' } else { '?' };
        let first = format!("{path}{joint}{}={}", self.size_parameter, self.page_size);
        let bare_path = path.split('?').next().unwrap_or_default();
        let mut next = format!("{first}&page=1");
        let mut kept = Vec::new();
        let mut started = None;
        let mut previous = Vec::new();
        for page in 1..=PAGE_LIMIT {
            let response = send(&self.request("GET", &next), false)?;
            started = started.or(error::server_time(&response));
            let json = parse(&response, false)?;
            let listed = match json.pointer(pointer) {
                // A server that does not page this list gives the same for each number.
                Some(_) if response.body == previous => &[],
                Some(list) if list.is_array() || list.is_null() => items(list),
                _ => return Err(unanswered(false, format!("`{bare_path}` gave no list"))),
            };
            kept.extend(listed.iter().filter_map(&read));
            // A full page can be unchanged, and so be served from a cache, when one is added.
            let may_go_on = listed.len() == self.page_size
                || (paging == Paging::UntilEmpty && !listed.is_empty());
            // Only the link's query is used, since a server may be wrong about its own address.
            next = match next_query(&response) {
                Some(query) if response.body != previous => format!("{bare_path}?{query}"),
                _ if may_go_on => format!("{first}&page={}", page + 1),
                _ => {
                    let as_of = started.filter(|_| page > 1);
                    return Ok(Pages {
                        items: kept,
                        as_of: as_of.map(|time| time.saturating_sub(LAG_MS)),
                    });
                }
            };
            previous = response.body;
        }
        let message = format!("`{bare_path}` has more than the limit of {PAGE_LIMIT} pages");
        Err(ForgeError::Refused(message))
    }

    /// Whether a list has any item. It makes one request.
    pub fn has_any(&self, path_with_query: &str) -> Result<bool> {
        let page = self.get(&format!("{path_with_query}&{}=1", self.size_parameter))?;
        Ok(page != json!([]))
    }

    fn request(&self, method: &str, path: &str) -> HttpRequest {
        let request = HttpRequest::new(method, format!("{}{path}", self.base_url()));
        let request = request.with_header("authorization", "Bearer {key}");
        let headers = self.headers.iter();
        headers.fold(request, |it, (name, value)| it.with_header(name, value))
    }
}

/// Sends a request. A response that is no success is an error.
fn send(request: &HttpRequest, is_write: bool) -> Result<HttpResponse> {
    let response = request.send().map_err(|why| unanswered(is_write, why))?;
    if (200..300).contains(&response.status) {
        return Ok(response);
    }
    let url = request.url.split('?').next().unwrap_or_default();
    let asked = format!("{} {url}", request.method);
    Err(error::of_response(&asked, is_write, &response))
}

fn parse(response: &HttpResponse, is_write: bool) -> Result<Value> {
    response.json().map_err(|why| unanswered(is_write, why))
}

/// Returns the query of the `Link` to the next page.
fn next_query(response: &HttpResponse) -> Option<&str> {
    let mut links = response.header("link")?.split('<');
    let link = links.find(|link| link.contains("rel=\"next\""))?;
    Some(link.split_once('>')?.0.split_once('?')?.1)
}
