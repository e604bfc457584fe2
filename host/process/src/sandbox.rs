//! The one way to start a process.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use ralph_model::{Channel, Exit, Problem, SandboxMode, SandboxSettings};
use rustix::fs::Access;
use tempfile::TempDir;

use crate::command::keep_tail;
use crate::keeper::Line;
use crate::launch::Launch;
use crate::{Command, Interrupt, Output, ProcessError, Watcher, caches, landlock, supervise};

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

    /// Runs a command to its end. When it ends, so does everything that it has started.
    pub fn run(&self, command: &Command, watcher: &mut dyn Watcher) -> Result<Exit, ProcessError> {
        let launch = self.launch(command);
        let started = match command.is_plumbing {
            true => launch
                .command()
                .and_then(|mut it| {
                    it.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()
                })
                .map(|it| (it, None)),
            false => Line::open(&launch).map(|(child, line)| (child, Some(line))),
        };
        let (child, keeper) =
            started.map_err(|source| ProcessError::Start { program: command.name(), source })?;
        supervise::supervise(child, keeper, command, &self.interrupt, watcher)
    }

    /// Runs a command whose standard output fits in memory.
    pub fn output(&self, command: &Command) -> Result<Output, ProcessError> {
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let exit = self.run(command, &mut |channel, bytes: &[u8]| {
            match channel {
                Channel::Stdout => stdout.extend_from_slice(bytes),
                Channel::Stderr => keep_tail(&mut stderr, bytes, 8 << 10),
            }
            Ok(())
        })?;
        Ok(Output { exit, stdout, stderr })
    }

    fn launch(&self, command: &Command) -> Launch {
        let is_confined = self.confinement == Confinement::Landlock;
        let mut set: Vec<(String, OsString)> = vec![
            ("PWD".into(), command.folder.clone().into()),
            ("TMPDIR".into(), self.temp_dir().into()),
            ("GIT_REFLOG_ACTION".into(), REFLOG_MARK.into()),
        ];
        set.extend(without_git_signing());
        if is_confined && caches::lacks_go_cache() {
            set.push(("GOCACHE".into(), self.temp_dir().join("go-build").into()));
        }
        let withheld = INHERITED_CONTEXT.into_iter().map(|name| (name.into(), None));
        let set = set.into_iter().map(|(name, value)| (name.into(), Some(value)));
        Launch {
            program: command.program.clone(),
            args: command.args.clone(),
            folder: command.folder.clone().into(),
            env: withheld.chain(set).chain(command.env.clone()).collect(),
            writable: is_confined.then(|| self.writable.iter().map(Into::into).collect()),
        }
    }

    /// A path in `output` that was refused, and that the user could write outside the sandbox.
    pub(crate) fn refused_path(&self, output: &str) -> Option<PathBuf> {
        const REFUSALS: [&str; 3] = ["permission denied", "eacces", "read-only file system"];
        let refusals = output
            .lines()
            .filter(|line| REFUSALS.iter().any(|it| line.to_lowercase().contains(it)));
        let is_edge = |it: char| it.is_whitespace() || "'\"`‘’:,()".contains(it);
        // The last path on a line is what was refused; an earlier one is most often the program.
        let paths =
            refusals.filter_map(|line| line.split(is_edge).rfind(|word| word.starts_with('/')));
        let existing = paths.filter_map(|path| Path::new(path).ancestors().find(|it| it.exists()));
        let is_fenced_off = |path: &&Path| {
            let is_program = path.is_file() && rustix::fs::access(*path, Access::EXEC_OK).is_ok();
            !is_program
                && !self.writable.iter().any(|it| path.starts_with(it))
                && rustix::fs::access(*path, Access::WRITE_OK).is_ok()
        };
        existing
            .filter(|_| self.confinement == Confinement::Landlock)
            .find(is_fenced_off)
            .map(Path::to_owned)
    }
}

/// Signing keys stay out of an agent's reach. The host signs the commits that it accepts.
fn without_git_signing() -> [(String, OsString); 3] {
    let count = std::env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok());
    let index: u32 = count.unwrap_or(0);
    [
        (format!("GIT_CONFIG_KEY_{index}"), "commit.gpgsign".into()),
        (format!("GIT_CONFIG_VALUE_{index}"), "false".into()),
        ("GIT_CONFIG_COUNT".into(), index.saturating_add(1).to_string().into()),
    ]
}
