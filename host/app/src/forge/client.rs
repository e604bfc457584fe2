//! Sends a forge's plugin's requests: with the token, conditionally, and through redirects.

use std::sync::{Arc, Mutex};

use ralph_model::{Diagnostic, ForgeHosting, PluginUse};
use ralph_process::{Interrupt, secrets};
use ralph_runtime::{ProgramOutput, ServiceError, ServiceHost, ServiceRequest, ServiceResponse};
use ralph_util::lock;
use serde_json::json;
use url::Url;

use super::address::Address;
use super::cache::ResponseCache;
use super::programs::{Programs, is_token};
use super::site::{Site, Token, login_at};
use crate::app::App;
use crate::service::Http;

/// The name under which [`Http`] has the token.
const TOKEN: &str = "token";
const REDIRECT_LIMIT: usize = 5;

/// The host of a forge's plugin, for one server and one token.
pub(super) struct Client {
    plugin: PluginUse,
    /// The API's address, whose origin alone gets the token.
    api: Url,
    /// It is replaced when the token is.
    http: Mutex<Arc<Http>>,
    /// Where a new token comes from, if this one is a login's, which can expire.
    login: Option<Login>,
    interrupt: Interrupt,
    cache: Arc<ResponseCache>,
    /// What keeps this client's entries in the cache apart from those of another token.
    host: String,
}

struct Login {
    programs: Programs,
    hosting: ForgeHosting,
}

impl Client {
    /// Makes the client for a site, if the organisation's rules allow that.
    pub(super) fn new(
        app: &App,
        site: &Site<'_>,
        token: Token,
        programs: Programs,
        cache: &Arc<ResponseCache>,
    ) -> Result<Self, Diagnostic> {
        if let Some(name) = token.variable.as_ref().filter(|_| !is_token(&token.value)) {
            return Err(Diagnostic::new(
                format!("`{name}` has a space or another character that no token has"),
                "Set it to the token alone.",
            ));
        }
        let plugin = PluginUse {
            name: site.manifest.name.clone(),
            settings: json!({"base_url": site.api, "api_key_env": token.variable}),
        };
        if !site.is_own {
            let grants = &site.manifest.grants;
            app.library.rules.vet_service(&plugin, grants)?;
        }
        let hosting = site.hosting.clone();
        Ok(Self {
            plugin,
            api: Url::parse(&site.api).map_err(|error| Diagnostic::from_error(&error))?,
            login: token
                .variable
                .is_none()
                .then_some(Login { programs, hosting }),
            http: Mutex::new(http_with(token.value, &app.interrupt)),
            interrupt: app.interrupt.clone(),
            cache: Arc::clone(cache),
            host: site.host.clone(),
        })
    }

    pub(super) fn token(&self) -> String {
        lock(&self.http).keys[TOKEN].clone()
    }

    /// Sends a request, and follows redirects. Once one has led elsewhere, no header goes along.
    fn follow(&self, mut request: ServiceRequest) -> Result<ServiceResponse, ServiceError> {
        let failed = |why: &str| ServiceError::Failed(why.to_owned());
        for _ in 0..=REDIRECT_LIMIT {
            let url = Url::parse(&request.url).map_err(|_| failed("the URL is not valid"))?;
            let is_at_home = url.origin() == self.api.origin();
            let response = if is_at_home {
                self.send_at_home(&request)?
            } else {
                request.headers.clear();
                let http = Arc::clone(&lock(&self.http));
                http.send(request.clone(), None)?
            };
            // A write is sent again only where the server says that it has not been carried out.
            let is_read = request.method == "GET";
            let is_redirect = match response.status {
                307 | 308 => true,
                301..=303 => is_read,
                _ => false,
            };
            let Some(location) = header(&response.headers, "location").filter(|_| is_redirect)
            else {
                return Ok(response);
            };
            let next = url
                .join(location)
                .ok()
                .filter(|next| self.may_lead_to(next, is_read));
            let next = next.ok_or_else(|| failed("it redirects to an address that is not safe"))?;
            tracing::debug!(host = next.host_str(), "following the forge's redirect");
            // A server must not be able to ask for the token in a path.
            request.url = next.as_str().replace('{', "%7B");
        }
        Err(failed("it redirects too often"))
    }

    /// Whether a redirect may be followed. Only a read may leave the forge, as for a log.
    fn may_lead_to(&self, url: &Url, is_read: bool) -> bool {
        let is_local =
            |url: &Url| Address::of_server(url.as_str()).is_some_and(|it| it.is_loopback());
        let is_safe = if is_local(url) {
            is_local(&self.api)
        } else {
            url.scheme() == "https"
        };
        url.origin() == self.api.origin() || (is_read && is_safe)
    }

    /// Sends a request to the forge itself. A read that has been answered before is conditional.
    fn send_at_home(&self, request: &ServiceRequest) -> Result<ServiceResponse, ServiceError> {
        if request.method != "GET" {
            return self.send_with_token(request);
        }
        let key = format!("{} {} {:?}", self.host, request.url, request.headers);
        let cached = self.cache.get(&key);
        let mut request = request.clone();
        if let Some(tag) = cached.as_ref().and_then(|it| header(&it.headers, "etag")) {
            let condition = ("if-none-match".to_owned(), tag.to_owned());
            request.headers.push(condition);
        }
        let mut response = self.send_with_token(&request)?;
        match cached {
            Some(cached) if response.status == 304 => {
                // The new headers come first, so they are the ones that are found.
                response.headers.extend_from_slice(&cached.headers);
                response.status = cached.status;
                response.body.clone_from(&cached.body);
            }
            _ if response.status == 200 && header(&response.headers, "etag").is_some() => {
                self.cache.insert(key, &response);
            }
            _ => {}
        }
        Ok(response)
    }

    /// Sends a request, and again if the token has been turned down and the login has a new one.
    fn send_with_token(&self, request: &ServiceRequest) -> Result<ServiceResponse, ServiceError> {
        let http = Arc::clone(&lock(&self.http));
        let response = http.send(request.clone(), Some(TOKEN))?;
        let login = self.login.as_ref().filter(|_| response.status == 401);
        let token = login.and_then(|it| login_at(&it.programs, &it.hosting, &self.host));
        let Some(token) = token.filter(|token| *token != http.keys[TOKEN]) else {
            return Ok(response);
        };
        tracing::debug!(self.host, "the login has a new token");
        let http = http_with(token, &self.interrupt);
        *lock(&self.http) = Arc::clone(&http);
        http.send(request.clone(), Some(TOKEN))
    }
}

impl ServiceHost for Client {
    fn plugin(&self) -> &PluginUse {
        &self.plugin
    }

    fn send(
        &self,
        mut request: ServiceRequest,
        _: Option<&str>,
    ) -> Result<ServiceResponse, ServiceError> {
        // In a path it could be stored as a name, and read back in a form that is not masked.
        if request.url.contains("{key}") {
            let message = "a forge's token can be only in a header";
            return Err(ServiceError::Failed(message.to_owned()));
        }
        request.method.make_ascii_uppercase();
        self.follow(request)
    }

    fn folder(&self) -> Option<String> {
        None
    }

    fn run_program(&self, _: &str, _: &[String]) -> Result<Option<ProgramOutput>, ServiceError> {
        Ok(None)
    }

    fn list_files(&self, _: &str) -> Result<Vec<String>, ServiceError> {
        Ok(Vec::new())
    }

    fn read_file(&self, _: &str) -> Result<Option<String>, ServiceError> {
        Ok(None)
    }

    fn write_file(&self, _: &str, _: &str) -> Result<(), ServiceError> {
        Err(ServiceError::Failed("a forge has no folder".to_owned()))
    }
}

/// Makes a client with a token, which is masked everywhere from here on.
fn http_with(token: String, interrupt: &Interrupt) -> Arc<Http> {
    secrets::learn(&token);
    let mut http = Http::new([(TOKEN.to_owned(), token)].into(), Some(interrupt.clone()));
    http.repeats_when_limited = false;
    Arc::new(http)
}

fn header<'a>(headers: &'a [(String, String)], name: &str) -> Option<&'a str> {
    let (_, value) = headers.iter().find(|(other, _)| other == name)?;
    Some(value)
}
