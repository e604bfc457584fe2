//! A web server on loopback whose answers a test scripts.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::Value;

/// A server that answers one request at a time, for as long as the process lives.
pub struct WebServer {
    /// Its address, such as `http://127.0.0.1:4000`.
    pub url: String,
    received: Arc<Mutex<Vec<WebRequest>>>,
}

/// A request that a [`WebServer`] has received.
#[derive(Debug, Clone, Default)]
pub struct WebRequest {
    /// The method.
    pub method: String,
    /// The path, with the query.
    pub target: String,
    /// The headers, by their names in lower case.
    pub headers: BTreeMap<String, String>,
    /// The body, which is null unless it is JSON.
    pub json: Value,
}

/// An answer of a [`WebServer`].
#[derive(Debug, Clone)]
pub struct WebResponse {
    /// The status. With 0, the connection is closed with no answer.
    pub status: u16,
    /// The headers' lines, each with its line break.
    headers: String,
    body: String,
}

impl WebRequest {
    /// Returns the method and the target, with a space between.
    pub fn line(&self) -> String {
        format!("{} {}", self.method, self.target)
    }
}

impl WebResponse {
    /// Makes a response with no headers. A JSON value will do as its body.
    pub fn new(status: u16, body: impl ToString) -> Self {
        Self {
            status,
            headers: String::new(),
            body: body.to_string(),
        }
    }

    /// Adds a header.
    #[must_use]
    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.headers += &format!("{name}: {value}\r\n");
        self
    }
}

impl WebServer {
    /// Starts a server that answers with `respond`.
    pub fn start(mut respond: impl FnMut(&WebRequest) -> WebResponse + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").expect("loopback has a free port");
        let address = listener.local_addr().expect("it is bound");
        let received = Arc::<Mutex<Vec<_>>>::default();
        let log = Arc::clone(&received);
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let Ok(request) = read(&stream) else { continue };
                let response = respond(&request);
                log.lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .push(request);
                let _ = write(&stream, &response);
            }
        });
        let url = format!("http://{address}");
        Self { url, received }
    }

    /// Takes the requests that have come since the last call.
    pub fn requests(&self) -> Vec<WebRequest> {
        std::mem::take(&mut self.received.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

fn read(stream: &TcpStream) -> io::Result<WebRequest> {
    let mut reader = BufReader::new(stream);
    let mut lines = reader.by_ref().lines();
    let first = lines.next().ok_or(io::ErrorKind::UnexpectedEof)??;
    let mut words = first.split(' ').map(String::from);
    let mut request = WebRequest {
        method: words.next().unwrap_or_default(),
        target: words.next().unwrap_or_default(),
        ..WebRequest::default()
    };
    for line in lines {
        let line = line?;
        let Some((name, value)) = line.split_once(": ") else {
            break;
        };
        request.headers.insert(name.to_lowercase(), value.into());
    }
    let length = request.headers.get("content-length");
    let mut body = vec![0; length.and_then(|it| it.parse().ok()).unwrap_or(0)];
    reader.read_exact(&mut body)?;
    request.json = serde_json::from_slice(&body).unwrap_or_default();
    Ok(request)
}

fn write(mut stream: &TcpStream, response: &WebResponse) -> io::Result<()> {
    let WebResponse {
        status,
        headers,
        body,
    } = response;
    if *status == 0 {
        return Ok(());
    }
    let framing = format!("connection: close\r\ncontent-length: {}", body.len());
    let text = format!("HTTP/1.1 {status} Scripted\r\n{headers}{framing}\r\n\r\n{body}");
    stream.write_all(text.as_bytes())
}
