//! Prepares and runs a program that an adapter has asked for, with all that it is granted.

use std::io;
use std::sync::Arc;

use ralph_model::{Diagnostic, Exit, Failure, FailureKind, Halt, Host};
use ralph_process::{Access, Command, ProcessError, Sandbox, Watcher, expand};
use ralph_runtime::{CallError, Parser, ProgramRequest};
use serde_json::Value;

use crate::access::{AgentGrants, add_grants};
use crate::context::AttemptContext;
use crate::endpoint::{TOKEN_VARIABLE, ToolServer, URL_VARIABLE};
use crate::follow::FollowedFile;
use crate::logins::Logins;
use crate::monitor::Monitor;
use crate::recording::Recording;
use crate::relay::Relay;

/// An agent's program, ready to start.
pub(crate) struct Program {
    pub command: Command,
    /// The sandbox, with this agent's state, logins and hosts.
    pub sandbox: Sandbox,
    /// What is played in the program's place, in a dry run.
    recording: Option<Recording>,
}

impl Program {
    /// Prepares a program, and the relay for its output.
    pub(crate) fn prepare(
        context: &AttemptContext,
        request: ProgramRequest,
        tool_server: Option<&ToolServer>,
        recording: Option<Recording>,
    ) -> Result<(Self, Relay), Halt> {
        let agents = context.agents;
        let agent = &context.request.agent;
        let catalog = agents.runtime.catalog();
        // A dry run gets no agent's state and no login.
        let mut adapters = Vec::new();
        if recording.is_none() {
            adapters.extend(agent.state_of.as_deref());
            adapters.push(&agent.adapter);
        }
        let mut access = catalog.access(adapters.clone());
        add_grants(&mut access, &agent.grants);
        let model = agent.model.as_deref();
        let logins = Logins::open(catalog, adapters, model, &agents.sandbox, &mut access);

        let mut relay = open_relay(context, &request, logins, &access)?;
        let mut command = build_command(context, request);
        if let Some(ToolServer { endpoint, token }) = tool_server {
            relay.monitor.tool_activity = Some(Arc::clone(&endpoint.toolbox.state.activity));
            access.hosts.extend(endpoint.url().parse::<Host>());
            command = command.env(URL_VARIABLE, endpoint.url());
            command = command.env(TOKEN_VARIABLE, token);
        }
        let mut sandbox = (agents.sandbox.for_agent(access))
            .showing([context.scratch.path()])
            .allowlisting_programs(&agent.command, &agents.project);
        if relay.has_terminal {
            // A terminal has only one stream, so the program gets a file for a second. Nothing
            // masks that file, so it is kept in the scratch directory and goes with the attempt.
            let events = context.scratch.path().join(".events");
            fs_err::write(&events, "")?;
            let roots = std::slice::from_ref(&context.logs);
            let followed = FollowedFile::from_end(events.clone(), roots);
            relay.followed.push(followed);
            sandbox = sandbox.allowing([&events]);
            command = command.env("RALPH_EVENTS", events);
        }
        let program = Self {
            command,
            sandbox,
            recording,
        };
        Ok((program, relay))
    }

    /// Runs the program to its end. The caller passes the result to [`Relay::finish`].
    pub(crate) fn run(&self, watcher: &mut dyn Watcher) -> Result<Exit, CallError> {
        if let Some(recording) = &self.recording {
            return Ok(recording.play(watcher)?);
        }
        let ended = self.sandbox.run(&self.command, watcher);
        ended.map_err(|error| match &error {
            ProcessError::Start { source, .. } => {
                let message = Diagnostic::from_error(&error).message;
                CallError::Failed(Failure::new(kind_of(source), message))
            }
            _ => CallError::Halt(error.into()),
        })
    }
}

/// Sets up the parser, the watchdog and the logs for a program's output.
fn open_relay(
    context: &AttemptContext,
    request: &ProgramRequest,
    logins: Logins,
    access: &Access,
) -> Result<Relay, Halt> {
    let agent = &context.request.agent;
    // An adapter that wraps another's program has a parser that wraps that one's, so naming the
    // wrapped parser changes nothing.
    let parser = match &agent.parser {
        Some(users_choice) if !context.grants.borrows.contains(users_choice) => users_choice,
        _ => &request.parser,
    };
    tracing::debug!(program = request.program, parser, "starting the agent");
    let parser = Parser::new(&context.agents.runtime, parser)?;
    let observer = logins.explaining(Arc::clone(&context.observer));
    let prints_at_end = request.prints_at_end || agent.prints_at_end;
    let monitor = Monitor::new(&context.request, prints_at_end, observer);
    let mut relay = Relay::open(context, parser, monitor)?;
    relay.has_terminal = request.terminal;
    let own_logs = context.grants.logs.iter();
    let own_logs = own_logs.filter_map(|path| expand(path.as_ref()));
    relay.followed = Vec::from_iter(own_logs.map(|log| FollowedFile::from_end(log, &access.state)));
    Ok(relay)
}

fn build_command(context: &AttemptContext, request: ProgramRequest) -> Command {
    let mut command = Command::new(request.program, &context.agents.project).args(request.args);
    for name in request.unset {
        command = command.unset(name);
    }
    let mut variables = request.env;
    for (name, ours) in request.merged_env {
        variables.extend(merged_value(&name, &ours).map(|value| (name, value)));
    }
    for (name, value) in variables.iter().chain(&context.request.env) {
        command = command.env(name, value);
    }
    let input = request.stdin.filter(|_| !request.terminal);
    command
        .stdin(input.unwrap_or_default())
        .in_terminal(request.terminal)
}

/// Merges the JSON in `ours` into what the user has in the variable `name`. Returns `None` if the
/// user's value is not JSON, and so has to stay as it is.
fn merged_value(name: &str, ours: &str) -> Option<String> {
    let user_value = std::env::var(name).unwrap_or_default();
    if user_value.trim().is_empty() {
        return Some(ours.to_owned());
    }
    let mut merged = serde_json::from_str(&user_value).ok()?;
    merge(&mut merged, serde_json::from_str(ours).ok()?);
    Some(merged.to_string())
}

/// Merges objects key by key, and joins arrays. Any other value replaces what was there.
fn merge(base: &mut Value, more: Value) {
    match (base, more) {
        (Value::Object(base), Value::Object(more)) => {
            for (key, value) in more {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Array(base), Value::Array(more)) => base.extend(more),
        (base, more) => *base = more,
    }
}

/// Classifies the error of a program that did not start. A shortage of processes, descriptors or
/// memory will pass, and so is worth a retry.
fn kind_of(error: &io::Error) -> FailureKind {
    use libc::{EAGAIN, EMFILE, ENFILE, ENOMEM, ETXTBSY};
    // A supervisor reports its error as text, which `std` ends with the number.
    let has_code = |code: &i32| error.to_string().ends_with(&format!("(os error {code})"));
    if [EAGAIN, EMFILE, ENFILE, ENOMEM, ETXTBSY]
        .iter()
        .any(has_code)
    {
        FailureKind::Transient
    } else {
        FailureKind::Misconfigured
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shortage_is_transient_and_a_missing_program_is_not() {
        let error = io::Error::from_raw_os_error;
        assert_eq!(kind_of(&error(libc::ENOENT)), FailureKind::Misconfigured);
        assert_eq!(kind_of(&error(libc::EAGAIN)), FailureKind::Transient);
        let as_text = io::Error::other(error(libc::EMFILE).to_string());
        assert_eq!(kind_of(&as_text), FailureKind::Transient);
    }
}
