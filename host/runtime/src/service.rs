//! What a work source or an observer may ask of the host, in types that do not depend on WIT.

use ralph_model::{Halt, PluginUse};

/// Carries out the calls of `service-host` in `wit/service.wit`.
///
/// The runtime has checked each call against the plugin's grants before it gets here.
pub trait ServiceHost: Send + Sync {
    /// Returns the plugin's name and its settings.
    fn plugin(&self) -> &PluginUse;
    /// Sends a request with the key that is in `key_variable`, and waits for the whole response.
    fn send(
        &self,
        request: ServiceRequest,
        key_variable: Option<&str>,
    ) -> Result<ServiceResponse, ServiceError>;

    /// Returns the work source's folder, relative to the project.
    fn folder(&self) -> Option<String>;
    /// Runs a program to its end. Returns `None` if it is not installed.
    fn run_program(
        &self,
        program: &str,
        args: &[String],
    ) -> Result<Option<ProgramOutput>, ServiceError>;
    /// Returns the names of the files in a directory of the folder, in order.
    fn list_files(&self, directory: &str) -> Result<Vec<String>, ServiceError>;
    /// Returns the text of a file in the folder, or `None` if it is missing.
    fn read_file(&self, path: &str) -> Result<Option<String>, ServiceError>;
    /// Replaces a file in the folder.
    fn write_file(&self, path: &str, content: &str) -> Result<(), ServiceError>;
}

/// Why a call of a work source or an observer has no result.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum ServiceError {
    /// The call has failed. The plugin gets this message, and decides what to do.
    #[error("{0}")]
    Failed(String),
    /// The work has to stop. The call does not return to the plugin.
    #[error(transparent)]
    Halt(#[from] Halt),
}

impl From<std::io::Error> for ServiceError {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

/// An HTTP request as a plugin has made it, with no key in it.
#[derive(Debug, Clone, Default)]
pub struct ServiceRequest {
    /// The method, such as `GET`.
    pub method: String,
    /// Where it goes.
    pub url: String,
    /// The headers' names and values.
    pub headers: Vec<(String, String)>,
    /// The body.
    pub body: Vec<u8>,
}

/// A whole HTTP response, with any key masked.
#[derive(Debug, Clone, Default)]
pub struct ServiceResponse {
    /// The status code.
    pub status: u16,
    /// The headers' names, in lower case, and their values.
    pub headers: Vec<(String, String)>,
    /// The body.
    pub body: Vec<u8>,
}

/// What a work source's program has done.
#[derive(Debug, Clone, Default)]
pub struct ProgramOutput {
    /// Whether it exited with status 0.
    pub succeeded: bool,
    /// Its whole standard output.
    pub stdout: String,
    /// Its standard error, or only the end if that was long.
    pub stderr: String,
}
