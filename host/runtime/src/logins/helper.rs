//! Runs the user's credential helpers outside the sandbox, whenever the agent asks.
//!
//! A helper needs the user's keyring or password manager, and its key may last only minutes. So the
//! agent gets a command that reads a named pipe, and each reader of that pipe gets a fresh answer.

use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use ralph_model::Diagnostic;
use ralph_model::text::headline;
use ralph_process::{Access, Command, Sandbox, Scratch, named_pipe, secrets};

/// Long enough to touch a key, or to approve on a phone.
const TIME_LIMIT: Duration = Duration::from_mins(2);

pub(super) struct Helpers {
    shared: Arc<Shared>,
    /// Each has one pipe.
    directories: Vec<Scratch>,
}

struct Shared {
    sandbox: Sandbox,
    is_over: AtomicBool,
    failure: Mutex<Option<Diagnostic>>,
}

impl Helpers {
    pub(super) fn new(sandbox: &Sandbox) -> Self {
        let shared = Shared {
            sandbox: sandbox.unconfined(),
            is_over: false.into(),
            failure: Mutex::default(),
        };
        Self {
            shared: Arc::new(shared),
            directories: Vec::new(),
        }
    }

    /// Gives a command line that, in the sandbox, prints what `line` prints outside.
    pub(super) fn serve(&mut self, line: &str, access: &mut Access) -> Result<String, Diagnostic> {
        let directory = self.shared.sandbox.scratch()?;
        let pipe = pipe_in(&directory);
        named_pipe(&pipe)?;
        access.readable.push(directory.path().to_owned());
        access.settings.extend(super::scripts_in(line));
        let relay = shlex::try_join(["/bin/cat", &pipe.to_string_lossy()]).unwrap_or_default();
        let (shared, line) = (Arc::clone(&self.shared), line.to_owned());
        std::thread::Builder::new()
            .spawn(move || while shared.answer(&pipe, &line).unwrap_or(false) {})?;
        self.directories.push(directory);
        Ok(relay)
    }

    /// Why a helper has failed, if the latest one has.
    pub(super) fn failure(&self) -> Option<Diagnostic> {
        self.shared
            .failure
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }
}

impl Drop for Helpers {
    fn drop(&mut self) {
        self.shared.is_over.store(true, Ordering::SeqCst);
        // A reader wakes the thread. It stays until the pipe is gone, for one that is not yet waiting.
        let mut reading = std::fs::File::options();
        reading.read(true).custom_flags(libc::O_NONBLOCK);
        for directory in self.directories.drain(..) {
            let _reader = reading.open(pipe_in(&directory));
            drop(directory);
        }
    }
}

fn pipe_in(directory: &Scratch) -> PathBuf {
    directory.path().join("login")
}

impl Shared {
    /// Waits for one reader, and answers it. False once the launch is over.
    fn answer(&self, pipe: &Path, line: &str) -> io::Result<bool> {
        let mut reader = std::fs::File::options().write(true).open(pipe)?;
        if self.is_over.load(Ordering::SeqCst) {
            return Ok(false);
        }
        let answer = self.run(line);
        // The next reader gets another pipe, so that this one sees the end of its answer.
        let next = pipe.with_extension("next");
        named_pipe(&next).and_then(|()| std::fs::rename(next, pipe))?;
        // A reader that has given up needs no answer.
        let _ = reader.write_all(answer.as_deref().unwrap_or_default());
        *self.failure.lock().unwrap_or_else(PoisonError::into_inner) = answer.err();
        Ok(true)
    }

    fn run(&self, line: &str) -> Result<Vec<u8>, Diagnostic> {
        let home = std::env::home_dir().unwrap_or_else(|| "/".into());
        let command = Command::new("/bin/sh", home)
            .args(["-c", line])
            .time_limit(TIME_LIMIT);
        let fault = match self
            .sandbox
            .output(&command.plumbing(true).runs_users_programs(true))
        {
            Ok(output) if output.succeeded() => {
                mask_keys(&String::from_utf8_lossy(&output.stdout));
                return Ok(output.stdout);
            }
            Ok(output) => format!(
                "it {}: {}",
                output.exit,
                headline(&String::from_utf8_lossy(&output.stderr), 300)
            ),
            Err(error) => Diagnostic::from_error(&error).message,
        };
        Err(Diagnostic::new(
            format!(
                "your credential helper `{}` failed: {fault}",
                headline(line, 200)
            ),
            "Make that command work in your home folder without a terminal; it runs outside the sandbox.",
        ))
    }
}

/// An answer is a key, or JSON with keys in it.
fn mask_keys(answer: &str) {
    let is_key = |word: &&str| word.len() >= 16 && !word.contains(' ');
    answer
        .trim()
        .split('"')
        .filter(is_key)
        .for_each(secrets::learn);
}
