//! What stops work.

/// Something that a person has to mend, and how.
#[derive(Debug, Clone, PartialEq, serde::Serialize, serde::Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub message: String,
    pub remedy: Option<String>,
}

impl Problem {
    pub fn new(message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            remedy: Some(remedy.into()),
        }
    }

    /// The message as a sentence, and then the remedy.
    pub fn in_sentences(&self) -> String {
        let mut letters = self.message.chars();
        let first: String = letters
            .next()
            .into_iter()
            .flat_map(char::to_uppercase)
            .collect();
        format!(
            "{first}{}. {}",
            letters.as_str(),
            self.remedy.as_deref().unwrap_or_default()
        )
        .trim_end()
        .to_owned()
    }

    /// An error whose own text is all that can be said, with its causes.
    pub fn from_error(error: &(dyn std::error::Error + 'static)) -> Self {
        let causes = std::iter::successors(Some(error), |error| error.source());
        let message = causes
            .map(ToString::to_string)
            .collect::<Vec<_>>()
            .join(": ");
        // Libraries wrap this error in their own, and keep only its words.
        let is_full = ["No space left on device", "Disk quota exceeded"]
            .iter()
            .any(|it| message.contains(it));
        Self {
            message,
            remedy: is_full.then(|| "Make room on the disk.".to_owned()),
        }
    }
}

impl From<std::io::Error> for Problem {
    fn from(error: std::io::Error) -> Self {
        Self::from_error(&error)
    }
}

/// Why a run cannot go on just now. Whatever the reason, it can be resumed.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Halt {
    #[error("interrupted")]
    Interrupted,
    #[error("plugin `{plugin}` {fault}")]
    Plugin { plugin: String, fault: String },
    #[error(transparent)]
    Problem(#[from] Problem),
    /// A budget or a cap is used up.
    #[error(transparent)]
    Spent(Problem),
}

impl Halt {
    /// `fault` completes the sentence "plugin `name` ...".
    pub fn plugin(plugin: &str, fault: impl Into<String>) -> Self {
        Self::Plugin {
            plugin: plugin.to_owned(),
            fault: fault.into(),
        }
    }
}

impl From<Halt> for Problem {
    fn from(halt: Halt) -> Self {
        match halt {
            Halt::Problem(problem) | Halt::Spent(problem) => problem,
            Halt::Interrupted => Self::from_error(&halt),
            Halt::Plugin { .. } => Self::new(
                halt.to_string(),
                "Mend or replace the plugin; `ralph plugin list` shows where it came from.",
            ),
        }
    }
}

impl From<std::io::Error> for Halt {
    fn from(error: std::io::Error) -> Self {
        Self::Problem(error.into())
    }
}

impl From<serde_json::Error> for Halt {
    fn from(error: serde_json::Error) -> Self {
        Self::Problem(Problem::from_error(&error))
    }
}
