//! The [`Guard`] trait, and helpers for reading a run's changes.

use serde::Deserialize;

use crate::bindings::guard::exports::ralph::plugin::guard::Guest;
use crate::{Finding, Patch, Run, Severity};

/// Looks at the run's changes, and may object.
pub trait Guard {
    /// Returns the guard's findings. An error means that the guard cannot work as configured, and
    /// stops the run.
    fn inspect(run: &Run) -> Result<Vec<Finding>, String>;
}

impl<T: Guard> Guest for T {
    fn inspect(run: &Run) -> Result<Vec<Finding>, String> {
        <T as Guard>::inspect(run)
    }
}

/// Exports a type that implements [`Guard`].
#[macro_export]
macro_rules! export_guard {
    ($guard:ident) => {
        $crate::bindings::guard::export!($guard);
    };
}

impl Finding {
    /// Makes a finding about one file.
    pub fn at(path: &str, severity: Severity, message: impl Into<String>) -> Self {
        Self {
            path: Some(path.to_owned()),
            message: message.into(),
            severity,
        }
    }
}

impl Patch {
    /// Returns the lines that the patch adds.
    pub fn added(&self) -> impl Iterator<Item = &str> {
        self.hunks.lines().filter_map(|line| line.strip_prefix('+'))
    }

    /// Returns the lines that the patch removes.
    pub fn removed(&self) -> impl Iterator<Item = &str> {
        self.hunks.lines().filter_map(|line| line.strip_prefix('-'))
    }
}

/// Patterns from a user's settings, read as in `.gitignore`: one without a slash inside matches
/// at any depth, and one that matches a directory matches all that is in it.
#[derive(Debug, Default, Deserialize)]
pub struct Globs(Vec<String>);

impl Globs {
    /// Returns the first pattern that matches `path`.
    pub fn find(&self, path: &str) -> Option<&str> {
        let matches = |pattern: &&str| {
            let pattern = pattern.trim_end_matches('/');
            let anywhere = if pattern.contains('/') { "" } else { "**/" };
            let glob = format!(
                "{anywhere}{}",
                pattern.trim_start_matches("./").trim_start_matches('/')
            );
            let directories = path.match_indices('/').map(|(end, _)| &path[..end]);
            directories
                .chain([path])
                .any(|candidate| glob_match::glob_match(&glob, candidate))
        };
        self.0.iter().map(String::as_str).find(matches)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_read_as_in_gitignore() {
        let matches = |pattern: &str, path: &str| Globs(vec![pattern.into()]).find(path).is_some();
        assert!(matches("*.lock", "a/b.lock") && matches("*.lock", "b.lock"));
        assert!(matches("ci/", "x/ci/run") && matches(".github/**", ".github/workflows/a.yml"));
        assert!(matches("./src/*.rs", "src/a.rs") && matches("/a", "a/b"));
        assert!(
            !matches("src/*.rs", "x/src/a.rs") && !matches("/a", "x/a") && !matches("ci", "cite")
        );
    }
}
