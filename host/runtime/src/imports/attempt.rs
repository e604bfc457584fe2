//! `attempt-host` in `wit/host.wit`: an adapter's calls on its attempt.

use std::sync::Arc;
use std::time::Duration;

use ralph_model::{Action, Failure, FailureKind};
use wasmtime::Result;
use wasmtime::component::Resource;

use crate::attempt::{CallError, ToolOutput};
use crate::bindings::attempt_host::{self, Command, Request, Response};
use crate::bindings::{Fallible, types};
use crate::convert::to_adapter;
use crate::grants;
use crate::guest::{Guest, Subject, sole_handle};
use crate::limits::Violation;

type Handle = Resource<attempt_host::Attempt>;

impl attempt_host::Host for Guest {}

impl attempt_host::HostAttempt for Guest {
    fn prompt(&mut self, _: Handle) -> Result<String> {
        Ok(self.attempt()?.prompt()?)
    }

    fn folder(&mut self, _: Handle) -> Result<String> {
        Ok(self.attempt()?.directory())
    }

    fn wanted_files(&mut self, _: Handle) -> Result<Vec<String>> {
        Ok(self.attempt()?.wanted_files())
    }

    fn model(&mut self, _: Handle) -> Result<Option<String>> {
        Ok(self.attempt()?.request().agent.model.clone())
    }

    fn session(&mut self, _: Handle) -> Result<Option<String>> {
        Ok(self.attempt()?.request().session.clone())
    }

    fn settings(&mut self, _: Handle) -> Result<String> {
        Ok(self.attempt()?.request().agent.settings.to_string())
    }

    fn configured_command(&mut self, _: Handle) -> Result<Vec<String>> {
        Ok(self.attempt()?.request().agent.command.clone())
    }

    fn confined(&mut self, _: Handle) -> Result<bool> {
        Ok(self.attempt()?.is_confined())
    }

    fn cost_left(&mut self, _: Handle) -> Result<Option<f64>> {
        Ok(self.attempt()?.request().cost_left)
    }

    fn scratch_file(&mut self, _: Handle, name: String, content: String) -> Result<String> {
        if name.split('/').any(|part| ["", ".", ".."].contains(&part)) {
            return Err(Violation::ScratchName(name).into());
        }
        self.meter.count_written(content.len())?;
        Ok(self.attempt()?.scratch_file(&name, &content)?)
    }

    fn serve_tools(&mut self, _: Handle, provider: Option<String>) -> Result<Option<String>> {
        Ok(self.attempt()?.serve_tools(provider)?)
    }

    fn tools_token(&mut self, _: Handle) -> Result<Option<String>> {
        Ok(self.attempt()?.tools_token())
    }

    fn lend_file(&mut self, _: Handle, path: String, content: String) -> Result<bool> {
        if !self.plugin.manifest.grants.lends.contains(&path) {
            return Err(Violation::File(path).into());
        }
        Ok(self.attempt()?.lend_file(&path, &content))
    }

    fn run_program(&mut self, _: Handle, command: Command) -> Fallible<types::Exit> {
        let Subject::Adapter(attempt) = &mut self.subject else {
            return Err(Violation::WrongSubject("an attempt").into());
        };
        let program = command.into();
        let granted = &self.plugin.manifest.grants;
        self.meter.count_host_call()?;
        grants::check_program(&attempt.request().agent, granted, &program)?;
        self.meter.count_program()?;
        let ended = self.meter.excluding(|| attempt.run_program(program));
        to_adapter(ended.map(Into::into))
    }

    fn emit(&mut self, _: Handle, event: types::Event) -> Result<()> {
        Ok(self.attempt()?.emit(event.into())?)
    }

    fn base_url(&mut self, _: Handle) -> Result<Option<String>> {
        Ok(self.attempt()?.request().agent.base_url.clone())
    }

    fn post(&mut self, _: Handle, request: Request) -> Fallible<Resource<Response>> {
        let plugin = Arc::clone(&self.plugin);
        let attempt = self.attempt()?;
        if attempt.is_dry_run() {
            let failure = Failure::new(FailureKind::Misconfigured, "a test makes no request");
            return to_adapter(Err(CallError::Failed(failure)));
        }
        let agent = &attempt.request().agent;
        let variable = grants::key_variable(agent, &plugin.manifest.grants, &request.url)?;
        let variable = variable.map(str::to_owned);
        let sent = attempt.post(request.into(), variable.as_deref());
        after_wait(self, sent.map(|()| sole_handle()))
    }

    fn sleep(&mut self, _: Handle, ms: u64) -> Fallible<()> {
        let slept = self.attempt()?.sleep(Duration::from_millis(ms));
        after_wait(self, slept)
    }

    fn tools(&mut self, _: Handle) -> Result<String> {
        Ok(self.attempt()?.tools()?.to_string())
    }

    fn call_tool(
        &mut self,
        _: Handle,
        id: String,
        name: String,
        input: String,
    ) -> Fallible<types::ToolResult> {
        self.require(Action::UseTools)?;
        let called = self.attempt()?.call_tool(&id, &name, &input);
        let result = called.map(|ToolOutput { ok, output }| types::ToolResult { id, ok, output });
        after_wait(self, result)
    }

    fn drop(&mut self, _: Handle) -> Result<()> {
        Ok(())
    }
}

impl attempt_host::HostResponse for Guest {
    fn status(&mut self, _: Resource<Response>) -> Result<u16> {
        Ok(self.attempt()?.response_head()?.status)
    }

    fn header(&mut self, _: Resource<Response>, wanted: String) -> Result<Option<String>> {
        let mut headers = self.attempt()?.response_head()?.headers.iter();
        let found = headers.find(|(name, _)| name.eq_ignore_ascii_case(&wanted));
        Ok(found.map(|(_, value)| value.clone()))
    }

    fn read(&mut self, _: Resource<Response>) -> Fallible<Option<Vec<u8>>> {
        let chunk = self.attempt()?.read_body();
        after_wait(self, chunk)
    }

    fn drop(&mut self, _: Resource<Response>) -> Result<()> {
        Ok(())
    }
}

/// Returns the result of a call that waits. An adapter that calls a model's API itself works for
/// as long as the watchdog lets it, so each wait that ends well renews its limits.
fn after_wait<T>(guest: &mut Guest, result: Result<T, CallError>) -> Fallible<T> {
    if result.is_ok() {
        guest.meter.renew();
    }
    to_adapter(result)
}
