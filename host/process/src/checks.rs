//! Runs the user's checks through a shell.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use fs_err as fs;
use ralph_model::ports::{Checks, Diagnosis};
use ralph_model::{Check, CheckReport, Exit, Halt, text};

use crate::command::keep_tail;
use crate::{Command, ProcessError, Sandbox, diagnosis};

/// As much of a check's output as goes into a prompt. The log has all of it.
const TAIL: usize = 6000;
const HELD_OUT: &str =
    "[This check is held out, so its output is not shown. It tests what the task asks for.]";

pub struct ShellChecks {
    pub sandbox: Sandbox,
    pub project: PathBuf,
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
        let command = Command::new("/bin/sh", &self.project)
            .args(["-c", &format!("exec 2>&1; {}", check.command)])
            .time_limit(Duration::from_millis(check.timeout_ms));
        let command = check
            .held_out
            .iter()
            .fold(command, |it, path| it.env("RALPH_HELD_OUT", path));
        let mut output = Vec::new();
        let ended = sandbox.run(&command, &mut |_, bytes: &[u8]| {
            keep_tail(&mut output, bytes, TAIL);
            Ok(log.write_all(bytes)?)
        });
        let fault = match ended {
            Ok(Exit::Code(0)) => None,
            Ok(exit) => Some(format!("[it {exit}]")),
            Err(ProcessError::TimedOut { seconds, .. }) => {
                Some(format!("[it was ended at its time limit of {seconds} s]"))
            }
            Err(error) => return Err(error.into()),
        };
        let output_tail = fault.as_ref().map(|fault| {
            if check.held_out.is_some() {
                return HELD_OUT.to_owned();
            }
            let output = String::from_utf8_lossy(&output);
            format!("{}\n{fault}", text::tail(&output, TAIL).trim_end())
                .trim_start()
                .to_owned()
        });
        output_tail
            .iter()
            .for_each(|it| self.sandbox.note_failure(it));
        Ok(CheckReport {
            name: check.name.clone(),
            passed: fault.is_none(),
            output_tail: output_tail.unwrap_or_default(),
        })
    }

    fn diagnose(&self, report: &CheckReport) -> Option<Diagnosis> {
        let refusal = self.sandbox.blame(&report.output_tail, &self.project);
        let suspected = || {
            self.sandbox
                .suspect(&report.output_tail)
                .map(Diagnosis::LikelyRefused)
        };
        refusal
            .map(Diagnosis::Refused)
            .or_else(|| diagnosis::diagnose(&report.output_tail))
            .or_else(suspected)
    }
}
