//! `process-host` in `wit/agent.wit`: an adapter's calls on a program that it talks with.

use std::sync::Arc;
use std::time::Duration;

use wasmtime::Result;
use wasmtime::component::Resource;

use crate::attempt::{ProcessId, ProcessOutput, ProgramRequest};
use crate::bindings::Fallible;
use crate::bindings::attempt_host::{Attempt, Command};
use crate::bindings::process_host::{self, Output};
use crate::convert::to_adapter;
use crate::grants;
use crate::guest::Guest;
use crate::limits::{Violation, ensure};

type Handle = Resource<process_host::Process>;

impl process_host::Host for Guest {}

impl process_host::HostProcess for Guest {
    fn start(&mut self, _: Resource<Attempt>, command: Command) -> Result<Handle> {
        ensure(!command.terminal, Violation::Terminal)?;
        let mut program = ProgramRequest::from(command);
        let first_input = program.stdin.take().unwrap_or_default();
        let plugin = Arc::clone(&self.plugin);
        let agent = &self.attempt()?.request().agent;
        grants::check_program(agent, &plugin.manifest.grants, &program)?;
        self.meter.count_program()?;
        let process = self.attempt()?.start_process(program)?;
        // Starting may have compiled the parser, which is no work of this plugin's.
        self.meter.renew();
        write_input(self, process, first_input)?;
        Ok(Resource::new_own(process.0))
    }

    fn write_line(&mut self, process: Handle, line: String) -> Result<()> {
        write_input(self, ProcessId(process.rep()), line + "\n")
    }

    fn close_input(&mut self, process: Handle) -> Result<()> {
        self.attempt()?.close_input(ProcessId(process.rep()));
        Ok(())
    }

    fn read_line(&mut self, process: Handle, limit_ms: Option<u64>) -> Fallible<Output> {
        let limit = limit_ms.map_or(Duration::MAX, Duration::from_millis);
        let output = self.attempt()?.read_line(ProcessId(process.rep()), limit);
        // The adapter works for as long as the watchdog lets the program run.
        if matches!(output, Ok(ProcessOutput::Line(_) | ProcessOutput::Timeout)) {
            self.meter.renew();
        }
        to_adapter(output.map(Into::into))
    }

    fn drop(&mut self, process: Handle) -> Result<()> {
        Ok(self.attempt()?.end_process(ProcessId(process.rep()))?)
    }
}

fn write_input(guest: &mut Guest, process: ProcessId, text: String) -> Result<()> {
    guest.meter.count_input(process, text.len())?;
    guest.attempt()?.write_input(process, text);
    Ok(())
}
