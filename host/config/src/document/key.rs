//! The path to a value in a TOML file.

use std::fmt;
use std::ops::Deref;

/// The path to a value, such as `phases.plan.routers.0`. A list's item goes by its index.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key(pub Vec<String>);

/// Makes a [`Key`] from its parts.
macro_rules! key {
    ($($part:expr),* $(,)?) => { $crate::document::Key(vec![$($part.to_string()),*]) };
}
pub(crate) use key;

impl Key {
    /// Returns the key one level down. `part` is taken whole, even if it has dots.
    pub(crate) fn child(&self, part: impl ToString) -> Self {
        self.extended(&[part.to_string()])
    }

    /// Returns the key at a dotted path below this one, such as `transitions.on_success`.
    pub(crate) fn descendant(&self, path: &str) -> Self {
        self.extended(&Vec::from_iter(path.split('.').map(String::from)))
    }

    /// Returns this key followed by `parts`.
    pub(crate) fn extended(&self, parts: &[String]) -> Self {
        Self([&self.0, parts].concat())
    }
}

impl Deref for Key {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.0
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.join("."))
    }
}
