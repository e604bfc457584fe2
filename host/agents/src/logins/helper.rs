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
use ralph_process::{
    Access, Command, Protected, Sandbox, Scratch, expand, named_pipe, real_path, secrets,
};
use ralph_util::lock;

/// How long a helper may take: long enough to touch a key, or to approve on a phone.
const TIME_LIMIT: Duration = Duration::from_mins(2);

/// The credential helpers of one start of a program, each served by a thread until this is dropped.
pub(super) struct Helpers {
    shared: Arc<Shared>,
    /// A directory for each helper, which holds its pipe.
    directories: Vec<Scratch>,
}

/// What the helpers' threads share with their owner.
struct Shared {
    sandbox: Sandbox,
    /// Tells the threads to end.
    is_over: AtomicBool,
    /// Why the latest call of a helper failed, if it did.
    failure: Mutex<Option<Diagnostic>>,
}

impl Helpers {
    /// Makes a set with no helpers yet.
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

    /// Starts to serve the command `line`. Returns a command line that, in the sandbox, prints what
    /// `line` prints outside.
    pub(super) fn serve(&mut self, line: &str, access: &mut Access) -> io::Result<String> {
        let directory = self.shared.sandbox.scratch()?;
        let pipe = pipe_in(&directory);
        named_pipe(&pipe)?;
        access.readable.push(directory.path().to_owned());
        access.settings.extend(scripts_in(line));
        let reader = shlex::try_join(["/bin/cat", &pipe.to_string_lossy()]).unwrap_or_default();
        let shared = Arc::clone(&self.shared);
        let line = line.to_owned();
        std::thread::Builder::new().spawn(move || {
            if let Err(error) = shared.serve(&pipe, &line) {
                tracing::debug!(%error, "a credential helper is no longer served");
            }
        })?;
        self.directories.push(directory);
        Ok(reader)
    }

    /// Returns why the latest call of a helper failed, if it did.
    pub(super) fn failure(&self) -> Option<Diagnostic> {
        let failure = self.shared.failure.lock();
        failure.unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Drop for Helpers {
    fn drop(&mut self) {
        self.shared.is_over.store(true, Ordering::SeqCst);
        // Opening a pipe for reading wakes its thread. The reader stays open until the pipe is
        // gone, for a thread that is not yet waiting.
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
    /// Runs `line` for each reader of the pipe and sends it the output, until the program is over.
    fn serve(&self, pipe: &Path, line: &str) -> io::Result<()> {
        loop {
            // This waits for a reader.
            let mut writer = std::fs::File::options().write(true).open(pipe)?;
            if self.is_over.load(Ordering::SeqCst) {
                return Ok(());
            }
            let answer = self.run(line);
            // The next reader gets another pipe, so that this one sees the end of its answer.
            let next = pipe.with_extension("next");
            named_pipe(&next)?;
            std::fs::rename(next, pipe)?;
            // A reader that has given up needs no answer.
            let _ = writer.write_all(answer.as_deref().unwrap_or_default());
            *lock(&self.failure) = answer.err();
        }
    }

    /// Runs a helper in the home directory, and returns what it prints.
    fn run(&self, line: &str) -> Result<Vec<u8>, Diagnostic> {
        let home = std::env::home_dir().unwrap_or_else(|| "/".into());
        let command = Command::new("/bin/sh", home)
            .args(["-c", line])
            .time_limit(TIME_LIMIT)
            .plumbing(true)
            .runs_users_programs(true);
        let cause = match self.sandbox.output(&command) {
            Ok(output) if output.succeeded() => {
                mask_keys(&String::from_utf8_lossy(&output.stdout));
                return Ok(output.stdout);
            }
            Ok(output) => {
                let printed = headline(&String::from_utf8_lossy(&output.stderr), 300);
                format!("it {}: {printed}", output.exit)
            }
            Err(error) => Diagnostic::from_error(&error).message,
        };
        let line = headline(line, 200);
        Err(Diagnostic::new(
            format!("your credential helper `{line}` failed: {cause}"),
            "Make that command work in your home folder without a terminal; it runs outside the \
             sandbox.",
        ))
    }
}

/// Has the keys in a helper's answer masked from now on. An answer is a key, or JSON with keys.
fn mask_keys(answer: &str) {
    for word in answer.trim().split('"') {
        if word.len() >= 16 && !word.contains(' ') {
            secrets::learn(word);
        }
    }
}

/// Returns the files that a command line names, which no agent may change.
fn scripts_in(line: &str) -> Vec<Protected> {
    let words = line.split(|it: char| it.is_whitespace() || "\"';|&()".contains(it));
    // A helper runs in the home directory.
    let home = std::env::home_dir().unwrap_or_default();
    let paths = words.filter_map(|word| Some(home.join(expand(word.as_ref())?)));
    let files = paths.filter(|path| path.is_file());
    files.map(|it| Protected::new(real_path(&it))).collect()
}
