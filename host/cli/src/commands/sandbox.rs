//! `ralph sandbox`: runs a command in the sandbox, or says which guarantees hold.

use std::ffi::OsString;
use std::io::Write;

use ralph_agents::{AgentGrants, Logins};
use ralph_config::{Configuration, Flags, Inventory};
use ralph_model::text::{list, tail};
use ralph_model::{Channel, Diagnostic, Exit, Interface};
use ralph_process::{Command, ProcessError, Sandbox};
use serde_json::json;

use crate::args::{Format, SandboxArgs};
use crate::display::{self, Finding};
use crate::exit::Status;
use crate::machine::AppContext;
use crate::site::RunCheckout;

/// As much of a failing command's output as is searched for the names of withheld variables.
const TAIL: usize = 6000;

pub(crate) fn run(args: SandboxArgs) -> Result<Status, Diagnostic> {
    let machine = AppContext::here()?;
    let configuration =
        Configuration::read(&machine.project, &args.settings.over(Flags::default()))?;
    configuration
        .warnings
        .iter()
        .for_each(|warning| display::warning(warning));
    let adapters = machine.plugins(Interface::Adapter);
    if let Some(name) = args.agent.as_ref().filter(|it| !adapters.contains(it)) {
        return Err(Diagnostic::new(
            format!("there is no adapter named `{name}`"),
            format!("The adapters are {}.", list(&adapters)),
        ));
    }
    let sandbox = machine.sandbox(&configuration.sandbox())?.apart_from_runs();
    if args.command.is_empty() && !sandbox.tier().confines() {
        return Ok(describe(&sandbox, args.format));
    }
    let site = RunCheckout::for_commands(&machine, &sandbox)?;
    let catalog = machine.runtime.catalog();
    let mut access = catalog.access(args.agent.as_deref());
    let logins = Logins::open(
        catalog,
        args.agent.as_deref(),
        None,
        &site.sandbox,
        &mut access,
    );
    logins
        .obstacle()
        .iter()
        .for_each(|it| display::warning(&it.in_sentences()));
    let sandbox = site.sandbox.for_agent(access);
    let Some((program, arguments)) = args.command.split_first() else {
        return Ok(describe(&sandbox, args.format));
    };
    display::warn_of_gaps(&sandbox, args.format);
    machine.interrupt.listen_urgently()?;
    let status = relay(&sandbox, program, arguments);
    site.disable_hooks()?;
    display::incidents(&sandbox);
    status
}

fn describe(sandbox: &Sandbox, format: Format) -> Status {
    let (tier, guarantees, withheld) = (
        sandbox.tier().to_string(),
        sandbox.guarantees(),
        sandbox.withheld_variables(),
    );
    if format.json {
        display::json(&json!({ "tier": tier, "guarantees": guarantees, "withheld": withheld }));
    } else {
        display::findings(&Finding::about(sandbox));
    }
    Status::Done
}

/// The output is the user's own command's, so it goes on as it is.
fn relay(
    sandbox: &Sandbox,
    program: &OsString,
    arguments: &[OsString],
) -> Result<Status, Diagnostic> {
    let (command, mut said) = (
        Command::new(program, std::env::current_dir()?)
            .args(arguments)
            .shared_stdin(),
        String::new(),
    );
    let ended = sandbox.run(&command, &mut |channel, bytes: &[u8]| {
        said = tail(
            &(std::mem::take(&mut said) + &String::from_utf8_lossy(bytes)),
            TAIL,
        )
        .to_owned();
        let written = match channel {
            Channel::Stdout => std::io::stdout()
                .write_all(bytes)
                .and_then(|()| std::io::stdout().flush()),
            Channel::Stderr => std::io::stderr().write_all(bytes),
        };
        written.map_err(|_| ralph_model::Halt::Interrupted)
    });
    let code = match ended {
        Ok(Exit::Code(code)) => code,
        Ok(Exit::Signal(signal)) => 128 + signal,
        Ok(Exit::EndedByHost) | Err(ProcessError::Interrupted | ProcessError::Halt(_)) => {
            return Ok(Status::Interrupted);
        }
        Err(error) => {
            return Err(Diagnostic::new(
                Diagnostic::from_error(&error).message,
                "Name a program that is on PATH, after `--`.",
            ));
        }
    };
    if code != 0 {
        sandbox.note_failure(&said);
    }
    Ok(Status::PassedOn(u8::try_from(code).unwrap_or(u8::MAX)))
}
