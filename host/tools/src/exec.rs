//! Running a command in the sandbox.

use std::time::Duration;

use ralph_model::{Channel, Exit, Halt};
use ralph_process::{Command, Next, ProcessError, Watcher, find_program};
use serde::Deserialize;

use crate::{Answer, RESULT_LIMIT, Toolbox};

const USUAL_TIME_LIMIT_MS: u64 = 90_000;
/// Of a long output, the start is kept too: a compiler's first error is there.
const HEAD: usize = RESULT_LIMIT / 4;
const TAIL: usize = RESULT_LIMIT / 2;

#[derive(Deserialize)]
pub(crate) struct Exec {
    command: String,
    timeout_ms: Option<u64>,
}

impl Toolbox {
    pub(crate) fn exec(
        &self,
        Exec { command, timeout_ms }: Exec,
        watcher: &mut dyn Watcher,
    ) -> Result<Answer, Halt> {
        let shell = find_program("bash", &self.project).unwrap_or_else(|| "/bin/sh".into());
        // One pipe for both streams keeps the lines in the order in which they were written.
        let command =
            Command::new(shell, &self.project).args(["-c", &format!("exec 2>&1; {command}")]);
        let command = self.env.iter().fold(command, |command, (name, value)| match value {
            Some(value) => command.env(name, value),
            None => command.unset(name),
        });
        let limit = Duration::from_millis(timeout_ms.unwrap_or(USUAL_TIME_LIMIT_MS));
        let mut output = Ends { watcher, kept: Vec::new(), dropped: 0 };
        Ok(match self.sandbox.run(&command.time_limit(limit), &mut output) {
            Ok(Exit::Code(0)) => Ok(output.text("exited with status 0")),
            Ok(exit) => Err(output.text(&exit.to_string())),
            Err(ProcessError::TimedOut { seconds, .. }) => {
                Err(output.text(&format!("was ended at its time limit of {seconds} s")))
            }
            Err(ProcessError::Start { source, .. }) => {
                Err(format!("It could not be started: {source}."))
            }
            Err(error) => return Err(error.into()),
        })
    }
}

struct Ends<'a> {
    watcher: &'a mut dyn Watcher,
    kept: Vec<u8>,
    dropped: usize,
}

impl Ends<'_> {
    fn text(&self, ending: &str) -> String {
        let (head, tail) = self.kept.split_at(if self.dropped > 0 { HEAD } else { 0 });
        let gap = if self.dropped > 0 {
            format!("\n[{} bytes are left out]\n", self.dropped)
        } else {
            String::new()
        };
        format!(
            "{}{gap}{}\n[it {ending}]",
            String::from_utf8_lossy(head),
            String::from_utf8_lossy(tail).trim_end()
        )
        .trim_start()
        .to_owned()
    }
}

impl Watcher for Ends<'_> {
    fn output(&mut self, channel: Channel, bytes: &[u8]) -> Result<(), Halt> {
        self.kept.extend_from_slice(bytes);
        if self.kept.len() > RESULT_LIMIT {
            self.dropped += self.kept.drain(HEAD..self.kept.len() - TAIL).len();
        }
        self.watcher.output(channel, bytes)
    }

    fn tick(&mut self, cpu: &dyn Fn() -> Duration) -> Result<Next, Halt> {
        self.watcher.tick(cpu)
    }
}
