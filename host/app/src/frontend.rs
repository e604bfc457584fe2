//! What the application tells its front end, and asks of it.

use ralph_model::Diagnostic;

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
