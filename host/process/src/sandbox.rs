//! The one way to start a process.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::sync::Arc;

use ralph_model::{Channel, Exit, Halt, Problem, SandboxMode, SandboxSettings};
use tempfile::TempDir;

use crate::command::keep_tail;
use crate::{Command, Interrupt, Output, ProcessError, caches, landlock, supervise};

/// Begins each reflog entry that is made from inside the sandbox.
pub const REFLOG_MARK: &str = "ralph";

const DEVICES: [&str; 7] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/ptmx", "/dev/pts", "/dev/shm"];

/// Set by whatever started `ralph`, such as a git hook or another run. They would point a child
/// at the wrong repository or the wrong artifact.
const INHERITED_CONTEXT: [&str; 12] = [
    "GIT_COMMON_DIR",
    "GIT_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_PREFIX",
    "GIT_WORK_TREE",
    "RALPH_ARTIFACT",
    "RALPH_ARTIFACT_TYPE",
    "RALPH_MODEL",
    "RALPH_PHASE",
    "RALPH_RUN",
    "RALPH_STORY",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Confinement {
    Landlock,
    /// The user turned it off.
    Off,
    /// This machine has no means.
    Unavailable,
}

/// Runs processes that can write only where they are allowed to.
#[derive(Debug, Clone)]
pub struct Sandbox {
    confinement: Confinement,
    writable: Vec<PathBuf>,
    temp: Arc<TempDir>,
    interrupt: Interrupt,
}

impl Sandbox {
    /// At first it allows a private temporary folder, package caches and what the user has added.
    pub fn new(settings: &SandboxSettings, interrupt: Interrupt) -> Result<Self, Problem> {
        let confinement = match settings.mode {
            SandboxMode::Off => Confinement::Off,
            _ if landlock::is_available() => Confinement::Landlock,
            SandboxMode::Auto => Confinement::Unavailable,
            SandboxMode::Landlock => {
                return Err(Problem::new(
                    "this machine has no Landlock",
                    "It needs Linux 5.19 or later, with Landlock enabled. `--sandbox off` runs without.",
                ));
            }
        };
        let temp = tempfile::Builder::new().prefix("ralph-").tempdir().map_err(|error| {
            let message = format!("failed to make a temporary folder: {error}");
            Problem::new(message, "Set `TMPDIR` to a folder that you can write.")
        })?;
        let mut writable = settings.write.clone();
        writable.extend(DEVICES.map(PathBuf::from));
        writable.extend(caches::package_caches());
        writable.push(temp.path().to_owned());
        Ok(Self { confinement, writable, temp: Arc::new(temp), interrupt })
    }

    pub fn confinement(&self) -> Confinement {
        self.confinement
    }

    pub fn writable(&self) -> &[PathBuf] {
        &self.writable
    }

    /// The processes' `TMPDIR`. It goes when the last copy of this sandbox does.
    pub fn temp_dir(&self) -> &Path {
        self.temp.path()
    }

    /// A copy whose processes can also write these paths.
    #[must_use]
    pub fn allowing(&self, paths: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        let mut wider = self.clone();
        wider.writable.extend(paths.into_iter().map(Into::into));
        wider
    }

    /// A copy that confines nothing. Only for a command that no agent can have influenced.
    #[must_use]
    pub fn lifted(&self) -> Self {
        Self { confinement: Confinement::Off, ..self.clone() }
    }

    /// Runs a command to its end, handing over its output as it comes. An error from `read`
    /// ends it. When it ends, so does its process group.
    pub fn run(
        &self,
        command: &Command,
        mut read: impl FnMut(Channel, &[u8]) -> Result<(), Halt>,
    ) -> Result<Exit, ProcessError> {
        let child = self
            .spawn(command)
            .map_err(|source| ProcessError::Start { program: command.name(), source })?;
        supervise::supervise(child, command, &self.interrupt, &mut read)
    }

    /// Runs a command whose standard output fits in memory.
    pub fn output(&self, command: &Command) -> Result<Output, ProcessError> {
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let exit = self.run(command, |channel, bytes| {
            match channel {
                Channel::Stdout => stdout.extend_from_slice(bytes),
                Channel::Stderr => keep_tail(&mut stderr, bytes, 8 << 10),
            }
            Ok(())
        })?;
        Ok(Output { exit, stdout, stderr })
    }

    #[expect(clippy::disallowed_methods, reason = "this is the one place for other programs")]
    #[expect(unsafe_code, reason = "a new session must begin between fork and exec")]
    fn spawn(&self, command: &Command) -> io::Result<Child> {
        let mut process = std::process::Command::new(&command.program);
        process.args(&command.args).current_dir(&command.folder).env("PWD", &command.folder);
        process.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        process.env("TMPDIR", self.temp_dir()).env("GIT_REFLOG_ACTION", REFLOG_MARK);
        for name in INHERITED_CONTEXT {
            process.env_remove(name);
        }
        turn_off_git_signing(&mut process);
        for (name, value) in &command.env {
            match value {
                Some(value) => process.env(name, value),
                None => process.env_remove(name),
            };
        }
        // Its own session keeps it from the terminal, and Ctrl-C from it.
        let detach = || {
            rustix::process::setsid()?;
            landlock::die_with_parent()
        };
        // SAFETY: the closure makes system calls only; it neither allocates nor locks.
        unsafe { process.pre_exec(detach) };
        if self.confinement == Confinement::Landlock {
            if caches::lacks_go_cache() {
                process.env("GOCACHE", self.temp_dir().join("go-build"));
            }
            landlock::confine(&mut process, &self.writable)?;
        }
        process.spawn()
    }
}

/// Signing keys stay out of an agent's reach. The host signs the commits that it accepts.
fn turn_off_git_signing(process: &mut std::process::Command) {
    let count = std::env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok());
    let index: u32 = count.unwrap_or(0);
    process.env(format!("GIT_CONFIG_KEY_{index}"), "commit.gpgsign");
    process.env(format!("GIT_CONFIG_VALUE_{index}"), "false");
    process.env("GIT_CONFIG_COUNT", index.saturating_add(1).to_string());
}
