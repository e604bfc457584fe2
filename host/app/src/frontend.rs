//! What the application tells its front end, and asks of it.

use std::path::Path;
use std::sync::Arc;

use ralph_config::Flags;
use ralph_engine::State;
use ralph_journal::RunDir;
use ralph_model::ports::Observer;
use ralph_model::{Agent, Diagnostic, Ending, Usage};
use ralph_workspace::{LeftOut, Workspace};

use crate::app::App;
use crate::run::RunSpec;

/// Something that a person should hear of, apart from a run's own records.
#[derive(Debug, Clone, Copy)]
pub enum Notice<'a> {
    /// A line of the result of a command that reports as it goes, such as `init`.
    Output(&'a str),
    /// A remark in whole sentences.
    Note(&'a str),
    /// Something that may be wrong, and stops nothing.
    Warning(&'a str),
    /// Something that the sandbox has refused or undone outside a run, with how to allow it.
    Incident(&'a Diagnostic),
    /// An error that cannot be returned, since the run has a result of its own.
    Error(&'a Diagnostic),
}

/// The program through which a person uses the application.
pub trait Frontend: Send + Sync {
    /// Shows a notice.
    fn notify(&self, notice: Notice<'_>);

    /// The function that shows a line which a plugin has printed, given the plugin's name.
    fn plugin_output(&self) -> fn(&str, &str) {
        |_, _| {}
    }

    /// Whether a person is there to answer [`Frontend::choose`].
    fn is_interactive(&self) -> bool {
        false
    }

    /// Asks the person to choose, and returns the index of their choice if they make one.
    fn choose(&self, _question: &str, _options: &[String]) -> Option<usize> {
        None
    }
}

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
