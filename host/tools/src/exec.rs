//! The tools that run a command in the sandbox, and the one that reads a variable.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ralph_model::{Channel, Exit, Halt, secret_in, text};
use ralph_process::{Command, Load, Next, ProcessError, Watcher, find_program};
use tempfile::NamedTempFile;

use crate::arguments::Arguments;
use crate::reply::{Reply, ToolResult};
use crate::toolbox::Toolbox;

/// How long a command may run, unless the call says otherwise.
pub(crate) const DEFAULT_TIME_LIMIT: Duration = Duration::from_secs(90);
const MAX_EXEC_TIME: Duration = Duration::from_mins(5);
const MAX_SHELL_TIME: Duration = Duration::from_hours(1);
/// The most bytes of one stream that are shown whole. A longer one is saved to a file.
const MAX_SHOWN: usize = 1 << 20;
/// The most bytes of one stream that are saved.
const MAX_SAVED: usize = 64 << 20;
/// The bytes shown from each end of a long stream. A compiler's first error is at the start.
const END_SHOWN: usize = 8 << 10;

/// What came of a command.
pub(crate) struct CommandOutput {
    pub status: Ending,
    pub stdout: String,
    pub stderr: String,
}

/// How a command has ended.
pub(crate) enum Ending {
    Code(i32),
    /// There is no exit code. The text says why, and completes "It ...".
    NoCode(String),
}

/// `exec`: runs a command for at most five minutes.
pub(crate) fn exec(
    toolbox: &Toolbox,
    arguments: &Arguments,
    watcher: &mut dyn Watcher,
) -> ToolResult {
    run_in_shell(toolbox, arguments, MAX_EXEC_TIME, watcher)
}

/// `unsafe_exec` and `raw_exec`: run a command for at most an hour.
pub(crate) fn shell(
    toolbox: &Toolbox,
    arguments: &Arguments,
    watcher: &mut dyn Watcher,
) -> ToolResult {
    run_in_shell(toolbox, arguments, MAX_SHELL_TIME, watcher)
}

/// `read_env`: returns a variable as commands would get it, unless it is a secret.
pub(crate) fn read_env(toolbox: &Toolbox, arguments: &Arguments) -> ToolResult {
    let name = arguments.text("name")?;
    let value = match toolbox.env.iter().rfind(|(known, _)| known == name) {
        Some((_, value)) => value.clone(),
        None => match std::env::vars_os().find(|(known, _)| known == name) {
            Some((_, value)) => Some(value.to_string_lossy().into_owned()),
            None => return Ok(format!("{name}=[not found]").into()),
        },
    };
    let shown = value.filter(|value| secret_in(name, value).is_none());
    Ok(format!("{name}={}", shown.as_deref().unwrap_or("[withheld]")).into())
}

fn run_in_shell(
    toolbox: &Toolbox,
    arguments: &Arguments,
    max_time: Duration,
    watcher: &mut dyn Watcher,
) -> ToolResult {
    let line = command_line(arguments)?;
    let time_limit = arguments.positive("timeout_ms")?;
    let time_limit = time_limit.map_or(DEFAULT_TIME_LIMIT, Duration::from_millis);
    let shell = find_program("bash", &toolbox.project).unwrap_or_else(|| "/bin/sh".into());
    let command = Command::new(shell, &toolbox.project).args(["-c", &line]);
    let output = run(
        toolbox,
        command.time_limit(time_limit.min(max_time)),
        watcher,
    )?;
    let code = match &output.status {
        Ending::Code(code) => code.to_string(),
        Ending::NoCode(why) => format!("none; it {why}"),
    };
    let mut reply = Reply::from(format!(
        "Command: {}\nExit code: {code}\n\nStdout:\n{}\n\nStderr:\n{}",
        text::head(&line, 500),
        output.stdout,
        output.stderr
    ));
    reply.is_error = !matches!(output.status, Ending::Code(0));
    Ok(reply)
}

/// Puts a shell line together from `command` or `argv`, and `args`.
fn command_line(arguments: &Arguments) -> ToolResult<String> {
    let quote = |words: Vec<String>| {
        let line = shlex::try_join(words.iter().map(String::as_str));
        line.map_err(|_| "A command cannot hold a NUL.")
    };
    let has_command = arguments.get("command").is_some_and(|it| it != "");
    let name = if has_command { "command" } else { "argv" };
    let start = match arguments.shell_line(name) {
        Some(line) => line.to_owned(),
        None => quote(arguments.texts(name)?)?,
    };
    if start.trim().is_empty() {
        return Err("Give a `command`.".into());
    }
    Ok(match quote(arguments.words("args")?)?.as_str() {
        "" => start,
        rest => format!("{start} {rest}"),
    })
}

/// Runs a command in the sandbox, with the toolbox's variables, and captures its output.
pub(crate) fn run(
    toolbox: &Toolbox,
    mut command: Command,
    watcher: &mut dyn Watcher,
) -> ToolResult<CommandOutput> {
    for (name, value) in &toolbox.env {
        command = match value {
            Some(value) => command.env(name, value),
            None => command.unset(name),
        };
    }
    let mut capture = Capture {
        watcher,
        stdout: Stream::default(),
        stderr: Stream::default(),
        limit: toolbox.result_limit.clamp(2 * END_SHOWN, MAX_SHOWN),
        directory: toolbox.sandbox.temp_dir(),
    };
    let ended = toolbox.sandbox.run(&command, &mut capture);
    if let Some(after_command) = &toolbox.after_command {
        after_command();
    }
    let status = match ended {
        Ok(Exit::Code(code)) => Ending::Code(code),
        Ok(exit) => Ending::NoCode(exit.to_string()),
        Err(ProcessError::TimedOut { seconds, .. }) => {
            Ending::NoCode(format!("was ended at its time limit of {seconds} s"))
        }
        Err(ProcessError::Start { source, .. }) => {
            Ending::NoCode(format!("could not be started: {source}"))
        }
        Err(error) => return Err(Halt::from(error).into()),
    };
    Ok(CommandOutput {
        status,
        stdout: capture.stdout.into_text(),
        stderr: capture.stderr.into_text(),
    })
}

/// A watcher that keeps a command's output, and passes everything on to the caller's watcher.
struct Capture<'a> {
    watcher: &'a mut dyn Watcher,
    stdout: Stream,
    stderr: Stream,
    /// The most bytes of one stream that are kept whole.
    limit: usize,
    /// Where a longer stream is saved: a directory that later commands can read.
    directory: &'a Path,
}

impl Watcher for Capture<'_> {
    fn output(&mut self, channel: Channel, bytes: &[u8]) -> Result<(), Halt> {
        match channel {
            Channel::Stdout => self.stdout.add(bytes, self.limit, self.directory),
            Channel::Stderr => self.stderr.add(bytes, self.limit, self.directory),
        }
        self.watcher.output(channel, bytes)
    }

    fn tick(&mut self, load: &dyn Fn() -> Load) -> Result<Next, Halt> {
        self.watcher.tick(load)
    }
}

/// One of a command's two streams, in bounded memory.
#[derive(Default)]
struct Stream {
    /// All of the stream or, once that is too long, its two ends.
    kept: Vec<u8>,
    /// The length of all of the stream.
    length: usize,
    /// The file with a stream that is too long, unless that could not be written.
    saved: Option<(File, PathBuf)>,
}

impl Stream {
    fn add(&mut self, bytes: &[u8], limit: usize, directory: &Path) {
        let was_whole = self.kept.len() == self.length;
        let room_in_file = MAX_SAVED.saturating_sub(self.length);
        self.kept.extend_from_slice(bytes);
        self.length += bytes.len();
        if self.length <= limit {
            return;
        }
        let unsaved = if was_whole {
            let file = NamedTempFile::with_prefix_in("output-", directory).ok();
            self.saved = file.and_then(|file| file.keep().ok());
            &self.kept
        } else {
            &bytes[..bytes.len().min(room_in_file)]
        };
        if let Some((file, _)) = &mut self.saved
            && file.write_all(unsaved).is_err()
        {
            self.saved = None;
        }
        self.kept.drain(END_SHOWN..self.kept.len() - END_SHOWN);
    }

    fn into_text(self) -> String {
        let text = |bytes| String::from_utf8_lossy(bytes).trim_end().to_owned();
        let left_out = self.length - self.kept.len();
        if left_out == 0 {
            return text(&self.kept);
        }
        let mut note = format!("{left_out} bytes are left out");
        if let Some((_, path)) = &self.saved {
            let is_whole = self.length <= MAX_SAVED;
            let part = if is_whole { "all" } else { "the first 64 MiB" };
            note += &format!(". A command can read {part} of it in {}", path.display());
        }
        let (start, end) = self.kept.split_at(END_SHOWN);
        format!("{}\n[{note}]\n{}", text(start), text(end))
    }
}
