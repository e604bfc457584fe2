//! What a front end is told of a run as that starts and ends.

use std::path::Path;
use std::sync::Arc;

use ralph_config::Flags;
use ralph_engine::State;
use ralph_journal::RunDir;
use ralph_model::ports::Observer;
use ralph_model::{Agent, Diagnostic, Ending, Usage};
use ralph_workspace::{LeftOut, Workspace};

use crate::app::App;
use crate::run::spec::RunSpec;

/// Shows one run.
pub trait RunDisplay {
    /// Announces a run whose checkout is open, and returns the observer of its records and events.
    fn start(&self, run: &RunStart<'_>) -> Arc<dyn Observer>;

    /// Shows how the run has ended.
    fn end(&self, run: &RunEnd<'_>) -> Result<(), Diagnostic>;
}

/// A run that is about to take its first step, or its first since it was resumed.
pub struct RunStart<'a> {
    /// The application that runs it.
    pub app: &'a App,
    /// The run's id.
    pub id: &'a str,
    /// Its flags, workflow and configuration.
    pub spec: &'a RunSpec,
    /// The project in the user's checkout.
    pub project: &'a Path,
    /// The checkout that the lead worker uses.
    pub workspace: &'a Workspace,
    /// What was too large to copy into that checkout.
    pub left_out: &'a LeftOut,
    /// The state that it is resumed from, unless it is new.
    pub state: Option<&'a State>,
    /// What it has already used of its budget.
    pub used: Usage,
    /// The agent that is to sum up long messages, if the user wants that, or why none can.
    pub summary_agent: &'a Result<Option<Agent>, Diagnostic>,
}

/// A run that has stopped, for good or until it is resumed.
pub struct RunEnd<'a> {
    /// The run's directory.
    pub dir: &'a RunDir,
    /// The flags that it ran with.
    pub flags: &'a Flags,
    /// Its result, and the reason.
    pub ending: &'a Ending,
    /// Whether this process was only to do one tick of a scheduled loop.
    pub is_tick: bool,
}
