//! Identifiers that must not be mixed up with each other, or with other text.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// Defines an id that is stored and shown as a string. It can be read as one and compared with
/// one, but neither a string nor an id of another kind can take its place.
macro_rules! text_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(String);

        impl $name {
            /// Wraps the text of an id.
            pub fn new(id: impl Into<String>) -> Self {
                Self(id.into())
            }

            /// Returns the id's text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl From<$name> for String {
            fn from(id: $name) -> Self {
                id.0
            }
        }

        text_id!(@view $name: AsRef::as_ref, Borrow::borrow);
        text_id!(@format $name: Debug, Display);
        text_id!(@text $name: String, &String, &str);

        impl PartialEq<str> for $name {
            fn eq(&self, text: &str) -> bool {
                self.0 == text
            }
        }
    };
    (@view $name:ident: $($view:ident::$method:ident),+) => {$(
        impl $view<str> for $name {
            fn $method(&self) -> &str {
                &self.0
            }
        }
    )+};
    (@format $name:ident: $($format:ident),+) => {$(
        impl fmt::$format for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::$format::fmt(&self.0, formatter)
            }
        }
    )+};
    (@text $name:ident: $($text:ty),+) => {$(
        impl From<$text> for $name {
            fn from(text: $text) -> Self {
                Self::new(text)
            }
        }

        impl PartialEq<$text> for $name {
            fn eq(&self, text: &$text) -> bool {
                self.0[..] == text[..]
            }
        }
    )+};
}

text_id! {
    /// A run, by the time at which it started, such as `20261225-101023-9006`.
    RunId
}

text_id! {
    /// A phase of a workflow's graph.
    PhaseName
}

text_id! {
    /// A story, within its backlog. In some formats it is only the story's position.
    StoryId
}

text_id! {
    /// A git commit, by its full hash.
    CommitId
}

text_id! {
    /// A saved state of a checkout, in the run's snapshot store.
    SnapshotId
}

text_id! {
    /// A digest of a checkout's files. Committing them does not change it.
    Fingerprint
}

text_id! {
    /// A repository on a forge, as `OWNER/NAME`. On some forges the owner has several parts.
    RepoName
}

text_id! {
    /// A user of a forge, by the name with which they log in.
    UserName
}

text_id! {
    /// A comment or a review on a forge, within its issue or request.
    CommentId
}

text_id! {
    /// A thread of comments on a line of code, within its request.
    ThreadId
}

/// One of a run's workers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum WorkerId {
    /// The worker that every run has. Its records carry no number.
    #[default]
    Lead,
    /// A worker that runs beside others, for one story or work unit.
    Numbered(u32),
}

impl WorkerId {
    /// Returns the `worker` field of this worker's records.
    pub fn number(self) -> Option<u32> {
        match self {
            Self::Lead => None,
            Self::Numbered(number) => Some(number),
        }
    }

    /// Returns the directory, within the run's, for the output of this worker's checks and set-up.
    pub fn check_logs(self, run_dir: &Path) -> PathBuf {
        match self {
            Self::Lead => run_dir.join("checks"),
            Self::Numbered(number) => run_dir.join(format!("checks/worker-{number}")),
        }
    }
}

impl From<Option<u32>> for WorkerId {
    fn from(number: Option<u32>) -> Self {
        number.map_or(Self::Lead, Self::Numbered)
    }
}
