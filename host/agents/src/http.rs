//! Sends an adapter's HTTP requests. The API key is added here, and masked in whatever comes back.

use std::io::Read;
use std::sync::mpsc::{self, Receiver, SendError, SyncSender};
use std::time::Duration;

use ralph_model::{Failure, FailureKind, Host};
use ralph_process::secrets::Masker;
use ralph_runtime::{HttpRequest, ResponseHead};
use ureq::Body;
use ureq::http::Response;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// A part of a response, as it arrives. The channel closes after the last.
pub(crate) enum ResponsePart {
    /// The status and headers, which come first.
    Head(ResponseHead),
    /// A chunk of the body.
    Body(Vec<u8>),
    /// The reason why no more will come.
    Failed(Failure),
}

/// Sends a request on a thread of its own, so that the watchdog need not wait for the network.
/// The thread ends early if the receiver is dropped.
pub(crate) fn post(
    request: HttpRequest,
    key: Option<String>,
    masker: Masker,
    time_limit: Duration,
) -> Receiver<ResponsePart> {
    let (sender, parts) = mpsc::sync_channel(16);
    std::thread::spawn(move || match send(request, key, time_limit) {
        Ok(response) => stream(response, masker, &sender),
        Err(error) => {
            let message = masker.whole(&format!("the request failed: {error}"));
            sender.send(ResponsePart::Failed(Failure::new(kind_of(&error), message)))
        }
    });
    parts
}

fn send(
    request: HttpRequest,
    key: Option<String>,
    time_limit: Duration,
) -> Result<Response<Body>, ureq::Error> {
    let is_local = request.url.parse::<Host>().is_ok_and(|it| it.is_loopback());
    let client = ralph_util::http::for_plugin(is_local)
        .timeout_connect(Some(CONNECT_TIMEOUT))
        .timeout_global(Some(time_limit + CONNECT_TIMEOUT))
        .build()
        .new_agent();
    let mut headers = request.headers;
    if let (Some((name, prefix)), Some(key)) = (request.key_header, key) {
        headers.push((name, prefix + key.trim()));
    }
    let mut post = client.post(&request.url);
    for (name, value) in headers {
        // With another `Host`, a shared server would pass the key on to someone else.
        if !name.eq_ignore_ascii_case("host") {
            post = post.header(name, value);
        }
    }
    post.send(request.body)
}

/// Passes on a response part by part, with the keys masked.
fn stream(
    mut response: Response<Body>,
    mut masker: Masker,
    sender: &SyncSender<ResponsePart>,
) -> Result<(), SendError<ResponsePart>> {
    let headers = response.headers().iter().map(|(name, value)| {
        let value = String::from_utf8_lossy(value.as_bytes());
        (name.to_string(), masker.whole(&value))
    });
    sender.send(ResponsePart::Head(ResponseHead {
        status: response.status().as_u16(),
        headers: headers.collect(),
    }))?;
    let mut body = response.body_mut().as_reader();
    let mut buffer = vec![0; 64 << 10];
    loop {
        let chunk = match body.read(&mut buffer) {
            Ok(0) => return sender.send(ResponsePart::Body(masker.finish())),
            Ok(length) => masker.feed(&buffer[..length]).into_owned(),
            Err(error) => {
                let message = format!("the answer broke off: {error}");
                let failure = Failure::new(FailureKind::Transient, message);
                return sender.send(ResponsePart::Failed(failure));
            }
        };
        sender.send(ResponsePart::Body(chunk))?;
    }
}

/// Classifies the error of a request that got no response.
fn kind_of(error: &ureq::Error) -> FailureKind {
    use std::io::ErrorKind::{BrokenPipe, ConnectionReset, InvalidData, UnexpectedEof};
    use ureq::Error::{BadUri, Http, Io, Protocol, Rustls};
    match error {
        Io(error) => match error.kind() {
            BrokenPipe | ConnectionReset | UnexpectedEof => FailureKind::Transient,
            // The certificate is not trusted.
            InvalidData => FailureKind::Misconfigured,
            _ => FailureKind::Offline,
        },
        // `Http` is for a key that no header can hold.
        Http(_) | BadUri(_) | Rustls(_) => FailureKind::Misconfigured,
        Protocol(_) => FailureKind::Transient,
        _ => FailureKind::Offline,
    }
}
