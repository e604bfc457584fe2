//! Errors as people see them, and the reasons why a run stops.
//!
//! A library has typed errors of its own, which derive [`thiserror::Error`] for the message and the
//! cause, and [`miette::Diagnostic`] for the hint. [`into_diagnostic!`](crate::into_diagnostic)
//! lets `?` turn them into a [`Diagnostic`] at the edge: at a port of the engine, or in the
//! application.

use std::error::Error;
use std::io::{self, ErrorKind};

/// An error or a warning as a person sees it: what is wrong, and what to do about it.
#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Diagnostic {
    /// What is wrong, in lower case and with no full stop.
    pub message: String,
    /// What to do about it, in whole sentences.
    #[serde(rename = "remedy")]
    pub hint: Option<String>,
}

impl Diagnostic {
    /// Makes a diagnostic with a hint.
    pub fn new(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            hint: Some(hint.into()),
        }
    }

    /// Makes a diagnostic for which there is no useful hint.
    pub fn without_hint(message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            hint: None,
        }
    }

    /// Returns the message as a sentence, followed by the hint.
    pub fn in_sentences(&self) -> String {
        let (first, rest) = self.message.split_at(self.message.ceil_char_boundary(1));
        let hint = self.hint.as_deref().unwrap_or_default();
        let sentences = format!("{}{rest}. {hint}", first.to_uppercase());
        sentences.trim_end().to_owned()
    }

    /// Flattens an error and its causes into one message. Only a full disk gets a hint.
    pub fn from_error(error: &(dyn Error + 'static)) -> Self {
        let causes = || std::iter::successors(Some(error), |&error| error.source());
        let is_disk_full = causes()
            .filter_map(|cause| cause.downcast_ref::<io::Error>())
            .any(|cause| {
                [ErrorKind::StorageFull, ErrorKind::QuotaExceeded].contains(&cause.kind())
            });
        let messages: Vec<String> = causes().map(ToString::to_string).collect();
        Self {
            message: messages.join(": "),
            hint: is_disk_full.then(|| "Make room on the disk.".to_owned()),
        }
    }

    /// Flattens a library's typed error. It keeps its own hint, unless the cause is a full disk.
    pub fn from_typed(error: &(impl miette::Diagnostic + 'static)) -> Self {
        let mut diagnostic = Self::from_error(error);
        diagnostic.hint = diagnostic.hint.or_else(|| Some(error.help()?.to_string()));
        diagnostic
    }
}

impl From<io::Error> for Diagnostic {
    fn from(error: io::Error) -> Self {
        Self::from_error(&error)
    }
}

/// Converts each of the given typed errors into [`Diagnostic`] and [`Halt`], with `From`.
#[macro_export]
macro_rules! into_diagnostic {
    ($($error:ty),+) => {$(
        impl From<$error> for $crate::Diagnostic {
            fn from(error: $error) -> Self {
                Self::from_typed(&error)
            }
        }

        impl From<$error> for $crate::Halt {
            fn from(error: $error) -> Self {
                $crate::Diagnostic::from(error).into()
            }
        }
    )+};
}

/// Why a run cannot go on just now. Whatever the reason, it can be resumed.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Halt {
    /// A person has asked the run to stop.
    #[error("interrupted")]
    Interrupted,
    /// A plugin has crashed, or broken its contract.
    #[error("plugin `{plugin}` {misdeed}")]
    Plugin {
        /// The plugin's name.
        plugin: String,
        /// What it did, completing the sentence "plugin `name` ...".
        misdeed: String,
    },
    /// Something else has failed.
    #[error(transparent)]
    Failed(#[from] Diagnostic),
    /// A budget or a cap is used up, or the run needs a person. Nothing has failed.
    #[error(transparent)]
    Spent(Diagnostic),
}

impl Halt {
    /// Blames a plugin. `misdeed` completes the sentence "plugin `name` ...".
    pub fn plugin(plugin: &str, misdeed: impl Into<String>) -> Self {
        Self::Plugin {
            plugin: plugin.to_owned(),
            misdeed: misdeed.into(),
        }
    }
}

impl From<Halt> for Diagnostic {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Failed(diagnostic) | Halt::Spent(diagnostic) => diagnostic,
            Halt::Interrupted => Self::from_error(&halt),
            Halt::Plugin { .. } => Self::new(
                halt.to_string(),
                "Mend or replace the plugin; `ralph plugin list` shows where it came from.",
            ),
        }
    }
}

impl From<io::Error> for Halt {
    fn from(error: io::Error) -> Self {
        Self::Failed(error.into())
    }
}

impl From<serde_json::Error> for Halt {
    fn from(error: serde_json::Error) -> Self {
        Self::Failed(Diagnostic::from_error(&error))
    }
}
