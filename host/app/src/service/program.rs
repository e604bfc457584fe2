//! Runs a work source's programs in the user's checkout, of which they can write only its folder.

use std::path::{Path, PathBuf};
use std::time::Duration;

use ralph_model::ports::Incidents;
use ralph_model::{Channel, Diagnostic, Exit, Halt, text};
use ralph_process::{Command, ProcessError, Sandbox, find_program};
use ralph_runtime::{ProgramOutput, ServiceError};

use crate::checkout::UserCheckout;

const TIME_LIMIT: Duration = Duration::from_secs(120);
/// The time for a program that is started after the user has asked to stop at once.
const TIME_LIMIT_WHEN_STOPPING: Duration = Duration::from_secs(10);
/// The most bytes that a program may print, on both streams together.
const OUTPUT_LIMIT: usize = 64 << 20;
/// The bytes at the end of standard error that the plugin gets.
const STDERR_KEPT: usize = 64 << 10;

/// The runner of one work source's programs.
pub(super) struct Programs {
    /// A sandbox that can only read the checkout.
    sandbox: Sandbox,
    project: PathBuf,
    /// Why no program may run, on a machine that has no sandbox.
    refusal: Option<Diagnostic>,
}

impl Programs {
    pub(super) fn new(checkout: &UserCheckout, refusal: Option<Diagnostic>) -> Self {
        Self {
            sandbox: checkout.sandbox.only_reading_project().apart_from_runs(),
            project: checkout.project.clone(),
            refusal,
        }
    }

    /// Runs a program that may write `folder`. Returns `None` if it is not installed.
    pub(super) fn run(
        &self,
        program: &str,
        args: &[String],
        folder: Option<&Path>,
    ) -> Result<Option<ProgramOutput>, ServiceError> {
        let Some(path) = find_program(program, &self.project) else {
            return Ok(None);
        };
        if let Some(refusal) = &self.refusal {
            return Err(Halt::from(refusal.clone()).into());
        }
        let command = Command::new(path, &self.project).args(args);
        // What is started after an interruption cleans up for the stop.
        let command = if self.sandbox.interrupt().is_urgent() {
            let command = command.interruptible(false);
            command.time_limit(TIME_LIMIT_WHEN_STOPPING)
        } else {
            command.time_limit(TIME_LIMIT)
        };

        let sandbox = self.sandbox.allowing(folder);
        let mut stdout = Vec::new();
        let mut stderr = Vec::new();
        let ended = sandbox.run(&command, &mut |channel, bytes: &[u8]| {
            if stdout.len() + stderr.len() + bytes.len() > OUTPUT_LIMIT {
                let limit = OUTPUT_LIMIT >> 20;
                let message = format!("`{program}` printed more than its limit of {limit} MiB");
                return Err(Diagnostic::without_hint(message).into());
            }
            match channel {
                Channel::Stdout => stdout.extend_from_slice(bytes),
                Channel::Stderr => stderr.extend_from_slice(bytes),
            }
            Ok(())
        });
        let incidents = sandbox.take();
        let succeeded = match ended {
            Ok(exit) => exit == Exit::Code(0),
            Err(ProcessError::Interrupted) => return Err(Halt::Interrupted.into()),
            Err(error) => return Err(ServiceError::Failed(Diagnostic::from_error(&error).message)),
        };
        let mut stderr = text::tail(&String::from_utf8_lossy(&stderr), STDERR_KEPT).to_owned();
        // What the sandbox has refused may be the cause.
        for incident in incidents.iter().filter(|_| !succeeded) {
            stderr += &format!("\n{}", incident.in_sentences());
        }
        Ok(Some(ProgramOutput {
            succeeded,
            stdout: String::from_utf8_lossy(&stdout).into_owned(),
            stderr,
        }))
    }
}
