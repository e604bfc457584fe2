//! `process-host` in `wit/agent.wit`: an adapter's calls on a program that it talks with.

use std::sync::Arc;
use std::time::Duration;

use ralph_model::Halt;
use wasmtime::component::Resource;

use crate::bindings::{attempt_host, process_host as wit, types};
use crate::conversation::{Conversation, Output};
use crate::guest::Guest;
use crate::limits::{self, Violation};
use crate::program::Program;

impl Guest {
    fn conversation(
        &mut self,
        process: &Resource<wit::Process>,
    ) -> Result<&mut Conversation, Violation> {
        let found = self
            .attempt()?
            .conversations
            .get_mut(process.rep() as usize);
        found.ok_or_else(|| Violation("used a process that it does not have".to_owned()))
    }

    fn write_to(
        &mut self,
        process: &Resource<wit::Process>,
        text: String,
    ) -> Result<(), Violation> {
        let attempt = self.attempt()?;
        if attempt.recording.is_some() {
            attempt.started.add_input(&text);
        }
        let conversation = self.conversation(process)?;
        if conversation.written + text.len() > limits::USUAL.output {
            let limit = limits::USUAL.output >> 20;
            return Err(Violation(format!(
                "wrote more than {limit} MiB to one program"
            )));
        }
        conversation.write(text);
        Ok(())
    }
}

impl wit::Host for Guest {}

impl wit::HostProcess for Guest {
    fn start(
        &mut self,
        _: Resource<attempt_host::Attempt>,
        mut command: attempt_host::Command,
    ) -> wasmtime::Result<Resource<wit::Process>> {
        if command.terminal {
            return Err(Violation(
                "asked for a terminal for a program that it talks with".to_owned(),
            )
            .into());
        }
        let plugin = Arc::clone(&self.plugin);
        let grants = &plugin.manifest.grants;
        let first_input = command.stdin.take();
        let attempt = self.attempt()?;
        attempt.check_grants(grants, &command)?;
        let (program, relay) = Program::prepare(attempt, grants, command)?;
        let process = Resource::new_own(u32::try_from(attempt.conversations.len())?);
        attempt
            .conversations
            .push(Conversation::start(program, relay).map_err(Halt::from)?);
        // Preparing may have compiled the parser, which is no work of this plugin's.
        self.meter.begin_call();
        self.write_to(&process, first_input.unwrap_or_default())?;
        Ok(process)
    }

    fn write_line(
        &mut self,
        process: Resource<wit::Process>,
        line: String,
    ) -> wasmtime::Result<()> {
        Ok(self.write_to(&process, line + "\n")?)
    }

    fn close_input(&mut self, process: Resource<wit::Process>) -> wasmtime::Result<()> {
        self.conversation(&process)?.close_input();
        Ok(())
    }

    fn read_line(
        &mut self,
        process: Resource<wit::Process>,
        limit_ms: Option<u64>,
    ) -> wasmtime::Result<Result<wit::Output, types::Failure>> {
        let limit = limit_ms.map_or(Duration::MAX, Duration::from_millis);
        let read = self.conversation(&process)?.read(limit)?;
        // It works for as long as the watchdog lets the program run.
        if matches!(read, Ok(Output::Line(_) | Output::Timeout)) {
            self.meter.begin_call();
        }
        Ok(read.map_err(Into::into).map(|output| match output {
            Output::Line(line) => wit::Output::Line(line),
            Output::Timeout => wit::Output::Timeout,
            Output::Ending => wit::Output::Ending,
            Output::Exited(exit) => wit::Output::Exited(exit.into()),
        }))
    }

    fn drop(&mut self, process: Resource<wit::Process>) -> wasmtime::Result<()> {
        Ok(self.conversation(&process)?.end()?)
    }
}
