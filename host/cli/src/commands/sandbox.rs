//! `ralph sandbox`: runs a command in the sandbox or, with none, says which guarantees hold.

use std::ffi::OsString;
use std::io;
use std::io::Write;

use ralph_agents::AgentGrants;
use ralph_agents::Logins;
use ralph_app::UserCheckout;
use ralph_app::doctor::DoctorFinding;
use ralph_config::{Flags, Inventory};
use ralph_model::text::{list, tail};
use ralph_model::{Channel, Diagnostic, Exit, Halt, Interface};
use ralph_process::{Command, ProcessError, Sandbox};
use serde_json::json;

use crate::args::{Format, SandboxArgs};
use crate::exit::{CommandResult, Status};
use crate::{display, terminal};

/// How many bytes at the end of a failed command's output are searched for the cause.
const OUTPUT_KEPT: usize = 6000;

pub(crate) fn run(args: SandboxArgs) -> CommandResult {
    let app = terminal::app()?;
    let configuration = app.configuration(&args.settings.over(Flags::default()))?;
    app.warn_of_each(&configuration.warnings);
    let adapter = args.agent.as_deref();
    let adapters = app.plugins(Interface::Adapter);
    if let Some(name) = args.agent.as_ref().filter(|it| !adapters.contains(it)) {
        return Err(Diagnostic::new(
            format!("there is no adapter named `{name}`"),
            format!("The adapters are {}.", list(&adapters)),
        ));
    }
    let sandbox = app.sandbox(&configuration.sandbox())?.apart_from_runs();
    if args.command.is_empty() && !sandbox.tier().confines() {
        return describe(&sandbox, args.format);
    }
    let checkout = UserCheckout::for_commands(&app, sandbox)?;
    let catalog = app.runtime.catalog();
    let mut access = catalog.access(adapter);
    let logins = Logins::open(catalog, adapter, None, &checkout.sandbox, &mut access);
    app.warn_of_each(logins.obstacle().map(|it| it.in_sentences()));
    let sandbox = checkout.sandbox.for_agent(access);
    let Some((program, arguments)) = args.command.split_first() else {
        return describe(&sandbox, args.format);
    };
    display::warn_about_sandbox(&sandbox, args.format);
    app.interrupt.listen_urgently()?;
    let status = relay(&sandbox, program, arguments);
    checkout.disable_new_hooks()?;
    app.warn_of_incidents(&sandbox);
    status
}

fn describe(sandbox: &Sandbox, format: Format) -> CommandResult {
    let json = json!({
        "tier": sandbox.tier().to_string(), "guarantees": sandbox.guarantees(),
        "withheld": sandbox.withheld_variables(),
    });
    format.json_or_else(&json, || display::findings(&DoctorFinding::about(sandbox)));
    Ok(Status::Done)
}

/// Runs a command, and returns its status. The command is the user's own, so its output is passed
/// on unfiltered.
fn relay(sandbox: &Sandbox, program: &OsString, arguments: &[OsString]) -> CommandResult {
    let command = Command::new(program, std::env::current_dir()?).args(arguments);
    let mut output = String::new();
    let ended = sandbox.run(&command.shared_stdin(), &mut |channel, bytes: &[u8]| {
        output += &String::from_utf8_lossy(bytes);
        output = tail(&output, OUTPUT_KEPT).to_owned();
        let stream: &mut dyn Write = match channel {
            Channel::Stdout => &mut io::stdout(),
            Channel::Stderr => &mut io::stderr(),
        };
        let written = stream.write_all(bytes).and_then(|()| stream.flush());
        written.map_err(|_| Halt::Interrupted)
    });
    let code = match ended {
        Ok(Exit::Code(code)) => code,
        Ok(Exit::Signal(signal)) => 128 + signal,
        Ok(Exit::EndedByHost) | Err(ProcessError::Interrupted | ProcessError::Halt(_)) => {
            return Ok(Status::Interrupted);
        }
        Err(error) => {
            let message = Diagnostic::from_error(&error).message;
            return Err(Diagnostic::new(
                message,
                "Name a program that is on PATH, after `--`.",
            ));
        }
    };
    if code != 0 {
        sandbox.note_failure(&output);
    }
    Ok(Status::PassedOn(u8::try_from(code).unwrap_or(u8::MAX)))
}
