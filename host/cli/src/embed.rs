//! Runs a pipeline, a loop or a build from another program, which shows it in its own way.
//!
//! The run is the one that `ralph` would make, with the same files, sandbox and journal, so
//! `ralph resume` can carry it on. Each `run` blocks until the run ends, takes over the signals
//! INT, TERM and HUP, writes nothing to standard output, and writes warnings to standard error.
//! `examples/own_display.rs` is a whole program.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use fs_err as fs;
use ralph_app::branch::BranchRequest;
use ralph_app::build::{BuildPlan, BuildRequest};
use ralph_app::loops::LoopRequest;
use ralph_app::{App, RunDisplay, RunEnd, RunStart, loops, pipeline};
use ralph_config::Flags;
use ralph_model::Diagnostic;
use serde::{Deserialize, Serialize};

use crate::args::Format;
use crate::display;
use crate::terminal::Terminal;

pub use ralph_model::ports::Observer;
pub use ralph_model::{Event, Record, RunResult, Step};
/// Call this first in `main`, since the sandbox starts copies of the running program.
pub use ralph_process::serve_if_asked;

/// Installs ralph's own `tracing` subscriber for the whole process, which writes each run's
/// `debug.log` and prints what `RALPH_LOG` asks for. A program with a subscriber of its own gets
/// ralph's events there instead, with no secret masked.
pub fn init_logging() {
    if let Some(warning) = ralph_app::logging::init(display::log_line) {
        display::warning(&warning);
    }
}

/// Why a run could not start. No agent has run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    /// What is wrong.
    pub message: String,
    /// What to do about it.
    pub remedy: Option<String>,
}

impl From<Diagnostic> for Problem {
    fn from(Diagnostic { message, hint }: Diagnostic) -> Self {
        Self {
            message,
            remedy: hint,
        }
    }
}

impl From<std::io::Error> for Problem {
    fn from(error: std::io::Error) -> Self {
        Diagnostic::from(error).into()
    }
}

/// Defines the settings that every kind of run has, given the path to its [`Flags`].
macro_rules! common_settings {
    ($($flags:ident).+) => {
        /// Adds an agent, as `NAME` or `NAME/MODEL`, to the one chain that all phases then use.
        pub fn agent(mut self, id: impl Into<String>) -> Self {
            self.$($flags).+.agents.push(id.into());
            self
        }

        /// Adds a shell line that must pass.
        pub fn check(mut self, command: impl Into<String>) -> Self {
            self.$($flags).+.checks.push(command.into());
            self
        }
    };
}

/// A run of the pipeline, as bare `ralph` makes.
#[must_use]
pub struct Pipeline {
    directory: PathBuf,
    flags: Flags,
}

impl Pipeline {
    /// Prepares a run of the project that `directory` lies in.
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        Self {
            directory: directory.into(),
            flags: Flags::default(),
        }
    }

    common_settings!(flags);

    /// Sets the task, in place of `PROMPT.md`.
    pub fn task(mut self, task: impl Into<String>) -> Self {
        self.flags.task = Some(task.into());
        self
    }

    /// Caps the cycles.
    pub fn cycles(mut self, most: u32) -> Self {
        self.flags.cycles = Some(most);
        self
    }

    /// Makes the run, and returns its result.
    pub fn run(self, display: Arc<dyn Observer>) -> Result<RunResult, Problem> {
        let app = open(&self.directory)?;
        Ok(pipeline::run(
            &app,
            self.flags,
            &BranchRequest::default(),
            &Embedded(display),
        )?)
    }
}

/// A loop, which repeats a task until it is done, as `ralph run` makes.
#[must_use]
pub struct Loop {
    directory: PathBuf,
    request: LoopRequest,
}

impl Loop {
    /// Prepares a loop in the project that `directory` lies in.
    pub fn new(directory: impl Into<PathBuf>, task: impl Into<String>) -> Self {
        let request = LoopRequest {
            task: task.into(),
            ..LoopRequest::default()
        };
        Self {
            directory: directory.into(),
            request,
        }
    }

    common_settings!(request.flags);

    /// Caps the iterations.
    pub fn iterations(mut self, most: u32) -> Self {
        self.request.max_iterations = Some(most);
        self
    }

    /// Has each iteration committed, if its checks pass.
    pub fn commit(mut self) -> Self {
        self.request.commit = true;
        self
    }

    /// Makes the loop, runs it until it stops, and returns its result.
    pub fn run(self, display: Arc<dyn Observer>) -> Result<RunResult, Problem> {
        let app = open(&self.directory)?;
        let dir = self.request.create(&app)?;
        Ok(loops::run_to_end(&app, &dir, false, &Embedded(display))?)
    }
}

/// A build of a PRD's stories, as `ralph build` makes. It carries on one that has stopped.
#[must_use]
pub struct Build {
    directory: PathBuf,
    request: BuildRequest,
}

impl Build {
    /// Prepares a build in the project that `directory` lies in.
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        Self {
            directory: directory.into(),
            request: BuildRequest::default(),
        }
    }

    common_settings!(request.flags);

    /// Names the PRD, in place of the project's own. A relative path starts in the directory.
    pub fn prd(mut self, path: impl AsRef<Path>) -> Self {
        self.request.stories.prd = Some(self.directory.join(path));
        self
    }

    /// Names the tracker or work source that reads the backlog, as `--tracker` does.
    pub fn tracker(mut self, name: impl Into<String>) -> Self {
        self.request.stories.tracker = Some(name.into());
        self
    }

    /// Caps the iterations, each of which is one try at a story.
    pub fn iterations(mut self, most: u32) -> Self {
        self.request.stories.iterations = Some(most);
        self
    }

    /// Sets how many stories are built side by side.
    pub fn jobs(mut self, jobs: u32) -> Self {
        self.request.flags.limits.jobs = Some(jobs.max(1));
        self
    }

    /// Builds the stories, and returns the result. If none can be taken it makes no run, and the
    /// result is `Success` if all are done and otherwise `Stopped`.
    pub fn run(self, display: Arc<dyn Observer>) -> Result<RunResult, Problem> {
        let app = open(&self.directory)?;
        let plan = BuildPlan::new(&app, self.request)?;
        if !plan.has_work || plan.is_dry_run {
            return Ok(plan
                .obstacle()
                .map_or(RunResult::Success, |_| RunResult::Stopped));
        }
        Ok(plan.prepare(&app)?.run(&Embedded(display))?.result)
    }
}

fn open(directory: &Path) -> Result<App, Diagnostic> {
    App::open(
        &fs::canonicalize(directory)?,
        Arc::new(Terminal { may_ask: false }),
    )
}

/// Shows a run on the program's own observer, with the warnings that `--json` would give.
struct Embedded(Arc<dyn Observer>);

impl RunDisplay for Embedded {
    fn start(&self, run: &RunStart<'_>) -> Arc<dyn Observer> {
        Format { json: true }.start(run);
        Arc::clone(&self.0)
    }

    fn end(&self, run: &RunEnd<'_>) -> Result<(), Diagnostic> {
        Format { json: true }.end(run)
    }
}
