//! Paths as git has them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

/// Bytes, from the top of the work tree, with no slash at either end.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct RepoPath(Vec<u8>);

impl RepoPath {
    pub(crate) fn new(bytes: &[u8]) -> Self {
        Self(bytes.strip_suffix(b"/").unwrap_or(bytes).to_vec())
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub(crate) fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }

    pub(crate) fn join(&self, rest: impl AsRef<Path>) -> Self {
        Self::new(self.as_path().join(rest).as_os_str().as_bytes())
    }

    /// As a person in `folder` would type it.
    pub(crate) fn seen_from(&self, directory: &Self) -> String {
        let mut ancestors = directory.as_path().ancestors().enumerate();
        let found =
            ancestors.find_map(|(up, it)| Some((up, self.as_path().strip_prefix(it).ok()?)));
        let (up, rest) = found.unwrap_or((0, self.as_path()));
        "../".repeat(up) + &rest.to_string_lossy()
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
