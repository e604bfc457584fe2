//! How work sources and observers reach the world: granted HTTP, programs and a folder.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::bindings::host::ralph::plugin::service_host;
pub use crate::bindings::host::ralph::plugin::service_host::{
    HttpRequest, HttpResponse, ProgramOutput, folder, list_files, read_file, run_program,
    write_file,
};

/// Reads this plugin's table in the user's configuration.
pub fn settings<T: DeserializeOwned>() -> Result<T, String> {
    serde_json::from_str(&service_host::settings()).map_err(|error| error.to_string())
}

impl HttpRequest {
    /// Makes a request with no headers and no body.
    pub fn new(method: &str, url: impl Into<String>) -> Self {
        Self {
            method: method.to_owned(),
            url: url.into(),
            headers: Vec::new(),
            body: Vec::new(),
        }
    }

    /// Adds a header. The host puts the key in place of `{key}` in its value.
    #[must_use]
    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Gives the request a JSON body.
    #[must_use]
    pub fn with_json(mut self, body: &Value) -> Self {
        self.body = body.to_string().into_bytes();
        self.with_header("content-type", "application/json")
    }

    /// Sends the request, and waits for the whole response. An error means that none came.
    pub fn send(&self) -> Result<HttpResponse, String> {
        service_host::send(self)
    }
}

impl HttpResponse {
    /// Returns a header's value, by its name in any case.
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.headers.iter();
        let (_, value) = headers.find(|(other, _)| other.eq_ignore_ascii_case(name))?;
        Some(value)
    }

    /// Turns a status outside 200 to 299 into an error, with the start of the body.
    pub fn error_for_status(self) -> Result<Self, String> {
        if (200..300).contains(&self.status) {
            return Ok(self);
        }
        let body = String::from_utf8_lossy(&self.body);
        Err(format!("the server answered {}: {body:.300}", self.status))
    }

    /// Parses the body as JSON.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, String> {
        serde_json::from_slice(&self.body)
            .map_err(|error| format!("the server's answer is not the expected JSON: {error}"))
    }
}
