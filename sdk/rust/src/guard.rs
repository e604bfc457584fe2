//! The [`Guard`] trait, and helpers for reading a run's changes.

use serde::Deserialize;

use crate::bindings::guard::exports::ralph::plugin::guard::Guest;
use crate::bindings::host::ralph::plugin::guard_host::{Consequence, report_finding};
use crate::{Finding, Patch, Run, Severity};

/// Looks at the run's changes, and may object.
pub trait Guard {
    /// Returns the guard's findings. An error means that the guard cannot work as configured, and
    /// stops the run.
    ///
    /// A finding about one line is not returned, but given to [`Finding::report_on_line`].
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

    /// Reports the finding with a line of its file, counted from 1. It counts like one that
    /// [`Guard::inspect`] returns. It must have a path, as one from [`Self::at`] has.
    pub fn report_on_line(self, line: u32) {
        let severity = match self.severity {
            Severity::Note => Consequence::Note,
            Severity::BlocksCommit => Consequence::BlocksCommit,
            Severity::BlocksWork => Consequence::BlocksWork,
        };
        report_finding(
            &self.path.unwrap_or_default(),
            line,
            &self.message,
            severity,
        );
    }
}

impl Patch {
    /// Returns the lines that the patch adds.
    pub fn added(&self) -> impl Iterator<Item = &str> {
        self.hunks.lines().filter_map(|line| line.strip_prefix('+'))
    }

    /// Returns the lines that the patch adds, each after its number in the new file.
    pub fn numbered_added(&self) -> impl Iterator<Item = (u32, &str)> {
        let mut next = 1;
        self.hunks.lines().filter_map(move |line| {
            next = first_new_line(line).unwrap_or(next);
            let added = (next, line.strip_prefix('+')?);
            next = next.saturating_add(1);
            Some(added)
        })
    }

    /// Returns the lines that the patch removes.
    pub fn removed(&self) -> impl Iterator<Item = &str> {
        self.hunks.lines().filter_map(|line| line.strip_prefix('-'))
    }
}

/// Returns `C` if the line is a hunk's header, `@@ -A,B +C,D @@`.
fn first_new_line(line: &str) -> Option<u32> {
    let (_, new) = line.strip_prefix("@@ ")?.split_once('+')?;
    new.split([',', ' ']).next()?.parse().ok()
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
    fn added_lines_have_their_numbers_in_the_new_file() {
        let hunks = "@@ -1,2 +0,0 @@\n-a\n-b\n@@ -9 +7,2 @@ x +1\n-c\n\\ No newline\n+d\n+@@ -1 +1 @@\n\
                     @@ -20,0 +21 @@\n++e\r\n";
        let patch = Patch {
            path: String::new(),
            kind: crate::ChangeKind::Modified,
            hunks: hunks.to_owned(),
        };
        let expected = [(7, "d"), (8, "@@ -1 +1 @@"), (21, "+e")];
        assert_eq!(Vec::from_iter(patch.numbered_added()), expected);
    }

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
