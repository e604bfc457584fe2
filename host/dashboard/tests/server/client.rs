//! A bare HTTP client for a dashboard on loopback, which can send any header.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::Value;

const DEADLINE: Duration = Duration::from_secs(120);

/// The port and the token of a running dashboard.
pub(crate) struct Client {
    pub port: u16,
    pub token: String,
}

/// A whole HTTP response.
pub(crate) struct Response {
    pub status: u16,
    pub head: String,
    pub body: String,
}

impl Client {
    /// Makes a client from text that ends with the dashboard's address.
    pub(crate) fn of(url: &str) -> Self {
        let (origin, token) = url.trim().split_once("/?token=").unwrap();
        Self {
            port: origin.rsplit(':').next().unwrap().parse().unwrap(),
            token: token.to_owned(),
        }
    }

    /// Sends a request such as `GET /`, with no credentials but those in `headers`.
    pub(crate) fn send(&self, request: &str, headers: &[&str], body: &str) -> Response {
        let mut text = format!("{request} HTTP/1.1\r\nConnection: close\r\n");
        if !headers.iter().any(|it| it.starts_with("Host:")) {
            text += &format!("Host: localhost:{}\r\n", self.port);
        }
        text.extend(headers.iter().flat_map(|it| [it, "\r\n"]));
        text += &format!("Content-Length: {}\r\n\r\n{body}", body.len());
        let mut socket = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        socket.set_read_timeout(Some(DEADLINE)).unwrap();
        socket.write_all(text.as_bytes()).unwrap();
        let mut response = String::new();
        socket.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        Response {
            status: head[9..12].parse().unwrap(),
            head: head.to_owned(),
            body: body.to_owned(),
        }
    }

    /// Returns the header that allows everything.
    pub(crate) fn bearer(&self) -> String {
        format!("Authorization: Bearer {}", self.token)
    }

    /// Sends a request with the token.
    pub(crate) fn call(&self, request: &str, body: &str) -> Response {
        self.send(request, &[&self.bearer()], body)
    }

    /// Gets a route that must succeed.
    #[track_caller]
    pub(crate) fn get(&self, path: &str) -> Value {
        let Response { status, body, .. } = self.call(&format!("GET {path}"), "");
        assert_eq!(status, 200, "{path}: {body}");
        serde_json::from_str(&body).unwrap()
    }

    /// Returns the route of the first project.
    pub(crate) fn project(&self) -> String {
        let projects = self.get("/api/projects");
        format!("/api/projects/{}", projects[0]["id"].as_str().unwrap())
    }

    /// Returns the route of the first project's latest run.
    pub(crate) fn latest_run(&self) -> String {
        let project = self.project();
        let latest = &self.get(&project)["latest"];
        format!("{project}/runs/{}", latest["id"].as_str().unwrap())
    }
}
