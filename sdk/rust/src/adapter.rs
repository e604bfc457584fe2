//! Starting an agent.

use crate::bindings::adapter::exports::ralph::plugin::adapter::Guest;
use crate::{Attempt, Command, Failure, FailureKind};

/// Starts one agent.
pub trait Adapter {
    /// Makes one attempt. An error is for what the parser cannot see, such as a missing setting.
    fn run(attempt: &Attempt) -> Result<(), Failure>;
}

impl<T: Adapter> Guest for T {
    fn run(attempt: &Attempt) -> Result<(), Failure> {
        <T as Adapter>::run(attempt)
    }
}

/// Exports a type that implements [`Adapter`].
#[macro_export]
macro_rules! export_adapter {
    ($adapter:ident) => {
        $crate::bindings::adapter::export!($adapter);
    };
}

impl Attempt {
    /// The command that the user configured for this agent, or else `program`.
    /// The plugin named `parser` reads its output.
    pub fn command(&self, program: &str, parser: &str) -> Command {
        let mut words = self.configured_command().into_iter();
        Command {
            program: words.next().unwrap_or_else(|| program.to_owned()),
            args: words.collect(),
            env: Vec::new(),
            unset: Vec::new(),
            stdin: None,
            parser: parser.to_owned(),
            prints_at_end: false,
        }
    }
}

impl Command {
    /// Appends arguments.
    pub fn add_args(&mut self, args: impl IntoIterator<Item = impl Into<String>>) {
        self.args.extend(args.into_iter().map(Into::into));
    }
}

impl Failure {
    /// A failure with no reset time.
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), reset: None }
    }
}
