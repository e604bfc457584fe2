//! `attempt-host` in `wit/host.wit`: each call that an adapter makes, checked against its grants.

use std::sync::Arc;
use std::time::Duration;

use ralph_model::ports::ProjectFiles;
use ralph_model::{Action, Failure, Halt, text};
use ralph_workspace::ConfinedFiles;
use wasmtime::component::Resource;

use crate::agents::Attempt;

use crate::bindings::{attempt_host as wit, types};
use crate::guest::{Guest, Subject};
use crate::http;
use crate::limits::{self, Violation};
use crate::own_agent::OwnAgent;
use crate::program::Program;

impl Guest {
    pub(crate) fn attempt(&mut self) -> Result<&mut Attempt, Violation> {
        self.meter.count_host_call()?;
        match &mut self.subject {
            Subject::Attempt(attempt) => Ok(attempt),
            _ => Err(Violation(
                "used an attempt that it does not have".to_owned(),
            )),
        }
    }

    /// Such an adapter works for as long as the watchdog lets it, so each wait that ends well renews
    /// its allowance.
    fn as_own_agent<T>(
        &mut self,
        work: impl FnOnce(&mut OwnAgent) -> Result<Result<T, Failure>, Halt>,
    ) -> wasmtime::Result<Result<T, types::Failure>> {
        let reply = work(self.own_agent()?)?;
        if reply.is_ok() {
            self.meter.begin_call();
        }
        Ok(reply.map_err(Into::into))
    }

    pub(crate) fn own_agent(&mut self) -> wasmtime::Result<&mut OwnAgent> {
        let plugin = Arc::clone(&self.plugin);
        let attempt = self.attempt()?;
        let begun = attempt
            .own
            .take()
            .map_or_else(|| OwnAgent::begin(attempt, &plugin.manifest.grants), Ok)?;
        Ok(attempt.own.insert(begun))
    }
}

impl wit::Host for Guest {}

impl wit::HostAttempt for Guest {
    fn prompt(&mut self, _: Resource<wit::Attempt>) -> wasmtime::Result<String> {
        let prompt = self.attempt()?.request.prompt.clone();
        // Someone may have pasted the key into the task.
        Ok(if self.plugin.manifest.grants.keys.is_empty() {
            prompt
        } else {
            self.own_agent()?.masker.whole(&prompt)
        })
    }

    fn folder(&mut self, _: Resource<wit::Attempt>) -> wasmtime::Result<String> {
        let host = &self.attempt()?.host;
        Ok(host
            .sandbox
            .visible_path(&host.project)
            .display()
            .to_string())
    }

    fn wanted_files(&mut self, _: Resource<wit::Attempt>) -> wasmtime::Result<Vec<String>> {
        let Attempt { request, host, .. } = self.attempt()?;
        let artifact = request
            .artifact
            .as_ref()
            .map(|it| host.project.join(&it.path));
        let files = artifact.iter().chain(&request.notes);
        Ok(files
            .map(|it| host.sandbox.visible_path(it).display().to_string())
            .collect())
    }

    fn model(&mut self, _: Resource<wit::Attempt>) -> wasmtime::Result<Option<String>> {
        Ok(self.attempt()?.request.agent.model.clone())
    }

    fn session(&mut self, _: Resource<wit::Attempt>) -> wasmtime::Result<Option<String>> {
        Ok(self.attempt()?.request.session.clone())
    }

    fn settings(&mut self, _: Resource<wit::Attempt>) -> wasmtime::Result<String> {
        Ok(self.attempt()?.request.agent.settings.to_string())
    }

    fn configured_command(&mut self, _: Resource<wit::Attempt>) -> wasmtime::Result<Vec<String>> {
        Ok(self.attempt()?.request.agent.command.clone())
    }

    fn confined(&mut self, _: Resource<wit::Attempt>) -> wasmtime::Result<bool> {
        Ok(self.attempt()?.host.sandbox.tier().confines())
    }

    fn cost_left(&mut self, _: Resource<wit::Attempt>) -> wasmtime::Result<Option<f64>> {
        Ok(self.attempt()?.request.cost_left)
    }

    fn scratch_file(
        &mut self,
        _: Resource<wit::Attempt>,
        name: String,
        content: String,
    ) -> wasmtime::Result<String> {
        let attempt = self.attempt()?;
        if name.split('/').any(|it| ["", ".", ".."].contains(&it)) {
            let name = text::headline(&name, 200);
            return Err(Violation(format!(
                "asked for a scratch file `{name}`, which is not a plain name"
            ))
            .into());
        }
        attempt.scratch_bytes += content.len();
        if attempt.scratch_bytes > limits::USUAL.output {
            return Err(Violation(format!(
                "wrote more than {} MiB of scratch files",
                limits::USUAL.output >> 20
            ))
            .into());
        }
        let path = attempt.scratch.path().join(&name);
        // Its programs can write parts of that directory.
        ConfinedFiles::open(attempt.scratch.path())
            .and_then(|it| it.write(name.as_ref(), content.as_bytes()))
            .map_err(Halt::from)?;
        Ok(path.display().to_string())
    }

    fn serve_tools(
        &mut self,
        _: Resource<wit::Attempt>,
        provider: Option<String>,
    ) -> wasmtime::Result<Option<String>> {
        Ok(self.attempt()?.serve_tools(provider).map_err(Halt::from)?)
    }

    fn tools_token(&mut self, _: Resource<wit::Attempt>) -> wasmtime::Result<Option<String>> {
        Ok(self.attempt()?.served.as_ref().map(|it| it.token.clone()))
    }

    fn lend_file(
        &mut self,
        _: Resource<wit::Attempt>,
        path: String,
        content: String,
    ) -> wasmtime::Result<bool> {
        if !self.plugin.manifest.grants.lends.contains(&path) {
            let path = text::headline(&path, 200);
            return Err(Violation(format!(
                "tried to write `{path}`, a file that it was not granted"
            ))
            .into());
        }
        Ok(self.attempt()?.lend_file(path.as_ref(), &content))
    }

    fn run_program(
        &mut self,
        _: Resource<wit::Attempt>,
        command: wit::Command,
    ) -> wasmtime::Result<Result<types::Exit, types::Failure>> {
        let plugin = Arc::clone(&self.plugin);
        let grants = &plugin.manifest.grants;
        self.attempt()?.check_grants(grants, &command)?;
        let Subject::Attempt(attempt) = &self.subject else {
            unreachable!("`attempt` has just found one")
        };
        let ended = self.meter.excluding(|| {
            let (program, relay) = Program::prepare(attempt, grants, command)?;
            program.run(relay)
        })?;
        Ok(ended.map(Into::into).map_err(Into::into))
    }

    fn emit(&mut self, _: Resource<wit::Attempt>, event: types::Event) -> wasmtime::Result<()> {
        Ok(self.own_agent()?.emit(event.into())?)
    }

    fn base_url(&mut self, _: Resource<wit::Attempt>) -> wasmtime::Result<Option<String>> {
        Ok(self.attempt()?.request.agent.base_url.clone())
    }

    fn post(
        &mut self,
        _: Resource<wit::Attempt>,
        request: wit::Request,
    ) -> wasmtime::Result<Result<Resource<wit::Response>, types::Failure>> {
        if self.attempt()?.recording.is_some() {
            return Ok(Err(ralph_model::Failure::new(
                ralph_model::FailureKind::Misconfigured,
                "a test makes no request",
            )
            .into()));
        }
        let plugin = Arc::clone(&self.plugin);
        let variable = http::key_variable(
            &self.attempt()?.request.agent,
            &plugin.manifest.grants,
            &request.url,
        )?;
        let key = variable
            .and_then(|it| std::env::var(it).ok())
            .filter(|it| !it.is_empty());
        Ok(self
            .as_own_agent(|it| it.post(request, key))?
            .map(|()| Resource::new_own(0)))
    }

    fn sleep(
        &mut self,
        _: Resource<wit::Attempt>,
        ms: u64,
    ) -> wasmtime::Result<Result<(), types::Failure>> {
        self.as_own_agent(|it| it.sleep(Duration::from_millis(ms)))
    }

    fn tools(&mut self, _: Resource<wit::Attempt>) -> wasmtime::Result<String> {
        Ok(self.own_agent()?.tools().to_string())
    }

    fn call_tool(
        &mut self,
        _: Resource<wit::Attempt>,
        id: String,
        name: String,
        input: String,
    ) -> wasmtime::Result<Result<types::ToolResult, types::Failure>> {
        self.require(Action::UseTools)?;
        Ok(self
            .as_own_agent(|it| it.call_tool(&id, &name, &input))?
            .map(|(ok, output)| types::ToolResult { id, ok, output }))
    }

    fn drop(&mut self, _: Resource<wit::Attempt>) -> wasmtime::Result<()> {
        Ok(())
    }
}

impl wit::HostResponse for Guest {
    fn status(&mut self, _: Resource<wit::Response>) -> wasmtime::Result<u16> {
        Ok(self.own_agent()?.head.status)
    }

    fn header(
        &mut self,
        _: Resource<wit::Response>,
        name: String,
    ) -> wasmtime::Result<Option<String>> {
        let mut headers = self.own_agent()?.head.headers.iter();
        Ok(headers
            .find(|(it, _)| it.eq_ignore_ascii_case(&name))
            .map(|(_, value)| value.clone()))
    }

    fn read(
        &mut self,
        _: Resource<wit::Response>,
    ) -> wasmtime::Result<Result<Option<Vec<u8>>, types::Failure>> {
        self.as_own_agent(OwnAgent::read)
    }

    fn drop(&mut self, _: Resource<wit::Response>) -> wasmtime::Result<()> {
        Ok(())
    }
}
