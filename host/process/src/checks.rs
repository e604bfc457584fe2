//! Runs the user's checks through a shell.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use fs_err as fs;
use ralph_model::ports::{Checks, Diagnosis};
use ralph_model::{Check, CheckReport, Exit, Halt, text};

use crate::command::{Command, keep_tail};
use crate::diagnosis::{self, exit_note};
use crate::error::ProcessError;
use crate::sandbox::Sandbox;

/// How many bytes of a check's output go into a prompt. The log has all of it.
const TAIL: usize = 6000;
/// What an agent sees in place of a held-out check's output.
const HELD_OUT: &str =
    "[This check is held out, so its output is not shown. It tests what the task asks for.]";

/// The engine's [`Checks`] port, which runs each check with `/bin/sh` in a sandbox.
pub struct ShellChecks {
    /// The sandbox that the checks run in.
    pub sandbox: Sandbox,
    /// The checks' working directory.
    pub project: PathBuf,
    /// The directory that gets each check's whole output.
    pub logs: PathBuf,
}

impl Checks for ShellChecks {
    fn run(&self, check: &Check, log: &str) -> Result<CheckReport, Halt> {
        fs::create_dir_all(&self.logs)?;
        let mut log = fs::File::create(self.logs.join(format!("{log}.log")))?;
        // A temporary directory of its own keeps what a held-out check writes there from agents.
        let sandbox = match &check.held_out {
            Some(path) => &self.sandbox.with_hidden_temp("held-out")?.revealing(path),
            None => &self.sandbox,
        };
        // One pipe for both streams keeps the lines in the order in which they were written.
        let mut command = Command::new("/bin/sh", &self.project)
            .args(["-c", &format!("exec 2>&1; {}", check.command)])
            .time_limit(Duration::from_millis(check.timeout_ms));
        if let Some(path) = &check.held_out {
            command = command.env("RALPH_HELD_OUT", path);
        }
        let mut output = Vec::new();
        let ended = sandbox.run(&command, &mut |_, bytes: &[u8]| {
            keep_tail(&mut output, bytes, TAIL);
            Ok(log.write_all(bytes)?)
        });
        let failure = match ended {
            Ok(Exit::Code(0)) => None,
            Ok(exit) => Some(exit_note(&exit)),
            Err(ProcessError::TimedOut { seconds, .. }) => {
                Some(format!("[it was ended at its time limit of {seconds} s]"))
            }
            Err(error) => return Err(error.into()),
        };
        let output_tail = match &failure {
            None => String::new(),
            Some(_) if check.held_out.is_some() => HELD_OUT.to_owned(),
            Some(note) => {
                let output = String::from_utf8_lossy(&output);
                let tail = format!("{}\n{note}", text::tail(&output, TAIL).trim_end());
                tail.trim_start().to_owned()
            }
        };
        if failure.is_some() {
            self.sandbox.note_failure(&output_tail);
        }
        Ok(CheckReport {
            name: check.name.clone(),
            passed: failure.is_none(),
            output_tail,
        })
    }

    fn diagnose(&self, report: &CheckReport) -> Option<Diagnosis> {
        let output = &report.output_tail;
        if let Some(denial) = self.sandbox.denial_in(output, &self.project) {
            return Some(Diagnosis::Refused(denial));
        }
        diagnosis::diagnose(output).or_else(|| {
            self.sandbox
                .likely_denial_in(output)
                .map(Diagnosis::LikelyRefused)
        })
    }
}
