//! Running a command in the sandbox.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ralph_model::{Channel, Exit, Halt, secret_in, text};
use ralph_process::{Command, Load, Next, ProcessError, Watcher, find_program};

use crate::arguments::Arguments;
use crate::reply::Answer;
use crate::{Reply, Toolbox};

pub(crate) const USUAL_TIME_LIMIT: Duration = Duration::from_secs(90);
const LONGEST_EXEC: Duration = Duration::from_mins(5);
const LONGEST_SHELL: Duration = Duration::from_hours(1);
/// Of each stream. More goes to a file.
const MOST_SHOWN: usize = 1 << 20;
const MOST_SAVED: usize = 64 << 20;
/// Of a long output, the start is shown too: a compiler's first error is there.
const END_SHOWN: usize = 8 << 10;

pub(crate) struct Ran {
    /// The error completes "It ...".
    pub code: Result<i32, String>,
    pub stdout: String,
    pub stderr: String,
}

impl Toolbox {
    pub(crate) fn exec(&self, arguments: &Arguments, watcher: &mut dyn Watcher) -> Answer {
        self.run_line(arguments, LONGEST_EXEC, watcher)
    }

    pub(crate) fn shell(&self, arguments: &Arguments, watcher: &mut dyn Watcher) -> Answer {
        self.run_line(arguments, LONGEST_SHELL, watcher)
    }

    pub(crate) fn read_env(&self, arguments: &Arguments) -> Answer {
        let name = arguments.text("name")?;
        let value = match self.env.iter().rfind(|it| it.0 == name) {
            Some((_, value)) => Some(value.clone().ok_or(())),
            None => std::env::vars_os()
                .find(|it| it.0 == name)
                .map(|it| Ok(it.1.to_string_lossy().into_owned())),
        };
        Ok(match value {
            Some(Ok(value)) if secret_in(name, &value).is_none() => format!("{name}={value}"),
            Some(_) => format!("{name}=[withheld]"),
            None => format!("{name}=[not found]"),
        }
        .into())
    }

    fn run_line(
        &self,
        arguments: &Arguments,
        longest: Duration,
        watcher: &mut dyn Watcher,
    ) -> Answer {
        let quoted = |words: Vec<String>| {
            shlex::try_join(words.iter().map(String::as_str))
                .map_err(|_| "A command cannot hold a NUL.")
        };
        let name = if arguments.get("command").is_some_and(|it| it != "") {
            "command"
        } else {
            "argv"
        };
        let start = match arguments.text(name) {
            Ok(line) if !line.starts_with("[\"") => line.to_owned(),
            _ => quoted(arguments.texts(name)?)?,
        };
        if start.trim().is_empty() {
            return Err("Give a `command`.".into());
        }
        let rest = quoted(arguments.words("args")?)?;
        let line = if rest.is_empty() {
            start
        } else {
            format!("{start} {rest}")
        };
        let limit = arguments
            .number("timeout_ms")?
            .filter(|it| *it > 0)
            .map_or(USUAL_TIME_LIMIT, Duration::from_millis)
            .min(longest);
        let shell = find_program("bash", &self.project).unwrap_or_else(|| "/bin/sh".into());
        let Ran {
            code,
            stdout,
            stderr,
        } = self.run(
            Command::new(shell, &self.project)
                .args(["-c", &line])
                .time_limit(limit),
            watcher,
        )?;
        let ending = code
            .as_ref()
            .map_or_else(|it| format!("none; it {it}"), i32::to_string);
        let reply = Reply::from(format!(
            "Command: {}\nExit code: {ending}\n\nStdout:\n{stdout}\n\nStderr:\n{stderr}",
            text::head(&line, 500)
        ));
        Ok(if code == Ok(0) { reply } else { reply.failed() })
    }

    pub(crate) fn run(&self, command: Command, watcher: &mut dyn Watcher) -> Answer<Ran> {
        let command = self
            .env
            .iter()
            .fold(command, |command, (name, value)| match value {
                Some(value) => command.env(name, value),
                None => command.unset(name),
            });
        let mut output = Output {
            watcher,
            streams: Default::default(),
            limit: self.result_limit.min(MOST_SHOWN),
            directory: self.sandbox.temp_dir(),
        };
        let ended = self.sandbox.run(&command, &mut output);
        self.after_command.iter().for_each(|it| it());
        let code = match ended {
            Ok(Exit::Code(code)) => Ok(code),
            Ok(exit) => Err(exit.to_string()),
            Err(ProcessError::TimedOut { seconds, .. }) => {
                Err(format!("was ended at its time limit of {seconds} s"))
            }
            Err(ProcessError::Start { source, .. }) => {
                Err(format!("could not be started: {source}"))
            }
            Err(error) => return Err(Halt::from(error).into()),
        };
        let [stdout, stderr] = output.streams.map(Stream::text);
        Ok(Ran {
            code,
            stdout,
            stderr,
        })
    }
}

struct Output<'a> {
    watcher: &'a mut dyn Watcher,
    streams: [Stream; 2],
    limit: usize,
    directory: &'a Path,
}

#[derive(Default)]
struct Stream {
    /// All of it, or its two ends.
    kept: Vec<u8>,
    length: usize,
    saved: Option<(std::fs::File, PathBuf)>,
}

impl Stream {
    fn add(&mut self, bytes: &[u8], limit: usize, directory: &Path) {
        let (was_whole, room) = (
            self.kept.len() == self.length,
            MOST_SAVED.saturating_sub(self.length),
        );
        self.kept.extend_from_slice(bytes);
        self.length += bytes.len();
        if self.length <= limit.max(2 * END_SHOWN) {
            return;
        }
        if was_whole {
            self.saved = tempfile::Builder::new()
                .prefix("output-")
                .tempfile_in(directory)
                .ok()
                .and_then(|it| it.keep().ok());
        }
        let unsaved = if was_whole {
            &self.kept
        } else {
            &bytes[..bytes.len().min(room)]
        };
        self.saved
            .take_if(|(file, _)| file.write_all(unsaved).is_err());
        self.kept.drain(END_SHOWN..self.kept.len() - END_SHOWN);
    }

    fn text(self) -> String {
        let text = |bytes| String::from_utf8_lossy(bytes).trim_end().to_owned();
        if self.kept.len() == self.length {
            return text(&self.kept);
        }
        let part = if self.length > MOST_SAVED {
            "the first 64 MiB"
        } else {
            "all"
        };
        let place = self
            .saved
            .as_ref()
            .map(|(_, path)| format!(". A command can read {part} of it in {}", path.display()));
        let (start, end) = self.kept.split_at(END_SHOWN);
        format!(
            "{}\n[{} bytes are left out{}]\n{}",
            text(start),
            self.length - self.kept.len(),
            place.unwrap_or_default(),
            text(end)
        )
    }
}

impl Watcher for Output<'_> {
    fn output(&mut self, channel: Channel, bytes: &[u8]) -> Result<(), Halt> {
        self.streams[usize::from(channel == Channel::Stderr)].add(
            bytes,
            self.limit,
            self.directory,
        );
        self.watcher.output(channel, bytes)
    }

    fn tick(&mut self, load: &dyn Fn() -> Load) -> Result<Next, Halt> {
        self.watcher.tick(load)
    }
}
