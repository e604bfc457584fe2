//! An adapter's own requests. The key is added here, and taken out of whatever comes back.

use std::io::Read;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use ralph_model::{Agent, Failure, FailureKind, Grants, Host, text};
use ralph_process::secrets::Masker;

use crate::bindings::attempt_host::Request;
use crate::limits::Violation;

const CONNECT_LIMIT: Duration = Duration::from_secs(30);

/// One comes first, and then any number of the others. The channel closes at the body's end.
pub(crate) enum Piece {
    Head(Head),
    Body(Vec<u8>),
}

#[derive(Default)]
pub(crate) struct Head {
    pub status: u16,
    pub headers: Vec<(String, String)>,
}

pub(crate) type Pieces = Receiver<Result<Piece, Failure>>;

/// The variables of every key that this agent could be using.
pub(crate) fn key_variables<'a>(
    agent: &'a Agent,
    grants: &'a Grants,
) -> impl Iterator<Item = &'a String> {
    grants.keys.values().chain(&agent.key_variable)
}

/// The variable whose key goes to `url`, if any does.
pub(crate) fn key_variable<'a>(
    agent: &'a Agent,
    grants: &'a Grants,
    url: &str,
) -> Result<Option<&'a String>, Violation> {
    let (host, base) = (
        url.parse::<Host>().ok(),
        agent
            .base_url
            .as_ref()
            .and_then(|it| it.parse::<Host>().ok()),
    );
    let granted = host
        .as_ref()
        .filter(|it| url.starts_with("https://") && it.port == Some(443))
        .and_then(|it| grants.keys.get(&it.name));
    let is_same_scheme = agent
        .base_url
        .as_ref()
        .is_some_and(|it| it.split(':').next() == url.split(':').next());
    match (
        host.filter(|it| is_same_scheme && Some(it) == base.as_ref() && !grants.keys.is_empty()),
        granted,
    ) {
        // What is on this machine may be a gateway to the granted host. No other gets its key.
        (Some(base), _) => Ok(agent.key_variable.as_ref().or(granted).or(grants
            .keys
            .values()
            .next()
            .filter(|_| base.is_loopback()))),
        (None, Some(usual)) => Ok(agent
            .key_variable
            .as_ref()
            .filter(|_| base.is_none())
            .or(Some(usual))),
        (None, None) => Err(Violation(format!(
            "tried to reach `{}`, which it was not granted",
            text::headline(url, 200)
        ))),
    }
}

/// In a thread of its own, so that the watchdog need not wait for the network.
pub(crate) fn post(
    request: Request,
    key: Option<String>,
    mut masker: Masker,
    time_limit: Duration,
) -> Pieces {
    let (tell, pieces) = mpsc::sync_channel(16);
    std::thread::spawn(move || {
        let mut response = match send(request, key, time_limit) {
            Ok(response) => response,
            Err(error) => return tell.send(Err(failure(&error, &masker))).ok(),
        };
        let headers = response.headers().iter().map(|(name, value)| {
            (
                name.to_string(),
                masker.whole(&String::from_utf8_lossy(value.as_bytes())),
            )
        });
        tell.send(Ok(Piece::Head(Head {
            status: response.status().as_u16(),
            headers: headers.collect(),
        })))
        .ok()?;
        let (mut body, mut buffer) = (response.body_mut().as_reader(), vec![0; 64 << 10]);
        loop {
            match body.read(&mut buffer) {
                Ok(0) => return tell.send(Ok(Piece::Body(masker.finish()))).ok(),
                Ok(length) => tell
                    .send(Ok(Piece::Body(masker.feed(&buffer[..length]).into_owned())))
                    .ok()?,
                Err(error) => {
                    return tell
                        .send(Err(Failure::new(
                            FailureKind::Transient,
                            format!("the answer broke off: {error}"),
                        )))
                        .ok();
                }
            }
        }
    });
    pieces
}

fn send(
    request: Request,
    key: Option<String>,
    time_limit: Duration,
) -> Result<ureq::http::Response<ureq::Body>, ureq::Error> {
    let is_local = request.url.parse::<Host>().is_ok_and(|it| it.is_loopback());
    let agent = ralph_util::http::config()
        .proxy(ureq::Proxy::try_from_env().filter(|_| !is_local))
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_connect(Some(CONNECT_LIMIT))
        .timeout_global(Some(time_limit + CONNECT_LIMIT))
        .build()
        .new_agent();
    let key = request
        .key_header
        .zip(key)
        .map(|((name, prefix), key)| (name, prefix + key.trim()));
    // With another `Host`, a shared server would pass the key on to someone else.
    let headers = request
        .headers
        .into_iter()
        .chain(key)
        .filter(|(name, _)| !name.eq_ignore_ascii_case("host"));
    headers
        .fold(agent.post(&request.url), |post, (name, value)| {
            post.header(name, value)
        })
        .send(request.body)
}

fn failure(error: &ureq::Error, masker: &Masker) -> Failure {
    use std::io::ErrorKind::{BrokenPipe, ConnectionReset, InvalidData, UnexpectedEof};
    let kind = match error {
        ureq::Error::Io(error)
            if [BrokenPipe, ConnectionReset, UnexpectedEof].contains(&error.kind()) =>
        {
            FailureKind::Transient
        }
        // A certificate that is not trusted, or a key that no header can hold.
        ureq::Error::Io(error) if error.kind() == InvalidData => FailureKind::Misconfigured,
        ureq::Error::Http(_) | ureq::Error::BadUri(_) | ureq::Error::Rustls(_) => {
            FailureKind::Misconfigured
        }
        ureq::Error::Protocol(_) => FailureKind::Transient,
        _ => FailureKind::Offline,
    };
    Failure::new(kind, masker.whole(&format!("the request failed: {error}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_goes_only_to_the_host_that_it_is_for() {
        let grants = Grants {
            keys: [("granted.example".into(), "USUAL".into())].into(),
            ..Grants::default()
        };
        let key = |base_url: Option<&str>, own: Option<&str>, url: &str| {
            let agent = Agent {
                base_url: base_url.map(Into::into),
                key_variable: own.map(Into::into),
                ..Agent::default()
            };
            key_variable(&agent, &grants, url)
                .map_or("refused".to_owned(), |it| it.cloned().unwrap_or_default())
        };
        let (granted, other, local) = (
            "https://granted.example/v1",
            "https://other.example/v1",
            "http://localhost:1/v1",
        );
        assert_eq!(
            [key(None, None, granted), key(None, Some("OWN"), granted)],
            ["USUAL", "OWN"]
        );
        assert_eq!(
            [
                key(Some(other), None, other),
                key(Some(other), Some("OWN"), other),
                key(Some(other), Some("OWN"), granted)
            ],
            ["", "OWN", "USUAL"]
        );
        assert_eq!(key(Some(local), None, local), "USUAL");
        for url in [
            other,
            "http://granted.example/",
            "https://granted.example:8443/",
            "https://granted.example@evil.example/",
            "http://localhost:2/v1",
        ] {
            assert_eq!(key(Some(local), None, url), "refused", "{url}");
        }
    }
}
