//! Paths in a work tree, in the form that git uses.

use std::ffi::{OsStr, OsString};
use std::ops::Deref;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use serde::{Deserialize, Serialize};

/// A path from the top of the work tree, with no slash at either end. It need not be UTF-8, and is
/// ordered by its bytes, as in git.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct RepoPath(Vec<u8>);

impl RepoPath {
    /// Takes a path as git prints it.
    pub(crate) fn new(bytes: &[u8]) -> Self {
        Self(bytes.strip_suffix(b"/").unwrap_or(bytes).to_vec())
    }

    /// Takes a path that is relative to the top of the work tree.
    pub(crate) fn of(path: impl AsRef<Path>) -> Self {
        Self::new(path.as_ref().as_os_str().as_bytes())
    }

    /// Takes a full path, if it is inside the work tree at `root`.
    pub(crate) fn inside(root: &Path, path: &Path) -> Option<Self> {
        path.strip_prefix(root).ok().map(Self::of)
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub(crate) fn join(&self, rest: impl AsRef<Path>) -> Self {
        Self::of(Path::join(self, rest))
    }

    /// Yields the directories around the path, from the innermost to the empty path.
    pub(crate) fn parents(&self) -> impl Iterator<Item = &Path> {
        self.ancestors().skip(1)
    }

    /// Whether the path is one of `others`, or lies below one.
    pub(crate) fn is_under_any<'a>(&self, others: impl IntoIterator<Item = &'a Self>) -> bool {
        others.into_iter().any(|other| self.starts_with(other))
    }

    /// Returns the option that has git apply this path's filters.
    pub(crate) fn as_option(&self) -> OsString {
        OsString::from_vec([b"--path=", self.bytes()].concat())
    }

    /// Returns the path as a person in `directory` would type it.
    pub(crate) fn seen_from(&self, directory: &Self) -> String {
        let mut ancestors = directory.ancestors().enumerate();
        let found = ancestors.find_map(|(up, top)| Some((up, self.strip_prefix(top).ok()?)));
        let (up, rest) = found.unwrap_or((0, self));
        "../".repeat(up) + &rest.to_string_lossy()
    }
}

impl Deref for RepoPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }
}

impl AsRef<Path> for RepoPath {
    fn as_ref(&self) -> &Path {
        self
    }
}

/// JSON holds text only, so other paths are stored in hexadecimal after a NUL, which no path has.
impl From<RepoPath> for String {
    fn from(path: RepoPath) -> Self {
        Self::from_utf8(path.0)
            .unwrap_or_else(|error| format!("\0{}", hex::encode(error.as_bytes())))
    }
}

impl TryFrom<String> for RepoPath {
    type Error = hex::FromHexError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        match text.strip_prefix('\0') {
            Some(digits) => hex::decode(digits).map(Self),
            None => Ok(Self(text.into_bytes())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_are_shown_from_the_project() {
        let shown = |path: &str, directory: &str| {
            RepoPath::new(path.as_bytes()).seen_from(&RepoPath::new(directory.as_bytes()))
        };
        assert_eq!(shown("a/b/c", ""), "a/b/c");
        assert_eq!(shown("a/b/c", "a/"), "b/c");
        assert_eq!(shown("a/bc/d", "a/b"), "../bc/d");
        assert_eq!(shown("top", "a/b"), "../../top");
    }
}
