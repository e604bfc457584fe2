//! `service-host` in `wit/service.wit`: the calls of work sources, observers and forges.
//!
//! Reading the folder is not counted among the calls to the host, since a backlog may have a file
//! for each of many thousand items. The plugin's CPU time bounds it.

use ralph_model::Action;
use wasmtime::Result;

use crate::bindings::Fallible;
use crate::bindings::service_host::{self, HttpRequest, HttpResponse, ProgramOutput};
use crate::grants;
use crate::guest::{Guest, Subject};
use crate::limits::{Violation, ensure};
use crate::service::{ServiceError, ServiceHost, ServiceRequest};

impl service_host::Host for Guest {
    fn settings(&mut self) -> Result<String> {
        Ok(service(&self.subject)?.plugin().settings.to_string())
    }

    fn send(&mut self, request: HttpRequest) -> Fallible<HttpResponse, String> {
        self.meter.count_host_call()?;
        let host = service(&self.subject)?;
        let granted = &self.plugin.manifest.grants;
        let variable = grants::service_key_variable(host.plugin(), granted, &request.url)?;
        let request = ServiceRequest {
            method: request.method,
            url: request.url,
            headers: request.headers,
            body: request.body,
        };
        let response = self.meter.excluding(|| host.send(request, variable));
        to_plugin(response.map(|response| HttpResponse {
            status: response.status,
            headers: response.headers,
            body: response.body,
        }))
    }

    fn folder(&mut self) -> Result<Option<String>> {
        Ok(source(&self.subject)?.folder())
    }

    fn run_program(
        &mut self,
        program: String,
        args: Vec<String>,
    ) -> Fallible<Option<ProgramOutput>, String> {
        self.meter.count_host_call()?;
        let host = source(&self.subject)?;
        let is_granted = self.plugin.manifest.grants.programs.contains(&program);
        ensure(is_granted, Violation::Program(program.clone()))?;
        let output = self.meter.excluding(|| host.run_program(&program, &args));
        to_plugin(output.map(|output| {
            output.map(|output| ProgramOutput {
                succeeded: output.succeeded,
                stdout: output.stdout,
                stderr: output.stderr,
            })
        }))
    }

    fn list_files(&mut self, directory: String) -> Fallible<Vec<String>, String> {
        self.require(Action::UseFolder)?;
        to_plugin(source(&self.subject)?.list_files(&directory))
    }

    fn read_file(&mut self, path: String) -> Fallible<Option<String>, String> {
        self.require(Action::UseFolder)?;
        to_plugin(source(&self.subject)?.read_file(&path))
    }

    fn write_file(&mut self, path: String, content: String) -> Fallible<(), String> {
        self.meter.count_host_call()?;
        self.require(Action::UseFolder)?;
        self.meter.count_written(content.len())?;
        to_plugin(source(&self.subject)?.write_file(&path, &content))
    }
}

/// Returns the host of a work source, an observer or a forge.
fn service<'a>(subject: &Subject<'a>) -> Result<&'a dyn ServiceHost, Violation> {
    match subject {
        Subject::WorkSource(host) | Subject::Observer(host) | Subject::Forge(host) => Ok(*host),
        _ => Err(Violation::WrongSubject("a service")),
    }
}

/// Returns the host of a work source.
fn source<'a>(subject: &Subject<'a>) -> Result<&'a dyn ServiceHost, Violation> {
    match subject {
        Subject::WorkSource(host) => Ok(*host),
        _ => Err(Violation::WrongSubject("a folder or a program")),
    }
}

/// Returns a failure to the plugin, and lets a halt pass through it.
fn to_plugin<T>(result: Result<T, ServiceError>) -> Fallible<T, String> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(ServiceError::Failed(message)) => Ok(Err(message)),
        Err(ServiceError::Halt(halt)) => Err(halt.into()),
    }
}
