//! Opens the application with the terminal as its front end.

use std::path::Path;
use std::sync::Arc;

use ralph_app::{App, Frontend, Notice};
use ralph_model::Diagnostic;

use crate::{ask, display};

/// The front end that prints notices and asks questions on the standard streams.
pub(crate) struct Terminal {
    /// Whether it may ask a person who is at the terminal.
    pub may_ask: bool,
}

impl Frontend for Terminal {
    fn notify(&self, notice: Notice<'_>) {
        match notice {
            Notice::Output(text) => display::line(text),
            Notice::Note(text) => display::note(text),
            Notice::Warning(text) => display::warning(text),
            Notice::Incident(incident) => display::incident(incident),
            Notice::Error(error) => display::error(error),
        }
    }

    fn plugin_output(&self) -> fn(&str, &str) {
        display::plugin_line
    }

    fn is_interactive(&self) -> bool {
        self.may_ask && ask::is_possible()
    }

    fn choose(&self, question: &str, options: &[String]) -> Option<usize> {
        ask::choice(question, options)
    }
}

/// The application for the project that `directory` lies in.
pub(crate) fn app_in(directory: &Path) -> Result<App, Diagnostic> {
    App::open(directory, Arc::new(Terminal { may_ask: true }))
}

/// The application for the project that the current directory lies in.
pub(crate) fn app() -> Result<App, Diagnostic> {
    app_in(&ralph_app::current_dir()?)
}

/// The same with no plugins and no rules, for a command that only reads or stops runs.
pub(crate) fn app_without_plugins() -> Result<App, Diagnostic> {
    App::without_plugins(
        &ralph_app::current_dir()?,
        Arc::new(Terminal { may_ask: true }),
    )
}

/// The application for the story commands, whose project `RALPH_ROOT` can name.
pub(crate) fn app_for_stories() -> Result<App, Diagnostic> {
    app_without_plugins()?.for_project(&ralph_app::story_root()?)
}
