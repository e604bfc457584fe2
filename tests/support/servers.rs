//! What the tests' real servers share: their programs, a process that ends with its test, and a
//! client for their JSON.

use std::fs::File;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::DEADLINE;

/// Returns the path of a file in `SERVER_TOOLS`, and fails the test if it is missing.
#[track_caller]
pub fn server_tool(path: &str) -> PathBuf {
    let directory = std::env::var_os("SERVER_TOOLS");
    let file = directory.map(|it| Path::new(&it).join(path));
    let file = file.filter(|it| it.exists());
    super::require(&format!("`{path}` in SERVER_TOOLS"), file.is_some());
    file.unwrap()
}

/// Returns a port of loopback that was free just now.
pub fn free_port() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

/// Asks until there is an answer, within the deadline. It is for what a server does in its own time.
#[track_caller]
pub fn eventually<T>(what: &str, mut ask: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(answer) = ask() {
            return answer;
        }
        assert!(
            start.elapsed() < DEADLINE.min(Duration::from_mins(1)),
            "waiting for {what}"
        );
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// A server's process, which is killed on drop.
pub struct ServerProcess(Child);

impl ServerProcess {
    /// Starts a server with its output in `log`, and waits until it listens on `port`.
    pub fn start(command: &mut Command, port: u16, log: &Path) -> Self {
        let file = File::create(log).unwrap();
        command.stdout(file.try_clone().unwrap()).stderr(file);
        let mut server = Self(command.spawn().unwrap());
        eventually("a server to listen", || {
            let has_ended = server.0.try_wait().unwrap().is_some();
            assert!(!has_ended, "{}", std::fs::read_to_string(log).unwrap());
            TcpStream::connect(("127.0.0.1", port)).ok()
        });
        server
    }
}

impl Drop for ServerProcess {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// Sends a request such as `GET http://..` to loopback, with `body` unless that is null. Returns the
/// status and the text of the response.
pub fn send(request: &str, token: Option<&str>, body: &Value) -> (u16, String) {
    let (method, url) = request.split_once(' ').unwrap();
    let config = ureq::Agent::config_builder().proxy(None);
    let config = config.http_status_as_error(false).max_redirects(0);
    let client = config.timeout_global(Some(DEADLINE)).build().new_agent();
    let mut request = ureq::http::Request::builder().method(method).uri(url);
    if let Some(token) = token {
        request = request.header("authorization", format!("Bearer {token}"));
    }
    let request = request.header("content-type", "application/json");
    let mut response = match body {
        Value::Null => client.run(request.body(()).unwrap()),
        body => client.run(request.body(body.to_string()).unwrap()),
    }
    .unwrap();
    let text = response.body_mut().read_to_string().unwrap();
    (response.status().as_u16(), text)
}

/// Like [`send`], for a request that must succeed. Returns its JSON, or null if it has none.
#[track_caller]
pub fn call(request: &str, token: Option<&str>, body: &Value) -> Value {
    let (status, text) = send(request, token, body);
    assert!(status < 300, "`{request}` got {status}: {text}");
    serde_json::from_str(&text).unwrap_or_default()
}
