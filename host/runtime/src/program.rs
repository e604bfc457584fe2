//! A program that an adapter has asked for, with its sandbox and all that it is granted.

use std::io;
use std::sync::Arc;

use fs_err as fs;
use ralph_model::{Diagnostic, Event, Exit, Failure, FailureKind, Grants, Halt};
use ralph_process::{Command, ProcessError, Sandbox, Watcher};

use crate::agents::Attempt;
use crate::attached::{ENDPOINT_VARIABLE, Served, merged_variable};
use crate::bindings::attempt_host as wit;
use crate::follow::FollowedFile;
use crate::monitor::Monitor;
use crate::relay::Relay;
use crate::{Logins, Parser, Recording, access};

/// How a program has ended, or why it could not start.
pub(crate) type Ended = Result<Exit, Failure>;

pub(crate) struct Program {
    pub command: Command,
    pub sandbox: Sandbox,
    /// In a test of an adapter, it is played in the program's place.
    recording: Option<Recording>,
}

impl Program {
    /// Also gives the relay for its output.
    pub(crate) fn prepare(
        attempt: &Attempt,
        grants: &Grants,
        wanted: wit::Command,
    ) -> Result<(Self, Relay), Halt> {
        let Attempt { host, request, .. } = attempt;
        let agent = &request.agent;
        let catalog = host.runtime.catalog();
        let mut adapters = Vec::from_iter(agent.state_of.as_deref());
        adapters.push(&agent.adapter);
        adapters.retain(|_| attempt.recording.is_none());
        let mut access = catalog.access(adapters.clone());
        access::add_grants(&mut access, &agent.grants);
        let logins = Logins::open(
            catalog,
            adapters,
            agent.model.as_deref(),
            &host.sandbox,
            &mut access,
        );

        let observer = logins.explaining(Arc::clone(&attempt.observer));
        let mut monitor = Monitor::new(
            request,
            wanted.prints_at_end || agent.prints_at_end,
            observer,
        );
        monitor.tools = attempt
            .served
            .as_ref()
            .map(|it| Arc::clone(&it.endpoint.toolbox.state.activity));
        // An adapter that wraps another's program has a parser that wraps that one's.
        let chosen = agent
            .parser
            .as_ref()
            .filter(|it| !grants.borrows.contains(it));
        let parser = Parser::new(&host.runtime, chosen.unwrap_or(&wanted.parser))?;
        let mut relay = Relay::open(&attempt.logs, parser, monitor)?;
        relay.has_screen = wanted.terminal;
        let logs = grants
            .logs
            .iter()
            .filter_map(|it| ralph_process::expand(it.as_ref()));
        relay
            .followed
            .extend(logs.map(|it| FollowedFile::from_its_end(it, &access.state)));

        let mut command = command_of(attempt, wanted);
        if let Some(Served { endpoint, token }) = &attempt.served {
            access
                .hosts
                .extend(endpoint.url().parse::<ralph_model::Host>());
            command = command
                .env(ENDPOINT_VARIABLE, endpoint.url())
                .env("RALPH_MCP_TOKEN", token);
        }
        let sandbox = host
            .sandbox
            .for_agent(access)
            .showing([attempt.scratch.path()]);
        let mut sandbox = sandbox.needing_programs(&agent.command, &host.project);
        if relay.has_screen {
            // Nothing masks it, so it goes with the attempt.
            let events = attempt.scratch.path().join(".events");
            fs::write(&events, "")?;
            let roots = std::slice::from_ref(&attempt.logs);
            relay
                .followed
                .push(FollowedFile::from_its_end(events.clone(), roots));
            sandbox = sandbox.allowing([&events]);
            command = command.env("RALPH_EVENTS", events);
        }
        Ok((
            Self {
                command,
                sandbox,
                recording: attempt.recording.clone(),
            },
            relay,
        ))
    }

    /// Runs it to its end, with nobody but the relay reading.
    pub(crate) fn run(self, mut relay: Relay) -> Result<Ended, Halt> {
        let ended = self.watch(&mut relay)?;
        conclude(relay, ended)
    }

    /// Runs it to its end. The caller has to [`conclude`].
    pub(crate) fn watch(&self, watcher: &mut dyn Watcher) -> Result<Ended, Halt> {
        if let Some(recording) = &self.recording {
            return recording.play(watcher).map(Ok);
        }
        match self.sandbox.run(&self.command, watcher) {
            Ok(exit) => Ok(Ok(exit)),
            Err(ref error @ ProcessError::Start { ref source, .. }) => Ok(Err(Failure::new(
                kind_of(source),
                Diagnostic::from_error(error).message,
            ))),
            Err(error) => Err(error.into()),
        }
    }
}

/// Gives the overseer the last events of a program that has ended.
pub(crate) fn conclude(relay: Relay, ended: Ended) -> Result<Ended, Halt> {
    match &ended {
        Ok(exit) => relay.finish(*exit)?,
        Err(failure) => relay
            .monitor
            .observer
            .event(&Event::Failure(failure.clone())),
    }
    Ok(ended)
}

fn command_of(attempt: &Attempt, wanted: wit::Command) -> Command {
    let mut command = Command::new(wanted.program, &attempt.host.project).args(wanted.args);
    command = wanted.unset.into_iter().fold(command, Command::unset);
    let merged = wanted.merged_env.into_iter();
    let merged =
        merged.filter_map(|(name, ours)| merged_variable(&name, &ours).map(|it| (name, it)));
    for (name, value) in wanted
        .env
        .into_iter()
        .chain(merged)
        .chain(attempt.request.env.clone())
    {
        command = command.env(name, value);
    }
    let input = wanted.stdin.filter(|_| !wanted.terminal);
    command
        .stdin(input.unwrap_or_default())
        .in_terminal(wanted.terminal)
}

/// Why a program did not start. A lack of processes, descriptors or memory passes.
fn kind_of(error: &io::Error) -> FailureKind {
    let passing = [
        libc::EAGAIN,
        libc::EMFILE,
        libc::ENFILE,
        libc::ENOMEM,
        libc::ETXTBSY,
    ];
    // A keeper reports its error as text.
    let is_passing = |code| error.to_string().ends_with(&format!("(os error {code})"));
    if passing.into_iter().any(is_passing) {
        FailureKind::Transient
    } else {
        FailureKind::Misconfigured
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_passing_shortage_is_no_fault_of_the_installation() {
        let error = io::Error::from_raw_os_error;
        assert_eq!(kind_of(&error(libc::ENOENT)), FailureKind::Misconfigured);
        assert_eq!(kind_of(&error(libc::EAGAIN)), FailureKind::Transient);
        assert_eq!(
            kind_of(&io::Error::other(error(libc::EMFILE).to_string())),
            FailureKind::Transient
        );
    }
}
