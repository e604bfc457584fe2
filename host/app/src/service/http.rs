//! Sends the requests of a work source or an observer, within limits of size and time.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, SystemTime};

use ralph_model::text::headline;
use ralph_model::{Halt, Host};
use ralph_process::Interrupt;
use ralph_process::secrets::Masker;
use ralph_runtime::{ServiceError, ServiceRequest, ServiceResponse};
use ureq::http::Request;

use super::key;

/// The time for one try, from connecting to the end of the response.
const TIME_LIMIT: Duration = Duration::from_secs(30);
/// The same for a request that is begun after the user has asked to stop at once.
const TIME_LIMIT_WHEN_STOPPING: Duration = Duration::from_secs(5);
/// The most bytes in the body of a request or a response.
pub(super) const SIZE_LIMIT: usize = 32 << 20;
/// The pauses before each further try, unless the server asks for others.
const RETRY_DELAYS: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(2)];
/// The longest pause that a server can ask for. A plugin gets a response that asks for more.
const LONGEST_DELAY: Duration = Duration::from_secs(10);
/// How soon an interruption is noticed.
const POLL_PERIOD: Duration = Duration::from_millis(100);

/// The methods that change nothing, and so can be repeated.
const SAFE_METHODS: [&str; 3] = ["GET", "HEAD", "OPTIONS"];
const OTHER_METHODS: [&str; 4] = ["POST", "PUT", "PATCH", "DELETE"];
/// The headers that are left out of a request. They could take it to another host, or get a key
/// repeated in a form that would not be masked.
const HOSTS_OWN_HEADERS: [&str; 8] = [
    "accept-encoding",
    "connection",
    "content-length",
    "host",
    "range",
    "te",
    "transfer-encoding",
    "upgrade",
];

/// The HTTP client of one plugin.
pub(crate) struct Http {
    /// The plugin's keys that are set, by the names of their variables.
    pub keys: BTreeMap<String, String>,
    pub time_limit: Duration,
    /// Whether a read is repeated after a 429. Some servers ban a client that does so.
    pub repeats_when_limited: bool,
    interrupt: Option<Interrupt>,
    /// The client for this machine, and that for others. Each reads the system's certificates once.
    local: ureq::Agent,
    remote: ureq::Agent,
}

impl Http {
    /// Makes a client. It gives up a request once `interrupt` is urgent.
    pub(crate) fn new(keys: BTreeMap<String, String>, interrupt: Option<Interrupt>) -> Self {
        // A request that cannot be repeated would fail on a connection that the server has closed.
        let client = |is_local| {
            let config = ralph_util::http::for_plugin(is_local).max_idle_connections(0);
            config.build().new_agent()
        };
        Self {
            keys,
            time_limit: TIME_LIMIT,
            repeats_when_limited: true,
            interrupt,
            local: client(true),
            remote: client(false),
        }
    }

    /// Sends a request with the key in `key_variable`, and returns the response with keys masked.
    pub(crate) fn send(
        &self,
        mut request: ServiceRequest,
        key_variable: Option<&str>,
    ) -> Result<ServiceResponse, ServiceError> {
        let host = request.url.parse::<Host>();
        let host = host.map_err(|error| ServiceError::Failed(error.to_string()))?;
        let failed = |why| ServiceError::Failed(format!("the request to {host} failed: {why}"));
        request.method.make_ascii_uppercase();
        check(&request).map_err(failed)?;
        let mut key_in_url = None;
        if key::is_wanted(&request) {
            let key = self.key(key_variable).map_err(failed)?;
            key_in_url = key::fill(&mut request, key).map_err(failed)?;
        }
        let masker = key::masker(self.keys.values().chain(&key_in_url));

        // What is begun after an interruption cleans up for the stop, so it gets one short try.
        let is_stopping = self.is_interrupted();
        let may_repeat = !is_stopping && SAFE_METHODS.contains(&&*request.method);
        let exchange = Exchange {
            client: if host.is_loopback() {
                self.local.clone()
            } else {
                self.remote.clone()
            },
            repeats_when_limited: self.repeats_when_limited,
            delays: if may_repeat { &RETRY_DELAYS } else { &[] },
            time_limit: if is_stopping {
                TIME_LIMIT_WHEN_STOPPING
            } else {
                self.time_limit
            },
            request,
        };
        tracing::debug!(%host, method = exchange.request.method, "sending a plugin's request");
        let (sender, outcome) = mpsc::channel();
        let thread = std::thread::Builder::new().name("plugin request".into());
        thread.spawn(move || drop(sender.send(exchange.run())))?;
        loop {
            match outcome.recv_timeout(POLL_PERIOD) {
                Ok(Ok(response)) => return Ok(masked(response, masker)),
                Ok(Err(why)) => return Err(failed(masker.whole(&why))),
                Err(RecvTimeoutError::Disconnected) => return Err(failed("it broke off".into())),
                Err(_) if !is_stopping && self.is_interrupted() => {
                    return Err(Halt::Interrupted.into());
                }
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
    }

    fn key(&self, variable: Option<&str>) -> Result<&String, String> {
        let variable = variable.ok_or(
            "there is no key for that host; name its variable as `api_key_env` in the plugin's \
             settings",
        )?;
        let key = self.keys.get(variable);
        key.ok_or_else(|| format!("it needs a key, and the variable `{variable}` is not set"))
    }

    fn is_interrupted(&self) -> bool {
        self.interrupt.as_ref().is_some_and(Interrupt::is_urgent)
    }
}

/// Refuses a request with an unusual method or too large a body.
fn check(request: &ServiceRequest) -> Result<(), String> {
    let method = request.method.as_str();
    if !SAFE_METHODS.contains(&method) && !OTHER_METHODS.contains(&method) {
        return Err(format!("`{}` is no usual method", headline(method, 20)));
    }
    if request.body.len() > SIZE_LIMIT {
        let limit = SIZE_LIMIT >> 20;
        return Err(format!("its body is over the limit of {limit} MiB"));
    }
    Ok(())
}

/// A request with its key, and how it is to be sent.
struct Exchange {
    client: ureq::Agent,
    request: ServiceRequest,
    /// The pause before each further try.
    delays: &'static [Duration],
    repeats_when_limited: bool,
    time_limit: Duration,
}

impl Exchange {
    /// Sends the request, and again while the server is in trouble. The error may hold the key.
    fn run(&self) -> Result<ServiceResponse, String> {
        let mut delays = self.delays.iter();
        loop {
            let response = self.try_once().map_err(|error| self.explain(&error))?;
            if response.status == 429 && !self.repeats_when_limited {
                return Ok(response);
            }
            match delays.next().and_then(|it| retry_delay(&response, *it)) {
                Some(delay) => {
                    tracing::debug!(response.status, ?delay, "repeating a plugin's request");
                    std::thread::sleep(delay);
                }
                None => return Ok(response),
            }
        }
    }

    fn try_once(&self) -> Result<ServiceResponse, ureq::Error> {
        let request = &self.request;
        let mut builder = Request::builder()
            .method(request.method.as_str())
            .uri(&request.url);
        for (name, value) in &request.headers {
            if !HOSTS_OWN_HEADERS.contains(&&*name.to_ascii_lowercase()) {
                builder = builder.header(name, value);
            }
        }
        // These methods state a length even if it is zero, and the others none without a body.
        let needs_body = ["POST", "PUT", "PATCH"].contains(&&*request.method);
        let mut response = if request.body.is_empty() && !needs_body {
            self.call(builder.body(())?)?
        } else {
            self.call(builder.body(request.body.as_slice())?)?
        };
        let headers = response.headers().iter().map(|(name, value)| {
            let value = String::from_utf8_lossy(value.as_bytes());
            (name.to_string(), value.into_owned())
        });
        let headers = headers.collect();
        let body = response.body_mut().with_config().limit(SIZE_LIMIT as u64);
        let body = body.read_to_vec()?;
        Ok(ServiceResponse {
            status: response.status().as_u16(),
            headers,
            body,
        })
    }

    fn call(
        &self,
        request: Request<impl ureq::AsSendBody>,
    ) -> Result<ureq::http::Response<ureq::Body>, ureq::Error> {
        let request = self.client.configure_request(request);
        let request = request.timeout_global(Some(self.time_limit)).build();
        self.client.run(request)
    }

    fn explain(&self, error: &ureq::Error) -> String {
        match error {
            ureq::Error::Timeout(_) => format!("it took over {} s", self.time_limit.as_secs()),
            ureq::Error::BodyExceedsLimit(_) => {
                format!("the response is over the limit of {} MiB", SIZE_LIMIT >> 20)
            }
            // This error quotes the URL.
            ureq::Error::BadUri(_) => "its URL is not valid".to_owned(),
            other => other.to_string(),
        }
    }
}

/// Returns how long to wait before a request is repeated, or `None` if that would not help.
fn retry_delay(response: &ServiceResponse, usual: Duration) -> Option<Duration> {
    if !matches!(response.status, 429 | 500 | 502..=599) {
        return None;
    }
    let mut headers = response.headers.iter();
    let Some((_, asked)) = headers.find(|(name, _)| name == "retry-after") else {
        return Some(usual);
    };
    let delay = if let Ok(seconds) = asked.trim().parse() {
        Duration::from_secs(seconds)
    } else if let Ok(date) = httpdate::parse_http_date(asked) {
        date.duration_since(SystemTime::now()).unwrap_or_default()
    } else {
        usual
    };
    (delay <= LONGEST_DELAY).then_some(delay)
}

fn masked(mut response: ServiceResponse, mut masker: Masker) -> ServiceResponse {
    for (_, value) in &mut response.headers {
        *value = masker.whole(value);
    }
    let mut body = masker.feed(&response.body).into_owned();
    body.extend(masker.finish());
    ServiceResponse { body, ..response }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_passing_trouble_is_waited_for_and_never_for_long() {
        let usual = Duration::from_secs(1);
        for (status, retry_after, seconds) in [
            (503, None, Some(1)),
            (429, Some("7"), Some(7)),
            (429, Some("soon"), Some(1)),
            (502, Some("Sun, 06 Nov 1994 08:49:37 GMT"), Some(0)),
            (429, Some("3600"), None),
            (503, Some("Fri, 31 Dec 9999 23:59:59 GMT"), None),
            (501, None, None),
            (404, Some("1"), None),
            (200, None, None),
        ] {
            let header = retry_after.map(|it| ("retry-after".to_owned(), it.to_owned()));
            let response = ServiceResponse {
                status,
                headers: Vec::from_iter(header),
                body: Vec::new(),
            };
            let delay = retry_delay(&response, usual).map(|it| it.as_secs());
            assert_eq!(delay, seconds, "{status} {retry_after:?}");
        }
    }
}
