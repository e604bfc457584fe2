//! Runs a pipeline from another program, which shows it in its own way.
//!
//! The run is the one that `ralph` would make: the same files, sandbox, journal and `ralph resume`.
//! `examples/own_display.rs` is a whole program.

use std::path::PathBuf;
use std::sync::Arc;

use ralph_config::Flags;
pub use ralph_model::ports::Observer;
pub use ralph_model::{Diagnostic as Problem, Event, Record, RunResult, Step};
/// To be called first thing in `main`: the sandbox starts copies of the running program.
pub use ralph_process::serve_if_asked;

use crate::args::Format;
use crate::machine::AppContext;
use crate::session::Session;
use crate::workflow;

/// A run that is about to be made.
#[must_use]
pub struct Pipeline {
    directory: PathBuf,
    flags: Flags,
}

impl Pipeline {
    /// For the project that `folder` lies in.
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        Self {
            directory: directory.into(),
            flags: Flags::default(),
        }
    }

    /// In place of `PROMPT.md`.
    pub fn task(mut self, task: impl Into<String>) -> Self {
        self.flags.task = Some(task.into());
        self
    }

    /// Adds an agent, as `NAME` or `NAME/MODEL`, to the one chain that all phases then use.
    pub fn agent(mut self, id: impl Into<String>) -> Self {
        self.flags.agents.push(id.into());
        self
    }

    /// Adds a shell line that must pass.
    pub fn check(mut self, command: impl Into<String>) -> Self {
        self.flags.checks.push(command.into());
        self
    }

    /// Caps the cycles.
    pub fn cycles(mut self, most: u32) -> Self {
        self.flags.cycles = Some(most);
        self
    }

    /// Blocks until the run ends. Nothing goes to standard output, and warnings to standard error.
    /// It takes over the signals INT, TERM and HUP. An error means that no agent has run.
    pub fn run(self, display: Arc<dyn Observer>) -> Result<RunResult, Problem> {
        let machine = AppContext::at(&fs_err::canonicalize(&self.directory)?)?;
        let workflow = workflow::load(&machine, &self.flags, None)?;
        let mut session = Session::prepare(&machine, workflow, self.flags)?;
        session.display = Some(display);
        session.start(Format { json: true })
    }
}
